"""Softmax and the normalizations.

`scale` and `shift` say whether the tensors of those names are bound. With `global_stats`, `mean` and `variance` are
inputs. A backward pass with `data_only` leaves out `diff_scale` and `diff_shift`.
"""

import ctypes
from typing import Any

from .._attributes import Attributes
from .._checked import checked
from .._desc import Desc
from .._engine import Engine
from .._library import algorithm_of, data_type, lib
from .._primitive import Primitive
from ._parameters import (
    algorithm_from,
    axis_of,
    floats_from,
    forward_kind,
    query,
)


@checked
def softmax(
    engine: Engine,
    src: Desc,
    dst: Desc,
    *,
    axis: int,
    algorithm: str = "accurate",
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    """The algorithm "log" gives its logarithm, and "accurate_inf_as_zero" zeros for a row that is all -inf."""
    create, kind = lib.dnnl_softmax_forward_primitive_desc_create, algorithm_of("softmax", algorithm)
    return Primitive(create, engine, forward_kind(training), kind, src, dst, axis_of(src, axis), attributes)


@checked
def softmax_backward(engine: Engine, forward: Primitive, diff_src: Desc, diff_dst: Desc, dst: Desc) -> Primitive:
    create, axis = lib.dnnl_softmax_backward_primitive_desc_create, query(forward, "axis_s32")
    return Primitive(create, engine, algorithm_from(forward), diff_src, diff_dst, dst, axis, forward, None)


@checked
def lrn(
    engine: Engine,
    algorithm: str,
    src: Desc,
    dst: Desc,
    *,
    size: int,
    alpha: float,
    beta: float,
    k: float,
    training: bool = False,
) -> Primitive:
    create, kind = lib.dnnl_lrn_forward_primitive_desc_create, algorithm_of("lrn", algorithm)
    return Primitive(create, engine, forward_kind(training), kind, src, dst, size, alpha, beta, k, None)


@checked
def lrn_backward(engine: Engine, forward: Primitive, diff_src: Desc, diff_dst: Desc, src: Desc) -> Primitive:
    create = lib.dnnl_lrn_backward_primitive_desc_create
    parameters = [query(forward, "local_size_s64", ctypes.c_int64), *floats_from(forward, "alpha", "beta", "k")]
    return Primitive(create, engine, algorithm_from(forward), diff_src, diff_dst, src, *parameters, forward, None)


@checked
def batch_normalization(
    engine: Engine,
    src: Desc,
    dst: Desc,
    *,
    epsilon: float,
    scale: bool = True,
    shift: bool = True,
    global_stats: bool = False,
    relu: bool = False,
    add_relu: bool = False,
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    """`relu` ends it with a ReLU, and `add_relu` adds `src_1` before that. In training, both write a `workspace`."""
    create = lib.dnnl_batch_normalization_forward_primitive_desc_create
    flags = _flags(scale, shift, global_stats, fuse_norm_relu=relu, fuse_norm_add_relu=add_relu)
    return Primitive(create, engine, forward_kind(training), src, dst, epsilon, flags, attributes)


@checked
def batch_normalization_backward(
    engine: Engine, forward: Primitive, diff_src: Desc, diff_dst: Desc, src: Desc, *, data_only: bool = False
) -> Primitive:
    create = lib.dnnl_batch_normalization_backward_primitive_desc_create
    return _backward(create, engine, forward, data_only, diff_src, diff_dst, src)


@checked
def group_normalization(
    engine: Engine,
    src: Desc,
    dst: Desc,
    *,
    groups: int,
    epsilon: float,
    scale: bool = True,
    shift: bool = True,
    global_stats: bool = False,
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    create, flags = lib.dnnl_group_normalization_forward_primitive_desc_create, _flags(scale, shift, global_stats)
    return Primitive(create, engine, forward_kind(training), src, dst, groups, epsilon, flags, attributes)


@checked
def group_normalization_backward(
    engine: Engine, forward: Primitive, diff_src: Desc, diff_dst: Desc, src: Desc, *, data_only: bool = False
) -> Primitive:
    create = lib.dnnl_group_normalization_backward_primitive_desc_create
    groups = query(forward, "group_size_s64", ctypes.c_int64)
    return _backward(create, engine, forward, data_only, diff_src, diff_dst, src, groups)


@checked
def layer_normalization(
    engine: Engine,
    src: Desc,
    dst: Desc,
    *,
    epsilon: float,
    scale: bool = True,
    shift: bool = True,
    global_stats: bool = False,
    rms: bool = False,
    scale_shift_dtype: str = "f32",
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    """Over the last axis. With `rms`, no mean is taken off."""
    create = lib.dnnl_layer_normalization_forward_primitive_desc_create_v2
    parameters = (
        data_type(scale_shift_dtype, "scale_shift_dtype"),
        epsilon,
        _flags(scale, shift, global_stats, rms_norm=rms),
    )
    return Primitive(create, engine, forward_kind(training), src, dst, None, *parameters, attributes)


@checked
def layer_normalization_backward(
    engine: Engine, forward: Primitive, diff_src: Desc, diff_dst: Desc, src: Desc, *, data_only: bool = False
) -> Primitive:
    create = lib.dnnl_layer_normalization_backward_primitive_desc_create_v2
    weights = forward._desc_if_any("scale") or forward._desc_if_any("shift")
    types = [data_type(weights.dtype if weights else "f32")] * 2
    return _backward(create, engine, forward, data_only, diff_src, diff_dst, src, forward.desc("variance"), *types)


def _flags(scale: bool, shift: bool, global_stats: bool, **others: bool) -> int:
    named = {"use_scale": scale, "use_shift": shift, "use_global_stats": global_stats, **others}
    return sum(getattr(lib, f"dnnl_{name}") for name, is_set in named.items() if is_set)


def _backward(create: Any, engine: Engine, forward: Primitive, data_only: bool, *arguments: object) -> Primitive:
    kind = lib.dnnl_backward_data if data_only else lib.dnnl_backward
    parameters = [*floats_from(forward, "epsilon"), query(forward, "flags", ctypes.c_uint)]
    return Primitive(create, engine, kind, *arguments, *parameters, forward, None)
