"""The linear layers of quantized language models, against cuBLAS in bf16 and cuBLASLt's blockwise fp8."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import torch

from anydnn import Attributes, Engine, Primitive, primitives

from ..case import Case, PrimitiveCase
from ..operand import Operand

# N and K.
LAYERS = {
    "llama-qkv": (6144, 4096),
    "llama-out": (4096, 4096),
    "llama-up": (14336, 4096),
    "llama-down": (4096, 14336),
    "qwen-up": (18944, 3584),
    "qwen-down": (3584, 18944),
}
PREFILL, BATCH, DECODE = (512, 2048, 4096, 1024, 8192), (17, 48, 128, 256, 400, 64, 200), (1, 16, 4, 8, 1)
# Rows, N and K. cuBLASLt reads four blocks of scales along K at a time.
TINY_SIZES = (256, 256, 512)
# A group this long is a whole row.
WHOLE = 0


@dataclass(frozen=True)
class Side:
    """An operand's type, and that of its scales. Those cover `group` values along K, and `width` across it."""

    dtype: str
    scales: str = ""
    group: int = WHOLE
    width: int = 1
    has_zero_points: bool = False


@dataclass(frozen=True)
class Format:
    name: str
    src: Side
    weights: Side
    order: str = "ba"
    is_relaxed: bool = False

    @property
    def n_innermost(self) -> "Format":
        return replace(self, name=f"{self.name} ab", order="ab")


BF16 = Side("bf16")
S4_GROUPS, MXFP4_SIDE = Side("s4", "bf16", 128), Side("f4_e2m1", "e8m0", 32)
FP8_BLOCKS = Format("fp8", Side("f8_e4m3", "f32", 128), Side("f8_e4m3", "f32", 128, 128))
MXFP8 = Format("mxfp8", Side("f8_e4m3", "e8m0", 32), Side("f8_e4m3", "e8m0", 32))
MXFP4 = Format("mxfp4", MXFP4_SIDE, MXFP4_SIDE)
NVFP4 = Format("nvfp4", Side("f4_e2m1", "f8_e4m3", 16), Side("f4_e2m1", "f8_e4m3", 16))
S8_BY_S4 = Format("s8 by s4", Side("s8", "f32", 128), S4_GROUPS)
BY_S4 = Format("s4", BF16, S4_GROUPS)
BY_U4 = Format("u4 with zero points", BF16, Side("u4", "bf16", 128, has_zero_points=True))
BY_MXFP4 = Format("bf16 by mxfp4", BF16, MXFP4_SIDE)
BY_S8 = Format("s8", BF16, Side("s8", "f32"))
BY_FP8 = Format("bf16 by fp8", BF16, Side("f8_e4m3", "f32"))

COMPRESSED = (BY_S4, BY_U4, BY_S4.n_innermost, BY_S8, BY_FP8)
FOUR_BITS = (BY_S4, BY_U4, BY_MXFP4, S8_BY_S4)
GROUPS: dict[str, tuple[Sequence[Format], Sequence[int]]] = {
    "fp8-relaxed": ([replace(FP8_BLOCKS, is_relaxed=True)], PREFILL),
    "block-scales": ([FP8_BLOCKS, MXFP8, MXFP4, NVFP4], PREFILL),
    "integers": ([S8_BY_S4], PREFILL),
    "prefill": (COMPRESSED, PREFILL),
    "batch": (COMPRESSED, BATCH),
    "decode-4-bit": ([*FOUR_BITS, *(it.n_innermost for it in FOUR_BITS)], DECODE),
    "decode-8-bit": ([BY_S8, BY_FP8, BY_S8.n_innermost, BY_FP8.n_innermost], DECODE),
}


def _case(group: str, name: str, form: Format, m: int, n: int, k: int) -> PrimitiveCase:
    inputs = {"src": Operand((m, k), form.src.dtype), "weights": Operand((k, n), form.weights.dtype, form.order)}
    blocks = {
        "src": (form.src.width, form.src.group or k),
        "weights": (form.weights.group or k, form.weights.width),
    }
    attributes = Attributes().accumulation("relaxed" if form.is_relaxed else "strict")
    if form.src == BF16:
        attributes.fpmath("bf16", apply_to_int=True)
    for argument, side in (("src", form.src), ("weights", form.weights)):
        shape = tuple(math.ceil(dim / size) for dim, size in zip(inputs[argument].shape, blocks[argument], strict=True))
        if side.scales:
            attributes.scales(argument, mask=0b11, groups=blocks[argument], dtype=side.scales)
            inputs[f"{argument}_scales"] = Operand(shape, side.scales, mean=0.1, deviation=0.02)
        if side.has_zero_points:
            attributes.zero_points(argument, mask=0b11, groups=blocks[argument], dtype=side.dtype)
            inputs[f"{argument}_zero_points"] = Operand(shape, side.dtype)
    dst = Operand((m, n), "bf16")

    def describe(engine: Engine) -> Primitive:
        return primitives.matmul(
            engine, inputs["src"].desc, inputs["weights"].desc, None, dst.desc, attributes=attributes
        )

    def in_bf16(*values: Any) -> list[Any]:
        numbers = {name: inputs[name].numbers(it) for name, it in zip(inputs, values, strict=True)}
        return [_dequantized(numbers, name, block) for name, block in blocks.items()]

    case = PrimitiveCase(
        group=group,
        name=f"{form.name}, {name} x {m}",
        describe=describe,
        inputs=inputs,
        outputs={"dst": dst},
        peer=torch.matmul,
        peer_inputs=in_bf16,
        flop=2 * m * n * k,
    )
    # Only a GPU has the blockwise kernel. `is_available` would start CUDA, which the forked worker then could not.
    if form.is_relaxed and torch.cuda.device_count():
        case.peer = lambda *operands: torch._scaled_mm(*operands, out_dtype=torch.bfloat16)
        case.peer_inputs = lambda src, weights, *scales: [src, weights, *(it.t().contiguous().t() for it in scales)]
    return case


def _dequantized(numbers: dict[str, Any], name: str, block: tuple[int, int]) -> Any:
    """In bf16, with K innermost."""

    def spread(shared: Any) -> Any:
        return shared.repeat_interleave(block[0], dim=0).repeat_interleave(block[1], dim=1)

    values = numbers[name]
    if f"{name}_zero_points" in numbers:
        values = values - spread(numbers[f"{name}_zero_points"])
    if f"{name}_scales" in numbers:
        values = values * spread(numbers[f"{name}_scales"])
    return values.bfloat16().contiguous() if name == "src" else values.bfloat16().t().contiguous().t()


def cases(tiny: bool) -> Iterator[Case]:
    """Each format meets every layer, and the counts of rows take turns."""
    for group, (forms, counts) in GROUPS.items():
        rows = cycle(counts)
        for form in forms:
            for name, (n, k) in list(LAYERS.items())[: 1 if tiny else None]:
                sizes = (next(rows), n, k)
                yield _case(group, name, form, *(map(min, sizes, TINY_SIZES) if tiny else sizes))
