"""One problem on the device: its tensors, its execution, and the comparison with the reference."""

from collections.abc import Callable, Mapping, Sequence
from string import ascii_lowercase

import numpy as np

from ..._desc import NUMPY_TYPES, Desc
from ..._engine import Stream
from ..._library import check, lib
from ..._memory import Memory
from ..._primitive import Primitive
from ..._tensor import Tensor
from .bounded import Array, Bounded

_INTEGERS = {"s4": (-8, 8), "u4": (0, 16), "s8": (-128, 128), "u8": (0, 256)}


class WrongResult(Exception):
    pass


class Skipped(Exception):
    """The machine lacks what the check needs."""


class Trial:
    """NumPy lays the tensors out and converts them, so no kernel under test takes part in its own check."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.engine = stream, stream.engine
        self.tensors: dict[str, Tensor] = {}
        self.usm = False
        self.multiply_adds = 0
        # The largest share of its bound that any error has taken.
        self.worst = 0.0
        self.execution: Callable[[], None] | None = None
        self._layouts: dict[str, list[int]] = {}
        self.random = np.random.default_rng(0)

    def input(
        self,
        name: str,
        shape: Sequence[int],
        dtype: str,
        layout: str | None = None,
        *,
        scale: float = 1,
        periods: Mapping[int, int] | None = None,
    ) -> Bounded:
        """Random values. Along an axis with a period they repeat, and only the first period is returned.

        That keeps the reference of a large problem small. No real is near 0, so that each term of a sum counts.
        """
        drawn = [min(extent, (periods or {}).get(axis, extent)) for axis, extent in enumerate(shape)]
        values: Array
        if dtype in _INTEGERS:
            values = self.random.integers(*_INTEGERS[dtype], drawn)
        else:
            values = self.random.uniform(0.25, 1, drawn) * self.random.choice([-scale, scale], drawn)
        return self.given(name, values, dtype, layout, shape)

    def given(
        self, name: str, values: Array, dtype: str, layout: str | None = None, shape: Sequence[int] | None = None
    ) -> Bounded:
        """The values as they are stored. They repeat to fill `shape`."""
        tensor = self._tensor(name, shape or values.shape, dtype, layout)
        values = values.astype(NUMPY_TYPES.get(dtype, np.int8))
        stored = np.ascontiguousarray(_repeated(values, tensor.desc.shape).transpose(self._layouts[name]))
        data = stored.reshape(-1).view(np.uint8)
        tensor.write_bytes(data if dtype in NUMPY_TYPES else data[::2] & 15 | data[1::2] << 4)
        return Bounded.exact(values)

    def output(self, name: str, shape: Sequence[int], dtype: str, layout: str | None = None) -> None:
        """It starts as NaN, which shows what a kernel leaves out."""
        tensor = self._tensor(name, shape, dtype, layout)
        tensor.write_bytes(np.full(tensor.desc.nbytes, 0xFF, np.uint8))

    def _tensor(self, name: str, shape: Sequence[int], dtype: str, layout: str | None) -> Tensor:
        self._layouts[name] = [ascii_lowercase.index(axis) for axis in layout or ascii_lowercase[: len(shape)]]
        self.tensors[name] = Tensor(self.stream, Desc(shape, dtype, layout), usm=self.usm)
        return self.tensors[name]

    def __getitem__(self, name: str) -> Desc:
        return self.tensors[name].desc

    def run(self, primitive: Primitive, **arguments: Memory) -> None:
        """On `arguments`, or else on all the tensors."""
        self.execute(primitive.bind(self.stream, **(arguments or self.tensors)))

    def execute(self, execution: Callable[[], None]) -> None:
        # Only the verbose line names a partition's kernels, or those that stand in for a refused one.
        check(lib.dnnl_set_verbose(1))
        try:
            execution()
        finally:
            lib.dnnl_set_verbose(0)
        self.stream.wait()
        self.execution = execution

    def expect(self, name: str, want: Bounded) -> None:
        """Compares every element. `want` repeats as the inputs do."""
        desc, layout = self[name], self._layouts[name]
        stored = np.empty([desc.shape[axis] for axis in layout], NUMPY_TYPES[desc.dtype])
        self.tensors[name].read_bytes(stored)
        self.worst = max(self.worst, compare(name, stored.transpose(np.argsort(layout)), want.rounded(desc.dtype)))


@np.errstate(invalid="ignore")
def compare(name: str, got: Array, want: Bounded) -> float:
    """The largest share of its bound that an error takes. Raises `WrongResult` if any takes more."""
    period = len(want.value)
    want = want.moved(lambda array: _repeated(array, (period, *got.shape[1:])))
    worst, wrong, first = 0.0, 0, ""
    for start in range(0, len(got), period):
        part = got[start : start + period].astype(np.float64)
        value, bound = want.value[: len(part)], want.error[: len(part)]
        error = np.abs(part - value)
        is_wrong = ~(error <= bound)
        if is_wrong.any():
            at = tuple(map(int, np.argwhere(is_wrong)[0]))
            place = [start + at[0], *at[1:]]
            first = first or f"{name}{place} is {part[at]:.9g}, not {value[at]:.9g} within {bound[at]:.2g}"
            wrong += int(is_wrong.sum())
        else:
            worst = max(worst, float((error / np.where(bound > 0, bound, 1)).max()))
    if wrong:
        raise WrongResult(f"{wrong} of {got.size} elements are wrong: {first}")
    return worst


def _repeated(array: Array, shape: Sequence[int]) -> Array:
    return np.pad(array, [(0, whole - part) for whole, part in zip(shape, array.shape, strict=True)], "wrap")
