"""Attention, built from the Graph API's ops."""

from collections.abc import Sequence
from typing import Literal

from .._checked import checked
from .._desc import Desc
from .._engine import Engine, Stream
from .._memory import Memory
from ..graph import Execution
from .passes import Backward, Forward
from .problem import Problem


class Attention:
    """softmax(query · keyᵀ / √head size) · value, as one compiled partition.

    A shape ends in its rows and its head size. A head dim of 1 in `key_shape` is shared by the query's heads.
    `strides` are of the query, the key and value, and the result, and of their gradients.

    The diagonal of query `i` is key `i + offset`. That of the last query is the last key, unless an execution rebinds
    `offset`. A query that sees no key gives zeros.

    causal: A query sees no key past its diagonal.
    window: A query sees only keys that are fewer than this many from its diagonal.
    mask: Describes a tensor that broadcasts to the scores. Reals are added to them. In u8, a 0 hides its key.
    lengths: An s32 tensor has a count of keys for each index of the first dim. The rest are hidden, the diagonals end
        at each sequence's last key, and there is no `offset`.
    cache_dtype: Keys and values are stored in "s8", "f8_e4m3" or "f8_e5m2", and multiplied by `scales`.
    scales: A number for the keys and one for the values. Or "token": a tensor of `dtype` for each, in their shape
        with a head size of 1.
    pages: The count of pages, and the tokens in each. Keys and values are then stored as (pages, tokens, key heads,
        head size), and an s32 block table of (batch, keys / tokens) lists each sequence's pages.
    fpmath: A mode such as "tf32", in which f32 operands may be multiplied.
    training: The forward pass also writes `stats`, and `bind_backward` works.
    """

    @checked
    def __init__(
        self,
        engine: Engine,
        query_shape: Sequence[int],
        key_shape: Sequence[int],
        dtype: str,
        *,
        causal: bool = False,
        window: int | None = None,
        mask: Desc | None = None,
        lengths: bool = False,
        cache_dtype: str | None = None,
        scales: Sequence[float] | Literal["token"] | None = None,
        pages: Sequence[int] | None = None,
        fpmath: str | None = None,
        training: bool = False,
        strides: Sequence[Sequence[int] | None] = (None, None, None),
    ) -> None:
        problem = Problem(
            query_shape=tuple(query_shape),
            key_shape=tuple(key_shape),
            dtype=dtype,
            causal=causal,
            window=window,
            mask=mask,
            lengths=lengths,
            cache_dtype=cache_dtype,
            scales=scales,
            pages=pages,
            fpmath=fpmath,
            training=training,
            strides=strides,
        )
        self._forward = Forward(engine, problem)
        self._backward = Backward(engine, problem) if training else None
        self.query, self.offset = self._forward.query, self._forward.offset

    @checked
    def bind(
        self,
        stream: Stream,
        query: Memory,
        key: Memory,
        value: Memory,
        result: Memory,
        *,
        mask: Memory | None = None,
        lengths: Memory | None = None,
        key_scales: Memory | None = None,
        value_scales: Memory | None = None,
        block_table: Memory | None = None,
        stats: Memory | None = None,
    ) -> Execution:
        """`stats` is f32, in the query's shape with a head size of 1. It gets each row's logsumexp.

        Where `strides` were given, they say how a tensor is read, whatever its own shape and layout.
        """
        tensors = {"query": query, "key": key, "value": value, "result": result, "stats": stats}
        cache = {"key_scales": key_scales, "value_scales": value_scales, "block_table": block_table}
        return self._forward.bind(stream, {**tensors, **cache, "mask": mask, "lengths": lengths})

    @checked
    def bind_backward(
        self,
        stream: Stream,
        query: Memory,
        key: Memory,
        value: Memory,
        result: Memory,
        *,
        stats: Memory,
        diff_result: Memory,
        diff_query: Memory,
        diff_key: Memory,
        diff_value: Memory,
        mask: Memory | None = None,
        lengths: Memory | None = None,
    ) -> Execution:
        """Reads the forward pass's tensors and `diff_result`, and writes the other three gradients."""
        if self._backward is None:
            raise ValueError("the backward pass needs an attention that was made with training=True")
        tensors = {"query": query, "key": key, "value": value, "result": result, "stats": stats}
        diffs = {"diff_result": diff_result, "diff_query": diff_query, "diff_key": diff_key, "diff_value": diff_value}
        return self._backward.bind(stream, {**tensors, **diffs, "mask": mask, "lengths": lengths})
