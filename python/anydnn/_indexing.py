"""NumPy's basic indexing, with positive steps."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np

from ._checked import wrong_type

Index = SupportsIndex | slice | EllipsisType | None
Key = Index | tuple[Index, ...]


@dataclass(frozen=True)
class Selection:
    # The positions taken along each axis of the tensor.
    ranges: list[range]
    # For each axis of the result, the tensor's axis, or None for a new one.
    axes: list[int | None]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(1 if axis is None else len(self.ranges[axis]) for axis in self.axes)


def select(shape: Sequence[int], key: Key) -> Selection:
    ranges: list[range] = []
    axes: list[int | None] = []
    for index in _without_ellipsis(shape, key):
        if index is None:
            axes.append(None)
        elif isinstance(index, slice):
            axes.append(len(ranges))
            ranges.append(_slice(index, len(ranges), shape[len(ranges)]))
        else:
            ranges.append(_position(index, len(ranges), shape[len(ranges)]))
    return Selection(ranges, axes)


def _without_ellipsis(shape: Sequence[int], key: Key) -> list[Index]:
    indices = list(key) if isinstance(key, tuple) else [key]
    ellipses = [place for place, index in enumerate(indices) if index is ...]
    count = sum(index is not None and index is not ... for index in indices)
    if len(ellipses) > 1:
        raise IndexError(f"an index has {len(ellipses)} ellipses, but may have only one")
    if count > len(shape):
        raise IndexError(f"{count} indices are too many for a tensor of shape {tuple(shape)}")
    place = ellipses[0] if ellipses else len(indices)
    return [*indices[:place], *[slice(None)] * (len(shape) - count), *indices[place + 1 :]]


def _slice(index: slice, axis: int, size: int) -> range:
    if index.step is not None and operator.index(index.step) < 1:
        raise ValueError(f"the step of axis {axis} is {index.step}, but a view needs one of 1 or more")
    return range(size)[index]


def _position(index: Any, axis: int, size: int) -> range:
    # NumPy takes these for masks and lists of positions, which give copies.
    if isinstance(index, bool | np.bool_) or getattr(index, "ndim", None) or not hasattr(index, "__index__"):
        raise IndexError(wrong_type(f"the index of axis {axis}", "an integer, a slice, ... or None", index))
    if not -size <= (position := operator.index(index)) < size:
        valid = f"it may be from {-size} to {size - 1}" if size else "it is empty"
        raise IndexError(f"index {position} is outside axis {axis}: {valid}")
    return range(position % size, position % size + 1)
