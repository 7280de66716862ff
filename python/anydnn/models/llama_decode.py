"""Gives a batch of sequences a token at a time. All that a step needs is on the device, so the host only queues it."""

import ctypes
from collections.abc import Callable, Sequence

import numpy as np

from .. import Desc, Stream, Tensor, check, lib, pinned_array
from ..graph import Execution
from .llama_cache import PAGE, Cache
from .llama_graphs import Advance, AfterAttention, Head
from .llama_pass import Pass
from .llama_storage import Tensors


class Decode:
    def __init__(self, layers: Pass, outer: Tensors, pages: Cache) -> None:
        self._layers, self._cache = layers, pages
        result = layers.last["y"]
        self._stream, self._batch = stream, batch = result.stream, result.shape[0]
        self.logits = Tensor(stream, Desc((batch, layers.settings.vocabulary), "f32"), usm=True)
        self._successors = Tensor(stream, Desc((3, pages.nowhere + 1), "s32"), usm=True)
        # A step reads one and writes the other, so the host can read the first one's tokens meanwhile.
        self._states = [_State(stream, batch), _State(stream, batch)]
        heads = [{**outer, "x": result, "logits": self.logits, "tokens": each.tokens} for each in self._states]
        after = AfterAttention(stream, layers.settings, layers.last).bind(layers.last)
        self._endings = [after + head for head in map(Head(stream, layers.settings, heads[0]).bind, heads)]
        advances = [
            {"successors": self._successors, "slots": before.places[0], "places": after.places}
            for before, after in (self._states, self._states[::-1])
        ]
        self._advances = list(map(Advance(stream, layers.settings, advances[0]).bind, advances))
        self._bound: dict[int, tuple[Tensor, list[list[Execution]]]] = {}
        self._turn = 0
        self._steps: list[list[Execution]] = []

    def start(self, last_slots: Sequence[int], keys: int) -> None:
        """Picks the first tokens from the pass's `last`. Each sequence then goes on from the slot of its last."""
        for execution in self._endings[0]:
            execution()
        places = np.full(self._states[0].places.shape, self._cache.nowhere, np.int32)
        places[0, : len(last_slots)] = last_slots
        if keys not in self._bound:
            self._bound[keys] = self._bound_steps(keys)
        self._turn, (table, self._steps) = 0, self._bound[keys]
        self._states[0].places.write(places, wait=False)
        self._successors.write(self._cache.successors(), wait=False)
        table.write(self._cache.block_table(keys), wait=False)

    def step(self) -> None:
        for execution in self._steps[self._turn]:
            execution()
        self._turn = 1 - self._turn

    def newest_tokens(self) -> Callable[[], list[int]]:
        """A function that waits for them. One more step may be queued before it is called."""
        state, wait = self._states[self._turn], self._stream.mark()

        def read() -> list[int]:
            wait()
            return state.read_tokens()

        return read

    def _bound_steps(self, keys: int) -> tuple[Tensor, list[list[Execution]]]:
        table, steps = Tensor(self._stream, Desc((self._batch, keys // PAGE), "s32"), usm=True), []
        for turn, before in enumerate(self._states):
            places = self._states[1 - turn].places
            inputs = {name: places[row, : self._batch] for row, name in enumerate(["slots", "positions", "lengths"])}
            layers = self._layers.bind({**inputs, "tokens": before.tokens, "block_table": table})
            steps.append(self._advances[turn] + layers + self._endings[1 - turn])
        return table, steps


class _State:
    """Each sequence's newest token, and in `places` the slot, position and length of the one before it."""

    def __init__(self, stream: Stream, batch: int) -> None:
        # Rows that start on 16 bytes need no kernels of their own.
        self.places = Tensor(stream, Desc((3, batch + -batch % 4), "s32"), usm=True)
        self._storage = Tensor(stream, Desc((batch,), "s32"), usm=True)
        self.tokens = self._storage[:]
        self._on_host, kind = pinned_array(stream.engine, (batch,), "s32"), ctypes.c_int()
        check(lib.anydnn_usm_get_pointer_kind(stream.engine, self._on_host.ctypes.data, ctypes.byref(kind)))
        self._is_shared = kind.value == lib.anydnn_usm_host
        if self._is_shared:
            self.tokens.move(self._on_host.ctypes.data)

    def read_tokens(self) -> list[int]:
        """Without host USM, this waits for the whole stream."""
        return list(map(int, self._on_host if self._is_shared else self.tokens.numpy()))
