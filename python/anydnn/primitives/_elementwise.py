"""Primitives that take each result from one element of each source."""

import ctypes
from collections.abc import Sequence
from typing import Any

from .._attributes import Attributes
from .._checked import checked
from .._desc import Desc
from .._eltwise import eltwise_function
from .._engine import Engine
from .._library import algorithm_of, invalid, lib
from .._primitive import Primitive
from ._parameters import (
    algorithm_from,
    axis_of,
    floats_from,
    forward_kind,
    query,
)


@checked
def reorder(engine: Engine, src: Desc, dst: Desc, *, attributes: Attributes | None = None) -> Primitive:
    return Primitive(lib.dnnl_reorder_primitive_desc_create, src, engine, dst, engine, attributes)


@checked
def eltwise(
    engine: Engine,
    algorithm: str,
    src: Desc,
    dst: Desc,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    """`alpha` and `beta` default to the function's usual form: "swish" is x * sigmoid(x).

    "pow" needs its exponent, `beta`. "clip" needs its upper bound, `beta`, and starts at 0 unless `alpha` is given.
    """
    create = lib.dnnl_eltwise_forward_primitive_desc_create
    kind, alpha, beta = eltwise_function(algorithm, alpha, beta)
    return Primitive(create, engine, forward_kind(training), kind, src, dst, alpha, beta, attributes)


@checked
def eltwise_backward(engine: Engine, forward: Primitive, diff_src: Desc, diff_dst: Desc, data: Desc) -> Primitive:
    """`data` is the forward src, or its dst for the algorithms that end in `use_dst_for_bwd`."""
    create, parameters = lib.dnnl_eltwise_backward_primitive_desc_create, floats_from(forward, "alpha", "beta")
    return Primitive(create, engine, algorithm_from(forward), diff_src, diff_dst, data, *parameters, forward, None)


@checked
def prelu(engine: Engine, src: Desc, weights: Desc, dst: Desc, *, training: bool = False) -> Primitive:
    create = lib.dnnl_prelu_forward_primitive_desc_create
    return Primitive(create, engine, forward_kind(training), src, weights, dst, None)


@checked
def prelu_backward(
    engine: Engine,
    forward: Primitive | None,
    src: Desc,
    weights: Desc,
    diff_src: Desc,
    diff_weights: Desc,
    diff_dst: Desc,
) -> Primitive:
    create = lib.dnnl_prelu_backward_primitive_desc_create
    return Primitive(create, engine, src, weights, diff_src, diff_weights, diff_dst, forward, None)


@checked
def binary(
    engine: Engine,
    algorithm: str,
    src_0: Desc,
    src_1: Desc,
    dst: Desc,
    *,
    src_2: Desc | None = None,
    attributes: Attributes | None = None,
) -> Primitive:
    """`src_2` is the condition of "select", which takes `src_0` where that is not zero."""
    kind = algorithm_of("binary", algorithm)
    return Primitive(lib.dnnl_binary_primitive_desc_create_v2, engine, kind, src_0, src_1, src_2, dst, attributes)


@checked
def sum(
    engine: Engine, inputs: Sequence[Desc], dst: Desc | None, *, scales: Sequence[float] | None = None
) -> Primitive:
    """The inputs are bound as `input_0`, `input_1` and so on. With no `dst`, the primitive chooses it."""
    scales = [1.0] * len(inputs) if scales is None else scales
    if len(scales) != len(inputs):
        raise ValueError(f"there are {len(scales)} scales for {len(inputs)} inputs")
    factors = (ctypes.c_float * len(scales))(*scales)
    return Primitive(lib.dnnl_sum_primitive_desc_create, engine, dst, len(inputs), factors, _handles(inputs), None)


@checked
def concat(
    engine: Engine, inputs: Sequence[Desc], dst: Desc | None, *, axis: int, attributes: Attributes | None = None
) -> Primitive:
    """The inputs are bound as `input_0`, `input_1` and so on. With no `dst`, the primitive chooses it."""
    create, handles = lib.dnnl_concat_primitive_desc_create, _handles(inputs)
    return Primitive(create, engine, dst, len(inputs), axis_of(inputs[0], axis), handles, attributes)


@checked
def shuffle(engine: Engine, src: Desc, dst: Desc, *, axis: int, group_size: int, training: bool = False) -> Primitive:
    create = lib.dnnl_shuffle_forward_primitive_desc_create
    return Primitive(create, engine, forward_kind(training), src, dst, axis_of(src, axis), group_size, None)


@checked
def shuffle_backward(engine: Engine, forward: Primitive, diff_src: Desc, diff_dst: Desc) -> Primitive:
    create = lib.dnnl_shuffle_backward_primitive_desc_create
    axis, group_size = query(forward, "axis_s32"), query(forward, "group_size_s64", ctypes.c_int64)
    return Primitive(create, engine, diff_src, diff_dst, axis, group_size, forward, None)


def _handles(descs: Sequence[Desc]) -> Any:
    if len(descs) == 0:
        raise invalid("inputs is empty, but needs at least one Desc")
    return (ctypes.c_void_p * len(descs))(*(desc._as_parameter_ for desc in descs))
