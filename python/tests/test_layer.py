import copy
import ctypes
import gc
import itertools
import re
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from anydnn import Attention, Attributes, Desc, Engine, Error, Stream, Tensor, graph, lib, primitives

# Small integers: exact in every type, and so are their sums of products in f32.
VALUES = (np.arange(2 * 3 * 4 * 5, dtype=np.float32) % 7).reshape(2, 3, 4, 5)


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.int32, np.int8, np.uint8]
)
def test_an_array_comes_back_in_its_type(stream, dtype):
    back = Tensor.from_numpy(stream, VALUES.astype(dtype)).numpy()
    assert back.dtype == dtype
    np.testing.assert_array_equal(back.astype(np.float32), VALUES)


@pytest.mark.parametrize(
    "array",
    [VALUES.T, VALUES[::-1, :, ::2], np.broadcast_to(VALUES[0], VALUES.shape), VALUES.astype(">f4"), VALUES[:0]],
)
def test_any_strides_byte_order_and_size(stream, array):
    np.testing.assert_array_equal(Tensor.from_numpy(stream, array).numpy(), array)


@pytest.mark.parametrize(("dtype", "layout"), [("bf16", "nhwc"), ("f32", "nChw16c"), ("u4", "abdc")])
def test_conversion_to_another_type_and_layout(stream, dtype, layout):
    tensor = Tensor.from_numpy(stream, VALUES, Desc(VALUES.shape, dtype, layout))
    assert (tensor.desc.shape, tensor.desc.dtype) == (VALUES.shape, dtype)
    np.testing.assert_array_equal(tensor.numpy().astype(np.float32), VALUES)


def test_bytes_are_in_the_tensors_layout(stream):
    stored = np.empty((2, 4, 5, 3), np.float32)
    Tensor.from_numpy(stream, VALUES, Desc(VALUES.shape, "f32", "nhwc")).read_bytes(stored)
    np.testing.assert_array_equal(stored, VALUES.transpose(0, 2, 3, 1))


def test_matmul_with_scales_and_post_ops(stream):
    a, b, c = VALUES.reshape(6, 20), VALUES.reshape(20, 6) - 3, VALUES.ravel()[:36].reshape(6, 6)
    src, weights, residual, dst = (Tensor.from_numpy(stream, array) for array in (a, b, c, c))
    attributes = Attributes().scales("weights").then_eltwise("relu").then_binary("mul", residual.desc).then_sum(2)
    matmul = primitives.matmul(stream.engine, src.desc, weights.desc, None, dst.desc, attributes=attributes)
    half = Tensor.from_numpy(stream, np.array([0.5], np.float32))
    matmul.bind(stream, src=src, weights=weights, weights_scales=half, post_op_1=residual, dst=dst)()
    np.testing.assert_array_equal(dst.numpy(), np.maximum(a @ b / 2, 0) * c + 2 * c)


def test_every_implementation_of_a_convolution_with_layouts_by_any(stream):
    filters = VALUES[:, :, :3, :2]
    windows = np.lib.stride_tricks.sliding_window_view(VALUES, (3, 2), axis=(2, 3))[:, :, :, ::2]
    want = np.einsum("nchwij,ocij->nohw", windows, filters)
    src, weights, dst = (Desc(array.shape, "f32", "any") for array in (VALUES, filters, want))
    convolution = primitives.convolution(stream.engine, src, weights, None, dst, stride=(1, 2))
    while True:
        src = Tensor.from_numpy(stream, VALUES, convolution.desc("src"))
        weights = Tensor.from_numpy(stream, filters, convolution.desc("weights"))
        dst = Tensor(stream, convolution.desc("dst"))
        convolution.bind(stream, src=src, weights=weights, dst=dst)()
        np.testing.assert_array_equal(dst.numpy(), want, convolution.implementation)
        if not convolution.next_implementation():
            break


def relu_in_place(stream):
    tensor = Tensor.from_numpy(stream, VALUES - 3)
    relu = primitives.eltwise(stream.engine, "relu", tensor.desc, tensor.desc)
    return tensor, relu, relu.bind(stream, src=tensor, dst=tensor)


def test_profiling_gives_a_time_for_each_execution(stream):
    profiled = Stream(stream.engine, profiling=True)
    *_, execution = relu_in_place(profiled)
    assert len(profiled.take_profile()) == 1  # The upload.
    execution()
    execution()
    times = profiled.take_profile()
    assert len(times) == 2
    assert min(times) > 0
    assert profiled.take_profile() == []


