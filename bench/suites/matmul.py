"""Matrix products, against cuBLAS and cuBLASLt."""

import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from anydnn import Attributes, Engine, Primitive, primitives

from ..case import TOLERANCES, Case, PrimitiveCase, drawn_size, sizes, table
from ..operand import Operand

WEIGHTS_PER_SCALE = 128
DRAWN_ROWS = 24


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    batch: int
    m: int
    n: int
    k: int
    weights: str


def _drawn_rows() -> Iterator[dict[str, str]]:
    """Shapes that nobody chose, of as much work as the `large` rows."""
    draw, count = random.Random(0), 0
    while count < DRAWN_ROWS:
        m, n, k = drawn_size(draw, 512, 16384, 8), drawn_size(draw, 512, 16384, 64), drawn_size(draw, 512, 16384, 64)
        weights = draw.choice(["ab", "ba"])
        if 7e9 <= m * n * k <= 2e11:
            count += 1
            shape = {"batch": "1", "m": str(m), "n": str(n), "k": str(k)}
            yield {"group": "drawn", "name": f"{m}x{n}x{k} {weights}", "weights": weights, **shape}


def _rows(tiny: bool, group: str | None = None) -> Iterator[Row]:
    for row in [*table("matmul"), *_drawn_rows()]:
        (batch,) = sizes(row["batch"], 2 if tiny else sys.maxsize)
        (m,), (n,), (k,) = (sizes(row[key], 2 * WEIGHTS_PER_SCALE if tiny else sys.maxsize) for key in "mnk")
        if group in (None, row["group"]):
            yield Row(row["group"], row["name"], batch, m, n, k, row["weights"])


def _case(
    row: Row,
    types: tuple[str, str, str],
    peer: Callable[..., Any],
    attributes: Callable[[Attributes], object] = lambda _: None,
    *,
    weights_any: bool = False,
    **more_inputs: Operand,
) -> PrimitiveCase:
    lead = (row.batch,) if row.batch > 1 else ()
    order = {"ab": "abc", "ba": "acb"}[row.weights] if lead else row.weights
    src = Operand((*lead, row.m, row.k), types[0])
    # Small weights keep the sums near 1, where bias, GELU and residual all matter. fp8 would lose them, so it scales.
    weights = Operand((*lead, row.k, row.n), types[1], order, deviation=1.0 if "f8" in types[1] else row.k**-0.5)
    dst = Operand((*lead, row.m, row.n), types[2])

    def describe(engine: Engine) -> Primitive:
        attributes(chosen := Attributes())
        bias = more_inputs["bias"].desc if "bias" in more_inputs else None
        layout = weights.any_layout if weights_any else weights.desc
        return primitives.matmul(engine, src.desc, layout, bias, dst.desc, attributes=chosen)

    return PrimitiveCase(
        group=row.group,
        name=row.name,
        describe=describe,
        inputs={"src": src, "weights": weights, **more_inputs},
        outputs={"dst": dst},
        peer=peer,
        flop=2 * row.batch * row.m * row.n * row.k,
    )


def _plain(tiny: bool, dtype: str, group: str | None) -> Iterator[Case]:
    for row in _rows(tiny, group):
        yield _case(row, (dtype, dtype, dtype), torch.matmul)


def _tf32(tiny: bool) -> Iterator[Case]:
    for row in _rows(tiny, "large"):
        case = _case(row, ("f32", "f32", "f32"), torch.matmul, lambda attributes: attributes.fpmath("tf32"))
        case.allow_tf32, case.tolerance = True, TOLERANCES["tf32"]
        yield case


def _eight_bit_rows(tiny: bool) -> Iterator[Row]:
    """cuBLASLt's 8-bit kernels want K innermost in both operands, so both sides get that layout."""
    return (replace(row, weights="ba") for row in _rows(tiny, "large"))


def _int8(tiny: bool) -> Iterator[Case]:
    for row in _eight_bit_rows(tiny):
        yield _case(row, ("s8", "s8", "s32"), torch._int_mm)


def _fp8(tiny: bool, accumulation: str) -> Iterator[Case]:
    """cuBLASLt sums with the 14 bits of the fp8 instructions, which anyDNN takes only when they are "relaxed"."""
    scale = Operand((1,), "f32", mean=0.25, deviation=0.01)
    for row in _eight_bit_rows(tiny):
        yield _case(
            row,
            ("f8_e4m3", "f8_e4m3", "bf16"),
            partial(torch._scaled_mm, out_dtype=torch.bfloat16),
            lambda attributes: attributes.scales("src").scales("weights").accumulation(accumulation),
            src_scales=scale,
            weights_scales=scale,
        )


def _fused(tiny: bool) -> Iterator[Case]:
    return map(_bias_gelu_residual, _rows(tiny, "large"))


def _bias_gelu_residual(row: Row) -> Case:
    residual = Operand((row.m, row.n), "bf16")
    return _case(
        row,
        ("bf16", "bf16", "bf16"),
        lambda src, weights, bias, add: torch.nn.functional.gelu(torch.addmm(bias[0], src, weights)) + add,
        lambda attributes: attributes.then_eltwise("gelu_erf").then_binary("add", residual.desc),
        bias=Operand((1, row.n), "bf16"),
        post_op_1=residual,
    )


def _int4(tiny: bool) -> Iterator[Case]:
    def decompress(attributes: Attributes) -> None:
        attributes.scales("weights", mask=0b11, groups=(WEIGHTS_PER_SCALE, 1), dtype="bf16")
        attributes.fpmath("bf16", apply_to_int=True)

    def in_bf16(src: Any, weights: Any, scales: Any) -> tuple[Any, Any]:
        return src, weights.to(torch.bfloat16).mul_(scales.repeat_interleave(WEIGHTS_PER_SCALE, dim=0))

    for row in _rows(tiny, "decode"):
        if row.m <= 16:
            scales = Operand((row.k // WEIGHTS_PER_SCALE, row.n), "bf16", mean=0.01, deviation=0.002)
            case = _case(row, ("bf16", "s4", "bf16"), torch.matmul, decompress, weights_any=True, weights_scales=scales)
            case.peer_inputs = in_bf16
            yield case


SUITES: dict[str, Callable[[bool], Iterator[Case]]] = {
    "matmul-bf16": partial(_plain, dtype="bf16", group=None),
    "matmul-f16": partial(_plain, dtype="f16", group="large"),
    "matmul-f32": partial(_plain, dtype="f32", group="large"),
    "matmul-f64": partial(_plain, dtype="f64", group="large"),
    "matmul-tf32": _tf32,
    "matmul-int8": _int8,
    "matmul-fp8": partial(_fp8, accumulation="relaxed"),
    "matmul-fp8-strict": partial(_fp8, accumulation="strict"),
    "matmul-fused": _fused,
    "matmul-int4": _int4,
}
