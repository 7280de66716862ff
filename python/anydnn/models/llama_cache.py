"""The keys and values of a batch of sequences, in pages that are handed out by need."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .. import Desc, Stream
from .llama_settings import Settings
from .llama_storage import zeros_together

PAGE = 64
SHORTEST_TABLE = 512


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


def table_length(tokens: int) -> int:
    """The keys that a block table has room for. Attention may copy or divide them all, so they are few but enough."""
    return max(SHORTEST_TABLE, 1 << (tokens - 1).bit_length())


class Cache:
    """A token's slot is its page times `PAGE`, plus its place there. Tokens in the slot `nowhere` are dropped."""

    def __init__(self, stream: Stream, settings: Settings, dtype: str, batch: int, pages: int) -> None:
        self.pages, self.nowhere, self._batch = pages, pages * PAGE, batch
        desc = Desc((pages, PAGE, settings.key_heads, settings.head_size), dtype)
        # Where attention's ops run apart, a masked value is multiplied by zero, so it must be a number.
        self.layers = [zeros_together(stream, {"keys": desc, "values": desc}) for _ in settings.windows]
        self._held: list[range] = []
        self._lengths: list[int] = []

    def hand_out(self, lengths: Sequence[int]) -> None:
        """Takes back every page, and gives each sequence enough for that many tokens."""
        counts = [pages_for(length) for length in lengths]
        if sum(counts) > self.pages:
            raise ValueError(f"the texts need {sum(counts)} pages of {PAGE} tokens, but the cache has {self.pages}")
        ends = np.cumsum(counts).tolist()
        self._held = [range(end - count, end) for end, count in zip(ends, counts, strict=True)]
        self._lengths = list(lengths)

    def block_table(self, keys: int) -> NDArray[np.int32]:
        table = np.full((self._batch, keys // PAGE), -1, np.int32)
        for row, pages in zip(table, self._held, strict=False):
            row[: len(pages)] = pages[: len(row)]
        return table

    def slots(self, sequence: int) -> NDArray[np.int32]:
        """Of each of its positions."""
        pages, places = np.divmod(np.arange(self._lengths[sequence]), PAGE)
        return np.asarray(np.take(self._held[sequence], pages) * PAGE + places, np.int32)

    def successors(self) -> NDArray[np.int32]:
        """For each slot, the slot, position and length of its sequence a token later.

        After its last slot, a sequence stays `nowhere` with no keys, so it reads and writes nothing.
        """
        table = np.zeros((3, self.nowhere + 1), np.int32)
        table[0] = self.nowhere
        for sequence in range(len(self._held)):
            slots = self.slots(sequence)
            positions = np.arange(1, len(slots))
            table[:, slots[:-1]] = slots[1:], positions, positions + 1
        return table
