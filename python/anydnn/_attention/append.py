"""Writes new tokens into a paged cache."""

import math

from .._checked import checked
from .._desc import Desc
from .._engine import Engine, Stream
from .._memory import Memory
from ..graph import Execution, Graph


class Append:
    """Copies the rows of `tokens` tokens into a row-major `cache` of (pages, tokens in a page, ...), in place.

    Token `t` of page `p` is the slot `p * tokens in a page + t`. A row whose slot is outside the cache is dropped.
    """

    @checked
    def __init__(self, engine: Engine, cache: Desc, tokens: int) -> None:
        shape, dtype = cache.shape, cache.dtype
        if len(shape) < 2 or cache != Desc(shape, dtype):
            raise ValueError(f"cache is {cache}, but must be row-major, and start with its pages and their tokens")
        if tokens < 1:
            raise ValueError(f"tokens is {tokens}, but must be at least 1")
        graph, flat = Graph(engine), (shape[0] * shape[1], *shape[2:])
        # With strides, an edge takes a tensor of another shape.
        strides = [math.prod(flat[dim + 1 :]) for dim in range(len(flat))]
        self._desc = cache
        self._before, self._after = (graph.edge(dtype, flat, strides, "cache") for _ in range(2))
        self._slots = graph.edge("s32", (tokens,), name="slots")
        self._rows = graph.edge(dtype, (tokens, *shape[2:]), name="rows")
        graph.add("scatter", self._before, self._slots, self._rows, to=self._after, axis=0)
        (self._partition,) = graph.partitions()
        self._partition.compile()

    @checked
    def bind(self, stream: Stream, cache: Memory, slots: Memory, rows: Memory) -> Execution:
        """`slots` is s32, with one for each token. `rows` has the cache's type, and the shape (tokens, ...)."""
        if cache.desc != self._desc:
            raise ValueError(f"cache is {cache.desc}, but must be {self._desc}, which the Append was made for")
        return self._partition.bind(
            stream, {self._before: cache, self._after: cache, self._slots: slots, self._rows: rows}
        )
