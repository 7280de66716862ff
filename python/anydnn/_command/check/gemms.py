"""Checks of matmul and convolution."""

import ctypes
import itertools
import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from ... import primitives
from ..._attributes import Attributes
from ..._desc import Desc
from ..._grouped import Grouped, _handle_of
from ..._handle import Handle, c_dims
from ..._library import Error, lib
from ..._memory import Memory
from . import bounded
from .bounded import ULP, Array, Bounded
from .trial import Skipped, Trial

# Primes, so that no tile is a whole number of periods.
_PERIOD, _IMAGES = 509, 3


def _ulp(dtype: str) -> float:
    """Of the sums. In f64, the reference rounds as much as the device."""
    return {"s8": 0, "u8": 0, "f64": 2.0**-51}.get(dtype, ULP)


def matmul(trial: Trial, m: int, n: int, k: int, types: str, layouts: str) -> None:
    """`types` are of src, weights and dst, and `layouts` of the first two."""
    dtypes, orders = types.split(":"), layouts.split(":")
    src = trial.input("src", (m, k), dtypes[0], orders[0], periods={0: _PERIOD})
    weights = trial.input("weights", (k, n), dtypes[1], orders[1], periods={1: _PERIOD})
    trial.output("dst", (m, n), dtypes[2])
    trial.multiply_adds = m * n * k
    trial.run(primitives.matmul(trial.engine, trial["src"], trial["weights"], None, trial["dst"]))
    trial.expect("dst", bounded.matmul(src, weights, _ulp(dtypes[0])))


def matmul_in_f64(trial: Trial, m: int, n: int, k: int) -> None:
    try:
        matmul(trial, m, n, k, "f64:f64:f64", "ab:ab")
    except Error as error:
        raise Skipped(error) if error.status == lib.dnnl_unimplemented else error from None


def fused_matmul(trial: Trial, batch: int, m: int, n: int, k: int, dtype: str) -> None:
    src, weights = trial.input("src", (batch, m, k), dtype), trial.input("weights", (batch, k, n), dtype, "acb")
    bias, residual = trial.input("bias", (1, 1, n), "f32"), trial.input("post_op_0", (batch, m, n), dtype)
    trial.output("dst", (batch, m, n), dtype)
    attributes = Attributes().then_binary("add", trial["post_op_0"]).then_eltwise("relu")
    descs = (trial[name] for name in ("src", "weights", "bias", "dst"))
    trial.run(primitives.matmul(trial.engine, *descs, attributes=attributes))
    trial.expect("dst", (bounded.matmul(src, weights) + bias + residual).relu())