def test_handles_free_themselves_in_any_order():
    for order in itertools.islice(itertools.permutations(range(5)), 0, None, 29):
        handles = [Engine()]
        handles.append(Stream(handles[0]))
        handles.extend(relu_in_place(handles[1]))
        alive = [weakref.ref(handle) for handle in handles]
        for index in order:
            if handles[4]:
                handles[4]()
            if handles[2]:
                np.testing.assert_array_equal(handles[2].numpy(), np.maximum(VALUES - 3, 0))
            handles[index] = None
        gc.collect()
        assert not any(reference() for reference in alive), order


def test_a_refusal_carries_the_librarys_sentence(stream):
    with pytest.raises(Error, match="matmul") as refusal:
        primitives.matmul(stream.engine, Desc((2, 3), "f32"), Desc((4, 5), "f32"), None, Desc((2, 5), "f32"))
    assert refusal.value.status == lib.dnnl_invalid_arguments
    assert str(refusal.value) == lib.anydnn_last_error().decode()


def test_a_failed_execution_raises(stream):
    tensor, relu, _ = relu_in_place(stream)
    with pytest.raises(Error, match=r"(?i)dst"):
        relu.bind(stream, src=tensor)()


def test_bad_input_is_refused_by_name(stream):
    tensor, relu, _ = relu_in_place(stream)
    other_layout = Tensor(stream, Desc(VALUES.shape, "f32", "nhwc"))
    for call, kind, cause in [
        (lambda: Desc((2,), "float"), ValueError, "'float' is not a data type"),
        (lambda: Desc((2,), "relu"), ValueError, "'relu' is not a data type"),
        (lambda: Desc((2,), "a"), ValueError, "'a' is not a data type"),
        (lambda: Desc((2,), "f32", "rows"), ValueError, "'rows' is not a layout"),
        (lambda: Desc((2,), "f32", "f32"), ValueError, "'f32' is not a layout"),
        (lambda: Desc((2,), np.float32), ValueError, "float32.* is not a data type"),
        (lambda: Desc((1,) * 13, "f32"), ValueError, "13 dimensions"),
        (lambda: Desc((2**64 + 1,), "f32"), OverflowError, "64-bit"),
        (lambda: Engine(index=-1), ValueError, "-1 is not"),
        (lambda: Engine(index=999), Error, "999"),
        (lambda: tensor.write(VALUES.T), ValueError, r"shape \(5, 4, 3, 2\)"),
        (lambda: tensor.write_bytes(VALUES[0]), ValueError, "480 bytes"),
        (lambda: Tensor.from_numpy(stream, VALUES.astype(complex)), TypeError, "complex128"),
        (lambda: relu.bind(stream, source=tensor), ValueError, "no argument source"),
        (lambda: relu.bind(stream, weights=tensor), ValueError, "no argument weights"),
        (lambda: relu.bind(stream, src=other_layout, dst=tensor), ValueError, "src .* layout"),
    ]:
        with pytest.raises(kind, match=cause):
            call()


def test_a_handle_of_another_kind_is_refused(stream):
    tensor, relu, _ = relu_in_place(stream)
    engine, desc = stream.engine, tensor.desc
    for call, cause in [
        (lambda: primitives.eltwise(stream, "relu", desc, desc), "engine must be an Engine, not a Stream"),
        (lambda: primitives.eltwise(engine, "relu", tensor, desc), "src must be a Desc, not a Tensor"),
        (lambda: lib.dnnl_stream_wait(engine), "dnnl_stream_t is needed, but this Engine"),
        (lambda: Tensor(engine, desc), "stream must be a Stream, not an Engine"),
        (lambda: relu.bind(engine, src=tensor, dst=tensor), "stream must be a Stream, not an Engine"),
        (lambda: relu.bind(stream, src=VALUES, dst=tensor), "src must be a Tensor, not a NumPy array"),
        (lambda: copy.copy(tensor), "cannot be copied"),
    ]:
        with pytest.raises((TypeError, ctypes.ArgumentError), match=cause):
            call()


def test_a_shape_may_be_an_array():
    assert Desc(np.array([2, 3]), "f32") == Desc((2, 3), "f32")


