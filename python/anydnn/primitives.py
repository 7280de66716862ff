"""The primitives that networks are made of.

Forward ones are for inference unless `training` is set. A backward one takes the forward primitive that it belongs to,
and the geometry from there. Algorithms are the C names without their prefix: "relu" for `dnnl_eltwise_relu`.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

from ._attributes import Attributes
from ._desc import Desc
from ._engine import Engine
from ._handle import c_dims
from ._library import algorithm_of, check, lib
from ._primitive import Primitive

__all__ = [
    "binary",
    "convolution",
    "convolution_backward_data",
    "convolution_backward_weights",
    "eltwise",
    "eltwise_backward",
    "inner_product",
    "inner_product_backward_data",
    "inner_product_backward_weights",
    "layer_normalization",
    "lstm",
    "matmul",
    "pooling",
    "pooling_backward",
    "reorder",
    "softmax",
]

_PerAxis = int | Sequence[int]


def reorder(engine: Engine, src: Desc, dst: Desc) -> Primitive:
    return Primitive(lib.dnnl_reorder_primitive_desc_create, src, engine, dst, engine, None)


def matmul(
    engine: Engine, src: Desc, weights: Desc, bias: Desc | None, dst: Desc, *, attributes: Attributes | None = None
) -> Primitive:
    return Primitive(lib.dnnl_matmul_primitive_desc_create, engine, src, weights, bias, dst, attributes)


def convolution(
    engine: Engine,
    src: Desc,
    weights: Desc,
    bias: Desc | None,
    dst: Desc,
    *,
    stride: _PerAxis = 1,
    padding: _PerAxis = 0,
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    """Weights with one more axis than src are grouped: groups, outputs, inputs, then the window."""
    create = lib.dnnl_convolution_forward_primitive_desc_create
    geometry = [_spatial(src, each) for each in (stride, 0, padding, padding)]
    direct = lib.dnnl_convolution_direct
    return Primitive(create, engine, _forward(training), direct, src, weights, bias, dst, *geometry, attributes)


def convolution_backward_data(
    engine: Engine, forward: Primitive, diff_src: Desc, weights: Desc, diff_dst: Desc
) -> Primitive:
    create = lib.dnnl_convolution_backward_data_primitive_desc_create
    geometry = _geometry(forward, "strides", "dilations", "padding_l", "padding_r")
    return Primitive(create, engine, _algorithm(forward), diff_src, weights, diff_dst, *geometry, forward, None)


def convolution_backward_weights(
    engine: Engine, forward: Primitive, src: Desc, diff_weights: Desc, diff_bias: Desc | None, diff_dst: Desc
) -> Primitive:
    create = lib.dnnl_convolution_backward_weights_primitive_desc_create
    tensors = (src, diff_weights, diff_bias, diff_dst)
    geometry = _geometry(forward, "strides", "dilations", "padding_l", "padding_r")
    return Primitive(create, engine, _algorithm(forward), *tensors, *geometry, forward, None)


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
    return Primitive(create, engine, _forward(training), src, weights, bias, dst, attributes)


def inner_product_backward_data(
    engine: Engine, forward: Primitive, diff_src: Desc, weights: Desc, diff_dst: Desc
) -> Primitive:
    create = lib.dnnl_inner_product_backward_data_primitive_desc_create
    return Primitive(create, engine, diff_src, weights, diff_dst, forward, None)


def inner_product_backward_weights(
    engine: Engine, forward: Primitive, src: Desc, diff_weights: Desc, diff_bias: Desc | None, diff_dst: Desc
) -> Primitive:
    create = lib.dnnl_inner_product_backward_weights_primitive_desc_create
    return Primitive(create, engine, src, diff_weights, diff_bias, diff_dst, forward, None)


def pooling(
    engine: Engine,
    algorithm: str,
    src: Desc,
    dst: Desc,
    *,
    window: _PerAxis,
    stride: _PerAxis = 1,
    padding: _PerAxis = 0,
    training: bool = False,
) -> Primitive:
    create = lib.dnnl_pooling_forward_primitive_desc_create
    kind = algorithm_of("pooling", algorithm)
    geometry = [_spatial(src, each) for each in (stride, window, 0, padding, padding)]
    return Primitive(create, engine, _forward(training), kind, src, dst, *geometry, None)


def pooling_backward(engine: Engine, forward: Primitive, diff_src: Desc, diff_dst: Desc) -> Primitive:
    create = lib.dnnl_pooling_backward_primitive_desc_create
    geometry = _geometry(forward, "strides", "kernel", "dilations", "padding_l", "padding_r")
    return Primitive(create, engine, _algorithm(forward), diff_src, diff_dst, *geometry, forward, None)


def eltwise(
    engine: Engine,
    algorithm: str,
    src: Desc,
    dst: Desc,
    *,
    alpha: float = 0.0,
    beta: float = 0.0,
    training: bool = False,
) -> Primitive:
    create = lib.dnnl_eltwise_forward_primitive_desc_create
    kind = algorithm_of("eltwise", algorithm)
    return Primitive(create, engine, _forward(training), kind, src, dst, alpha, beta, None)


def eltwise_backward(engine: Engine, forward: Primitive, diff_src: Desc, diff_dst: Desc, data: Desc) -> Primitive:
    """`data` is the forward src, or its dst for the algorithms that end in `use_dst_for_bwd`."""
    create = lib.dnnl_eltwise_backward_primitive_desc_create
    alpha, beta = (_query(forward, name, ctypes.c_float()) for name in ("alpha_f32", "beta_f32"))
    return Primitive(create, engine, _algorithm(forward), diff_src, diff_dst, data, alpha, beta, forward, None)


def binary(
    engine: Engine, algorithm: str, src_0: Desc, src_1: Desc, dst: Desc, *, attributes: Attributes | None = None
) -> Primitive:
    kind = algorithm_of("binary", algorithm)
    return Primitive(lib.dnnl_binary_primitive_desc_create, engine, kind, src_0, src_1, dst, attributes)


def softmax(engine: Engine, src: Desc, dst: Desc, *, axis: int, training: bool = False) -> Primitive:
    create = lib.dnnl_softmax_forward_primitive_desc_create
    return Primitive(create, engine, _forward(training), lib.dnnl_softmax_accurate, src, dst, axis, None)


def layer_normalization(engine: Engine, src: Desc, dst: Desc, *, epsilon: float) -> Primitive:
    """Over the last axis, for inference, with `scale` and `shift` in f32."""
    create, flags = lib.dnnl_layer_normalization_forward_primitive_desc_create, lib.dnnl_use_scale | lib.dnnl_use_shift
    return Primitive(create, engine, _forward(False), src, dst, None, epsilon, flags, None)


def lstm(
    engine: Engine,
    src_layer: Desc,
    src_states: tuple[Desc, Desc] | None,
    weights_layer: Desc,
    weights_iter: Desc,
    bias: Desc | None,
    dst_layer: Desc,
    dst_states: tuple[Desc, Desc] | None,
    *,
    training: bool = False,
) -> Primitive:
    """Left to right. Each pair is a hidden state and a cell state: `src_iter` and `src_iter_c`, say."""
    create, direction = lib.dnnl_lstm_forward_primitive_desc_create, lib.dnnl_unidirectional_left2right
    first, last = (pair or (None, None) for pair in (src_states, dst_states))
    tensors = (src_layer, *first, weights_layer, weights_iter, None, None, bias, dst_layer, *last)
    return Primitive(create, engine, _forward(training), direction, *tensors, 0, None)


def _forward(training: bool) -> int:
    return int(lib.dnnl_forward_training if training else lib.dnnl_forward_inference)


def _spatial(src: Desc, value: _PerAxis) -> Any:
    axes = len(src.shape) - 2
    values = [value] * axes if isinstance(value, int) else value
    if len(values) != axes:
        raise ValueError(f"{value} does not give one number for each of the {axes} spatial axes of {src}")
    return c_dims(values)


def _query(primitive: Primitive, name: str, result: Any) -> Any:
    check(lib.dnnl_primitive_desc_query(primitive, getattr(lib, f"dnnl_query_{name}"), 0, ctypes.byref(result)))
    return result


def _algorithm(forward: Primitive) -> Any:
    return _query(forward, "alg_kind", ctypes.c_int())


def _geometry(forward: Primitive, *names: str) -> list[Any]:
    return [_query(forward, name, ctypes.POINTER(ctypes.c_int64)()) for name in names]
