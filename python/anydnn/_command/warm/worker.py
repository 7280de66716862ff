"""What a worker does: it has a context of its own, and compiles problems in it."""

import ctypes
import os

from ... import Engine, Stream, lib
from ..._library import check
from ..replay.problem import Problem
from ..replay.work import REFUSALS, rebuild

# NVIDIA's context takes 523 MiB, and kernels take a little more.
_CONTEXT_BYTES = 600 << 20
_CL_DEVICE_GLOBAL_MEM_SIZE = 0x101F


class Compiler:
    def __init__(self, engine_index: int) -> None:
        # NVIDIA's driver makes a context faster with one channel, and a worker launches next to nothing.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")
        self._gpu, self._cpu = Engine("gpu", engine_index), Engine("cpu")

    def max_workers(self) -> int:
        """Half of the device is left to whatever else runs on it."""
        device, size = ctypes.c_void_p(), ctypes.c_uint64()
        check(lib.dnnl_ocl_interop_get_device(self._gpu, ctypes.byref(device)))
        ask = ctypes.CDLL("libOpenCL.so.1").clGetDeviceInfo
        ask(device, _CL_DEVICE_GLOBAL_MEM_SIZE, ctypes.c_size_t(ctypes.sizeof(size)), ctypes.byref(size), None)
        return max(1, size.value // 2 // _CONTEXT_BYTES)

    def compile(self, problem: Problem) -> str:
        """Returns the cause of a failure, or nothing."""
        engine = self._cpu if problem.engine == "cpu" else self._gpu
        try:
            work = rebuild(engine, problem)
            work.compile()
            # Only an execution builds the kernels for these.
            if problem.runtime_masks or problem.words("unaligned"):
                stream = Stream(engine)
                execution = work.bind(stream, filled=False)
                execution()
                stream.wait()
        except REFUSALS as error:
            return str(error)
        return ""
