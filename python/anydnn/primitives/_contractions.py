"""Sums of products: matmul, inner product, convolution and deconvolution."""

from typing import Any

from .._attributes import Attributes
from .._checked import checked
from .._desc import Desc
from .._engine import Engine
from .._library import lib
from .._primitive import Primitive
from ._parameters import PerAxis, algorithm_from, dilation_and_padding, dims_from, forward_kind, spatial


@checked
def matmul(
    engine: Engine, src: Desc, weights: Desc, bias: Desc | None, dst: Desc, *, attributes: Attributes | None = None
) -> Primitive:
    return Primitive(lib.dnnl_matmul_primitive_desc_create, engine, src, weights, bias, dst, attributes)


@checked
def inner_product(
    engine: Engine,
    src: Desc,
    weights: Desc,
    bias: Desc | None,
    dst: Desc,
    *,
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    create = lib.dnnl_inner_product_forward_primitive_desc_create
    return Primitive(create, engine, forward_kind(training), src, weights, bias, dst, attributes)


@checked
def inner_product_backward_data(
    engine: Engine,
    forward: Primitive | None,
    diff_src: Desc,
    weights: Desc,
    diff_dst: Desc,
    *,
    attributes: Attributes | None = None,
) -> Primitive:
    create = lib.dnnl_inner_product_backward_data_primitive_desc_create
    return Primitive(create, engine, diff_src, weights, diff_dst, forward, attributes)


@checked
def inner_product_backward_weights(
    engine: Engine,
    forward: Primitive | None,
    src: Desc,
    diff_weights: Desc,
    diff_bias: Desc | None,
    diff_dst: Desc,
    *,
    attributes: Attributes | None = None,
) -> Primitive:
    create = lib.dnnl_inner_product_backward_weights_primitive_desc_create
    return Primitive(create, engine, src, diff_weights, diff_bias, diff_dst, forward, attributes)


@checked
def convolution(
    engine: Engine,
    src: Desc,
    weights: Desc,
    bias: Desc | None,
    dst: Desc,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    padding_right: PerAxis | None = None,
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    """Weights with one more axis than src are grouped: groups, outputs, inputs, then the window."""
    create, direct = lib.dnnl_convolution_forward_primitive_desc_create, lib.dnnl_convolution_direct
    window = [spatial(src, "stride", stride), *dilation_and_padding(src, dilation, padding, padding_right)]
    return Primitive(create, engine, forward_kind(training), direct, src, weights, bias, dst, *window, attributes)


@checked
def convolution_backward_data(
    engine: Engine,
    forward: Primitive,
    diff_src: Desc,
    weights: Desc,
    diff_dst: Desc,
    *,
    attributes: Attributes | None = None,
) -> Primitive:
    create = lib.dnnl_convolution_backward_data_primitive_desc_create
    return _sliding_backward(create, engine, forward, [diff_src, weights, diff_dst], attributes)


@checked
def convolution_backward_weights(
    engine: Engine,
    forward: Primitive,
    src: Desc,
    diff_weights: Desc,
    diff_bias: Desc | None,
    diff_dst: Desc,
    *,
    attributes: Attributes | None = None,
) -> Primitive:
    create = lib.dnnl_convolution_backward_weights_primitive_desc_create
    return _sliding_backward(create, engine, forward, [src, diff_weights, diff_bias, diff_dst], attributes)


@checked
def deconvolution(
    engine: Engine,
    src: Desc,
    weights: Desc,
    bias: Desc | None,
    dst: Desc,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    padding_right: PerAxis | None = None,
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    """The transpose of a convolution from dst to src. Its weights too have their outputs before their inputs."""
    create, direct = lib.dnnl_deconvolution_forward_primitive_desc_create, lib.dnnl_deconvolution_direct
    window = [spatial(src, "stride", stride), *dilation_and_padding(src, dilation, padding, padding_right)]
    return Primitive(create, engine, forward_kind(training), direct, src, weights, bias, dst, *window, attributes)


@checked
def deconvolution_backward_data(
    engine: Engine,
    forward: Primitive,
    diff_src: Desc,
    weights: Desc,
    diff_dst: Desc,
    *,
    attributes: Attributes | None = None,
) -> Primitive:
    create = lib.dnnl_deconvolution_backward_data_primitive_desc_create
    return _sliding_backward(create, engine, forward, [diff_src, weights, diff_dst], attributes)


@checked
def deconvolution_backward_weights(
    engine: Engine,
    forward: Primitive,
    src: Desc,
    diff_weights: Desc,
    diff_bias: Desc | None,
    diff_dst: Desc,
    *,
    attributes: Attributes | None = None,
) -> Primitive:
    create = lib.dnnl_deconvolution_backward_weights_primitive_desc_create
    return _sliding_backward(create, engine, forward, [src, diff_weights, diff_bias, diff_dst], attributes)


def _sliding_backward(
    create: Any, engine: Engine, forward: Primitive, tensors: list[Desc | None], attributes: Attributes | None
) -> Primitive:
    window = dims_from(forward, "strides", "dilations", "padding_l", "padding_r")
    return Primitive(create, engine, algorithm_from(forward), *tensors, *window, forward, attributes)
