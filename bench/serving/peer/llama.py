"""A Llama with a static cache and fused weights, whose whole step is one CUDA graph."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch.nn.functional import linear, rms_norm, silu

from ...cuda_graphs import replayed
from ..models import EPSILON, ROPE_BASE, Dense, Texts
from ..work import MOST_STEPS, STEPS, Work
from . import attention
from .device import device, downloaded, is_cuda, maybe_compiled, uploaded

# The masked kernels read the whole cache, so it is no longer than they need it aligned.
CAPACITY_MULTIPLE = 64


class Layer(NamedTuple):
    attention_norm: Any
    qkv: Any
    output: Any
    mlp_norm: Any
    gate_up: Any
    down: Any


class Weights(NamedTuple):
    words: Any
    layers: list[Layer]
    norm: Any
    head: Any


@lru_cache(maxsize=1)
def _weights(model: Dense) -> Weights:
    inner, outer = (
        {name: uploaded(each) for name, each in arrays.items()}
        for arrays in (model.layer_weights(), model.outer_weights())
    )
    first = Layer(
        inner["input_layernorm"],
        torch.cat([inner[f"self_attn.{name}_proj"] for name in "qkv"]),
        inner["self_attn.o_proj"],
        inner["post_attention_layernorm"],
        torch.cat([inner["mlp.gate_proj"], inner["mlp.up_proj"]]),
        inner["mlp.down_proj"],
    )
    layers = [first, *(Layer(*(each.clone() for each in first)) for _ in range(model.layers - 1))]
    words = outer["model.embed_tokens"]
    return Weights(words, layers, outer["model.norm"], outer.get("lm_head", words))


def _normalized(x: Any, scale: Any) -> Any:
    return rms_norm(x, scale.shape, scale, EPSILON)


def _before_attention(x: Any, update: Any, layer: Layer, rotation: Any, slots: Any, keys: Any, values: Any) -> Any:
    """Adds the last layer's `update` here, where the compiler can fuse that with the norm."""
    x = x + update
    key_heads, head_size = keys.shape[1:]
    heads = linear(_normalized(x, layer.attention_norm), layer.qkv).unflatten(1, (-1, head_size))
    unturned, (cosines, signed_sines) = heads[:, :-key_heads], rotation[:, :, None].unbind(1)
    swapped = unturned.unflatten(2, (2, -1)).flip(2).flatten(2)
    turned = torch.addcmul(unturned * cosines, swapped, signed_sines)
    keys[slots] = turned[:, -key_heads:]
    values[slots] = heads[:, -key_heads:]
    return x, turned[:, :-key_heads]


def _after_attention(x: Any, attended: Any, layer: Layer) -> Any:
    x = x + linear(attended, layer.output)
    gate, up = linear(_normalized(x, layer.mlp_norm), layer.gate_up).chunk(2, -1)
    return x, linear(silu(gate) * up, layer.down)


