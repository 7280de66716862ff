"""Checks of the kernels that memory bounds: reductions, normalizations, elementwise work and reorders."""

import os

import numpy as np

from ... import primitives
from ..._desc import Desc
from ..._library import Error, lib
from ..._tensor import Tensor
from .bounded import Bounded
from .trial import Skipped, Trial

_ROWS = {0: 61}
_EPSILON = 2.0**-16


def total(trial: Trial, shape: tuple[int, int], axis: int) -> None:
    """Of whole numbers, whose sums are exact in any order. Rounding would hide a term among so many."""
    src = trial.given("src", trial.random.integers(1, 64, shape), "f32")
    want = src.value.sum(axis, keepdims=True)
    trial.output("dst", want.shape, "f32")
    trial.run(primitives.reduction(trial.engine, "sum", trial["src"], trial["dst"]))
    trial.expect("dst", Bounded.exact(want))


def softmax(trial: Trial, shape: tuple[int, int], dtype: str) -> None:
    src = trial.input("src", shape, dtype, scale=4, periods=_ROWS)
    trial.output("dst", shape, dtype)
    trial.run(primitives.softmax(trial.engine, trial["src"], trial["dst"], axis=1))
    trial.expect("dst", src.softmax())


def _normalized(src: Bounded, *axes: int) -> Bounded:
    centred = src - src.mean(*axes)
    return centred * ((centred * centred).mean(*axes) + _EPSILON).rsqrt()


def layer_normalization(trial: Trial, shape: tuple[int, int], dtype: str) -> None:
    src = trial.input("src", shape, dtype, periods=_ROWS)
    scale, shift = (trial.input(name, shape[1:], "f32") for name in ("scale", "shift"))
    trial.output("dst", shape, dtype)
    trial.run(primitives.layer_normalization(trial.engine, trial["src"], trial["dst"], epsilon=_EPSILON))
    trial.expect("dst", _normalized(src, 1) * scale + shift)


def layer_normalization_backward(trial: Trial, shape: tuple[int, int], dtype: str) -> None:
    src, diff_dst = (trial.input(name, shape, dtype) for name in ("src", "diff_dst"))
    scale = trial.input("scale", shape[1:], "f32")
    mean = trial.given("mean", src.value.mean(1), "f32")[:, None]
    inverse = (trial.given("variance", src.value.var(1), "f32")[:, None] + _EPSILON).rsqrt()
    trial.output("diff_src", shape, dtype)
    trial.output("diff_scale", shape[1:], "f32")
    trial.output("diff_shift", shape[1:], "f32")
    data = trial["src"]
    forward = primitives.layer_normalization(trial.engine, data, data, epsilon=_EPSILON, training=True)
    trial.run(primitives.layer_normalization_backward(trial.engine, forward, data, data, data))
    normalized, diff = (src - mean) * inverse, diff_dst * scale
    trial.expect("diff_src", (diff - diff.mean(1) - normalized * (diff * normalized).mean(1)) * inverse)
    trial.expect("diff_scale", (diff_dst * normalized).sum(0)[0])
    trial.expect("diff_shift", diff_dst.sum(0)[0])


def batch_normalization(trial: Trial, shape: tuple[int, int, int, int], dtype: str) -> None:
    src = trial.input("src", shape, dtype, "acdb")
    scale, shift = (trial.input(name, shape[1:2], "f32")[:, None, None] for name in ("scale", "shift"))
    trial.output("dst", shape, dtype, "acdb")
    trial.run(primitives.batch_normalization(trial.engine, trial["src"], trial["dst"], epsilon=_EPSILON))
    trial.expect("dst", _normalized(src, 0, 2, 3) * scale + shift)


def swish(trial: Trial, shape: tuple[int, int], dtype: str) -> None:
    src = trial.input("src", shape, dtype, scale=6, periods=_ROWS)
    trial.output("dst", shape, dtype)
    trial.run(primitives.eltwise(trial.engine, "swish", trial["src"], trial["dst"]))
    trial.expect("dst", src * src.logistic())


def add_row(trial: Trial, shape: tuple[int, int], dtype: str) -> None:
    matrix, row = trial.input("src_0", shape, dtype), trial.input("src_1", (1, shape[1]), dtype)
    trial.output("dst", shape, dtype)
    trial.run(primitives.binary(trial.engine, "add", trial["src_0"], trial["src_1"], trial["dst"]))
    trial.expect("dst", matrix + row)


def max_pooling(trial: Trial, batch: int, channels: int, side: int, dtype: str) -> None:
    src = trial.input("src", (batch, channels, side, side), dtype, "acdb")
    padded = np.pad(src.value, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    want = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2].max((4, 5))
    trial.output("dst", want.shape, dtype, "acdb")
    trial.run(primitives.pooling(trial.engine, "max", trial["src"], trial["dst"], window=3, stride=2, padding=1))
    trial.expect("dst", Bounded.exact(want))


def reorder(trial: Trial, shape: tuple[int, ...], types: str, layout: str) -> None:
    """From row-major."""
    src_type, dst_type = types.split(":")
    src = trial.input("src", shape, src_type, periods=_ROWS)
    trial.output("dst", shape, dst_type, layout)
    trial.run(primitives.reorder(trial.engine, trial["src"], trial["dst"]))
    trial.expect("dst", src)


def rows_4_gib_apart(trial: Trial) -> None:
    """An address of 32 bits would put the last row in the place of the first."""
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 << 30:
        raise Skipped("the host, whose memory the device may share, has under 12 GiB")
    shape = (9, 1000)
    src = trial.input("src", shape, "f32")
    trial.output("dst", shape, "f32")
    try:
        apart = Tensor(trial.stream, Desc(shape, "f32", strides=(1 << 27, 1)))
        for source, target in [(trial.tensors["src"], apart), (apart, trial.tensors["dst"])]:
            trial.run(primitives.reorder(trial.engine, source.desc, target.desc), src=source, dst=target)
    except Error as error:
        raise Skipped(error) if error.status == lib.dnnl_out_of_memory else error from None
    trial.expect("dst", src)
