"""A careless call's error gives the argument, what it got and what would do. None of these compiles a kernel."""

from types import SimpleNamespace

import numpy as np
import pytest

from anydnn import Append, Attention, Attributes, Desc, Engine, Error, Stream, Tensor, graph, lib, numpy_dtype
from anydnn import primitives as p


def f32(*shape):
    return Desc(shape, "f32")


def add(engine, kind, count=1, **attributes):
    whole = graph.Graph(engine)
    whole.add(kind, *(whole.edge("f32", (2, 3), name=f"x{index}") for index in range(count)), **attributes)
    return whole


def assert_all_say(cases):
    for call, error, *parts in cases:
        with pytest.raises(error) as raised:
            call()
        for part in parts:
            assert part in str(raised.value)


@pytest.fixture
def given(stream):
    desc = f32(2, 3)
    relu = p.eltwise(stream.engine, "relu", desc, desc)
    return SimpleNamespace(engine=stream.engine, desc=desc, x=Tensor(stream, desc), relu=relu)


def test_descriptors_engines_and_tensors(stream, given):
    x = given.x
    assert_all_say(
        [
            (lambda: Engine("cuda"), ValueError, "kind 'cuda'", "Did you mean 'gpu'?"),
            (lambda: Stream("gpu"), TypeError, "engine must be an Engine, not 'gpu'"),
            (lambda: Desc((2,), "float32"), ValueError, "dtype 'float32'", "Did you mean 'f32'?", "bf16, f32, s32"),
            (lambda: Desc((2,), np.int8), ValueError, "numpy.int8", "Did you mean 's8'?"),
            (lambda: numpy_dtype("u4"), ValueError, "dtype 'u4'", "f64, f32"),
            (lambda: Desc(5, "f32"), TypeError, "shape must be a sequence of integers, not 5"),
            (lambda: Desc((-1, 3), "f32"), Error, "shape is (-1, 3)"),
            (lambda: Desc((2, 3), "f32", "nhwc"), Error, "layout is 'nhwc'", "4 dims", "letters 'ab'"),
            (lambda: Desc((1, 1, 1, 1), "f32", "NHWC"), ValueError, "layout 'NHWC'", "Did you mean 'nhwc'?"),
            (lambda: Desc((2, 3), "f32", strides=(1,)), ValueError, "strides is (1,)", "each axis of (2, 3)"),
            (lambda: Tensor(stream, (2, 3)), TypeError, "desc must be a Desc, not (2, 3)"),
            (lambda: Tensor(stream, Desc((2,), "f32", "any")), Error, "desc is <Desc 2 f32 any>", "primitive.desc("),
            (lambda: Tensor.from_numpy(stream, [True]), TypeError, "array of bool", "float32"),
            (lambda: x.to("bf16"), TypeError, "desc must be a Desc, not 'bf16'"),
            (lambda: x.to(f32(3, 2)), Error, "desc is <Desc 3x2 f32>", "shape (2, 3)"),
            (lambda: x.read_bytes(np.empty(2)), ValueError, "target has 16 bytes", "24 bytes"),
            (lambda: x.__setitem__(0, [1, 2]), ValueError, "values of shape (2,)", "(3,)"),
        ]
    )


def test_attributes_and_the_making_of_primitives(given):
    engine, desc, x, image = given.engine, given.desc, given.x, f32(1, 1, 4, 4)
    assert_all_say(
        [
            (lambda: Attributes().then_eltwise("gelu"), ValueError, "algorithm 'gelu'", "'gelu_tanh' or 'gelu_erf'"),
            (lambda: Attributes().then_binary("plus", desc), ValueError, "'plus'", "add, mul, max"),
            (lambda: Attributes().then_binary("add", x), TypeError, "operand must be a Desc", "its .desc"),
            (lambda: Attributes().scales("weight"), ValueError, "argument 'weight'", "Did you mean 'weights'?"),
            (lambda: Attributes().scales("src", dtype="s8"), Error, "type s8", "bf16, f32"),
            (lambda: Attributes().scales("src", groups=32), TypeError, "groups must be a sequence of integers"),
            (lambda: Attributes().fpmath("fast"), ValueError, "mode 'fast'", "tf32"),
            (lambda: p.matmul(engine, desc, x, None, desc), TypeError, "weights must be a Desc, not a Tensor"),
            (lambda: p.matmul(engine, desc, desc, desc), TypeError, "'dst'", "(engine, src, weights, bias, dst, *"),
            (lambda: p.matmul(engine, desc, desc, desc, None), Error, "dst must be a Desc, not None"),
            (lambda: p.eltwise(engine, "relu", "f32", desc), TypeError, "src must be a Desc, not 'f32'"),
            (lambda: p.concat(engine, [x, x], None, axis=0), TypeError, "inputs must be", "each one's .desc"),
            (lambda: p.softmax(engine, desc, desc, axis=2), Error, "axis is 2", "from -2 to 1"),
            (lambda: p.pooling(engine, "max", image, image, window=(1,)), ValueError, "window is (1,)", "2 spatial"),
            (lambda: p.pooling(engine, "max", image, image, window=1, dilation=0), Error, "dilation is 0", "least 1"),
            (lambda: p.softmax_backward(engine, given.relu, desc, desc, desc), Error, "forward is <Primitive eltwise>"),
            (lambda: p.gru(engine, *[desc] * 7, direction="both"), ValueError, "direction 'both'", "concat, sum"),
            (lambda: p.gelu_erf, AttributeError, "eltwise(engine, 'gelu_erf'"),
            (lambda: lib.dnnl_stream_wait("gpu"), Exception, "dnnl_stream_t is needed, but 'gpu' is a str"),
        ]
    )


