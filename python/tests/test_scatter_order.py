"""Seeded graphs that read two caches and scatter into them in place, against NumPy in the order of their ops."""

import numpy as np
import pytest
from graph_runs import in_place_pairs, run, tensors

from anydnn.graph import Graph, Program

SHAPE = (4, 8)
KINDS = ["abs", "add", "subtract", "matmul", "matmul", "gather", "static_reshape", "scatter", "scatter"]


class Drawn:
    """Its values are small integers, so every result is exact."""

    def __init__(self, engine, seed):
        self.graph, self.rng, self.arrays, self.inputs = Graph(engine), np.random.default_rng(seed), {}, []
        self.readable = [self.given(self.rng.integers(-2, 3, SHAPE).astype(np.float32)) for _ in range(3)]
        # For a cache and its views: which cache, and after how many Scatters.
        self.states = {edge: (cache, 0) for cache, edge in enumerate(self.readable[:2])}
        for kind in self.rng.choice(KINDS, self.rng.integers(4, 13)):
            edge = self.scatter() if kind == "scatter" else self.other(str(kind))
            self.readable.append(edge)

    def given(self, array):
        edge = self.graph.edge("s32" if array.dtype == np.int32 else "f32", array.shape)
        self.arrays[edge] = array
        self.inputs.append(edge)
        return edge

    def add(self, kind, array, *inputs, **attributes):
        edge = self.graph.add(kind, *inputs, to=self.graph.edge("f32", SHAPE), **attributes)
        self.arrays[edge] = array
        return edge

    def other(self, kind):
        x, y = self.rng.choice(self.readable, 2)
        a, b = self.arrays[x], self.arrays[y]
        if kind == "abs":
            return self.add(kind, abs(a), x)
        if kind == "matmul":
            weights = self.rng.permutation(np.eye(SHAPE[1], dtype=np.float32))
            return self.add(kind, a @ weights, x, self.given(weights))
        if kind == "gather":
            rows = self.rng.permutation(SHAPE[0]).astype(np.int32)
            return self.add(kind, a[rows], x, self.given(rows))
        if kind == "static_reshape":
            view = self.add(kind, a, x, shape=SHAPE, special_zero=False)
            if x in self.states:
                self.states[view] = self.states[x]
            return view
        return self.add(kind, getattr(np, kind)(a, b), x, y)

    def scatter(self):
        data = self.rng.choice([edge for edge in self.readable if edge in self.states])
        updates, rows = self.rng.choice(self.readable), self.rng.permutation(SHAPE[0]).astype(np.int32) - 1
        array = self.arrays[data].copy()
        array[rows[rows >= 0]] = self.arrays[updates][rows >= 0]
        result = self.add("scatter", array, data, self.given(rows), updates)
        cache, scatters = self.states[data]
        self.states[result] = (cache, scatters + 1)
        self.readable = [edge for edge in self.readable if self.states.get(edge) != (cache, scatters)]
        return result

    def is_later_state(self, before, after):
        old, new = self.states.get(before), self.states.get(after)
        return old and new and old[0] == new[0] and old[1] < new[1]


@pytest.mark.parametrize("first_seed", [0, 30])
def test_ops_added_before_a_scatter_find_its_old_data(stream, first_seed):
    count_in_place = 0
    for seed in range(first_seed, first_seed + 30):
        drawn = Drawn(stream.engine, seed)
        program, edges = Program(stream, drawn.graph), {edge.id: edge for edge in drawn.arrays}
        ports = [edges[port] for partition in program.partitions for port in partition.inputs + partition.outputs]
        arrays = [drawn.arrays[edge] if edge in drawn.inputs else np.zeros(SHAPE, np.float32) for edge in ports]
        values, overwritten = dict(zip(ports, tensors(stream, *arrays), strict=True)), set()
        for data, result in ((edges[data], edges[result]) for data, result in in_place_pairs(program)):
            if drawn.is_later_state(data, result):
                values[result] = values[data]
                overwritten.add(data)
        run(program, values)
        for edge in values.keys() - overwritten:
            np.testing.assert_array_equal(values[edge].numpy(), drawn.arrays[edge], f"seed {seed}, edge {edge.id}")
        count_in_place += len(overwritten)
    assert count_in_place
