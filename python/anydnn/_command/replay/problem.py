"""What one line of a log says was run."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ... import Desc, lib
from .descs import scalar_desc, view_desc

Dims = Sequence[int]

RUNTIME_DIM: int = lib.DNNL_RUNTIME_DIM_VAL
_TYPE = r"undef|[fsu]\d+|bf16|f\d_e\dm\d|e8m0|boolean"
_TENSOR = re.compile(
    rf"(\w+?)[:_]({_TYPE}):(\w*):(\w*):(grouped:[01]:\d+|[\w*]*)(?::([\dx]*))?:(?:f\d+)?(?::offset(\d+))?.*?(?:_mask(\d+))?"
)


@dataclass(frozen=True)
class LoggedTensor:
    label: str
    dtype: str
    was_any: bool
    format: str
    layout: str
    strides: Dims
    offset: int
    mask: int

    @property
    def groups(self) -> int:
        """0 unless it is grouped."""
        return int(self.layout.split(":")[2]) if self.layout.startswith("grouped:") else 0

    def desc(self, dims: Dims, *, may_choose: bool = True) -> Desc:
        """Where the program left the layout to the library, so does the replay, unless it may not choose."""
        if self.groups:
            return Desc.grouped(dims, self.dtype, self.groups, axis=int(self.layout.split(":")[1]))
        if self.format == "host_scalar":
            return scalar_desc(self.dtype)
        if self.format == "sparse":
            raise ValueError(f"{self.label} is sparse, and a log does not say how many entries it has")
        if self.format == "blocked" and (rank := len(re.split(r"\d", self.layout)[0])) != len(dims):
            raise ValueError(f"the layout of {self.label} has {rank} dims, but the line gives {len(dims)}")
        if self.was_any and may_choose:
            return Desc(dims, self.dtype, "any")
        if self.format != "blocked":  # One of oneDNN's opaque formats.
            return Desc(dims, self.dtype)
        if not (self.strides or self.offset) or not self.layout.isalpha() or RUNTIME_DIM in dims:
            return Desc(dims, self.dtype, self.layout)
        if self.offset:
            return view_desc(dims, self.dtype, self.plain_strides(dims), self.offset)
        return Desc(dims, self.dtype, strides=self.strides)

    def plain_strides(self, dims: Dims) -> Dims:
        """A layout that is no order of these dims counts as row-major."""
        if self.strides and len(self.strides) != len(dims):
            raise ValueError(f"{self.label} has {len(self.strides)} strides, but the line gives {len(dims)} dims")
        order = [ord(letter) - ord("a") for letter in self.layout]
        return self.strides or dense_strides(dims, order if sorted(order) == list(range(len(dims))) else ())


@dataclass(frozen=True)
class Problem:
    """The fields of a line that decide what runs."""

    # "cpu", "gpu", or for a reorder between the two, "cpu2gpu" or "gpu2cpu".
    engine: str
    kind: str
    propagation: str
    descs: str
    attributes: str
    auxiliary: str
    shape: str
    # Whether `shapes` leaves the run-time dims open, as the program did when it made the primitive.
    is_open: bool = False

    @property
    def transfer(self) -> str:
        return self.engine if "2" in self.engine else ""

    @property
    def is_backward(self) -> bool:
        return self.propagation.startswith("backward")

    @property
    def is_training(self) -> bool:
        return self.propagation != "forward_inference"

    def tensors(self, *labels: str) -> list[LoggedTensor]:
        """Those with one of these labels, or with no labels all, that are not absent."""
        found = []
        for word in self.descs.split():
            if not (match := _TENSOR.fullmatch(word)):
                raise ValueError(f"{word!r} does not describe a tensor")
            label, dtype, marks, form, layout, strides, offset, mask = match.groups()
            if dtype != "undef" and (label in labels or not labels):
                numbers = dims_of(strides), int(offset or 0), int(mask or 0)
                found.append(LoggedTensor(label, dtype, "a" in marks, form, layout, *numbers))
        return found

    def tensor(self, *labels: str) -> LoggedTensor:
        """The tensor of the first label that has one."""
        for label in labels:
            if found := self.tensors(label):
                return found[0]
        raise ValueError(f"the line has no tensor {labels[0]}")

    def word(self, name: str, default: str | None = None) -> str:
        """A value among the auxiliary ones, such as that of `axis:1`."""
        value = dict(word.partition(":")[::2] for word in self.auxiliary.split()).get(name, default)
        if value is None:
            raise ValueError(f"the line has no {name}")
        return value

    def words(self, name: str) -> list[str]:
        """The values of a name that may be repeated."""
        return [word.partition(":")[2] for word in self.auxiliary.split() if word.startswith(f"{name}:")]

    @property
    def runtime_masks(self) -> list[int]:
        """For each of the first shapes, a bit for each run-time dim. Without such dims, nothing."""
        masks = self.words("runtime_dims_masks") + self.words("runtime-dim-mask")
        return [int(mask) for word in masks for mask in word.split(":")]

    @property
    def algorithm(self) -> str:
        return self.word("alg").removeprefix(f"{self.kind}_")

    def shapes(self, count: int = 1) -> list[Dims]:
        """From a shape such as `2x3:3x4`, which must have at least `count`."""
        shapes = [dims_of(each) for each in self.shape.split(":")]
        if len(shapes) < count:
            raise ValueError(f"{self.shape!r} does not give {count} shapes")
        for index, mask in enumerate(self.runtime_masks[: len(shapes)] if self.is_open else []):
            shapes[index] = [RUNTIME_DIM if mask >> axis & 1 else dim for axis, dim in enumerate(shapes[index])]
        return shapes

    def size(self, name: str, default: float | None = None) -> int:
        """From a shape such as `mb1_ic3oc8`."""
        match = re.search(rf"(?<![a-z]){name}(-?\d+)", self.shape)
        if not match and default is None:
            raise ValueError(f"the shape {self.shape!r} has no {name}")
        return int(match[1] if match else default or 0)

    def spatial(self, prefix: str, default: int | None = None) -> list[int]:
        """A size for each spatial axis: those of `kh3` and `kw5` for "k"."""
        return [self.size(prefix + axis, default) for axis in "dhw" if self.size(f"i{axis}", -1) >= 0]


def dims_of(text: str | None) -> Dims:
    if text and not re.fullmatch(r"\d+(x\d+)*", text):
        raise ValueError(f"{text!r} is not a shape such as 2x3")
    return tuple(map(int, text.split("x"))) if text else ()


def dense_strides(dims: Dims, order: Dims = ()) -> Dims:
    """`order` lists the axes from the outermost, and is row-major by default."""
    axes = list(order or range(len(dims)))
    return [math.prod(dims[inner] for inner in axes[axes.index(axis) + 1 :]) for axis in range(len(dims))]


def masked(dims: Dims, mask: int) -> Dims:
    """Keeps the dims whose bit is set, and makes the others 1."""
    return [dim if mask >> axis & 1 else 1 for axis, dim in enumerate(dims)]
