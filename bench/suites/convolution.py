"""Convolutions, against cuDNN with its autotuner on."""

import math
import random
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from string import ascii_lowercase
from typing import Any

import torch

from anydnn import Engine, Primitive, primitives

from ..case import Case, PrimitiveCase, drawn_size, sizes, table
from ..operand import Operand, channels_last

DRAWN_ROWS = 16


class Convolution:
    """A row of the table. In nchw, the weights are oihw. Beside nChw16c, the peer runs channels-last."""

    def __init__(self, row: dict[str, str], tiny: bool, layout: str, dtype: str) -> None:
        most = 9 if tiny else sys.maxsize
        self.row, self.plain = row, layout == "nchw"
        self.stride, self.padding = int(row["stride"]), int(row["pad"])
        image, window = sizes(row["input"], most), sizes(row["kernel"], most)
        batch, self.groups = (min(int(row[key]), most) for key in ("batch", "groups"))
        ins, outs = (min(int(row[key]) // int(row["groups"]), most) for key in ("ic", "oc"))
        slid = [(size + 2 * self.padding - taps) // self.stride + 1 for size, taps in zip(image, window, strict=True)]

        rank = 2 + len(image)
        order = "" if self.plain else channels_last(rank)
        blocked = "aBcd16b" if layout == "nChw16c" else ""
        self.src = Operand((batch, self.groups * ins, *image), dtype, order, blocked=blocked)
        self.dst = Operand((batch, self.groups * outs, *slid), dtype, order, blocked=blocked)
        self.weights = Operand((outs, ins, *window), dtype, order)
        if self.groups > 1:
            grouped_order = order and f"ab{ascii_lowercase[3 : rank + 1]}c"
            self.weights = replace(self.weights, shape=(self.groups, *self.weights.shape), order=grouped_order)

    def forward(self) -> Case:
        convolve = getattr(torch, f"conv{len(self.src.shape) - 2}d")
        return self._case(
            describe=self._describe,
            inputs={"src": self.src, "weights": self.weights},
            outputs={"dst": self.dst},
            peer=lambda src, weights: convolve(src, weights, None, self.stride, self.padding, 1, self.groups),
            peer_inputs=lambda src, weights: (src, weights.flatten(0, 1) if self.groups > 1 else weights),
        )

    def backward_data(self) -> Case:
        return self._case(
            describe=lambda engine: primitives.convolution_backward_data(
                engine, self._describe(engine, training=True), self.src.desc, self.weights.any_layout, self.dst.desc
            ),
            inputs={"diff_dst": self.dst, "weights": self.weights},
            outputs={"diff_src": self.src},
            peer=lambda diff_dst, weights: self._peer_gradient(0, diff_dst, self.src.empty(weights.device), weights),
        )

    def backward_weights(self) -> Case:
        return self._case(
            describe=lambda engine: primitives.convolution_backward_weights(
                engine, self._describe(engine, training=True), self.src.desc, self.weights.desc, None, self.dst.desc
            ),
            inputs={"diff_dst": self.dst, "src": self.src},
            outputs={"diff_weights": self.weights},
            peer=lambda diff_dst, src: self._peer_gradient(1, diff_dst, src, self.weights.empty(src.device)),
        )

    def _describe(self, engine: Engine, training: bool = False) -> Primitive:
        weights = self.weights.desc if self.plain else self.weights.any_layout
        return primitives.convolution(
            engine,
            self.src.desc,
            weights,
            None,
            self.dst.desc,
            stride=self.stride,
            padding=self.padding,
            training=training,
        )

    def _peer_gradient(self, which: int, diff_dst: Any, src: Any, weights: Any) -> Any:
        stride, padding, dilation, extra = ([each] * (src.ndim - 2) for each in (self.stride, self.padding, 1, 0))
        wanted = [index == which for index in range(3)]
        weights = weights.flatten(0, 1) if self.groups > 1 else weights
        src, weights = src.to(diff_dst.dtype), weights.to(diff_dst.dtype)
        return torch.ops.aten.convolution_backward(
            diff_dst, src, weights, None, stride, padding, dilation, False, extra, self.groups, wanted
        )[which]

    def _case(self, **parts: Any) -> Case:
        name = "{ic}>{oc} {input} k{kernel} s{stride} g{groups}".format_map(self.row)
        flop = 2 * math.prod(self.dst.shape) * math.prod(self.weights.shape) // self.dst.shape[1]
        # cuDNN's own f32 results are not exact enough to judge by.
        checks_in_f64 = self.src.dtype == "f32"
        return PrimitiveCase(group=self.row["group"], name=name, flop=flop, checks_in_f64=checks_in_f64, **parts)


def _drawn_rows() -> Iterator[dict[str, str]]:
    """Shapes that nobody chose, of as much work as ResNet-50's layers or a few times more."""
    draw, count = random.Random(0), 0
    while count < DRAWN_ROWS:
        batch, side = drawn_size(draw, 4, 256, 4), drawn_size(draw, 7, 160, 1)
        ins, outs = drawn_size(draw, 32, 2048, 32), drawn_size(draw, 32, 2048, 32)
        taps, stride = draw.choice([1, 3, 3, 5]), draw.choice([1, 1, 2])
        if 4e9 <= batch * (side * taps / stride) ** 2 * ins * outs <= 6e10:
            count += 1
            numbers = {"batch": batch, "groups": 1, "ic": ins, "oc": outs, "stride": stride, "pad": taps // 2}
            shapes = {"input": f"{side}x{side}", "kernel": f"{taps}x{taps}"}
            yield {"group": "drawn", **shapes, **{key: str(value) for key, value in numbers.items()}}


def _cases(
    tiny: bool, direction: Callable[[Convolution], Case], groups: str = ".*", layout: str = "nhwc", dtype: str = "bf16"
) -> Iterator[Case]:
    """`groups` is a regular expression."""
    rows = [row for row in (*table("convolution"), *_drawn_rows()) if re.fullmatch(groups, row["group"])]
    return (direction(Convolution(row, tiny, layout, dtype)) for row in rows)


_forward, _backward_data, _backward_weights = (
    partial(_cases, direction=direction)
    for direction in (Convolution.forward, Convolution.backward_data, Convolution.backward_weights)
)
SUITES: dict[str, Callable[[bool], Iterator[Case]]] = {
    "conv-forward": partial(_forward, groups="(?!dense).*"),
    "conv-nchw": partial(_forward, groups="resnet50", layout="nchw"),
    "conv-nChw16c": partial(_forward, groups="dense|depthwise|grouped", layout="nChw16c"),
    "conv-backward-data": partial(_backward_data, groups="resnet50|depthwise-large"),
    "conv-backward-weights": partial(_backward_weights, groups="resnet50|depthwise.*|grouped"),
    "conv-backward-data-f32": partial(_backward_data, groups="dense", dtype="f32"),
    "conv-backward-weights-f32": partial(_backward_weights, groups="dense", dtype="f32"),
}
