"""Engines, streams and tensors from PyOpenCL's objects. They launch no kernel of PyOpenCL's, so they compile little."""

import ctypes
import gc
import threading
import weakref

import numpy as np
import pytest

from anydnn import Desc, Engine, Error, Stream, Tensor, check, graph, lib, primitives

cl = pytest.importorskip("pyopencl", reason="PyOpenCL is not installed")
cl_array, cl_tools = (pytest.importorskip(f"pyopencl.{name}") for name in ("array", "tools"))

VALUES = np.arange(20, dtype=np.float32).reshape(4, 5)
OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


@pytest.fixture(scope="module")
def context(stream):
    """A new one, on the device that the other tests use."""
    check(lib.dnnl_ocl_interop_get_device(stream.engine, handle := ctypes.c_void_p()))
    return cl.Context([cl.Device.from_int_ptr(handle.value)])


@pytest.fixture(scope="module")
def engine(context):
    return Engine.from_pyopencl(context)


@pytest.fixture
def queue(context):
    return cl.CommandQueue(context)


def square(stream, src, dst):
    return primitives.eltwise(stream.engine, "square", src.desc, dst.desc).bind(stream, src=src, dst=dst)


def allocator_of(kind, queue):
    if kind == "svm":
        return cl_tools.SVMAllocator(queue.context, queue=queue)
    return cl_tools.MemoryPool(cl_tools.ImmediateAllocator(queue)) if kind == "pool" else None


def write_later(queue, array):
    """Fills it with `VALUES`, so late that work which does not wait runs first."""
    start, source = cl.UserEvent(queue.context), cl_array.to_device(queue, VALUES)
    source.finish()
    array.add_event(cl.enqueue_copy(queue, array.data, source.data, wait_for=[start]))
    threading.Timer(0.1, start.set_status, [cl.command_execution_status.COMPLETE]).start()


@pytest.mark.parametrize("kind", ["buffer", "pool", "svm"])
def test_a_primitive_works_in_place_on_views_of_an_array(engine, queue, kind):
    stream, want = Stream.from_pyopencl(engine, queue), VALUES.copy()
    array = cl_array.to_device(queue, VALUES, allocator=allocator_of(kind, queue))
    src, dst = Tensor.from_pyopencl(stream, array[:2, 1:3]), Tensor.from_pyopencl(stream, array)[2:, 3:]
    assert (src.shape, src.dtype, src.strides, src.usm) == ((2, 2), "f32", (5, 1), kind == "svm")
    square(stream, src, dst)()
    want[2:, 3:] = VALUES[:2, 1:3] ** 2
    np.testing.assert_array_equal(array.get(), want)


def test_an_offset_need_not_fit_the_rows(engine, queue):
    array = cl_array.empty(queue, 30, np.float32)[3:23].reshape(4, 5).T
    desc = Tensor.from_pyopencl(Stream(engine), array).desc
    assert (desc.shape, desc.strides, desc.offset) == ((5, 4), (1, 5), 3)


def test_an_empty_array(engine, queue):
    assert Tensor.from_pyopencl(Stream(engine), cl_array.empty(queue, (0, 5), np.int8)).numpy().shape == (0, 5)


@pytest.mark.parametrize("kind", ["buffer", "pool", "svm"])
def test_a_tensor_outlives_all_that_it_was_made_from(context, kind):
    queue = cl.CommandQueue(context)
    array = cl_array.to_device(queue, VALUES, allocator=allocator_of(kind, queue))
    view = Tensor.from_pyopencl(Stream.from_pyopencl(Engine.from_pyopencl(context), queue), array)[...]
    allocator, alive = array.allocator, weakref.ref(array)
    del array
    gc.collect()
    # A pool would give the same block again.
    cl_array.to_device(queue, -VALUES, allocator=allocator).finish()
    del queue
    np.testing.assert_array_equal(view, VALUES)
    del view
    assert alive() is None


@pytest.mark.parametrize("is_pending_at_first", [True, False])
def test_an_execution_follows_the_events_of_an_array_on_another_queue(engine, queue, is_pending_at_first):
    stream = Stream(engine)
    source, result = (cl_array.to_device(queue, np.zeros_like(VALUES)) for _ in range(2))
    # A kernel's first launch may wait for the device.
    square(stream, *(Tensor.from_pyopencl(stream, each) for each in (source, result)))()
    stream.wait()
    if is_pending_at_first:
        write_later(queue, source)
    execution = square(stream, *(Tensor.from_pyopencl(stream, each) for each in (source, result)))
    if not is_pending_at_first:
        write_later(queue, source)
    execution()
    np.testing.assert_array_equal(result.with_queue(cl.CommandQueue(queue.context)).get(), VALUES**2)


