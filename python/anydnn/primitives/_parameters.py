"""Parameters on their way into the C API, and back out of a forward primitive."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

from .._desc import Desc
from .._handle import c_dims
from .._library import Error, invalid, lib
from .._primitive import Primitive

PerAxis = int | Sequence[int]


def forward_kind(training: bool) -> int:
    return int(lib.dnnl_forward_training if training else lib.dnnl_forward_inference)


def spatial(src: Desc, name: str, value: PerAxis, *, offset: int = 0) -> Any:
    axes = len(src.shape) - 2
    if axes < 1:
        raise invalid(f"src is {src}, but needs 3 to 5 dims: a batch, channels, and then its spatial axes")
    values = list(value) if isinstance(value, Iterable) else [value] * axes
    if len(values) != axes:
        raise ValueError(
            f"{name} is {value}, but must be one number, or one for each of the {axes} spatial axes of {src}"
        )
    if name == "dilation" and min(values) < 1:
        raise invalid(f"dilation is {value}, but must be at least 1, which leaves no gaps")
    return c_dims([each + offset for each in values])


def dilation_and_padding(src: Desc, dilation: PerAxis, padding: PerAxis, padding_right: PerAxis | None) -> list[Any]:
    # The C API counts the gaps between taps, where the layer gives their distance.
    right = padding if padding_right is None else padding_right
    return [
        spatial(src, "dilation", dilation, offset=-1),
        spatial(src, "padding", padding),
        spatial(src, "padding_right", right),
    ]


def axis_of(desc: Desc, axis: int) -> int:
    """A negative one counts from the end."""
    rank = len(desc.shape)
    if not -rank <= axis < rank:
        raise invalid(f"axis is {axis}, but must be from {-rank} to {rank - 1} for {desc}")
    return axis % rank


def query(forward: Primitive, name: str, kind: Any = ctypes.c_int) -> Any:
    result = kind()
    if status := lib.dnnl_primitive_desc_query(forward, getattr(lib, f"dnnl_query_{name}"), 0, ctypes.byref(result)):
        raise Error(f"forward is {forward}, but must be a forward primitive of this one's own kind", status)
    return result


def algorithm_from(forward: Primitive) -> Any:
    return query(forward, "alg_kind")


def floats_from(forward: Primitive, *names: str) -> list[Any]:
    return [query(forward, f"{name}_f32", ctypes.c_float) for name in names]


def dims_from(forward: Primitive, *names: str) -> list[Any]:
    return [query(forward, name, ctypes.POINTER(ctypes.c_int64)) for name in names]
