"""Graphs whose groups the fusion policy joins, and whose steps the planner then fuses."""

import numpy as np
import pytest
from graph_runs import in_place_pairs, run, tensors
from nets import UNTOUCHED, integers

from anydnn.graph import Graph, Program


def in_place_inputs(program):
    return [data for data, _ in in_place_pairs(program)]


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


@pytest.mark.parametrize("neighbour", ["makes the data", "reads the data", "reads the output"])
def test_a_scatter_between_views_stays_in_place(stream, neighbour):
    graph = Graph(stream.engine)
    cache, pages, updates = graph.edge("f32", (4, 4, 8)), graph.edge("s32", (2,)), graph.edge("f32", (8, 8))
    if neighbour == "makes the data":
        cache = graph.add("relu", cache)
        graph.add("end", cache, to=[])
    if neighbour == "reads the data":
        updates = reshaped(graph, graph.add("relu", graph.add("gather", cache, pages)), 8, 8)
        graph.add("end", updates, to=[])
    result = graph.add("scatter", reshaped(graph, cache, 16, 8), graph.edge("s32", (8,)), updates)
    if neighbour == "reads the output":
        graph.add("gather", reshaped(graph, result, 4, 4, 8), pages)
    assert cache.id in in_place_inputs(Program(stream, graph))


def test_a_scatter_is_not_drawn_ahead_of_an_op_that_reads_its_data(stream):
    graph = Graph(stream.engine)
    x, cache, slots = graph.edge("f32", (1, 8)), graph.edge("f32", (4, 8)), graph.edge("s32", (1,))
    weights = [graph.edge("f32", (8, 8)) for _ in range(2)]
    query, key = (graph.add("matmul", x, each) for each in weights)
    seen = graph.add("concat", cache, query, axis=0)
    result = graph.add("scatter", cache, slots, key)
    ones, unit = np.ones((1, 8), np.float32), np.eye(8, dtype=np.float32)
    values = tensors(stream, ones, 0 * ones.repeat(4, 0), np.zeros(1, np.int32), unit, unit, ones.repeat(5, 0))
    values = dict(zip([x, cache, slots, *weights, seen], values, strict=True))
    run(Program(stream, graph), {**values, result: values[cache]})
    np.testing.assert_array_equal(values[seen].numpy()[:, 0], [0, 0, 0, 0, 1])
    np.testing.assert_array_equal(values[cache].numpy()[:, 0], [1, 0, 0, 0])


@pytest.mark.parametrize("is_viewed", [False, True])
@pytest.mark.parametrize("needs_result", [False, True])
def test_nor_is_such_an_op_drawn_past_it_by_what_follows(stream, is_viewed, needs_result):
    graph = Graph(stream.engine)
    cache, slots, updates = graph.edge("f32", (4, 8)), graph.edge("s32", (1,)), graph.edge("f32", (1, 8))
    old = graph.add("square", cache)
    result = graph.add("scatter", reshaped(graph, cache, 4, 8) if is_viewed else cache, slots, updates)
    graph.add("end", result, to=[])
    total = graph.add("add", old, result if needs_result else updates)
    twos = np.full((4, 8), 2, np.float32)
    values = tensors(stream, twos, np.zeros(1, np.int32), 5 * twos[:1], twos)
    values = dict(zip([cache, slots, updates, total], values, strict=True))
    program = Program(stream, graph)
    run(program, {**values, result: values[cache]})
    np.testing.assert_array_equal(values[total].numpy()[:, 0], [14, 6, 6, 6] if needs_result else [14] * 4)
    np.testing.assert_array_equal(values[cache].numpy()[:, 0], [10, 2, 2, 2])
    assert cache.id in in_place_inputs(program)


def test_values_that_are_read_twice_do_not_double_a_kernel_with_each_step(stream):
    graph, steps = Graph(stream.engine), 30
    x = y = graph.edge("f32", (4, 4, 8))
    for _ in range(steps):
        y = graph.add("add", y, graph.add("static_transpose", y, order=[1, 0, 2]))
    values = np.arange(128, dtype=np.float32).reshape(4, 4, 8)
    given, made = tensors(stream, values, values)
    run(Program(stream, graph), {x: given, y: made})
    np.testing.assert_array_equal(made.numpy(), (values + values.transpose(1, 0, 2)) * 2 ** (steps - 1))


def test_nor_do_values_that_are_gathered_from_a_product(stream):
    graph, steps = Graph(stream.engine), 25
    x, weights, swap = graph.edge("f16", (2, 256)), graph.edge("f16", (64, 256)), graph.edge("s32", (2,))
    y = reshaped(graph, graph.add("matmul", x, weights, transpose_b=True), 2, 2, 32)
    for _ in range(steps):
        y = graph.add("add", y, graph.add("gather", y, swap, axis=1))
    src, matrix = (np.random.default_rng(rows).integers(-2, 3, (rows, 256)).astype(np.float16) for rows in (2, 64))
    halves = (src.astype(np.float32) @ matrix.T).reshape(2, 2, 32)
    values = tensors(stream, src, matrix, np.array([1, 0], np.int32), halves)
    run(Program(stream, graph), dict(zip([x, weights, swap, y], values, strict=True)))
    np.testing.assert_array_equal(values[-1].numpy(), (halves + halves[:, ::-1]) * 2 ** (steps - 1))


@pytest.mark.parametrize(("kind", "launches"), [("relu", 1), ("gelu", 2)])
def test_a_large_norm_does_not_repeat_a_costly_function(python, kind, launches):
    script = f"""
from anydnn import Desc, Engine, Stream, Tensor
from anydnn.graph import Graph, Program
stream = Stream(Engine())
graph = Graph(stream.engine)
x = graph.edge("f32", (64, 768))
y = graph.add("layer_norm", graph.add("{kind}", x), use_affine=False, keep_stats=False)
for execution in Program(stream, graph).bind({{it: Tensor(stream, Desc(x.shape, "f32"), usm=True) for it in (x, y)}}):
    execution()
"""
    lines = python("-c", script, ONEDNN_VERBOSE="profile_exec").stdout.splitlines()
    [fields] = [line.split(",") for line in lines if ",partition," in line]
    assert len(fields[fields.index("partition") + 1].split("+")) == launches


@pytest.mark.parametrize("count", [7, 300, 2100])
def test_a_scatter_of_unique_indices_is_one_map(stream, logged, count):
    graph = Graph(stream.engine)
    data, slots, rows = graph.edge("f32", (count, 8)), graph.edge("s32", (count,)), graph.edge("f32", (count, 8))
    result = graph.add("scatter", data, slots, rows, unique_indices=True)
    order, updates = np.random.default_rng(0).permutation(count).astype(np.int32), integers(count, 8)
    wanted = np.full_like(updates, UNTOUCHED)
    wanted[order[3:]] = updates[3:]
    # Those that are dropped may be equal.
    order[:3] = -1, -1, count
    cache, *given = tensors(stream, np.full_like(updates, UNTOUCHED), order, updates)
    values = {data: cache, result: cache, slots: given[0], rows: given[1]}
    _, log = logged(lambda: run(Program(stream, graph), values))
    np.testing.assert_array_equal(cache.numpy(), wanted)
    assert ",partition,ocl:map," in log
    assert "unique_indices=1" in log
