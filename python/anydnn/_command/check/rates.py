"""How fast the device copies and multiplies, by kernels that owe nothing to the library's."""

import ctypes
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass

from ..._engine import Stream
from ..._library import Error, check, lib

# Every device allocates this much at once, and few caches hold two such.
COPIED_BYTES = 128 << 20
_LONG_ENOUGH_SECONDS = 0.05
_RUNS = 5
_CL_MEM_READ_WRITE, _CL_PROFILING_COMMAND_START, _CL_PROFILING_COMMAND_END = 1, 0x1282, 0x1283
_CL_DEVICE_MAX_COMPUTE_UNITS, _CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT = 0x1002, 0x103A
_CL_PROGRAM_BUILD_LOG = 0x1183
_GROUP_SIZE, _ITEMS_PER_UNIT, _CHAINS = 256, 8192, 8
_SOURCE = """
__kernel void fill(__global float4 *to) { to[get_global_id(0)] = get_global_id(0); }

__kernel void copy(__global float4 *to, __global const float4 *from) { to[get_global_id(0)] = from[get_global_id(0)]; }

// The chains are independent, so no multiply waits for the one before it.
__kernel __attribute__((vec_type_hint(VECTOR)))
void multiply(__global float4 *to, __global const float4 *from, int rounds) {
    const float factor = from[0].x + 0.5f;
    VECTOR chains[CHAINS], sum = 0;
    _Pragma("unroll") for (int i = 0; i < CHAINS; i++) chains[i] = ((__global const VECTOR *)from)[get_local_id(0) + i];
    for (int round = 0; round < rounds; round++) {
        _Pragma("unroll") for (int i = 0; i < 16 * CHAINS; i++) chains[i % CHAINS] = chains[i % CHAINS] * factor + factor;
    }
    _Pragma("unroll") for (int i = 0; i < CHAINS; i++) sum += chains[i];
    ((__global VECTOR *)to)[get_global_id(0) % 65536] = sum;
}
"""


@dataclass(frozen=True)
class Rates:
    # Read and written.
    bytes_per_second: float
    # In f32, without matrix units.
    flops: float


def measure(stream: Stream) -> Rates:
    """`stream` profiles."""
    with ExitStack() as cleanup:
        cl = _OpenCL(stream, cleanup)
        width = cl.device_number(_CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT)
        program = cl.build(f"#define VECTOR float{width if width > 1 else ''}\n#define CHAINS {_CHAINS}\n{_SOURCE}")
        to, source = cl.buffer(), cl.buffer()
        cl.seconds(program, "fill", COPIED_BYTES // 16, source)
        copy = min(cl.seconds(program, "copy", COPIED_BYTES // 16, to, source) for _ in range(4 * _RUNS))
        items, rounds = cl.device_number(_CL_DEVICE_MAX_COMPUTE_UNITS) * _ITEMS_PER_UNIT, 1

        def multiply() -> float:
            return cl.seconds(program, "multiply", items, to, source, c_int(rounds))

        while multiply() < _LONG_ENOUGH_SECONDS and rounds < 1 << 20:
            rounds *= 2
        flop = 2 * items * rounds * 16 * _CHAINS * width
        seconds = min(multiply() for _ in range(_RUNS))
        if not copy or not seconds:
            raise Error("the device's clock does not run", lib.dnnl_runtime_error)
        return Rates(2 * COPIED_BYTES / copy, flop / seconds)


class _OpenCL:
    """The driver, on a stream's queue. `cleanup` releases what is made."""

    def __init__(self, stream: Stream, cleanup: ExitStack) -> None:
        self._api, self._cleanup = ctypes.CDLL("libOpenCL.so.1"), cleanup
        self._device, self._context, self._queue = c_void_p(), c_void_p(), c_void_p()
        check(lib.dnnl_ocl_interop_get_device(stream.engine, self._device))
        check(lib.dnnl_ocl_interop_engine_get_context(stream.engine, self._context))
        check(lib.dnnl_ocl_interop_stream_get_command_queue(stream, self._queue))

    def _call(self, name: str, *arguments: object) -> None:
        _check_status(name, self._api[name](*arguments))

    def _create(self, name: str, kind: str, *arguments: object) -> c_void_p:
        function, status = self._api[name], c_int()
        function.restype = c_void_p
        made = c_void_p(function(*arguments, byref(status)))
        _check_status(name, status.value)
        self._cleanup.callback(self._api[f"clRelease{kind}"], made)
        return made

    def device_number(self, what: int) -> int:
        number = c_int()
        self._call("clGetDeviceInfo", self._device, what, c_size_t(4), byref(number), None)
        return number.value

    def build(self, source: str) -> c_void_p:
        text = c_char_p(source.encode())
        program = self._create("clCreateProgramWithSource", "Program", self._context, 1, byref(text), None)
        if status := self._api.clBuildProgram(program, 1, byref(self._device), b"-cl-std=CL1.2 -w", None, None):
            log = ctypes.create_string_buffer(1 << 16)
            self._api.clGetProgramBuildInfo(program, self._device, _CL_PROGRAM_BUILD_LOG, c_size_t(len(log)), log, None)
            _check_status("clBuildProgram", status, log.value.decode(errors="replace"))
        return program

    def buffer(self) -> c_void_p:
        flags, size = c_uint64(_CL_MEM_READ_WRITE), c_size_t(COPIED_BYTES)
        return self._create("clCreateBuffer", "MemObject", self._context, flags, size, None)

    def seconds(self, program: c_void_p, entry: str, items: int, *arguments: c_void_p | c_int) -> float:
        """Of one launch, by the device's clock."""
        kernel, event = self._create("clCreateKernel", "Kernel", program, entry.encode()), c_void_p()
        for index, argument in enumerate(arguments):
            self._call("clSetKernelArg", kernel, index, c_size_t(ctypes.sizeof(argument)), byref(argument))
        sizes = (byref(c_size_t(items)), byref(c_size_t(_GROUP_SIZE)))
        self._call("clEnqueueNDRangeKernel", self._queue, kernel, 1, None, *sizes, 0, None, byref(event))
        self._cleanup.callback(self._api.clReleaseEvent, event)
        self._call("clWaitForEvents", 1, byref(event))
        start, end = c_uint64(), c_uint64()
        for what, time in [(_CL_PROFILING_COMMAND_START, start), (_CL_PROFILING_COMMAND_END, end)]:
            self._call("clGetEventProfilingInfo", event, what, c_size_t(8), byref(time), None)
        return (end.value - start.value) * 1e-9


def _check_status(name: str, status: int, log: str = "") -> None:
    if status:
        raise Error(f"{name} failed with OpenCL error {status} {log}".strip(), lib.dnnl_runtime_error)
