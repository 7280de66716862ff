"""setup_probe.py loader|gpu|engine

Exits with 0 when the machine has an OpenCL loader, or a GPU, or when the first engine of libdnnl.so.3 is a GPU.
"""

import ctypes
import sys

CL_DEVICE_TYPE_GPU = ctypes.c_uint64(4)
CL_DEVICE_TYPE = 0x1000
DNNL_GPU = 2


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


def describe_engine(opencl: ctypes.CDLL) -> bool:
    """Prints what the first engine is, and returns whether that is a GPU."""
    dnnl = ctypes.CDLL("libdnnl.so.3")
    engine, device, kind, text = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_char_p()
    if dnnl.dnnl_engine_create(ctypes.byref(engine), DNNL_GPU, ctypes.c_size_t(0)):
        return False
    dnnl.dnnl_ocl_interop_get_device(engine, ctypes.byref(device))
    opencl.clGetDeviceInfo(device, CL_DEVICE_TYPE, ctypes.c_size_t(ctypes.sizeof(kind)), ctypes.byref(kind), None)
    facts = []
    for fact in ("device_name", "driver_version", "kernel_tier"):
        dnnl[f"anydnn_engine_get_{fact}"](engine, ctypes.byref(text))
        facts.append((text.value or b"").decode())
    print("{}, with driver {} and the {} tier".format(*facts))
    return bool(kind.value & CL_DEVICE_TYPE_GPU.value)


def has(what: str) -> bool:
    try:
        opencl = ctypes.CDLL("libOpenCL.so.1")
    except OSError:
        return False
    return what == "loader" or (describe_engine if what == "engine" else has_gpu)(opencl)


if __name__ == "__main__":
    sys.exit(0 if has(sys.argv[1]) else 1)
