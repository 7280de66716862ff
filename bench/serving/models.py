"""The models' shapes, and their seeded weights and inputs, which both sides share."""

import math
import zlib
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anydnn import numpy_dtype

Array = NDArray[Any]
Texts = list[list[int]]
BF16 = numpy_dtype("bf16")
# A prime, so that no two rows of a matrix are alike.
POOL_SIZE = 262_139
ROPE_BASE = 500_000.0
EPSILON = 1e-5
# Sharpens the attention. A mean of a thousand values would be too small to show in the check.
QUERY_GAIN = 2
# Several roundings of a router's score to bf16.
ROUTING_MARGIN = 2**-5


@cache
def seeded(name: str, shape: tuple[int, ...], deviation: float, mean: float = 0) -> Array:
    """Normal values in bf16. They repeat, since billions would take a minute to draw."""
    pool = np.random.default_rng(zlib.crc32(name.encode())).normal(mean, deviation, POOL_SIZE)
    # NumPy copies its own types many times faster.
    return np.resize(pool.astype(BF16).view(np.uint16), shape).view(BF16)


def _linear(name: str, *shape: int, gain: float = 1) -> Array:
    return seeded(name, shape, gain / math.sqrt(shape[-1]))


@dataclass(frozen=True)
class Dense:
    """A model of the Llama family."""

    layers: int
    width: int
    heads: int
    key_heads: int
    head_size: int
    hidden: int
    vocabulary: int
    is_head_tied: bool = False

    def tiny(self) -> "Dense":
        return replace(self, layers=2, width=128, heads=2, key_heads=1, head_size=64, hidden=256, vocabulary=512)

    def layer_weights(self) -> dict[str, Array]:
        """Named as in Hugging Face's checkpoints. Each layer has a copy of these on the device."""
        width, queries, keys = self.width, self.heads * self.head_size, self.key_heads * self.head_size
        return {
            "input_layernorm": seeded("input_layernorm", (width,), 0.1, 1),
            "self_attn.q_proj": _linear("q", queries, width, gain=QUERY_GAIN),
            "self_attn.k_proj": _linear("k", keys, width),
            "self_attn.v_proj": _linear("v", keys, width),
            "self_attn.o_proj": _linear("o", width, queries),
            "post_attention_layernorm": seeded("post_attention_layernorm", (width,), 0.1, 1),
            "mlp.gate_proj": _linear("gate", self.hidden, width),
            "mlp.up_proj": _linear("up", self.hidden, width),
            "mlp.down_proj": _linear("down", width, self.hidden),
        }

    def outer_weights(self) -> dict[str, Array]:
        words = _linear("words", self.vocabulary, self.width)
        weights = {"model.embed_tokens": words, "model.norm": seeded("norm", (self.width,), 0.1, 1)}
        return weights if self.is_head_tied else {**weights, "lm_head": _linear("head", *words.shape)}

    def prompts(self, lengths: tuple[int, ...]) -> Texts:
        draw = np.random.default_rng(0)
        return [draw.integers(self.vocabulary, size=length).tolist() for length in lengths]

    def step_bytes(self, weight_bytes: float, tokens: float) -> float:
        """What a decode step must read: the matrices, and the keys and values of so many tokens."""
        attention = 2 * (self.heads + self.key_heads) * self.head_size
        weights = self.width * (self.layers * (attention + 3 * self.hidden) + self.vocabulary)
        return weights * weight_bytes + tokens * self.layers * 2 * self.key_heads * self.head_size * BF16.itemsize


@dataclass(frozen=True)
class Mixture:
    """Layers of experts, which take turns so that none is in the cache. A token goes to `top` experts."""

    layers: int
    width: int
    hidden: int
    experts: int
    top: int

    def tiny(self) -> "Mixture":
        return Mixture(layers=2, width=64, hidden=32, experts=8, top=2)

    def router(self) -> Array:
        return _linear("router", self.experts, self.width)

    def projections(self) -> list[Array]:
        """Each expert's gate, up and down."""
        inward = [_linear(name, self.experts, self.hidden, self.width) for name in ("gate", "up")]
        return [*inward, _linear("down", self.experts, self.width, self.hidden)]


@cache
def mixture_inputs(model: Mixture, tokens: int) -> Array:
    """Each layer's tokens. None is near a tie, where the two sides could rightly choose different experts."""
    count = model.layers * tokens
    drawn = np.random.default_rng(0).standard_normal((2 * count + 64, model.width), np.float32).astype(BF16)
    scores = np.sort(drawn.astype(np.float32) @ model.router().astype(np.float32).T)
    is_clear = scores[:, -model.top] - scores[:, -model.top - 1] > ROUTING_MARGIN
    return np.reshape(drawn[is_clear][:count], (model.layers, tokens, model.width))


LLAMA_3_8B = Dense(layers=32, width=4096, heads=32, key_heads=8, head_size=128, hidden=14336, vocabulary=128_256)
LLAMA_3_2_1B = replace(LLAMA_3_8B, layers=16, width=2048, head_size=64, hidden=8192, is_head_tied=True)
QWEN3_30B_A3B = Mixture(layers=3, width=2048, hidden=768, experts=128, top=8)
