"""Storage on an engine, as bytes."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from ._desc import Desc
from ._engine import Stream
from ._handle import Handle
from ._library import check, lib


class Memory(Handle):
    """Storage for `desc`. Its contents are reached from the host only after `stream` has finished its work."""

    def __init__(self, stream: Stream, desc: Desc) -> None:
        super().__init__(lib.dnnl_memory_create, lib.dnnl_memory_destroy, desc, stream.engine, lib.DNNL_MEMORY_ALLOCATE)
        self.stream = stream
        self.desc = desc

    def write_bytes(self, source: NDArray[Any]) -> None:
        """Fills the storage from a contiguous array of the same size, with no change of type or layout."""
        with self._reached(source) as (storage, copy):
            copy(storage, source.ctypes.data, source.nbytes)

    def read_bytes(self, target: NDArray[Any]) -> None:
        """Copies the storage into a contiguous array of the same size, with no change of type or layout."""
        if not target.flags.writeable:
            raise ValueError("the array is read-only")
        with self._reached(target) as (storage, copy):
            copy(target.ctypes.data, storage, target.nbytes)

    @contextmanager
    def _reached(self, array: NDArray[Any]) -> Iterator[tuple[ctypes.c_void_p, Callable[..., object]]]:
        """The storage's address, and the function that copies between it and `array`."""
        if not array.flags.c_contiguous or array.nbytes != self.desc.nbytes:
            raise ValueError(f"{self.desc} needs a contiguous array of {self.desc.nbytes} bytes")
        storage = ctypes.c_void_p()
        if array.nbytes and self._is_usm():  # Mapping it would move every byte both ways.
            check(lib.dnnl_memory_get_data_handle(self, ctypes.byref(storage)))
            yield storage, lambda *arguments: check(lib.anydnn_usm_memcpy(self.stream, *arguments))
            return
        self.stream.wait()
        check(lib.dnnl_memory_map_data(self, ctypes.byref(storage)))
        try:
            yield storage, ctypes.memmove
        finally:
            check(lib.dnnl_memory_unmap_data(self, storage))

    def _is_usm(self) -> bool:
        if self.stream.engine.kind == "cpu":
            return False
        kind = ctypes.c_int()
        check(lib.dnnl_ocl_interop_memory_get_memory_kind(self, ctypes.byref(kind)))
        return bool(kind.value == lib.dnnl_ocl_interop_usm)
