"""Greedy generation by a model of the Llama family, for a batch of prompts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Stream
from .llama_cache import Cache, pages_for, table_length
from .llama_decode import Decode
from .llama_pass import Pass, activations, rotation_tables
from .llama_prefill import Prefill, chunk_for
from .llama_settings import Settings
from .llama_weights import Weights

__all__ = ["Llama", "Settings", "pages_for"]

# More sizes would spare padding, but each adds to the kernels that a warm-up builds.
CHUNKS = (64, 128, 256, 384, 512, 640, 768, 1024, 1280, 1536, 1792, 2048)


class Llama:
    """Serves up to `batch` texts at once, each of up to `capacity` tokens.

    arrays: Has a tensor for each name in `settings.shapes()`. They are read one at a time.
    dtype: Of activations, keys and values, and of the matrices unless `weights` is "int4" or "fp8".
    pages: Of the cache that the texts share. By default, enough for all to reach `capacity`.
    chunks: The counts of tokens in which a prompt is taken. Each may need kernels of its own.
    """

    def __init__(
        self,
        stream: Stream,
        settings: Settings,
        arrays: Mapping[str, NDArray[Any]],
        dtype: str,
        *,
        capacity: int,
        batch: int = 1,
        weights: str | None = None,
        pages: int | None = None,
        chunks: Sequence[int] = CHUNKS,
    ) -> None:
        if dtype not in ("f32", "bf16", "f16"):
            raise ValueError(f"dtype is {dtype!r}, but must be 'f32', 'bf16' or 'f16'")
        pages = batch * pages_for(capacity) if pages is None else pages
        counts = {"capacity": capacity, "batch": batch, "pages": pages, "the least of chunks": min(chunks, default=0)}
        for name, count in counts.items():
            if count < 1:
                raise ValueError(f"{name} is {count}, but must be at least 1")
        self.stream, self.settings, self.batch, self.capacity = stream, settings, batch, capacity
        stored = Weights(stream, settings, arrays, dtype, weights)
        self._cache = Cache(stream, settings, dtype, batch, pages)
        new_pass = partial(Pass, stream, settings, stored, rotation_tables(stream, settings, capacity), self._cache)
        step = new_pass(activations(stream, settings, dtype, batch), batch, 1)
        self._decode = Decode(step, stored.outer, self._cache)
        new_chunk = partial(new_pass, activations(stream, settings, dtype, chunk_for(capacity, chunks)), 1)
        self._prefill = Prefill(new_chunk, self._cache, step, chunks)
        self._texts = self._steps_left = 0

    def warm_up(self, prompt_lengths: Sequence[int] | None = None, most_tokens: int = 1) -> None:
        """Builds the kernels for any prompts, or only for a batch of these lengths. It ends the texts in progress."""
        every = range(1, self.capacity + 1)
        for index, length in enumerate(prompt_lengths or []):
            self._check_room(index, length, most_tokens)
        self._texts = self._steps_left = 0
        self._cache.hand_out([])
        self._prefill.warm_up(prompt_lengths or every)
        for keys in set(map(table_length, [max(prompt_lengths) + most_tokens - 1] if prompt_lengths else every)):
            self._decode.start([], keys)
            self._decode.step()
        self.stream.wait()

    def prefill(self, prompts: Sequence[Sequence[int]], most_tokens: int) -> None:
        """Starts new texts, with room for `most_tokens` more in each, and queues the work that gives the first."""
        arrays = self._checked(prompts, most_tokens)
        lengths = [len(prompt) + most_tokens - 1 for prompt in arrays]
        self._cache.hand_out(lengths)
        for sequence, prompt in enumerate(arrays):
            self._prefill.queue(sequence, prompt)
        last_slots = [self._cache.slots(sequence)[len(prompt) - 1] for sequence, prompt in enumerate(arrays)]
        self._decode.start(last_slots, table_length(max(lengths)))
        self._texts, self._steps_left = len(prompts), most_tokens - 1

    def step(self) -> None:
        """Queues the work that gives each text its next token."""
        if not self._steps_left:
            raise ValueError("no text has room for another token: start some with prefill, and enough most_tokens")
        self._steps_left -= 1
        self._decode.step()

    def tokens(self) -> list[int]:
        """Waits, and gives each text's newest token."""
        return self._decode.newest_tokens()()[: self._texts]

    def logits(self) -> NDArray[np.float32]:
        """Waits, and gives the scores from which each text's newest token was picked."""
        return self._decode.logits.numpy()[: self._texts]

    def generate(
        self, prompts: Sequence[Sequence[int]], most_tokens: int, ends: Collection[int] = ()
    ) -> Iterator[dict[int, int]]:
        """Yields each step's tokens, by the index of their prompt. A text stops before any token of `ends`."""
        self.prefill(prompts, most_tokens)
        going: Collection[int] = range(len(prompts))
        for _ in range(most_tokens):
            read = self._decode.newest_tokens()
            # So the device has work while the host reads.
            if self._steps_left:
                self.step()
            tokens = read()
            if not (going := [index for index in going if tokens[index] not in ends]):
                return
            yield {index: tokens[index] for index in going}

    def _checked(self, prompts: Sequence[Sequence[int]], most_tokens: int) -> list[NDArray[Any]]:
        if not 1 <= len(prompts) <= self.batch:
            raise ValueError(f"there are {len(prompts)} prompts, but the batch holds from 1 to {self.batch}")
        if most_tokens < 1:
            raise ValueError(f"most_tokens is {most_tokens}, but must be at least 1")
        arrays, words = [np.asarray(prompt) for prompt in prompts], self.settings.vocabulary
        for index, prompt in enumerate(arrays):
            if prompt.ndim != 1 or not prompt.size or prompt.dtype.kind not in "iu":
                raise ValueError(f"prompt {index} is not a list of one or more tokens' numbers")
            if (strangers := prompt[(prompt < 0) | (prompt >= words)]).size:
                raise ValueError(f"prompt {index} has the token {strangers[0]}, but the vocabulary has {words}")
            self._check_room(index, len(prompt), most_tokens)
        return arrays

    def _check_room(self, index: int, length: int, most_tokens: int) -> None:
        if length + most_tokens - 1 > self.capacity:
            raise ValueError(
                f"prompt {index}'s {length} tokens and {most_tokens} more pass the capacity of {self.capacity}"
            )
