"""Parameters on their way into the C API, and back out of a forward primitive."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

from .._desc import Desc
from .._handle import c_dims
from .._library import check, lib
from .._primitive import Primitive

PerAxis = int | Sequence[int]


def forward_kind(training: bool) -> int:
    return int(lib.dnnl_forward_training if training else lib.dnnl_forward_inference)


def spatial(src: Desc, value: PerAxis, *, offset: int = 0) -> Any:
    axes = len(src.shape) - 2
    values = list(value) if isinstance(value, Iterable) else [value] * axes
    if len(values) != axes:
        raise ValueError(f"{value} does not give one number for each of the {axes} spatial axes of {src}")
    return c_dims([each + offset for each in values])


def dilation_and_padding(src: Desc, dilation: PerAxis, padding: PerAxis, padding_right: PerAxis | None) -> list[Any]:
    # The C API counts the gaps between taps, where the layer gives their distance.
    right = padding if padding_right is None else padding_right
    return [spatial(src, dilation, offset=-1), spatial(src, padding), spatial(src, right)]


def query(forward: Primitive, name: str, kind: Any = ctypes.c_int) -> Any:
    result = kind()
    check(lib.dnnl_primitive_desc_query(forward, getattr(lib, f"dnnl_query_{name}"), 0, ctypes.byref(result)))
    return result


def algorithm_from(forward: Primitive) -> Any:
    return query(forward, "alg_kind")


def floats_from(forward: Primitive, *names: str) -> list[Any]:
    return [query(forward, f"{name}_f32", ctypes.c_float) for name in names]


def dims_from(forward: Primitive, *names: str) -> list[Any]:
    return [query(forward, name, ctypes.POINTER(ctypes.c_int64)) for name in names]
