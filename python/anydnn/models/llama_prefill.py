"""Takes prompts into the cache, in chunks of fixed sizes, so that no length needs kernels of its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Desc, Tensor
from ..graph import Execution
from .llama_cache import PAGE, Cache, table_length
from .llama_graphs import Take
from .llama_pass import Pass


def chunk_for(tokens: int, chunks: Sequence[int]) -> int:
    """The size in which the first of so many tokens are taken. Only the smallest may be half padding, or more."""
    sizes = [each for each in chunks if each < 2 * tokens] or [min(chunks)]
    return min((each for each in sizes if each >= tokens), default=max(sizes))


class Prefill:
    """Leaves each prompt's last token in its row of `step`, as if that pass had brought it there."""

    def __init__(self, new_pass: Callable[[int], Pass], pages: Cache, step: Pass, chunks: Sequence[int]) -> None:
        self._new_pass, self._cache, self._last, self._chunks = new_pass, pages, step.last, chunks
        self._stream = step.last["x"].stream
        self._passes: dict[int, tuple[Pass, list[list[Execution]]]] = {}
        self._bound: dict[tuple[int, int], tuple[Tensor, list[Execution]]] = {}

    def queue(self, sequence: int, prompt: NDArray[Any]) -> None:
        rows = np.stack([prompt, np.arange(len(prompt)), self._cache.slots(sequence)[: len(prompt)]])
        for part, size, keys in self._cut(len(prompt)):
            self._queue_chunk(size, rows[:, part], self._cache.block_table(keys)[sequence], part.stop, sequence)

    def warm_up(self, lengths: Iterable[int]) -> None:
        """Runs each chunk that prompts of these lengths need, on nothing but padding."""
        for size, keys in sorted({(size, keys) for length in lengths for _, size, keys in self._cut(length)}):
            self._queue_chunk(size, np.empty((3, 0), np.int32), np.full(keys // PAGE, -1), 0, 0)

    def _cut(self, length: int) -> Iterator[tuple[slice, int, int]]:
        """A prompt's parts, each with the size of its chunk and the keys of its block table."""
        start = 0
        while left := length - start:
            size = chunk_for(left, self._chunks)
            end = start + min(size, left)
            yield slice(start, end), size, table_length(max(end, size))
            start = end

    def _queue_chunk(self, size: int, rows: NDArray[Any], table: NDArray[Any], length: int, sequence: int) -> None:
        """`rows` are tokens, positions and slots. Padding comes first, as the last query's diagonal ends the keys."""
        if (key := (size, len(table))) not in self._bound:
            self._bound[key] = self._bound_chunk(*key)
        record, executions = self._bound[key]
        padded = np.pad(rows, [(0, 0), (size - rows.shape[1], 0)], constant_values=-1)
        record.write(np.concatenate([padded.ravel(), table, [length]]).astype(np.int32), wait=False)
        for execution in executions + self._passes[size][1][sequence]:
            execution()

    def _bound_chunk(self, size: int, pages: int) -> tuple[Tensor, list[Execution]]:
        """Its inputs are parts of one tensor, so that one copy brings them all."""
        if size not in self._passes:
            self._passes[size] = (layers := self._new_pass(size)), self._bound_takes(layers)
        record = Tensor(self._stream, Desc((3 * size + pages + 1,), "s32"), usm=True)
        inputs = {name: record[row * size :][:size] for row, name in enumerate(["tokens", "positions", "slots"])}
        inputs |= {"block_table": record[None, 3 * size : -1], "lengths": record[-1:]}
        return record, self._passes[size][0].bind(inputs)

    def _bound_takes(self, layers: Pass) -> list[list[Execution]]:
        """For each sequence, what copies a chunk's last row to its own."""
        index = Tensor.from_numpy(self._stream, np.array([layers.last["x"].shape[0] - 1], np.int32), usm=True)
        rows = [
            {**layers.last, "index": index, **{f"one {name}": self._last[name][row : row + 1] for name in Take.TAKEN}}
            for row in range(self._last["x"].shape[0])
        ]
        return list(map(Take(self._stream, layers.settings, rows[0]).bind, rows))