def quantized_matmul(trial: Trial, m: int, n: int, k: int, types: str, layout: str, group: int) -> None:
    """Weights have a scale for each `group` of K, and unsigned ones a zero point."""
    real, integer = types.split(":")

    def per_group(name: str, dtype: str, scale: float = 1) -> Bounded:
        values = trial.input(name, (k // group, n), dtype, scale=scale, periods={1: _PERIOD})
        return values.moved(lambda array: array.repeat(group, 0))

    src = trial.input("src", (m, k), real)
    weights = trial.input("weights", (k, n), integer, layout, periods={1: _PERIOD})
    scales = per_group("weights_scales", real, 1 / 16)
    attributes = Attributes().scales("weights", mask=3, groups=(group, 1), dtype=real)
    want = bounded.matmul(src, weights * scales)
    if integer.startswith("u"):
        attributes.zero_points("weights", mask=3, groups=(group, 1), dtype=integer)
        want -= bounded.matmul(src, per_group("weights_zero_points", integer) * scales)
    trial.output("dst", (m, n), real)
    trial.multiply_adds = m * n * k
    trial.run(
        primitives.matmul(trial.engine, trial["src"], trial["weights"], None, trial["dst"], attributes=attributes)
    )
    trial.expect("dst", want)


def _groups(trial: Trial, sizes: tuple[int, ...]) -> list[slice]:
    trial.given("ends", np.cumsum(sizes), "s32")
    return [slice(end - size, end) for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]


def grouped_rows(trial: Trial, sizes: tuple[int, ...], n: int, k: int, dtype: str) -> None:
    groups, tensors = _groups(trial, sizes), trial.tensors
    src, weights = trial.input("src", (sum(sizes), k), dtype), trial.input("weights", (len(sizes), k, n), dtype, "acb")
    trial.output("dst", (sum(sizes), n), dtype)
    rows, results = (Grouped(tensors[name], tensors["ends"]) for name in ("src", "dst"))
    primitive = primitives.matmul(trial.engine, rows.desc, trial["weights"], None, results.desc)
    trial.run(primitive, src=rows, weights=tensors["weights"], dst=results)
    trial.expect("dst", Bounded.joined([bounded.matmul(src[group], weights[at]) for at, group in enumerate(groups)]))


def grouped_k(trial: Trial, sizes: tuple[int, ...], m: int, n: int, dtype: str) -> None:
    groups, tensors = _groups(trial, sizes), trial.tensors
    src, weights = trial.input("src", (sum(sizes), m), dtype), trial.input("weights", (sum(sizes), n), dtype)
    trial.output("dst", (len(sizes), m, n), "f32")
    columns = Grouped(tensors["src"], tensors["ends"], transposed=True)
    rows = Grouped(tensors["weights"], tensors["ends"])
    primitive = primitives.matmul(trial.engine, columns.desc, rows.desc, None, trial["dst"])
    trial.run(primitive, src=columns, weights=rows, dst=tensors["dst"])
    trial.expect(
        "dst", Bounded.joined([bounded.matmul(src[at].moved(np.transpose), weights[at])[None] for at in groups])
    )


def sparse_matmul(trial: Trial, m: int, n: int, k: int, entries: int) -> None:
    """The entries of src are out of order, so they are sorted first."""
    rows, columns = np.divmod(trial.random.choice(m * k, entries, replace=False), k)
    dense = np.zeros((m, k))
    dense[rows, columns] = trial.input("values", (entries,), "f32").value
    trial.given("rows", rows, "s32")
    trial.given("columns", columns, "s32")
    weights = trial.input("weights", (k, n), "f32")
    trial.output("dst", (m, n), "f32")
    src = _Coordinates((m, k), *(trial.tensors[name] for name in ("values", "rows", "columns")))
    primitive = primitives.matmul(trial.engine, src.desc, trial["weights"], None, trial["dst"])
    trial.run(primitive, src=src, weights=trial.tensors["weights"], dst=trial.tensors["dst"])
    trial.expect("dst", bounded.matmul(Bounded.exact(dense), weights))


class _Coordinates(Memory):
    """An f32 matrix in the COO encoding, on the storage of its values, rows and columns."""

    def __init__(self, shape: tuple[int, int], *parts: Memory) -> None:
        self.engine, self.desc = parts[0].engine, Desc.__new__(Desc)
        encoding = (2, c_dims(shape), lib.dnnl_f32, parts[0].desc.shape[0], lib.dnnl_s32)
        Handle.__init__(
            self.desc, lib.dnnl_memory_desc_create_with_coo_encoding, lib.dnnl_memory_desc_destroy, *encoding
        )
        handles = (ctypes.c_void_p * len(parts))(*map(_handle_of, parts))
        Handle.__init__(self, lib.dnnl_memory_create_v2, lib.dnnl_memory_destroy, self.desc, self.engine, 3, handles)


def convolution(
    trial: Trial,
    result: Literal["dst", "diff_src", "diff_weights"],
    images: tuple[int, int, int],
    outputs: int,
    window: int,
    types: str,
    *,
    stride: int = 1,
    groups: int = 1,
    layout: str = "acdb",
) -> None:
    """`images` are the batch, the channels and the side, which padding keeps. `types` end in that of the `result`."""
    (batch, inputs, side), padding, engine = images, window // 2, trial.engine
    narrow = (side - 1) // stride + 1
    weights_layout = "decab" if groups == inputs else "abdec" if layout == "acdb" else "abcde"
    tensors = {
        "src": ((batch, inputs, side, side), layout),
        "weights": ((groups, outputs // groups, inputs // groups, window, window), weights_layout),
        "dst": ((batch, outputs, narrow, narrow), layout),
    }
    made = result.removeprefix("diff_")
    names = {role: role for role in tensors} | ({} if made == "dst" else {made: result, "dst": "diff_dst"})
    dtypes, operands = types.split(":"), []
    for role, dtype in zip([role for role in tensors if role != made], dtypes, strict=False):
        shape, order = tensors[role]
        periods = None if "weights" in (role, made) else {0: _IMAGES}
        operands.append(trial.input(names[role], shape, dtype, order, periods=periods))
    trial.output(result, tensors[made][0], dtypes[2], tensors[made][1])
    src, weights, dst = (trial[name] for name in names.values())
    primitive = primitives.convolution(engine, src, weights, None, dst, stride=stride, padding=padding, training=True)
    if made == "src":
        primitive = primitives.convolution_backward_data(engine, primitive, src, weights, dst)
    elif made == "weights":
        primitive = primitives.convolution_backward_weights(engine, primitive, src, weights, None, dst)
    trial.multiply_adds = math.prod(dst.shape) * inputs // groups * window**2
    trial.run(primitive)
    taps = _Taps(window, stride, side, groups)
    product, terms = {
        "dst": (taps.forward, inputs // groups * window**2),
        "src": (taps.backward_data, outputs // groups * window**2),
        "weights": (taps.backward_weights, batch * narrow**2),
    }[made]
    trial.expect(result, bounded.dot(product, operands[0], operands[1], terms, _ulp(dtypes[0])))


class _Taps:
    """A convolution as a sum over its taps. Images are (batch, groups, channels, height, width) in here."""

    def __init__(self, window: int, stride: int, side: int, groups: int) -> None:
        self._window, self._stride, self._side, self._groups, self._padding = window, stride, side, groups, window // 2

    def _each(self) -> Iterator[tuple[Any, Any]]:
        """The index of a tap in the weights, and of what it sees in the padded image."""
        for tap in itertools.product(range(self._window), repeat=2):
            yield (..., *tap), (..., *(slice(at, at + self._side, self._stride) for at in tap))

    def _split(self, images: Array, padding: int = 0) -> Array:
        grouped = images.reshape(len(images), self._groups, -1, *images.shape[2:])
        return np.pad(grouped, [(0, 0)] * 3 + [(padding, padding)] * 2)

    def forward(self, src: Array, weights: Array) -> Array:
        padded = self._split(src, self._padding)
        dst: Array = np.sum([_einsum("ngihw,goi->ngohw", padded[seen], weights[tap]) for tap, seen in self._each()], 0)
        return dst.reshape(len(dst), -1, *dst.shape[3:])

    def backward_data(self, weights: Array, diff_dst: Array) -> Array:
        split, wide = self._split(diff_dst), self._side + 2 * self._padding
        padded = np.zeros((len(split), self._groups, weights.shape[2], wide, wide))
        for tap, seen in self._each():
            padded[seen] += _einsum("ngohw,goi->ngihw", split, weights[tap])
        inner = slice(self._padding, self._padding + self._side)
        return padded.reshape(len(split), -1, wide, wide)[..., inner, inner]

    def backward_weights(self, src: Array, diff_dst: Array) -> Array:
        padded, split = self._split(src, self._padding), self._split(diff_dst)
        taps = np.stack([_einsum("ngihw,ngohw->goi", padded[seen], split) for _, seen in self._each()], -1)
        return taps.reshape(*taps.shape[:3], self._window, self._window)


def _einsum(formula: str, a: Array, b: Array) -> Array:
    return np.asarray(np.einsum(formula, a, b, optimize=True))