def test_attention_refuses_what_it_would_misread(stream):
    shape = (2, 4, 8)
    attention = Attention(stream.engine, shape, shape, "f32")
    ones = Tensor.from_numpy(stream, np.ones(shape, np.float32), usm=True)
    for other in (Desc(shape, "s32"), Desc((4, 2, 8), "f32"), Desc(shape, "f32", "acb")):
        with pytest.raises(ValueError, match="key is .* differs"):
            attention.bind(stream, ones, Tensor(stream, other, usm=True), ones, ones)
    with pytest.raises(TypeError, match="stream must be a Stream"):
        attention.bind(stream.engine, ones, ones, ones, ones)
    for bad in [(8,), (4, 0)]:
        with pytest.raises(ValueError, match="head size"):
            Attention(stream.engine, bad, bad, "f32")
    result = Tensor(stream, ones.desc, usm=True)
    attention.bind(stream, ones, ones, ones, result)()
    np.testing.assert_array_equal(result.numpy(), 1)


def test_a_partition_refuses_what_it_would_misread(stream):
    whole = graph.Graph(stream.engine)
    plain, turned, scale = whole.edge("f32", (2, 3)), whole.edge("f32", (2, 3), (1, 4)), whole.host_scalar("s32")
    whole.add("add", whole.add("add", plain, turned), scale)
    (partition,) = whole.partitions()
    (result,) = partition.compile()
    ones = Tensor.from_numpy(stream, np.ones((2, 3), np.float32), usm=True)
    counted = Tensor.from_numpy(stream, np.arange(10, dtype=np.float32), usm=True)
    good = {plain: ones, turned: counted, scale: 10, result: ones.to(ones.desc)}
    for edge, desc in [
        (plain, Desc((2, 3), "s32")),
        (plain, Desc((3, 2), "f32")),
        (plain, Desc((2, 3), "f32", "ba")),
        (plain, Desc((5,), "f32")),
        (turned, Desc((9,), "f32")),
        (turned, Desc((2, 3), "f32")),
        (result, Desc((2, 2), "f32")),
        (result, Desc((3, 2), "f32")),
        (result, Desc((2, 3), "f16")),
    ]:
        with pytest.raises(ValueError, match=f"edge {edge.id} is .* differs"):
            partition.bind(stream, good | {edge: Tensor(stream, desc, usm=True)})
    for bad, error in [({plain: 1.0}, TypeError), ({scale: ones}, TypeError), ({scale: 2**31}, OverflowError)]:
        with pytest.raises(error, match="edge"):
            partition.bind(stream, good | bad)
    with pytest.raises(Error, match=rf"edge {turned.id} is missing. It takes .*\(f32, \(2, 3\)\)"):
        partition.bind(stream, {edge: value for edge, value in good.items() if edge != turned})()
    partition.bind(stream, good)()
    np.testing.assert_array_equal(good[result].numpy(), [[11, 15, 19], [12, 16, 20]])


@pytest.mark.parametrize("section", ["The layer", "Views", "DLPack", "PyOpenCL", "Whole graphs", "Attention"])
def test_the_readmes_examples_print_what_they_say(python, section):
    if section == "PyOpenCL":
        pytest.importorskip("pyopencl", reason="PyOpenCL is not installed")
    text = (Path(__file__).parents[1] / "README.md").read_text().partition(f"\n## {section}\n")[2]
    code = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    finished = python("-c", code)
    assert finished.stdout == code.rpartition("# ")[2], finished.stderr


def test_the_cpu_engine():
    tensor, _, execution = relu_in_place(Stream(Engine("cpu")))
    execution()
    np.testing.assert_array_equal(tensor.numpy(), np.maximum(VALUES - 3, 0))


def test_a_long_lstm_matches_numpy(stream):
    steps, layers, size = 2001, 2, 3
    rng = np.random.default_rng(0)
    x = rng.normal(size=(steps, 1, size)).astype(np.float32)
    of_layer, of_state = rng.uniform(-0.5, 0.5, (2, layers, 1, size, 4, size)).astype(np.float32)
    src, first, second = (Tensor.from_numpy(stream, each) for each in (x, of_layer, of_state))
    dst = Tensor(stream, src.desc)
    lstm = primitives.lstm(stream.engine, src.desc, None, first.desc, second.desc, None, dst.desc, None)
    lstm.bind(stream, src_layer=src, weights_layer=first, weights_iter=second, dst_layer=dst)()

    want = x[:, 0].astype(np.float64)
    for layer in range(layers):
        state = memory = np.zeros(size)
        for step in range(steps):
            sums = np.tensordot(want[step], of_layer[layer, 0], 1) + np.tensordot(state, of_state[layer, 0], 1)
            enter, keep, _, leave = 1 / (1 + np.exp(-sums))
            memory = keep * memory + enter * np.tanh(sums[2])
            want[step] = state = leave * np.tanh(memory)
    np.testing.assert_allclose(dst.numpy()[:, 0], want, atol=1e-5)
