"""Tensors on an engine, to and from NumPy."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._desc import NUMPY_TYPES, Desc
from ._engine import Engine, Stream
from ._handle import require
from ._library import lib
from ._memory import Memory
from ._primitive import Primitive


class Tensor(Memory):
    """A tensor on a stream's engine. Its copies are ordered with that stream's work."""

    def __init__(self, stream: Stream, desc: Desc, *, usm: bool = False) -> None:
        require(Stream, stream=stream)
        super().__init__(stream.engine, desc, usm=usm)
        self.stream = stream

    @staticmethod
    def from_numpy(stream: Stream, array: ArrayLike, desc: Desc | None = None, *, usm: bool = False) -> "Tensor":
        """A copy of `array` in the type and layout of `desc`; by default row-major in the array's own type."""
        array = np.asarray(array)
        tensor = Tensor(stream, desc or _row_major(array), usm=usm)
        tensor.write(array)
        return tensor

    def write(self, array: ArrayLike) -> None:
        """Replaces the values with those of `array`, which has the same shape, any strides, and any type that anyDNN has."""
        array = np.asarray(array)
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
        if array.shape != self.desc.shape:
            raise ValueError(f"an array of shape {array.shape} cannot fill a tensor of shape {self.desc.shape}")
        self._transfer(self._on_host(array, _row_major(array)), self)

    def numpy(self) -> NDArray[Any]:
        """The values, as a new row-major array. A type that NumPy lacks, such as a 4-bit one, comes as float32."""
        array = np.empty(self.desc.shape, NUMPY_TYPES.get(self.desc.dtype, np.float32))
        self._transfer(self, self._on_host(array, _row_major(array)))
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor's values cannot be had without a copy")
        return np.asarray(self.numpy(), dtype)

    def write_bytes(self, source: NDArray[Any]) -> None:
        """Fills the storage from a contiguous array of the same size, with no change of type or layout."""
        self._transfer(self._on_host(source, self.desc), self)

    def read_bytes(self, target: NDArray[Any]) -> None:
        """Copies the storage into a contiguous array of the same size, with no change of type or layout."""
        if not target.flags.writeable:
            raise ValueError("the array is read-only")
        self._transfer(self, self._on_host(target, self.desc))

    def to(self, desc: Desc) -> "Tensor":
        """A copy in the type and layout of `desc`."""
        copy = Tensor(self.stream, desc, usm=self.usm)
        self._reorder(self, copy)
        return copy

    def _transfer(self, src: Memory, dst: Memory) -> None:
        # Not a map, which would move every byte both ways.
        self._reorder(src, dst)
        self.stream.wait()

    def _reorder(self, src: Memory, dst: Memory) -> None:
        reorder = Primitive(lib.dnnl_reorder_primitive_desc_create, src.desc, src.engine, dst.desc, dst.engine, None)
        reorder.bind(self.stream, src=src, dst=dst)()

    def _on_host(self, array: NDArray[Any], desc: Desc) -> Memory:
        if not array.flags.c_contiguous or array.nbytes != desc.nbytes:
            raise ValueError(f"{desc} needs a contiguous array of {desc.nbytes} bytes")
        # Not `array.ctypes`, whose import fails in a finalizer at exit.
        address, _ = array.__array_interface__["data"]
        return Memory(self.engine if self.engine.kind == "cpu" else _host(), desc, address)


@cache
def _host() -> Engine:
    return Engine("cpu")


def _row_major(array: NDArray[Any]) -> Desc:
    for name, dtype in NUMPY_TYPES.items():
        if dtype == array.dtype.newbyteorder("="):
            return Desc(array.shape or (1,), name)
    raise TypeError(f"anyDNN has no data type for an array of {array.dtype}")
