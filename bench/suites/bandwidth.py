"""Memory-bound primitives, against PyTorch and against a copy of the bytes that they must read and write.

Each function takes a row's tensor and the row's detail, and returns the parts of its case.
"""

import math
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from anydnn import Engine, Primitive, lib, primitives

from ..case import Case, PrimitiveCase, sizes, table
from ..operand import TORCH_TYPES, Operand

EPSILON = 1e-5
# An H100's L2.
CACHE_BYTES = 50 << 20
# The order of the peer's axes, and anyDNN's layout where that is another.
LAYOUTS = {"nchw": ("", ""), "nhwc": ("acdb", ""), "nChw16c": ("acdb", "aBcd16b")}

Parts = dict[str, Any]


def _one_to_one(src: Operand, dst: Operand, describe: Callable[[Engine], Primitive], peer: Callable[..., Any]) -> Parts:
    return {"describe": describe, "inputs": {"src": src}, "outputs": {"dst": dst}, "peer": peer}


def _eltwise(x: Operand, detail: str) -> Parts:
    peer = {"relu": functional.relu, "gelu_erf": functional.gelu}[detail]
    return _one_to_one(x, x, lambda engine: primitives.eltwise(engine, detail, x.desc, x.desc), peer)


def _binary(x: Operand, detail: str) -> Parts:
    algorithm = detail.partition(",")[0]
    other = Operand((1, x.shape[1], 1, 1), x.dtype) if "per channel" in detail else x
    return {
        "describe": lambda engine: primitives.binary(engine, algorithm, x.desc, other.desc, x.desc),
        "inputs": {"src_0": x, "src_1": other},
        "outputs": {"dst": x},
        "peer": getattr(torch, algorithm),
    }


def _softmax(x: Operand, detail: str) -> Parts:
    axis = len(x.shape) - 1 if "last axis" in detail else _number_after("axis", detail)
    return _one_to_one(
        x, x, lambda engine: primitives.softmax(engine, x.desc, x.desc, axis=axis), lambda src: src.softmax(axis)
    )


