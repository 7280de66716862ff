"""Exits with 0 when the machine has an OpenCL loader, or a GPU: setup_probe.py loader|gpu"""

import ctypes
import sys

CL_DEVICE_TYPE_GPU = ctypes.c_uint64(4)


def has_gpu(opencl: ctypes.CDLL) -> bool:
    count = ctypes.c_uint()
    if opencl.clGetPlatformIDs(0, None, ctypes.byref(count)) != 0:
        return False
    platforms = (ctypes.c_void_p * count.value)()
    opencl.clGetPlatformIDs(count, platforms, None)
    return any(
        opencl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 0, None, ctypes.byref(count)) == 0
        for platform in map(ctypes.c_void_p, platforms)
    )


def has(what: str) -> bool:
    try:
        opencl = ctypes.CDLL("libOpenCL.so.1")
    except OSError:
        return False
    return what == "loader" or has_gpu(opencl)


if __name__ == "__main__":
    sys.exit(0 if has(sys.argv[1]) else 1)
