"""Draws the primitives that sum products."""

import math
from collections.abc import Callable
from functools import partial

from anydnn import Desc, Engine, Primitive, primitives

from .dice import Dice, Problem, Shape, tensor, text

PASSES = ["forward", "forward", "backward_data", "backward_weights"]


def _types(dice: Dice, is_forward: bool) -> tuple[str, str]:
    """Of the activations and of the weights."""
    return ("u8", "s8") if is_forward and dice.chance(0.15) else (dice.real_type(),) * 2


def _trained(kind: str, direction: str, engine: Engine, descs: list[Desc], **window: int) -> Primitive:
    src, weights, dst = descs
    bias = Desc(dst.shape[1:2], "f32")
    forward = getattr(primitives, kind)(engine, src, weights, bias, dst, training=direction != "forward", **window)
    tensors = {"backward_data": descs, "backward_weights": [src, weights, bias, dst]}.get(direction)
    made: Primitive = getattr(primitives, f"{kind}_{direction}")(engine, forward, *tensors) if tensors else forward
    return made


def _channels(dice: Dice) -> tuple[int, int, int]:
    """The groups, and the inputs and outputs of one."""
    match dice.choice(["dense"] * 5 + ["few", "depthwise", "depthwise", "grouped", "grouped"]):
        case "few":
            return 1, dice.choice([1, 3, 3, 4]), dice.width(32, 128)
        case "depthwise":
            return dice.width(32, 1024), 1, dice.choice([1, 1, 2])
        case "grouped":
            inputs = dice.size(4, 128, dice.choice([4, 8, 8, 1]))
            return dice.choice([2, 4, 8, 16, 32]), inputs, inputs * dice.choice([1, 1, 2])
    return 1, dice.width(32, 2048), dice.width(32, 2048)


def _sliding(kind: str, dice: Dice) -> Problem:
    direction, layout = dice.choice(PASSES), dice.image_layout()
    dtype, weights_type = _types(dice, direction == "forward")
    batch, sides, (groups, inputs, outputs) = dice.size(1, 256), dice.sides(), _channels(dice)
    taps, stride = dice.choice([3, 3, 5, 7] if inputs <= 4 else [1, 1, 3, 3, 3, 5]), dice.choice([1, 1, 2])
    if kind == "deconvolution" and stride == 2:
        taps = dice.choice([2, 3, 4])
    taps = min(taps, 3) if len(sides) == 3 else taps
    padding = (taps - 1) // 2
    narrow = tuple((side + 2 * padding - taps) // stride + 1 for side in sides)
    before, after = (narrow, sides) if kind == "deconvolution" else (sides, narrow)
    src, dst = (batch, groups * inputs, *before), (batch, groups * outputs, *after)
    weights: Shape = (*[groups] * (groups > 1), outputs, inputs, *[taps] * len(sides))

    def describe(engine: Engine) -> Primitive:
        filters = Desc(weights, weights_type, None if layout == "nchw" else "any")
        descs = [tensor(src, dtype, layout), filters, tensor(dst, dtype, layout)]
        return _trained(kind, direction, engine, descs, stride=stride, padding=padding)

    name = f"{direction} {dtype} {layout} {text(src)} g{groups} {inputs}>{outputs} k{taps} s{stride}"
    elements, flop = sum(map(math.prod, (src, weights, dst))), 2 * batch * math.prod(narrow) * math.prod(weights)
    return Problem(name, describe, weights_type, elements, direction != "forward", flop)


def inner_product(dice: Dice) -> Problem:
    direction = dice.choice(PASSES)
    dtype, weights_type = _types(dice, direction == "forward")
    rows, inputs, outputs = dice.size(1, 16384), dice.width(256, 16384), dice.width(64, 32768)

    def describe(engine: Engine) -> Primitive:
        descs = [Desc((rows, inputs), dtype), Desc((outputs, inputs), weights_type), Desc((rows, outputs), dtype)]
        return _trained("inner_product", direction, engine, descs)

    name, elements = f"{direction} {dtype} {rows}x{inputs}>{outputs}", (rows + outputs) * inputs + rows * outputs
    return Problem(name, describe, weights_type, elements, direction != "forward", 2 * rows * inputs * outputs)


def matmul(dice: Dice) -> Problem:
    dtype, weights_type = _types(dice, True)
    batch = dice.size(2, 512) if dice.chance(0.35) else 1
    m, n = dice.size(1, 32768), dice.width(64, 32768)
    k = dice.size(2, 32) if dice.chance(0.15) else dice.width(64, 16384)
    layouts = dice.choice(["abc", "abc", "abc", "acb"]), dice.choice(["abc", "acb"])

    def describe(engine: Engine) -> Primitive:
        src, weights = Desc((batch, m, k), dtype, layouts[0]), Desc((batch, k, n), weights_type, layouts[1])
        return primitives.matmul(engine, src, weights, None, Desc((batch, m, n), dtype))

    name = f"{dtype} {':'.join(layouts)} {batch} of {m}x{k}x{n}"
    return Problem(name, describe, weights_type, batch * (m * k + k * n + m * n), flop=2 * batch * m * n * k)


def rnn(dice: Dice) -> Problem:
    cell, dtype, is_backward = dice.choice(["lstm", "lstm", "gru", "vanilla_rnn"]), dice.real_type(), dice.chance(0.4)
    layers, steps = dice.choice([1, 2]), dice.size(8, 64)
    batch, hidden = dice.size(32, 512, 8), dice.size(512, 2048, 128)
    gates = {"lstm": 4, "gru": 3, "vanilla_rnn": 1}[cell]
    weights = (layers, 1, hidden, gates, hidden)

    def describe(engine: Engine) -> Primitive:
        sequence, matrix = Desc((steps, batch, hidden), dtype), Desc(weights, dtype, "any")
        tensors = (sequence, None, matrix, matrix, Desc((layers, 1, gates, hidden), "f32"), sequence, None)
        activation = ["tanh"] if cell == "vanilla_rnn" else []
        forward: Primitive = getattr(primitives, cell)(engine, *activation, *tensors, training=is_backward)
        gradients = dict.fromkeys(("diff_weights_layer", "diff_weights_iter"), Desc(weights, "f32", "any"))
        return primitives.rnn_backward(engine, forward, descs=gradients, overwrite=True) if is_backward else forward

    name = f"{'backward' if is_backward else 'forward'} {dtype} {cell} {layers}x{hidden} batch {batch} steps {steps}"
    flop = (8 if is_backward else 4) * steps * batch * math.prod(weights)
    return Problem(name, describe, dtype, 2 * (math.prod(weights) + steps * batch * hidden), is_backward, flop)


KINDS: dict[str, Callable[[Dice], Problem]] = {
    "convolution": partial(_sliding, "convolution"),
    "deconvolution": partial(_sliding, "deconvolution"),
    "inner_product": inner_product,
    "matmul": matmul,
    "rnn": rnn,
}
