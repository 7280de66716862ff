"""Tensors on an engine, to and from NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._desc import NUMPY_TYPES, Desc
from ._engine import Stream
from ._memory import Memory
from .primitives import reorder


class Tensor(Memory):
    """A tensor on a stream's engine. Copies to and from the host are ordered with that stream's work."""

    @staticmethod
    def from_numpy(stream: Stream, array: NDArray[Any], desc: Desc | None = None) -> "Tensor":
        """A copy of `array` in the type and layout of `desc`; by default row-major in the array's own type."""
        tensor = Tensor(stream, desc or _row_major(array))
        tensor.write(array)
        return tensor

    def write(self, array: NDArray[Any]) -> None:
        """Replaces the values with those of `array`, which has the same shape and any type and strides."""
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
        if array.shape != self.desc.shape:
            raise ValueError(f"an array of shape {array.shape} cannot fill a tensor of shape {self.desc.shape}")
        plain = _row_major(array)
        staged = self if plain == self.desc else Tensor(self.stream, plain)
        staged.write_bytes(array)
        if staged is not self:
            staged._reorder_into(self)

    def numpy(self) -> NDArray[Any]:
        """The values, as a new row-major array. The types that NumPy lacks, the 4-bit ones, come as float32."""
        dtype = self.desc.dtype if self.desc.dtype in NUMPY_TYPES else "f32"
        plain = Desc(self.desc.shape, dtype)
        array = np.empty(plain.shape, NUMPY_TYPES[dtype])
        (self if plain == self.desc else self.to(plain)).read_bytes(array)
        return array

    def to(self, desc: Desc) -> "Tensor":
        """A copy in the type and layout of `desc`."""
        copy = Tensor(self.stream, desc)
        self._reorder_into(copy)
        return copy

    def _reorder_into(self, other: "Tensor") -> None:
        reorder(self.stream.engine, self.desc, other.desc).bind(self.stream, src=self, dst=other)()


def _row_major(array: NDArray[Any]) -> Desc:
    for name, dtype in NUMPY_TYPES.items():
        if dtype == array.dtype.newbyteorder("="):
            return Desc(array.shape or (1,), name)
    raise TypeError(f"anyDNN has no data type for an array of {array.dtype}")
