"""Draws the primitives whose floor is a copy of their bytes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from anydnn import Desc, Engine, Primitive, primitives

from .dice import Dice, Problem, Shape, tensor, text

EPSILON = 1e-5


def _either_way(
    kind: str,
    dice: Dice,
    shapes: tuple[Shape, Shape],
    layout: str,
    *leading: str,
    backward_takes_src: bool = True,
    **parameters: Any,
) -> Problem:
    """A primitive from one tensor to another, forward or backward."""
    dtype, is_backward = dice.real_type(), dice.chance(0.5)
    training = is_backward or dice.chance(0.5)

    def describe(engine: Engine) -> Primitive:
        src, dst = (tensor(shape, dtype, layout) for shape in shapes)
        made: Primitive = getattr(primitives, kind)(engine, *leading, src, dst, training=training, **parameters)
        if is_backward:
            made = getattr(primitives, f"{kind}_backward")(engine, made, src, dst, *[src] * backward_takes_src)
        return made

    direction = "backward" if is_backward else "training" if training else "inference"
    details = [f"{key}={value}" for key, value in parameters.items() if not isinstance(value, float)]
    name = " ".join([direction, dtype, layout, ">".join(map(text, dict.fromkeys(shapes))), *leading, *details])
    return Problem(name, describe, dtype, sum(map(math.prod, shapes)), is_backward)


def eltwise(dice: Dice) -> Problem:
    shape, layout = dice.activations()
    function = dice.choice(["relu", "gelu_erf", "gelu_tanh", "swish", "tanh", "logistic", "elu", "mish", "hardswish"])
    return _either_way("eltwise", dice, (shape, shape), layout, function)


def softmax(dice: Dice) -> Problem:
    shape, layout, axis = dice.choice(
        [
            ((dice.size(1, 8192), dice.width(1000, 152000)), "ab", 1),
            ((dice.size(8, 512), *[dice.size(49, 4096)] * 2), "abc", 2),
            ((dice.size(1, 64), dice.size(2, 256), *dice.sides()), dice.image_layout(), 1),
        ]
    )
    return _either_way("softmax", dice, (shape, shape), layout, axis=axis, algorithm=dice.choice(["accurate", "log"]))


def layer_normalization(dice: Dice) -> Problem:
    shape = (dice.size(256, 262144), dice.width(64, 8192))
    return _either_way("layer_normalization", dice, (shape, shape), "ab", epsilon=EPSILON, rms=dice.chance(0.3))


def batch_normalization(dice: Dice) -> Problem:
    shapes, relu = (dice.image(),) * 2, dice.chance(0.3)
    return _either_way("batch_normalization", dice, shapes, dice.image_layout(), epsilon=EPSILON, relu=relu)


def group_normalization(dice: Dice) -> Problem:
    shape = dice.image()
    groups = dice.choice([math.gcd(shape[1], 32), math.gcd(shape[1], 32), shape[1]])
    return _either_way("group_normalization", dice, (shape, shape), dice.image_layout(), groups=groups, epsilon=EPSILON)


def lrn(dice: Dice) -> Problem:
    shapes = ((dice.size(1, 256), dice.width(32, 512), *[dice.size(13, 112)] * 2),) * 2
    window = dice.choice(["across_channels", "across_channels", "within_channel"])
    parameters: dict[str, Any] = {"size": dice.choice([3, 5]), "alpha": 1e-4, "beta": 0.75, "k": 2.0}
    return _either_way("lrn", dice, shapes, dice.image_layout(), window, **parameters)


def shuffle(dice: Dice) -> Problem:
    groups = dice.choice([2, 3, 4, 8])
    shapes = ((dice.size(1, 256), groups * dice.size(12, 256), *dice.sides()),) * 2
    layout = dice.image_layout()
    return _either_way("shuffle", dice, shapes, layout, backward_takes_src=False, axis=1, group_size=groups)


def pooling(dice: Dice) -> Problem:
    src, algorithm = dice.image(), dice.choice(["max", "max", "avg_include_padding", "avg_exclude_padding"])
    window, stride, padding = dice.choice([(2, 2, 0), (3, 2, 1), (3, 2, 1), (3, 1, 1), (5, 1, 2), (src[2], 1, 0)])
    if len(src) == 5 and window == 5:
        window, padding = 3, 1
    dst = (*src[:2], *((side + 2 * padding - window) // stride + 1 for side in src[2:]))
    geometry = {"window": window, "stride": stride, "padding": padding}
    return _either_way(
        "pooling", dice, (src, dst), dice.image_layout(), algorithm, backward_takes_src=False, **geometry
    )


def resampling(dice: Dice) -> Problem:
    src, factor = dice.image(), dice.choice([2, 2, 2, 4, 1.5, 0.5])
    dst = (*src[:2], *(round(side * factor) for side in src[2:]))
    algorithm = dice.choice(["nearest", "linear"])
    return _either_way("resampling", dice, (src, dst), dice.image_layout(), algorithm, backward_takes_src=False)


def prelu(dice: Dice) -> Problem:
    shape, layout, dtype, is_backward = dice.image(), dice.image_layout(), dice.real_type(), dice.chance(0.5)
    slopes = (1, dice.choice([1, shape[1], shape[1]]), *[1] * len(shape[2:]))

    def describe(engine: Engine) -> Primitive:
        x, weights = tensor(shape, dtype, layout), Desc(slopes, dtype)
        forward = primitives.prelu(engine, x, weights, x, training=is_backward)
        return primitives.prelu_backward(engine, forward, x, weights, x, weights, x) if is_backward else forward

    name = f"{'backward' if is_backward else 'inference'} {dtype} {layout} {text(shape)} by {text(slopes)}"
    return Problem(name, describe, dtype, 2 * math.prod(shape), is_backward)


def _collapsed(dice: Dice, shape: Shape) -> Shape:
    """With some dims, at least one, cut to 1."""
    chosen = dice.randrange(len(shape))
    return tuple(1 if dim == chosen or dice.chance(0.4) else size for dim, size in enumerate(shape))


def binary(dice: Dice) -> Problem:
    (shape, layout), dtype = dice.activations(), dice.real_type()
    other, algorithm = _collapsed(dice, shape) if dice.chance(0.6) else shape, dice.choice(["add", "mul", "div", "max"])

    def describe(engine: Engine) -> Primitive:
        x = tensor(shape, dtype, layout)
        return primitives.binary(engine, algorithm, x, tensor(other, dtype, _unblocked(other, shape, layout)), x)

    return Problem(f"{dtype} {layout} {text(shape)} {algorithm} {text(other)}", describe, dtype, 2 * math.prod(shape))


def reduction(dice: Dice) -> Problem:
    (shape, layout), dtype = dice.activations(), dice.real_type()
    result, algorithm = _collapsed(dice, shape), dice.choice(["sum", "mean", "max", "norm_lp_sum"])
    # A reduction must have something to reduce.
    result = (1,) * len(shape) if result == shape else result

    def describe(engine: Engine) -> Primitive:
        dst = tensor(result, dtype, _unblocked(result, shape, layout))
        return primitives.reduction(engine, algorithm, tensor(shape, dtype, layout), dst)

    return Problem(f"{dtype} {layout} {text(shape)} {algorithm} to {text(result)}", describe, dtype, math.prod(shape))


def _unblocked(part: Shape, whole: Shape, layout: str) -> str:
    """One channel is not padded to a block."""
    return "nchw" if layout == "nChw16c" and part[1] != whole[1] else layout


def reorder(dice: Dice) -> Problem:
    shape, layout = dice.activations()
    target = dice.choice(["abc", "acb", "bac"]) if layout == "abc" else dice.image_layout()
    types = dice.real_type(), dice.choice([dice.real_type(), dice.real_type(), "s8"])

    def describe(engine: Engine) -> Primitive:
        return primitives.reorder(engine, tensor(shape, types[0], layout), tensor(shape, types[1], target))

    return Problem(
        f"{types[0]} {layout} {text(shape)} to {types[1]} {target}", describe, types[0], 2 * math.prod(shape)
    )


def _joined(kind: str, dice: Dice) -> Problem:
    (shape, layout), dtype, count = dice.activations(), dice.real_type(), dice.choice([2, 2, 3, 4])
    axis = dice.choice([1, 2]) if layout == "abc" else 1
    extents = [shape[axis], *(dice.width(32, 512) if kind == "concat" else shape[axis] for _ in range(count - 1))]
    total = sum(extents) if kind == "concat" else shape[axis]
    *sources, result = ((*shape[:axis], extent, *shape[axis + 1 :]) for extent in (*extents, total))

    def describe(engine: Engine) -> Primitive:
        inputs, dst = [tensor(each, dtype, layout) for each in sources], tensor(result, dtype, layout)
        return (
            primitives.concat(engine, inputs, dst, axis=axis)
            if kind == "concat"
            else primitives.sum(engine, inputs, dst)
        )

    name = f"{dtype} {layout} {text(result)} of {'+'.join(map(str, extents))} in dim {axis}"
    return Problem(name, describe, dtype, sum(map(math.prod, (*sources, result))))


KINDS: dict[str, Callable[[Dice], Problem]] = {
    "batch_normalization": batch_normalization,
    "binary": binary,
    "concat": partial(_joined, "concat"),
    "eltwise": eltwise,
    "group_normalization": group_normalization,
    "layer_normalization": layer_normalization,
    "lrn": lrn,
    "pooling": pooling,
    "prelu": prelu,
    "reduction": reduction,
    "reorder": reorder,
    "resampling": resampling,
    "shuffle": shuffle,
    "softmax": softmax,
    "sum": partial(_joined, "sum"),
}
