"""The graphs of a Llama. Each is compiled once for a count of tokens, and bound to every layer's tensors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .. import Desc, Stream, Tensor
from ..graph import Edge, Execution, Graph, Program
from .experts import add_experts
from .llama_settings import EMBEDDING, EXPERTS, FINAL_NORM, HEAD, MLP, OUT, QKV, ROUTER, Settings


class Block(ABC):
    """A graph whose inputs and outputs are named. They take their types and shapes from the tensors in `like`."""

    def __init__(self, stream: Stream, settings: Settings, like: Mapping[str, Tensor]) -> None:
        self._graph, self._settings, self._like = Graph(stream.engine), settings, like
        self._ports: list[Edge] = []
        self._add = self._graph.add
        self._add_ops()
        self._program = Program(stream, self._graph)

    def bind(self, tensors: Mapping[str, Tensor]) -> list[Execution]:
        return self._program.bind({edge: tensors[edge.name] for edge in self._ports})

    @property
    def names(self) -> set[str]:
        return {edge.name for edge in self._ports}

    @abstractmethod
    def _add_ops(self) -> None:
        """With a `_port` for each input and output."""

    def _port(self, name: str, shape: Sequence[int] | None = None) -> Edge:
        """A new edge for the tensor `name`, or for the same in another `shape`."""
        like = self._like[name]
        strides = Desc(shape, like.dtype).strides if shape else like.strides
        self._ports.append(self._graph.edge(like.dtype, shape or like.shape, strides, name))
        return self._ports[-1]

    def _reshaped(self, x: Edge, *shape: int, to: Edge | None = None) -> Edge:
        return self._add("static_reshape", x, to=to or x.dtype, shape=shape, special_zero=False)

    def _normalized(self, x: Edge, gamma: str) -> Edge:
        return self._add("rms_norm", x, self._port(gamma), to=x.dtype, epsilon=self._settings.epsilon)

    def _matrix(self, name: str, dtype: str) -> Edge:
        matrix = self._port(name)
        if (scales := self._like.get(f"{name}.scales")) is None:
            return matrix
        (*rows, columns), groups = self._like[name].shape, scales.shape[-1]
        if groups == len(rows) == 1:
            by_row = self._port(f"{name}.scales", rows)
            return self._add("dynamic_dequantize", matrix, by_row, to=dtype, qtype="per_channel", axis=0)
        by_group, group = self._port(f"{name}.scales"), [1] * len(rows) + [columns // groups]
        return self._add("dynamic_dequantize", matrix, by_group, to=dtype, qtype="per_group", group_shape=group)

    def _linear(self, x: Edge, name: str) -> Edge:
        bias = [self._port(f"{name}.bias")] if name in self._settings.biased else []
        return self._add("matmul", x, self._matrix(f"{name}.weight", x.dtype), *bias, to=x.dtype, transpose_b=True)


class Lookup(Block):
    """Each token's embedding, and the rotation of its position."""

    def _add_ops(self) -> None:
        self._add("gather", self._port(EMBEDDING), self._port("tokens"), to=self._port("x"))
        positions = self._port("positions")
        for name in ("cos", "sin"):
            self._add("gather", self._port(f"every {name}"), positions, to=self._port(name))


class BeforeAttention(Block):
    """Makes the queries, and appends the keys and values to the layer's cache."""

    def _add_ops(self) -> None:
        self._start_layer(self._port("x"))

    def _start_layer(self, x: Edge) -> None:
        settings, count = self._settings, self._like["x"].shape[0]
        normal = self._normalized(x, "input_layernorm.weight")
        query, key, value = (self._linear(normal, name) for name in QKV)
        cos, sin, swap, slots = map(self._port, ("cos", "sin", "swap", "slots"))

        def rotated(x: Edge, heads: int, norm: str, to: Edge | None = None) -> Edge:
            if settings.normalizes_heads:
                x = self._normalized(self._reshaped(x, count, heads, settings.head_size), f"self_attn.{norm}.weight")
            halves = self._reshaped(x, count, heads, 2, settings.head_size // 2)
            partners = self._add("gather", halves, swap, to=x.dtype, axis=2)
            terms = self._add("multiply", halves, cos), self._add("multiply", partners, sin)
            return self._reshaped(self._add("add", *terms, to=x.dtype), count, heads, settings.head_size, to=to)

        rotated(query, settings.heads, "q_norm", self._port("query", (count, settings.heads, settings.head_size)))
        keys = rotated(key, settings.key_heads, "k_norm")
        values = self._reshaped(value, count, settings.key_heads, settings.head_size)
        for name, rows in (("keys", keys), ("values", values)):
            pages, page, *row = self._like[name].shape
            before, after = (self._port(name, (pages * page, *row)) for _ in range(2))
            self._add("scatter", before, slots, rows, to=after, unique_indices=True)


class AfterAttention(Block):
    """Adds attention's result to x, and then the MLP's, which gives y."""

    def _add_ops(self) -> None:
        self._end_layer(self._port("x"))

    def _end_layer(self, x: Edge) -> Edge:
        h = self._add("add", x, self._linear(self._port("attended"), OUT), to=x.dtype)
        normal = self._normalized(h, "post_attention_layernorm.weight")
        if experts := self._settings.experts:
            gate, up, down = (self._matrix(f"{name}.weight", x.dtype) for name in EXPERTS)
            router, k, renormalize = self._port(ROUTER), experts.per_token, experts.renormalizes
            y = add_experts(self._graph, normal, router, gate, up, down, k, renormalize=renormalize, residual=h)
            self._ports.append(replace(y, name="y"))
            return y
        return self._add("add", h, self._mlp(normal, *MLP), to=self._port("y"))

    def _mlp(self, x: Edge, gate: str, up: str, down: str) -> Edge:
        gated = self._linear(x, gate)
        silu = self._add("multiply", gated, self._add("sigmoid", gated, to=x.dtype), to=x.dtype)
        return self._linear(self._add("multiply", silu, self._linear(x, up), to=x.dtype), down)


class BetweenAttentions(AfterAttention, BeforeAttention):
    """One layer's end and the next one's start. As one graph, a decode step's are one launch."""

    def _add_ops(self) -> None:
        y = self._end_layer(self._port("x"))
        self._add("end", y, to=[])
        self._start_layer(y)


class Head(Block):
    """Scores every word as the next, and picks the likeliest."""

    def _add_ops(self) -> None:
        normal, logits = self._normalized(self._port("x"), FINAL_NORM), self._port("logits")
        self._add("matmul", normal, self._matrix(HEAD, normal.dtype), to=logits, transpose_b=True)
        self._add("end", logits, to=[])
        self._add("top_k", logits, to=self._port("tokens", (self._like["x"].shape[0], 1)), k=1)


class Take(Block):
    """What `AfterAttention` needs of the token at `index`."""

    TAKEN = ("x", "attended")

    def _add_ops(self) -> None:
        index = self._port("index")
        for name in self.TAKEN:
            self._add("gather", self._port(name), index, to=self._port(f"one {name}"))


class Advance(Block):
    """Moves each sequence on by a token: its slot leads to the next one's slot, position and length."""

    def _add_ops(self) -> None:
        self._add("gather", self._port("successors"), self._port("slots"), to=self._port("places"), axis=1)
