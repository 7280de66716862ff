"""Devices and the queues of work on them."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Literal

from ._exit import gate
from ._handle import Handle
from ._library import check, constant, lib


class Engine(Handle):
    """A device. The "gpu" engines are OpenCL's GPUs, or its other devices where there is no GPU."""

    _c_type = "dnnl_engine_t"

    def __init__(self, kind: Literal["gpu", "cpu"] = "gpu", index: int = 0) -> None:
        if not 0 <= index < 2**64:
            raise ValueError(f"{index} is not an engine's index")
        super().__init__(lib.dnnl_engine_create, lib.dnnl_engine_destroy, _engine_kind(kind), index)
        self.kind, self.index = kind, index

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

    def _text(self, getter: Callable[..., int]) -> str:
        text = ctypes.c_char_p()
        check(getter(self, ctypes.byref(text)))
        return (text.value or b"").decode(errors="replace")


class Stream(Handle):
    """An in-order queue of work on an engine."""

    _c_type = "dnnl_stream_t"

    def __init__(self, engine: Engine, *, profiling: bool = False) -> None:
        flags = lib.dnnl_stream_in_order | (lib.dnnl_stream_profiling if profiling else 0)
        super().__init__(lib.dnnl_stream_create, _finish_and_destroy, engine, flags)
        self.engine = engine
        gate.waits[self._as_parameter_.value] = partial(lib._bare("dnnl_stream_wait"), self._as_parameter_)

    def wait(self) -> None:
        """Returns when all the work queued so far has finished."""
        check(lib.dnnl_stream_wait(self))

    def take_profile(self) -> list[float]:
        """The device's seconds for each execution since the last call, on a stream made with `profiling`."""
        self.wait()
        kind, count = lib.dnnl_profiling_data_kind_time, ctypes.c_int()
        check(lib.dnnl_query_profiling_data(self, kind, ctypes.byref(count), None))
        nanoseconds = (ctypes.c_uint64 * count.value)()
        check(lib.dnnl_query_profiling_data(self, kind, ctypes.byref(count), nanoseconds))
        check(lib.dnnl_reset_profiling(self))
        return [each * 1e-9 for each in nanoseconds]


def _engine_kind(kind: str) -> int:
    return constant("dnnl_engine_kind_t", "dnnl_", kind, "a kind of engine")


def _finish_and_destroy(stream: ctypes.c_void_p) -> int:
    # In this order, the exit may stop the thread at either call.
    lib.dnnl_stream_wait(stream)
    del gate.waits[stream.value]
    return int(lib.dnnl_stream_destroy(stream))
