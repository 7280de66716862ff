"""Whole graphs, and queuing work without waiting for it."""

import numpy as np
import pytest

from anydnn import Desc, Engine, Stream, Tensor
from anydnn.graph import Graph, Program

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def centred_squares(engine, *, keeps_squares=False):
    graph = Graph(engine)
    x = graph.edge("f32", (2, 3), name="x")
    squares = graph.add("square", x, to=graph.edge("f32", name="squares"))
    if keeps_squares:
        graph.add("end", squares, to=[])
    largest = graph.add("reduce_max", graph.add("sqrt", squares), axes=[1], keep_dims=True)
    return graph, x, squares, graph.add("subtract", x, largest, to=graph.edge("f32", name="y"))


def tensors(stream, *arrays):
    return [Tensor.from_numpy(stream, array, usm=True) for array in arrays]


@pytest.mark.parametrize(("kind", "fuse"), [("gpu", True), ("gpu", False), ("cpu", False)])
def test_each_binding_of_a_program_has_its_own_result(kind, fuse):
    stream = Stream(Engine(kind))
    graph, x, _, y = centred_squares(stream.engine)
    program = Program(stream, graph, fuse=fuse)
    assert fuse or len(program.partitions) == 4
    pairs = [tensors(stream, factor * VALUES, VALUES) for factor in (1, 3)]
    for execution in [each for given, made in pairs for each in program.bind({x: given, y: made})]:
        execution()
    for factor, (_, made) in zip((1, 3), pairs, strict=True):
        np.testing.assert_allclose(made.numpy(), factor * (VALUES - [[2], [3]]), atol=1e-5)


def test_an_end_op_keeps_an_edge_that_would_be_fused_away(stream):
    values = tensors(stream, VALUES, VALUES, VALUES)
    graph, *edges = centred_squares(stream.engine)
    with pytest.raises(ValueError, match="squares is not an input or an output"):
        Program(stream, graph).bind(dict(zip(edges, values, strict=True)))
    graph, *edges = centred_squares(stream.engine, keeps_squares=True)
    for execution in Program(stream, graph).bind(dict(zip(edges, values, strict=True))):
        execution()
    np.testing.assert_array_equal(values[1].numpy(), VALUES**2)


def test_a_missing_tensor_is_named(stream):
    graph, *_ = centred_squares(stream.engine)
    with pytest.raises(ValueError, match="nothing for x, y"):
        Program(stream, graph).bind({})


@pytest.mark.parametrize("kind", ["gpu", "cpu"])
def test_a_queued_write_has_the_values_of_its_call(kind):
    stream, array = Stream(Engine(kind)), VALUES.copy()
    tensor = Tensor(stream, Desc((2, 3), "f32"), usm=True)
    tensor.write(array, wait=False)
    array[:] = 0
    stream.mark()()
    np.testing.assert_array_equal(tensor.numpy(), VALUES)


def test_neither_a_queued_write_nor_a_mark_waits_for_other_work():
    cl = pytest.importorskip("pyopencl")
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    stream = Stream.from_pyopencl(Engine.from_pyopencl(context), queue)
    assert stream.engine.is_on_cpu == bool(queue.device.type & cl.device_type.CPU)
    tensor = Tensor(stream, Desc((2, 3), "f32"), usm=True)
    earlier, wait, gate = cl.enqueue_marker(queue), stream.mark(), cl.UserEvent(context)
    held = cl.enqueue_barrier(queue, [gate])
    try:
        tensor.write(VALUES, wait=False)
        wait()
        assert earlier.command_execution_status == cl.command_execution_status.COMPLETE != held.command_execution_status
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    np.testing.assert_array_equal(tensor.numpy(), VALUES)
