"""Storage on an engine, as bytes."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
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
        with self._mapped(source) as storage:
            ctypes.memmove(storage, source.ctypes.data, source.nbytes)

    def read_bytes(self, target: NDArray[Any]) -> None:
        """Copies the storage into a contiguous array of the same size, with no change of type or layout."""
        if not target.flags.writeable:
            raise ValueError("the array is read-only")
        with self._mapped(target) as storage:
            ctypes.memmove(target.ctypes.data, storage, target.nbytes)

    @contextmanager
    def _mapped(self, array: NDArray[np.generic]) -> Iterator[ctypes.c_void_p]:
        if not array.flags.c_contiguous or array.nbytes != self.desc.nbytes:
            raise ValueError(f"{self.desc} needs a contiguous array of {self.desc.nbytes} bytes")
        self.stream.wait()
        storage = ctypes.c_void_p()
        check(lib.dnnl_memory_map_data(self, ctypes.byref(storage)))
        try:
            yield storage
        finally:
            check(lib.dnnl_memory_unmap_data(self, storage))