class _Batch:
    """Sequences in a cache that has room for `MOST_STEPS` more tokens than the longest."""

    def __init__(self, model: Dense, lengths: list[int]) -> None:
        self.weights, self._model = _weights(model), model
        self.capacity = -(-(max(lengths) + MOST_STEPS) // CAPACITY_MULTIPLE) * CAPACITY_MULTIPLE
        shape = (model.layers, 2, len(lengths), self.capacity, model.key_heads, model.head_size)
        # Not views of one tensor, all of which the compiler might take to be written.
        self._caches = [[self._zeros(*shape[2:]) for _ in range(2)] for _ in range(model.layers)]
        self._flat_caches = [[each.flatten(0, 1).detach() for each in pair] for pair in self._caches]
        exponents = torch.arange(0, model.head_size, 2, dtype=torch.float64) / model.head_size
        angles = torch.outer(torch.arange(self.capacity), ROPE_BASE**-exponents)
        rotations = torch.cat([angles.cos(), angles.cos(), -angles.sin(), angles.sin()], 1)
        self._rotations = rotations.unflatten(1, (2, -1)).to(device(), torch.bfloat16)

    @staticmethod
    def _zeros(*shape: int) -> Any:
        return torch.zeros(shape, dtype=torch.bfloat16, device=device())

    def fastest(self, methods: dict[str, attention.Method], tokens: int, lengths: Any) -> tuple[attention.Method, str]:
        query = self._zeros(tokens, self._model.heads, self._model.head_size)
        return attention.fastest(methods, query, self._caches[0][0], lengths)

    def logits(self, tokens: Any, positions: Any, slots: Any, attend: attention.Attend, is_compiled: bool) -> Any:
        """Of the last token of each sequence. Attention is a library's kernel, so nothing could fuse with it."""
        before, after = (maybe_compiled(half, is_compiled) for half in (_before_attention, _after_attention))
        x, rotation = self.weights.words[tokens], self._rotations[positions]
        update, last = torch.zeros_like(x), slice(-len(self._caches[0][0]), None)
        for layer, cache, flat_cache in zip(self.weights.layers, self._caches, self._flat_caches, strict=True):
            x, query = before(x, update, layer, rotation, slots, *flat_cache)
            # As in anyDNN, the other tokens stop at the last attention.
            rows = last if layer is self.weights.layers[-1] else slice(None)
            x, update = after(x[rows], attend(query, *cache)[rows], layer)
        return linear(_normalized(x + update, self.weights.norm), self.weights.head)

    def fill(self, prompts: Texts) -> None:
        flash = attention.PREFILL["FlashAttention"](None, self.capacity)
        for index, prompt in enumerate(prompts):

            def attend(query: Any, keys: Any, values: Any, index: int = index) -> Any:
                return flash(query, keys[index:], values[index:])

            positions = torch.arange(len(prompt), device=device())
            self.logits(_integers(prompt), positions, positions + index * self.capacity, attend, is_compiled=False)


def _integers(values: object) -> Any:
    return torch.tensor(values, device=device())


def _work(step: Callable[[], Any], steps: int, remark: str, rewind: Callable[[], object] = lambda: None) -> Work:
    """The result is a replay's, so the check covers what is timed."""
    latest: dict[str, Any] = {}
    runner = replayed([lambda: latest.update(logits=step())], is_cuda(), graph_seconds=0)
    rewind()
    runner.launches[0]()
    return Work(replace(runner, launches=[*runner.launches] * steps), downloaded(latest["logits"]), remark)


def decode(model: Dense, texts: Texts, variants: list[bool]) -> Iterator[Work]:
    """Greedy steps, from the last token of each text on. `variants` says of each work whether it is compiled."""
    lengths = [len(text) for text in texts]
    batch = _Batch(model, lengths)
    batch.fill([text[:-1] for text in texts])
    start = _integers([[text[-1] for text in texts], [length - 1 for length in lengths]])
    first_slots = torch.arange(len(texts), device=device()) * batch.capacity
    method, remark = batch.fastest(attention.DECODE, len(texts), _integers(lengths))

    def step(tokens: Any, positions: Any, is_compiled: bool) -> Any:
        attend = method(positions + 1, batch.capacity)
        logits = batch.logits(tokens, positions, first_slots + positions, attend, is_compiled)
        torch.argmax(logits, -1, out=tokens)
        positions.add_(1)
        return logits

    for is_compiled in variants:
        state = start.clone()
        yield _work(partial(step, state[0], state[1], is_compiled), STEPS, remark, partial(state.copy_, start))


def prefill(model: Dense, prompt: list[int], variants: list[bool]) -> Iterator[Work]:
    """A prompt, and the choice of the token after it."""
    batch, tokens = _Batch(model, [len(prompt)]), _integers(prompt)
    positions, chosen = torch.arange(len(prompt), device=device()), _integers([0])
    method, remark = batch.fastest(attention.PREFILL, len(prompt), None)

    def step(is_compiled: bool) -> Any:
        logits = batch.logits(tokens, positions, positions, method(None, batch.capacity), is_compiled)
        torch.argmax(logits, -1, out=chosen)
        return logits

    for is_compiled in variants:
        yield _work(partial(step, is_compiled), 1, remark)
