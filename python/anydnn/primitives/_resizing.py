"""Primitives that shrink or grow a tensor, without weights."""

from .._attributes import Attributes
from .._checked import checked
from .._desc import Desc
from .._engine import Engine
from .._library import algorithm_of, lib
from .._primitive import Primitive
from ._parameters import (
    PerAxis,
    algorithm_from,
    dilation_and_padding,
    dims_from,
    forward_kind,
    spatial,
)


@checked
def pooling(
    engine: Engine,
    algorithm: str,
    src: Desc,
    dst: Desc,
    *,
    window: PerAxis,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    padding_right: PerAxis | None = None,
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    create, kind = lib.dnnl_pooling_forward_primitive_desc_create, algorithm_of("pooling", algorithm)
    geometry = [
        spatial(src, "stride", stride),
        spatial(src, "window", window),
        *dilation_and_padding(src, dilation, padding, padding_right),
    ]
    return Primitive(create, engine, forward_kind(training), kind, src, dst, *geometry, attributes)


@checked
def pooling_backward(engine: Engine, forward: Primitive, diff_src: Desc, diff_dst: Desc) -> Primitive:
    create = lib.dnnl_pooling_backward_primitive_desc_create
    geometry = dims_from(forward, "strides", "kernel", "dilations", "padding_l", "padding_r")
    return Primitive(create, engine, algorithm_from(forward), diff_src, diff_dst, *geometry, forward, None)


@checked
def resampling(
    engine: Engine,
    algorithm: str,
    src: Desc,
    dst: Desc,
    *,
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    create, kind = lib.dnnl_resampling_forward_primitive_desc_create, algorithm_of("resampling", algorithm)
    return Primitive(create, engine, forward_kind(training), kind, None, src, dst, attributes)


@checked
def resampling_backward(engine: Engine, forward: Primitive, diff_src: Desc, diff_dst: Desc) -> Primitive:
    create = lib.dnnl_resampling_backward_primitive_desc_create
    return Primitive(create, engine, algorithm_from(forward), None, diff_src, diff_dst, forward, None)


@checked
def reduction(
    engine: Engine,
    algorithm: str,
    src: Desc,
    dst: Desc,
    *,
    p: float = 2.0,
    epsilon: float = 0.0,
    attributes: Attributes | None = None,
) -> Primitive:
    """Along the axes where dst has one element. `p` and `epsilon` are for the norms."""
    kind = algorithm_of("reduction", algorithm)
    return Primitive(lib.dnnl_reduction_primitive_desc_create, engine, kind, src, dst, p, epsilon, attributes)
