"""The graphs of attention's forward and backward passes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._engine import Engine, Stream
from .._memory import Memory
from ..graph import Edge, Execution, Graph
from .problem import Problem


class Pass(ABC):
    """One compiled partition. Both passes make their first edges alike, so that `query` and `offset` serve either."""

    def __init__(self, engine: Engine, problem: Problem) -> None:
        self._problem, self._graph = problem, Graph(engine, fpmath=problem.fpmath)
        self._tensors: dict[str, Edge] = {}
        self._scalars: dict[Edge, float] = {}
        (queries, size), keys = problem.query_shape[-2:], problem.key_shape[-2]
        self.query = self._tensor("query", problem.dtype, problem.query_shape, problem.strides[0])
        self.offset = self._scalar(keys - queries, "s32", "offset")
        self._scale, self._hidden = self._scalar(size**-0.5, name="scale"), self._scalar(-math.inf)
        self._add_ops(*(self._cached(name, side) for side, name in enumerate(["key", "value"])))
        (self.partition,) = self._graph.partitions()
        self.partition.compile()

    def bind(self, stream: Stream, tensors: Mapping[str, Memory | None]) -> Execution:
        values: dict[Edge, Memory | float] = {**self._scalars}
        for name, tensor in tensors.items():
            if tensor is None and name in self._tensors:
                edge = self._tensors[name]
                raise TypeError(f"this attention needs the tensor {name}, in {edge.dtype} and of shape {edge.shape}")
            if tensor is not None:
                if name not in self._tensors:
                    raise TypeError(
                        f"{name} was given, but this attention was made without it. It takes {', '.join(self._tensors)}"
                    )
                values[self._tensors[name]] = tensor
        return self.partition.bind(stream, values)

    @abstractmethod
    def _add_ops(self, key: Edge, value: Edge) -> None:
        """Those from the scores on."""

    def _tensor(self, name: str, dtype: str, shape: Sequence[int], strides: Sequence[int] | None = None) -> Edge:
        if name not in self._tensors:
            self._tensors[name] = self._graph.edge(dtype, shape, strides, name)
        return self._tensors[name]

    def _like_result(self, name: str) -> Edge:
        return self._tensor(name, self._problem.dtype, self._problem.query_shape, self._problem.strides[2])

    def _stats(self) -> Edge:
        return self._tensor("stats", "f32", (*self._problem.query_shape[:-1], 1))

    def _scalar(self, value: float, dtype: str = "f32", name: str = "") -> Edge:
        edge = replace(self._graph.host_scalar(dtype), name=name)
        self._scalars[edge] = value
        return edge

    def _narrowed(self, edge: Edge) -> Edge:
        dtype = self._problem.dtype
        return edge if edge.dtype == dtype else self._graph.add("type_cast", edge, to=dtype)

    def _cached(self, name: str, side: int) -> Edge:
        """The keys or the values, in `key_shape` and the queries' type."""
        problem, add = self._problem, self._graph.add
        shape, dtype = problem.stored_key_shape, problem.dtype
        rows = self._gathered(self._tensor(name, problem.cache_dtype or dtype, shape, problem.strides[1]))
        if isinstance(problem.scales, str):
            scales = self._gathered(self._tensor(f"{name}_scales", dtype, (*shape[:-1], 1)))
            group = [1] * (len(shape) - 1 + bool(problem.pages)) + [shape[-1]]
            rows = add("dynamic_dequantize", rows, scales, to=dtype, qtype="per_group", group_shape=group)
        elif problem.scales:
            rows = self._narrowed(add("dequantize", rows, scales=[problem.scales[side]]))
        if not problem.pages:
            return rows
        batch, *heads, keys, size = problem.key_shape
        rows = add("static_reshape", rows, to=dtype, shape=[batch, keys, *heads, size], special_zero=False)
        return add("static_transpose", rows, to=dtype, order=[0, *range(2, 2 + len(heads)), 1, 2 + len(heads)])

    def _gathered(self, cache: Edge) -> Edge:
        pages, shape = self._problem.pages, self._problem.key_shape
        if not pages:
            return cache
        table = self._tensor("block_table", "s32", (shape[0], shape[-2] // pages[1]))
        return self._graph.add("gather", cache, table, to=cache.dtype, axis=0)

    def _scores(self, key: Edge) -> Edge:
        """Scaled and masked."""
        add, mask = self._graph.add, self._problem.mask
        scores = add("multiply", add("matmul", self.query, key, transpose_b=True), self._scale)
        if mask and mask.dtype == "u8":
            scores = add("select", self._tensor("mask", "boolean", mask.shape), scores, self._hidden)
        elif mask:
            scores = add("add", scores, self._tensor("mask", mask.dtype, mask.shape))
        for larger, smaller in self._bounds(scores):
            scores = add("select", add("greater_equal", larger, smaller, to="boolean"), scores, self._hidden)
        return scores

    def _bounds(self, scores: Edge) -> list[tuple[Edge, Edge]]:
        """Pairs of positions. A key is seen where no first is below its second."""
        problem, add = self._problem, self._graph.add
        if not (problem.causal or problem.window or problem.lengths):
            return []

        def shifted(position: Edge, by: int) -> Edge:
            return add("add", position, self._scalar(by, "s32"), to="s32")

        bounds, key = [], add("gen_index", scores, to="s32", axis=-1)
        if problem.lengths:
            batch, *others = problem.query_shape
            lengths = self._tensor("lengths", "s32", (batch, *[1] * len(others)))
            # A causal diagonal ends there already.
            if not problem.causal:
                bounds.append((lengths, shifted(key, 1)))
        if problem.causal or problem.window:
            query = add("gen_index", scores, to="s32", axis=-2)
            if problem.lengths:
                diagonal = add("add", shifted(query, -problem.query_shape[-2]), lengths, to="s32")
            else:
                diagonal = add("add", query, self.offset, to="s32")
            if problem.window:
                bounds.append((key, shifted(diagonal, 1 - problem.window)))
                if not problem.causal:
                    diagonal = shifted(diagonal, problem.window - 1)
            bounds.append((diagonal, key))
        return bounds


class Forward(Pass):
    def _add_ops(self, key: Edge, value: Edge) -> None:
        outputs = [self._graph.edge(self._problem.dtype), *([self._stats()] if self._problem.training else [])]
        weights = self._graph.add("softmax", self._scores(key), to=outputs, axis=-1, mode="inf_as_zero")
        self._graph.add("matmul", weights, value, to=self._like_result("result"))


class Backward(Pass):
    def _add_ops(self, key: Edge, value: Edge) -> None:
        problem, add = self._problem, self._graph.add
        result, diff_result = self._like_result("result"), self._like_result("diff_result")
        weights = add("exp", add("subtract", self._scores(key), self._stats()))
        row_dots = add("reduce_sum", add("multiply", result, diff_result), axes=[-1], keep_dims=True)
        diff_weights = add("matmul", diff_result, value, transpose_b=True)
        diff_scores = add("multiply", weights, add("subtract", diff_weights, row_dots))
        diff_scores = self._narrowed(add("multiply", diff_scores, self._scale))
        diff_query = self._tensor("diff_query", problem.dtype, problem.query_shape, problem.strides[0])
        add("matmul", diff_scores, key, to=diff_query)
        self._add_key_gradient("diff_key", diff_scores, self.query)
        self._add_key_gradient("diff_value", self._narrowed(weights), diff_result)

    def _add_key_gradient(self, name: str, weights: Edge, rows: Edge) -> None:
        problem, add = self._problem, self._graph.add
        gradient = self._tensor(name, problem.dtype, problem.key_shape, problem.strides[1])
        shared = [axis for axis, size in enumerate(problem.key_shape[:-2]) if size != problem.query_shape[axis]]
        of_heads = add("matmul", weights, rows, to=problem.dtype if shared else gradient, transpose_a=True)
        if shared:
            add("reduce_sum", of_heads, to=gradient, axes=shared, keep_dims=True)
