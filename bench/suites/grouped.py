"""The grouped matmuls of mixtures of experts in bf16, against `torch._grouped_mm`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from anydnn import Desc, Engine, Grouped, Primitive, Stream, Tensor, primitives

from ..case import TOLERANCES, Case, PrimitiveCase, Setup, compare, record_times
from ..cuda_graphs import peer_runner
from ..operand import Operand
from ..report import Result
from ..timing import Runner

# A launch of few rows reads few experts, so routings take turns to keep those out of the cache.
DECODE_ROUTINGS = 8


@dataclass(frozen=True)
class Layer:
    """What one device holds of a projection. A token goes to `top` of its experts."""

    name: str
    experts: int
    top: int
    k: int
    n: int

    @property
    def weights(self) -> Operand:
        return Operand((self.experts, self.k, self.n), "bf16", "acb", deviation=self.k**-0.5)


LAYERS = [
    Layer("mixtral up", 8, 2, 4096, 14336),
    Layer("mixtral down", 8, 2, 14336, 4096),
    Layer("qwen3-30b gate-up", 128, 8, 2048, 1536),
    Layer("qwen3-30b down", 128, 8, 768, 2048),
    # An eighth of the model: first by experts, then by columns.
    Layer("deepseek-v3 ep8 down", 32, 4, 2048, 7168),
    Layer("deepseek-v3 tp8 gate-up", 256, 8, 7168, 512),
    Layer("deepseek-v3 tp8 down", 256, 8, 256, 7168),
]
# Each has its group, its tokens, and whether its load is skewed.
LOADS = [
    ("decode", 1, True),
    ("decode", 64, False),
    ("decode", 64, True),
    ("prefill", 4096, False),
    ("prefill", 4096, True),
    ("gradient", 4096, True),
]


def routings(layer: Layer, tokens: int, is_skewed: bool, count: int) -> list[NDArray[np.int32]]:
    """Where each expert's rows end. Under a skewed load, the expert of rank r is chosen in proportion to 1 / r."""
    experts, draw = layer.experts, np.random.default_rng(0)
    if not is_skewed:
        return [(np.arange(1, experts + 1) * tokens * layer.top // experts).astype(np.int32)]
    scores = (draw.gumbel(size=(tokens, experts)) - np.log(draw.permutation(experts) + 1) for _ in range(count))
    chosen = (np.argsort(-each)[:, : layer.top].ravel() for each in scores)
    return [np.bincount(each, minlength=experts).cumsum().astype(np.int32) for each in chosen]


@dataclass(kw_only=True)
class GroupedCase(PrimitiveCase):
    """`peer` takes src, the weights and the offsets. In a gradient, "weights" is the gradient of the layer's result."""

    routings: list[NDArray[np.int32]]

    def measure(self, setup: Setup, result: Result) -> None:
        stream, device, is_gradient = setup.stream, setup.peer_device, self.group == "gradient"
        result.implementation = self._primitive.implementation
        (left, src), (right, weights) = (_on_both_sides(each, stream, device) for each in self.inputs.values())
        dst, offsets = (
            Tensor(stream, self.outputs["dst"].desc),
            [torch.tensor(each).to(device) for each in self.routings],
        )

        def peer(left: Any, right: Any) -> Any:
            return [self.peer(left, right, each) for each in offsets][-1]

        def bind(ends: Tensor) -> Any:
            grouped = Grouped(src, ends, transposed=is_gradient)
            if is_gradient:
                return self._primitive.bind(stream, src=grouped, weights=Grouped(weights, ends), dst=dst)
            return self._primitive.bind(stream, src=grouped, weights=weights, dst=Grouped(dst, ends))

        runners = {"ours_us": Runner([bind(Tensor.from_numpy(stream, each)) for each in self.routings], stream.wait)}
        if setup.time_peer:
            runner = peer_runner(peer, [left, right], rotation_bytes=0)
            runners["peer_us"] = replace(runner, repeats=runner.repeats * len(offsets))
        record_times(result, **runners)
        result.tflops = self.flop / result.ours_us / 1e6
        compare(result, [self.outputs["dst"].download(dst, device)], [peer(left, right)], TOLERANCES["bf16"])


@lru_cache(maxsize=3)
def _on_both_sides(operand: Operand, stream: Stream, device: str) -> tuple[Any, Tensor]:
    """A layer's weights take longer to draw and move than a row takes to time, so its rows share them."""
    values = operand.draw(device)
    return values, operand.upload(stream, values)


def _case(layer: Layer, group: str, name: str, tokens: int, is_skewed: bool) -> GroupedCase:
    total, is_gradient = tokens * layer.top, group == "gradient"
    src, result = (Operand((total, width), "bf16") for width in (layer.k, layer.n))
    stacked = replace(layer.weights, order="") if is_gradient else layer.weights

    def describe(engine: Engine) -> Primitive:
        inputs, outputs = (Desc.grouped(each.shape, "bf16", layer.experts) for each in (src, result))
        if is_gradient:
            transposed = Desc.grouped(src.shape[::-1], "bf16", layer.experts, axis=1)
            return primitives.matmul(engine, transposed, outputs, None, stacked.desc)
        return primitives.matmul(engine, inputs, stacked.desc, None, outputs)

    return GroupedCase(
        group=group,
        name=name,
        describe=describe,
        inputs={"src": src, "weights": result if is_gradient else stacked},
        outputs={"dst": stacked if is_gradient else result},
        peer=lambda left, right, ends: torch._grouped_mm(left.t() if is_gradient else left, right, ends),
        flop=2 * total * layer.k * layer.n,
        routings=routings(layer, tokens, is_skewed, DECODE_ROUTINGS if group == "decode" else 1),
    )


def cases(tiny: bool) -> Iterator[Case]:
    for layer in LAYERS:
        sized = replace(layer, experts=min(layer.experts, 16), k=64, n=96) if tiny else layer
        for group, tokens, is_skewed in LOADS:
            name = f"{layer.name} {tokens} {'skewed' if is_skewed else 'even'}"
            yield _case(sized, group, name, min(tokens, 40) if tiny else tokens, is_skewed)