def test_bind(stream, given):
    x, relu, host = given.x, given.relu, Stream(Engine("cpu"))
    attributes = Attributes().scales("weights").then_binary("add", f32(1, 4))
    matmul = p.matmul(given.engine, given.desc, f32(3, 4), None, f32(2, 4), attributes=attributes)
    takes = "This eltwise takes src <Desc 2x3 f32>, dst <Desc 2x3 f32>."
    turned, half = Tensor(stream, Desc((2, 3), "f32", "ba")), Tensor(stream, Desc((2, 3), "f16"))
    assert_all_say(
        [
            (lambda: relu.bind(stream, x, x), TypeError, "by name", takes),
            (lambda: relu.bind(stream, input=x), ValueError, "no argument input", "Did you mean 'src'?", takes),
            (lambda: relu.bind(stream, src=x), Error, "dst is missing", takes),
            (lambda: matmul.bind(stream, src=x), Error, "weights, dst, post_op_0, weights_scales are missing"),
            (lambda: relu.bind(stream, src_scales=x), ValueError, "src_scales", "without attributes"),
            (lambda: relu.bind(stream, src=x[1:]), ValueError, "src is <Desc 1x3 f32", "of shape (2, 3)"),
            (lambda: relu.bind(stream, src=half), ValueError, "f16", "in type", ".to(primitive.desc('src'))"),
            (lambda: relu.bind(stream, dst=turned), ValueError, "strides (1, 2)", "Tensor(stream, primitive.desc("),
            (lambda: relu.bind(stream, src=np.ones(2)), TypeError, "src must be a Tensor", "from_numpy"),
            (lambda: relu.bind(host, src=x, dst=x), Error, "stream is of another engine, <Engine cpu 0>"),
            (lambda: relu.bind(stream, src=x, dst=Tensor(host, x.desc)), Error, "dst is on another engine"),
        ]
    )


def test_graphs_and_attention(stream, given):
    engine, x, shape = given.engine, given.x, (1, 8, 4, 16)
    assert_all_say(
        [
            (lambda: graph.Graph(engine).edge("float16"), ValueError, "dtype 'float16'", "Did you mean 'f16'?"),
            (lambda: graph.Graph(engine).edge("f32", (2, 3), (1,)), ValueError, "strides is (1,)"),
            (lambda: graph.Graph(engine).add("relu", x), TypeError, "input 0 of relu must be an Edge, not a Tensor"),
            (lambda: add(engine, "MatMul", 2), ValueError, "kind 'MatMul'", "Did you mean 'matmul'?"),
            (lambda: add(engine, "softmax", dim=1), ValueError, "'dim'", "Did you mean 'axis'?"),
            (lambda: add(engine, "softmax", axis="last"), TypeError, "axis is 'last'", "integers"),
            (lambda: add(engine, "matmul", 2).partitions()[0].compile(), Error, "rows of 3", "tensor 1 is x1"),
            (lambda: add(engine, "relu").partitions()[0].bind(stream, {}), ValueError, "compile() first"),
            (lambda: Attention(engine, x, x, "f32"), TypeError, "query_shape must be", "its .shape"),
            (lambda: Attention(engine, shape, shape, "half"), ValueError, "dtype 'half'", "Did you mean 'f16'?"),
            (lambda: Attention(engine, shape, (1, 2, 4, 16), "f32"), ValueError, "(1, 2, 4, 4, 16) and (1, 2, 1, 4"),
            (lambda: Append(engine, x, 1), TypeError, "cache must be a Desc", "its .desc"),
        ]
    )


def test_a_primitive_lists_just_what_an_execution_needs(given):
    engine, desc = given.engine, given.desc
    rms = p.layer_normalization(engine, desc, desc, epsilon=1e-5, shift=False, rms=True, training=True)
    backward = p.layer_normalization_backward(engine, rms, desc, desc, desc, data_only=True)
    assert list(rms.arguments) == ["src", "scale", "dst", "variance"]
    assert list(backward.arguments) == ["src", "scale", "diff_src", "diff_dst", "variance"]
    joined = p.concat(engine, [desc, desc], None, axis=-1)
    assert (joined.kind, joined.arguments) == ("concat", {"input_0": desc, "input_1": desc, "dst": f32(2, 6)})
