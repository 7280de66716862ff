"""Tokens' way through a Llama, up to its last layer's attention."""

from collections.abc import Mapping
from itertools import zip_longest

import numpy as np

from .. import Attention, Desc, Stream, Tensor
from ..graph import Execution
from .llama_cache import PAGE, Cache
from .llama_graphs import BeforeAttention, BetweenAttentions, Lookup
from .llama_settings import EMBEDDING, Settings
from .llama_storage import Tensors, zeros_together
from .llama_weights import Weights


def rotation_tables(stream: Stream, settings: Settings, capacity: int) -> Tensors:
    """A head's first half becomes `first * cos - second * sin`, and its second `second * cos + first * sin`."""
    angles = np.outer(np.arange(capacity), settings.frequencies)[:, None, None]
    arrays = {
        "every cos": np.cos(angles).astype(np.float32),
        "every sin": (np.sin(angles) * [[-1], [1]]).astype(np.float32),
    }
    return {name: Tensor.from_numpy(stream, array, usm=True) for name, array in arrays.items()}


def activations(stream: Stream, settings: Settings, dtype: str, tokens: int) -> Tensors:
    """What a pass of up to so many tokens works in."""
    half = settings.head_size // 2
    descs = dict.fromkeys(["query", "attended"], Desc((tokens, settings.heads * settings.head_size), dtype))
    descs |= dict.fromkeys(["x", "y"], Desc((tokens, settings.width), dtype))
    descs |= {"cos": Desc((tokens, 1, 1, half), "f32"), "sin": Desc((tokens, 1, 2, half), "f32")}
    tensors = zeros_together(stream, {**descs, "swap": Desc((2,), "s32"), "slots": Desc((tokens,), "s32")})
    tensors["swap"].write(np.array([1, 0], np.int32))
    return tensors


class Pass:
    """Of `queries` new tokens in each of `sequences`. `last` has the last layer's tensors.

    The rest of that layer leaves nothing in the cache, so only a text's newest token needs it.
    """

    def __init__(
        self,
        stream: Stream,
        settings: Settings,
        weights: Weights,
        rotations: Tensors,
        cache: Cache,
        room: Tensors,
        sequences: int,
        queries: int,
    ) -> None:
        self._stream, self.settings, self._cache = stream, settings, cache
        self._sequences, self._queries, self._dtype = sequences, queries, weights.outer[EMBEDDING].dtype
        shared = {name: each if name == "swap" else each[: sequences * queries] for name, each in room.items()}
        shared |= rotations
        x, y, indices = (shared.pop(name) for name in ("x", "y", "slots"))
        self._layers: list[Tensors] = []
        for layer, cached in zip(weights.layers, cache.layers, strict=True):
            self._layers.append({**shared, **layer, **cached, "x": x, "y": y})
            x, y = y, x
        self.last = self._layers[-1]
        self._first = {**self._layers[0], **weights.outer}
        like = {**self._first, **dict.fromkeys(["tokens", "positions", "slots"], indices)}
        self._lookup, self._before, self._between = (
            block(stream, settings, like) for block in (Lookup, BeforeAttention, BetweenAttentions)
        )

    def bind(self, inputs: Mapping[str, Tensor]) -> list[Execution]:
        """`inputs` has the s32 tensors tokens, positions and slots, and the sequences' lengths and block_table."""
        table, windows = inputs["block_table"], self.settings.windows
        attentions = {window: self._attention(table.shape[1] * PAGE, window) for window in set(windows)}
        executions = self._lookup.bind({**self._first, **inputs}) + self._before.bind({**self._first, **inputs})
        for layer, following, window in zip_longest(self._layers, self._layers[1:], windows):
            tensors = (layer[name] for name in ("query", "keys", "values", "attended"))
            executions.append(
                attentions[window].bind(self._stream, *tensors, lengths=inputs["lengths"], block_table=table)
            )
            if following:
                starts = {name: following[name] for name in self._before.names - {"x", *inputs}}
                executions += self._between.bind({**layer, **starts, **inputs})
        return executions

    def _attention(self, keys: int, window: int | None) -> Attention:
        settings, size = self.settings, self.settings.head_size
        group, row = settings.heads // settings.key_heads, settings.heads * size
        by_token = (self._queries * row, group * size, size, row, 1)
        return Attention(
            self._stream.engine,
            (self._sequences, settings.key_heads, group, self._queries, size),
            (self._sequences, settings.key_heads, 1, keys, size),
            self._dtype,
            causal=True,
            window=window if window and window < keys else None,
            lengths=True,
            pages=(self._cache.pages, PAGE),
            strides=(by_token, None, by_token),
        )
