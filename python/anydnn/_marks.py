"""Points in a queue that the host can wait for. oneDNN's API has none, so these are OpenCL's markers."""

import ctypes
from functools import cache

from ._exit import gate
from ._handle import Handle
from ._library import Error, lib


class Mark(Handle):
    def __init__(self, queue: ctypes.c_void_p) -> None:
        super().__init__(
            lambda event: _call("clEnqueueMarkerWithWaitList", queue, 0, None, event), _opencl().clReleaseEvent
        )

    def wait(self) -> None:
        _call("clWaitForEvents", 1, ctypes.byref(self._as_parameter_))


@cache
def _opencl() -> ctypes.CDLL:
    return ctypes.CDLL("libOpenCL.so.1")


def _call(name: str, *arguments: object) -> int:
    if status := gate.call(getattr(_opencl(), name), arguments):
        raise Error(f"{name} failed with OpenCL's error {status}", lib.dnnl_runtime_error)
    return 0