def test_a_queue_that_is_out_of_order_runs_executions_in_order(engine, context):
    if not context.devices[0].queue_properties & OUT_OF_ORDER:
        pytest.skip("the device has no queues that are out of order")
    queue = cl.CommandQueue(context, properties=OUT_OF_ORDER)
    stream, array = Stream.from_pyopencl(engine, queue), cl_array.to_device(queue, np.zeros_like(VALUES))
    source = Tensor.from_pyopencl(stream, array)
    middle, result = (Tensor.from_numpy(stream, np.zeros_like(VALUES)) for _ in range(2))
    first, second = square(stream, source, middle), square(stream, middle, result)
    first(), second(), stream.wait()
    write_later(queue, array)
    first(), second()
    np.testing.assert_array_equal(result, VALUES**4)


def test_svm_is_a_port_of_a_partition(engine, queue):
    stream, whole = Stream(engine), graph.Graph(engine)
    array = cl_array.to_device(queue, VALUES, allocator=allocator_of("svm", queue))
    whole.add("square", edge := whole.edge("f32", VALUES.shape))
    (partition,) = whole.partitions()
    (result,), tensor = partition.compile(), Tensor.from_pyopencl(stream, array)
    partition.bind(stream, {edge: tensor, result: tensor})()
    np.testing.assert_array_equal(array.get(), VALUES**2)


def test_what_cannot_be_shared_says_why(engine, queue, stream):
    own, array = Stream.from_pyopencl(engine, queue), cl_array.empty(queue, (4, 5), np.float32)
    frozen = cl_array.Array(queue, (4, 5), np.float32, data=cl.Buffer(queue.context, cl.mem_flags.READ_ONLY, 80))
    for call, error, cause in [
        (lambda: Engine.from_pyopencl(queue), TypeError, "context must be a pyopencl.Context, not a CommandQueue$"),
        (lambda: Stream.from_pyopencl(engine, own), TypeError, "queue must be a pyopencl.CommandQueue"),
        (lambda: Stream(queue), TypeError, "engine must be an Engine, not a CommandQueue.*from_pyopencl"),
        (lambda: Tensor.from_pyopencl(own, VALUES), TypeError, "array must be a pyopencl.array.Array"),
        (lambda: Stream.from_pyopencl(stream.engine, queue), Error, "queue belongs to another OpenCL context"),
        (lambda: Tensor.from_pyopencl(stream, array), Error, r"Engine.from_pyopencl\(array.context\)"),
        (lambda: Tensor.from_dlpack(stream, Tensor(own, Desc((4,), "f32"))), BufferError, "engine's context"),
        (lambda: Tensor.from_pyopencl(own, array[::-1]), ValueError, r"strides \(-20, 4\)"),
        (lambda: Tensor.from_pyopencl(own, array.view(np.int16)), TypeError, "int16"),
        (lambda: Tensor.from_pyopencl(own, cl_array.Array(queue, 21, "f", data=array.data)), ValueError, "only 80"),
        (lambda: Tensor.from_pyopencl(own, frozen).write(VALUES), ValueError, "read-only"),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_the_package_does_not_import_pyopencl(python):
    assert python("-c", "import sys, anydnn; print('pyopencl' in sys.modules)").stdout == "False\n"


def test_executions_do_not_wait_for_an_arrays_events(engine, queue):
    array, gate = cl_array.to_device(queue, -VALUES), cl.UserEvent(queue.context)
    tensor = Tensor.from_pyopencl(stream := Stream(engine), array)
    run = primitives.eltwise(engine, "relu", tensor.desc, tensor.desc).bind(stream, src=tensor, dst=tensor)
    array.add_event(gate)
    (opener := threading.Timer(60, gate.set_status, [0])).start()
    for _ in range(20):
        run()
    assert gate.command_execution_status != 0
    opener.cancel()
    gate.set_status(0)
    assert not array.get().any()


def test_a_pool_gets_its_storage_back_only_after_every_streams_work(engine, queue):
    other_queue, gate = cl.CommandQueue(queue.context), cl.UserEvent(queue.context)
    own, other = Stream.from_pyopencl(engine, queue), Stream.from_pyopencl(engine, other_queue)
    pool = cl_tools.MemoryPool(cl_tools.ImmediateAllocator(queue))
    x = Tensor.from_pyopencl(own, cl_array.to_device(queue, VALUES, allocator=pool))
    y = Tensor(other, x.desc)
    run = primitives.eltwise(engine, "relu", x.desc, x.desc).bind(other, src=x, dst=y)
    cl.enqueue_barrier(other_queue, wait_for=[gate])
    run()
    threading.Timer(0.2, gate.set_status, [0]).start()
    del run, x
    cl_array.to_device(queue, VALUES + 7, allocator=pool)
    assert np.array_equal(y.numpy(), VALUES)
