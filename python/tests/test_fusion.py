"""Graphs whose groups the fusion policy joins, and whose steps the planner then fuses."""

import ctypes

import numpy as np
import pytest

from anydnn import Tensor, check, lib
from anydnn.graph import Graph, Program


def in_place_inputs(program):
    inputs = []
    for partition in program.partitions:
        count, pairs = ctypes.c_size_t(), ctypes.POINTER(lib.dnnl_graph_inplace_pair_t)()
        check(lib.dnnl_graph_compiled_partition_get_inplace_ports(partition._compiled, count, pairs))
        inputs += [pairs[index].input_id for index in range(count.value)]
    return inputs


def tensors(stream, *arrays):
    return [Tensor.from_numpy(stream, array, usm=True) for array in arrays]


def run(program, values):
    for execution in program.bind(values):
        execution()


def reshaped(graph, x, *shape):
    return graph.add("static_reshape", x, shape=shape, special_zero=False)


@pytest.mark.parametrize("rows", [16, 512])
def test_a_scatter_in_place_may_move_rows_of_its_own_data(stream, rows):
    graph = Graph(stream.engine)
    data, sources, targets = graph.edge("f32", (rows, 64)), graph.edge("s32", (rows,)), graph.edge("s32", (rows,))
    result = graph.add("scatter", data, targets, graph.add("gather", data, sources))
    program = Program(stream, graph)
    values, order = np.arange(rows * 64, dtype=np.float32).reshape(rows, 64), np.arange(rows, dtype=np.int32)
    cache, falling, rising = tensors(stream, values, order[::-1].copy(), order)
    run(program, {data: cache, result: cache, sources: falling, targets: rising})
    np.testing.assert_array_equal(cache.numpy(), values[::-1])
    assert in_place_inputs(program) == [data.id]
