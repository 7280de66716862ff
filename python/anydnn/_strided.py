"""Where the elements of a tensor without blocks lie, and the descriptor that says so."""

import ctypes
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ._desc import Desc
from ._indexing import Selection
from ._library import lib


@dataclass(frozen=True)
class Strided:
    """In elements. `of` makes equal those that differ only in a stride which is never taken."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def of(shape: Sequence[int], strides: Sequence[int] | None = None, offset: int = 0) -> "Strided":
        """Row-major by default."""
        if 0 in shape:
            strides, offset = None, 0
        steps, next_step = [], 1
        for axis in reversed(range(len(shape))):
            steps.append(next_step if strides is None or shape[axis] == 1 else strides[axis])
            next_step = max(steps[-1] * shape[axis], 1)
        return Strided(tuple(shape), tuple(reversed(steps)), offset)

    @staticmethod
    def of_bytes(shape: Sequence[int], strides: Sequence[int], offset: int, item_size: int) -> "Strided":
        """Of another library's array. Raises ValueError where a tensor cannot lie so."""
        if len(shape) > lib.DNNL_MAX_NDIMS:
            raise ValueError(f"it has {len(shape)} dims, but a tensor has at most {lib.DNNL_MAX_NDIMS}")
        taken = [stride for size, stride in zip(shape, strides, strict=True) if size > 1]
        if 0 not in shape and any(each < 0 or each % item_size for each in (offset, *taken)):
            raise ValueError(
                f"it has the strides {tuple(strides)} and the offset {offset}, in bytes, but a tensor's are multiples"
                f" of its {item_size}-byte elements, and not negative"
            )
        strided, reach = Strided.of(shape, [stride // item_size for stride in strides], offset // item_size), 1
        for axis in reversed(strided._storage_order()):
            if 0 < strided.strides[axis] < reach:
                raise ValueError(f"its strides of {tuple(strides)} bytes make its axes overlap, as a tensor's may not")
            reach += (shape[axis] - 1) * strided.strides[axis]
        return strided

    def select(self, selection: Selection) -> "Strided":
        ranges = selection.ranges
        strides = [0 if axis is None else self.strides[axis] * ranges[axis].step for axis in selection.axes]
        skipped = sum(each.start * stride for each, stride in zip(ranges, self.strides, strict=True))
        return Strided.of(selection.shape, strides, self.offset + skipped)

    @property
    def span(self) -> int:
        """The count of places from the first element to the last."""
        steps = zip(self.shape, self.strides, strict=True)
        return 0 if 0 in self.shape else 1 + sum((size - 1) * stride for size, stride in steps)

    @property
    def is_dense(self) -> bool:
        return self.covers_same(Strided.of([math.prod(self.shape)]))

    def covers_same(self, other: "Strided") -> bool:
        """Whether both take the same places from their first on, in whatever order."""
        return self._loops() == other._loops()

    @property
    def overhanging_axis(self) -> int | None:
        """One whose size times its stride passes the next stride, as in `[:, ::2]` of rows of 5.

        No descriptor can say that, since oneDNN takes it for an overlap.
        """
        order = self._storage_order()
        pairs = itertools.pairwise(order)
        return next(
            (axis for outer, axis in pairs if self.shape[axis] * self.strides[axis] > self.strides[outer]), None
        )

    def desc(self, dtype: str) -> Desc:
        shape = self.shape or (1,)
        if not self.offset:
            is_row_major = self == Strided.of(self.shape)
            return Desc(shape, dtype) if is_row_major else Desc(shape, dtype, strides=self.strides)
        # Only a sub-memory has an offset. So this takes one of a vector, then splits off an axis at a time.
        order = self._storage_order()
        if any(self.strides[axis] == 0 for axis in order):
            raise ValueError(f"a tensor with the strides {self.strides}, which repeat elements, cannot have an offset")
        lengths = [*(self.shape[axis] * self.strides[axis] for axis in order), 1]
        desc, outer = Desc([self.offset + lengths[0]], dtype)._part(lengths[:1], [self.offset]), list[int]()
        for axis, rest in zip(order, lengths[1:], strict=True):
            outer.append(self.shape[axis])
            desc = desc._reshaped([*outer, self.strides[axis]])._part([*outer, rest], [0] * (len(outer) + 1))
        if order:
            places = (ctypes.c_int * len(order))(*map(sorted(order).index, order))
            desc = Desc._made_by(lib.dnnl_memory_desc_permute_axes, desc._reshaped(outer), places)
        return desc._reshaped(shape)

    def _storage_order(self) -> list[int]:
        """The axes that take a step, outermost first."""
        stepping = [axis for axis, size in enumerate(self.shape) if size > 1 and 0 not in self.shape]
        return sorted(stepping, key=lambda axis: -self.strides[axis])

    def _loops(self) -> list[tuple[int, int]]:
        loops: list[tuple[int, int]] = []
        for axis in self._storage_order():
            size, stride = self.shape[axis], self.strides[axis]
            if loops and loops[-1][1] == size * stride:
                size *= loops.pop()[0]
            loops.append((size, stride))
        return loops