def _pooling(x: Operand, detail: str) -> Parts:
    if "global average" in detail:
        algorithm, window, stride, padding = "avg_include_padding", x.shape[2], 1, 0
        peer = torch.nn.AdaptiveAvgPool2d(1)
    else:
        algorithm = "max"
        window, stride, padding = (_number_after(word, detail) for word in ("max", "stride", "pad"))
        peer = torch.nn.MaxPool2d(window, stride, padding)
    dst = replace(x, shape=(*x.shape[:2], *((size + 2 * padding - window) // stride + 1 for size in x.shape[2:])))

    def describe(engine: Engine) -> Primitive:
        return primitives.pooling(engine, algorithm, x.desc, dst.desc, window=window, stride=stride, padding=padding)

    return _one_to_one(x, dst, describe, peer)


def _reduction(x: Operand, detail: str) -> Parts:
    axes = {"sum over first axis": (0,), "sum over last axis": (1,), "sum over all": (0, 1)}[detail]
    x = replace(x, mean=0.5)  # A sum that cancels to nearly zero has no relative accuracy to check.
    dst = replace(x, shape=tuple(1 if axis in axes else size for axis, size in enumerate(x.shape)))

    def describe(engine: Engine) -> Primitive:
        create = lib.dnnl_reduction_primitive_desc_create
        return Primitive(create, engine, lib.dnnl_reduction_sum, x.desc, dst.desc, 0.0, 0.0, None)

    return _one_to_one(x, dst, describe, lambda src: src.sum(axes))


def _reorder(x: Operand, detail: str) -> Parts:
    source, _, target, *dtype = detail.split()
    (src_order, src_blocked), (order, blocked) = (LAYOUTS.get(name, (name, "")) for name in (source, target))
    src = replace(x, order=src_order, blocked=src_blocked)
    dst = replace(x, order=order, blocked=blocked, dtype=dtype[0] if dtype else x.dtype)
    return _one_to_one(
        src,
        dst,
        lambda engine: primitives.reorder(engine, src.desc, dst.desc),
        lambda values: dst.empty(values.device).copy_(values),
    )


def _concat(x: Operand, detail: str) -> Parts:
    axis = _number_after("axis", detail)
    dst = replace(x, shape=tuple(size * (2 if index == axis else 1) for index, size in enumerate(x.shape)))

    return {
        "describe": lambda engine: primitives.concat(engine, [x.desc] * 2, dst.desc, axis=axis),
        "inputs": {"input_0": x, "input_1": x},
        "outputs": {"dst": dst},
        "peer": lambda *inputs: torch.cat(inputs, axis),
    }


def _resampling(x: Operand, _detail: str) -> Parts:
    dst = replace(x, shape=(*x.shape[:2], *(2 * size for size in x.shape[2:])))

    def describe(engine: Engine) -> Primitive:
        create, direction = lib.dnnl_resampling_forward_primitive_desc_create, lib.dnnl_forward_inference
        return Primitive(create, engine, direction, lib.dnnl_resampling_linear, None, x.desc, dst.desc, None)

    return _one_to_one(x, dst, describe, torch.nn.Upsample(scale_factor=2, mode="bilinear"))


def _normalization(
    kind: str, engine: Engine, direction: int, *tensors: object, hint: Primitive | None = None
) -> Primitive:
    """A normalization with scale and shift. It is backward when it has the forward `hint`."""
    create = getattr(lib, f"dnnl_{kind}_normalization_{'backward' if hint else 'forward'}_primitive_desc_create")
    flags = lib.dnnl_use_scale | lib.dnnl_use_shift
    return Primitive(create, engine, direction, *tensors, EPSILON, flags, *([hint] if hint else []), None)


def _normalization_forward(kind: str, x: Operand, direction: int, extra: tuple[object, ...], channels: int) -> Parts:
    per_channel = Operand((channels,), "f32")
    return {
        "describe": lambda engine: _normalization(kind, engine, direction, x.desc, x.desc, *extra),
        "inputs": {"src": x, "scale": per_channel, "shift": per_channel},
        "outputs": {"dst": x},
    }


def _normalization_backward(kind: str, x: Operand, extra: tuple[object, ...], statistics: int) -> Parts:
    per_channel = Operand((x.shape[1],), "f32")

    def describe(engine: Engine) -> Primitive:
        forward = _normalization(kind, engine, lib.dnnl_forward_training, x.desc, x.desc, *extra)
        return _normalization(kind, engine, lib.dnnl_backward, x.desc, x.desc, x.desc, *extra, hint=forward)

    mean, variance = (Operand((statistics,), "f32", mean=centre, deviation=0.05) for centre in (0.0, 1.0))
    return {
        "describe": describe,
        "inputs": {"diff_dst": x, "src": x, "scale": per_channel, "mean": mean, "variance": variance},
        "outputs": {"diff_src": x, "diff_scale": per_channel, "diff_shift": per_channel},
    }


def _in_type_of_first(*tensors: Any) -> list[Any]:
    return [tensor.to(tensors[0].dtype) for tensor in tensors]


def _layer_normalization(x: Operand, detail: str) -> Parts:
    rows, width = x.shape
    if "forward" in detail:
        return _normalization_forward("layer", x, lib.dnnl_forward_inference, (None,), width) | {
            "peer_inputs": _in_type_of_first,
            "peer": lambda src, scale, shift: functional.layer_norm(src, [width], scale, shift, EPSILON),
        }
    return _normalization_backward("layer", x, (None,), rows) | {
        "peer_inputs": lambda diff_dst, src, scale, mean, variance: (
            *_in_type_of_first(diff_dst, src, scale),
            *(
                statistic.to(torch.float32 if src.is_cuda else src.dtype)
                for statistic in (mean, (variance + EPSILON).rsqrt())
            ),
        ),
        "peer": lambda diff_dst, src, scale, mean, reciprocal: torch.ops.aten.native_layer_norm_backward(
            diff_dst, src, [width], mean, reciprocal, scale, scale, [True] * 3
        ),
    }


def _group_normalization(x: Operand, detail: str) -> Parts:
    groups = int(re.findall(r"(\d+) groups", detail)[0])
    return _normalization_forward("group", x, lib.dnnl_forward_inference, (groups,), x.shape[1]) | {
        "peer_inputs": _in_type_of_first,
        "peer": lambda src, scale, shift: functional.group_norm(src, groups, scale, shift, EPSILON),
    }


def _batch_normalization(x: Operand, detail: str) -> Parts:
    channels = x.shape[1]
    # Channels that lie apart could take turns in the cache. Interleaved ones cannot.
    together = 16 if x.blocked else channels if x.order else 1
    fits = math.prod(x.shape) // channels * together * TORCH_TYPES[x.dtype].itemsize <= CACHE_BYTES
    if "backward" in detail:
        return _normalization_backward("batch", x, (), channels) | {
            "read_twice": () if fits else ("diff_dst", "src"),
            "peer_inputs": lambda *inputs: (*inputs[:-1], (inputs[-1] + EPSILON).rsqrt()),
            "peer": lambda diff_dst, src, scale, mean, reciprocal: torch.ops.aten.native_batch_norm_backward(
                diff_dst, src, scale, None, None, mean, reciprocal, True, EPSILON, [True] * 3
            ),
        }

    def peer(src: Any, scale: Any, shift: Any) -> tuple[Any, Any, Any]:
        dst, mean, reciprocal = torch.native_batch_norm(src, scale, shift, None, None, True, 0.0, EPSILON)
        return dst, mean, reciprocal**-2

    statistic = Operand((channels,), "f32")
    return _normalization_forward("batch", replace(x, mean=0.5), lib.dnnl_forward_training, (), channels) | {
        "read_twice": () if fits else ("src",),
        "outputs": {"dst": x, "mean": statistic, "variance": statistic},
        "peer": peer,
    }


def _number_after(word: str, detail: str) -> int:
    return int(re.findall(rf"{word} (\d+)", detail)[0])


_PRIMITIVES: dict[str, Callable[[Operand, str], Parts]] = {
    "eltwise": _eltwise,
    "binary": _binary,
    "softmax": _softmax,
    "layer_normalization": _layer_normalization,
    "group_normalization": _group_normalization,
    "batch_normalization": _batch_normalization,
    "pooling": _pooling,
    "reduction": _reduction,
    "reorder": _reorder,
    "concat": _concat,
    "resampling": _resampling,
}


def _cases(scale: float, tiny: bool) -> Iterator[Case]:
    """The table, with each row's first dim times `scale`."""
    if tiny and scale != 1:
        return
    for row in table("bandwidth"):
        first, *rest = sizes(row["shape"], 32 if tiny else sys.maxsize)
        order, blocked = LAYOUTS.get(row["detail"].split()[-1], ("", ""))
        x = Operand((round(first * scale), *rest), row["type"], order, blocked=blocked)
        parts = _PRIMITIVES[row["primitive"]](x, row["detail"])
        name = f"{row['primitive'].replace('alization', '')} {row['shape']} {row['detail'].partition(',')[0]}"
        yield PrimitiveCase(group=row["group"], name=name, against_copy=True, **parts)


SUITES = {
    "bandwidth": partial(_cases, 1),
    "tenth-bandwidth": partial(_cases, 0.1),
    "tenfold-bandwidth": partial(_cases, 10),
}
