"""Devices and the queues of work on them."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from . import _opencl, _pyopencl
from ._checked import checked
from ._exit import gate
from ._handle import Handle
from ._lazy import lazy
from ._library import check, invalid, lib
from ._spelling import choices


class Engine(Handle):
    """A device. The "gpu" engines are OpenCL's GPUs, or its other devices where there is no GPU."""

    _c_type = "dnnl_engine_t"

    @checked
    def __init__(self, kind: Literal["gpu", "cpu"] = "gpu", index: int = 0) -> None:
        if not 0 <= index < 2**64:
            raise ValueError(f"{index} is not an engine's index: those start at 0, and are below Engine.count()")
        super().__init__(lib.dnnl_engine_create, lib.dnnl_engine_destroy, _engine_kind(kind), index)
        self.kind = kind
        self.index: int | None = index

    @classmethod
    def from_pyopencl(cls, context: Any, device: Any = None) -> "Engine":
        """A "gpu" engine in a `pyopencl.Context`, with no index. `device` is needed if that has several."""
        engine, handles = cls.__new__(cls), (_pyopencl.device_of(context, device).int_ptr, context.int_ptr)
        Handle.__init__(engine, lib.dnnl_ocl_interop_engine_create, lib.dnnl_engine_destroy, *handles)
        engine.kind, engine.index = "gpu", None
        return engine

    @staticmethod
    def count(kind: Literal["gpu", "cpu"] = "gpu") -> int:
        """How many indices there are."""
        return int(lib.dnnl_engine_get_count(_engine_kind(kind)))

    @property
    def device_name(self) -> str:
        return self._text(lib.anydnn_engine_get_device_name)

    @property
    def driver_version(self) -> str:
        return self._text(lib.anydnn_engine_get_driver_version)

    @property
    def kernel_tier(self) -> str:
        """The fastest class of kernels that the engine tries, in the words of `ANYDNN_TIER`."""
        return self._text(lib.anydnn_engine_get_kernel_tier)

    @property
    def is_on_cpu(self) -> bool:
        """Whether it is a "cpu" engine, or a CPU stands in for the GPU."""
        if self.kind == "cpu":
            return True
        device = ctypes.c_void_p()
        check(lib.dnnl_ocl_interop_get_device(self, ctypes.byref(device)))
        return _opencl.is_cpu(device)

    @lazy
    def _context(self) -> int | None:
        """Engines with the same one take each other's memory. The host's is None."""
        context = ctypes.c_void_p()
        if self.kind == "gpu":
            check(lib.dnnl_ocl_interop_engine_get_context(self, context))
        return context.value

    def __repr__(self) -> str:
        return f"<Engine {self.kind} {f'in context {self._context:#x}' if self.index is None else self.index}>"

    def _text(self, getter: Callable[..., int]) -> str:
        text = ctypes.c_char_p()
        check(getter(self, ctypes.byref(text)))
        return (text.value or b"").decode(errors="replace")


class Stream(Handle):
    """An in-order queue of work on an engine."""

    _c_type = "dnnl_stream_t"

    _is_out_of_order = False

    @checked
    def __init__(self, engine: Engine, *, profiling: bool = False) -> None:
        flags = lib.dnnl_stream_in_order | (lib.dnnl_stream_profiling if profiling else 0)
        self._open(lib.dnnl_stream_create, engine, flags)

    @classmethod
    @checked
    def from_pyopencl(cls, engine: Engine, queue: Any) -> "Stream":
        """A stream on a `pyopencl.CommandQueue` of the engine's context. Barriers order one that is out of order."""
        stream = cls.__new__(cls)
        stream._is_out_of_order = _pyopencl.is_out_of_order(queue)
        refuse_other_context(engine, "queue", queue.context)
        stream._open(lib.dnnl_ocl_interop_stream_create, engine, queue.int_ptr)
        return stream

    def _open(self, create: Callable[..., int], engine: Engine, argument: int) -> None:
        Handle.__init__(self, create, _finish_and_destroy, engine, argument)
        self.engine = engine
        gate.waits[self._as_parameter_.value] = partial(lib._bare("dnnl_stream_wait"), self._as_parameter_)

    @lazy
    def _pyopencl_queue(self) -> Any:
        return _pyopencl.queue_at(self._queue.value or 0)

    @lazy
    def _queue(self) -> ctypes.c_void_p:
        queue = ctypes.c_void_p()
        check(lib.dnnl_ocl_interop_stream_get_command_queue(self, queue))
        return queue

    def _in_turn(self, execute: Callable[..., int], arrays: Sequence[Any]) -> Callable[..., int]:
        """`execute` itself, unless the queue alone does not order it with the work on these PyOpenCL arrays."""
        others = [array for array in arrays if array.queue != self._pyopencl_queue or self._is_out_of_order]
        if not others and not self._is_out_of_order:
            return execute
        return _pyopencl.between_barriers(execute, self._pyopencl_queue, others)

    def wait(self) -> None:
        """Returns when all the work queued so far has finished."""
        check(lib.dnnl_stream_wait(self))

    def mark(self) -> Callable[[], None]:
        """A function that waits for the work queued so far, and not for what is queued after this call."""
        # A CPU engine's executions have ended when they return.
        return _opencl.Mark(self._queue).wait if self.engine.kind == "gpu" else self.wait

    def take_profile(self) -> list[float]:
        """The device's seconds for each execution since the last call, on a stream made with `profiling`."""
        self.wait()
        kind, count = lib.dnnl_profiling_data_kind_time, ctypes.c_int()
        check(lib.dnnl_query_profiling_data(self, kind, ctypes.byref(count), None))
        nanoseconds = (ctypes.c_uint64 * count.value)()
        check(lib.dnnl_query_profiling_data(self, kind, ctypes.byref(count), nanoseconds))
        check(lib.dnnl_reset_profiling(self))
        return [each * 1e-9 for each in nanoseconds]


def refuse_other_context(engine: Engine, name: str, context: Any) -> None:
    if context is not None and context.int_ptr != engine._context:
        raise invalid(
            f"{name} belongs to another OpenCL context than {engine}:"
            f" make the engine with Engine.from_pyopencl({name}.context)"
        )


def _engine_kind(kind: str) -> int:
    if kind not in ("gpu", "cpu"):
        raise ValueError(f"kind {kind!r} is not a kind of engine.{choices(kind, ['gpu', 'cpu'])}")
    return int(getattr(lib, f"dnnl_{kind}"))


def _finish_and_destroy(stream: ctypes.c_void_p) -> int:
    # In this order, the exit may stop the thread at either call.
    lib.dnnl_stream_wait(stream)
    del gate.waits[stream.value]
    return int(lib.dnnl_stream_destroy(stream))
