"""What oneDNN's API does not offer, and so is asked of OpenCL itself."""

import ctypes
from functools import cache

from ._exit import gate
from ._handle import Handle
from ._library import Error, lib

_CL_DEVICE_TYPE, _CL_DEVICE_TYPE_CPU = 0x1000, 2


class Mark(Handle):
    """A point in a queue that the host can wait for."""

    def __init__(self, queue: ctypes.c_void_p) -> None:
        super().__init__(
            lambda event: _call("clEnqueueMarkerWithWaitList", queue, 0, None, event),
            lambda event: _call("clReleaseEvent", event),
        )

    def wait(self) -> None:
        _call("clWaitForEvents", 1, ctypes.byref(self._as_parameter_))


def is_cpu(device: ctypes.c_void_p) -> bool:
    kind = ctypes.c_uint64()
    _call("clGetDeviceInfo", device, _CL_DEVICE_TYPE, ctypes.c_size_t(ctypes.sizeof(kind)), ctypes.byref(kind), None)
    return bool(kind.value & _CL_DEVICE_TYPE_CPU)


@cache
def _loader() -> ctypes.CDLL:
    return ctypes.CDLL("libOpenCL.so.1")


def _call(name: str, *arguments: object) -> int:
    if status := gate.call(getattr(_loader(), name), arguments):
        raise Error(f"{name} failed with OpenCL's error {status}", lib.dnnl_runtime_error)
    return 0
