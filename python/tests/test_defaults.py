"""What the layer does with a value that is left out, or given in another form."""

import numpy as np
import pytest

from anydnn import Attention, Attributes, Desc, Engine, Stream, Tensor, graph, primitives

X = np.linspace(-4, 4, 17, dtype=np.float32)
HARD_SIGMOID = np.clip(X / 6 + 0.5, 0, 1)
ELU = np.where(X > 0, X, np.expm1(X))


@pytest.mark.parametrize(
    ("algorithm", "given", "want"),
    [
        ("swish", {}, X / (1 + np.exp(-X))),
        ("swish", {"alpha": 0}, X / 2),
        ("elu", {}, ELU),
        ("elu_use_dst_for_bwd", {}, ELU),
        ("hardsigmoid", {}, HARD_SIGMOID),
        ("hardswish", {}, X * HARD_SIGMOID),
        ("soft_relu", {}, np.log1p(np.exp(X))),
        ("relu", {}, np.maximum(X, 0)),
        ("linear", {"beta": 3}, X + 3),
        ("linear", {"alpha": 3}, 3 * X),
        ("pow", {"beta": 2}, X * X),
        ("clip", {"beta": 3}, np.clip(X, 0, 3)),
    ],
)
def test_eltwise_functions_have_their_usual_form(stream, algorithm, given, want):
    src, engine = Tensor.from_numpy(stream, X), stream.engine
    post_op = Attributes().then_eltwise(algorithm, **given)
    for primitive in (
        primitives.eltwise(engine, algorithm, src.desc, src.desc, **given),
        primitives.eltwise(engine, "linear", src.desc, src.desc, attributes=post_op),
    ):
        primitive.bind(stream, src=src, dst=(dst := Tensor(stream, src.desc)))()
        np.testing.assert_allclose(dst, want, rtol=2**-20, atol=2**-22)


@pytest.mark.parametrize("algorithm", ["pow", "clip", "clip_v2", "clip_v2_use_dst_for_bwd"])
def test_a_parameter_with_no_usual_value_must_be_given(stream, algorithm):
    desc = Desc((1,), "f32")
    with pytest.raises(ValueError, match=f"{algorithm} needs beta"):
        primitives.eltwise(stream.engine, algorithm, desc, desc)
    with pytest.raises(ValueError, match=f"{algorithm} needs beta"):
        Attributes().then_eltwise(algorithm, alpha=-1)


def test_numpy_takes_a_tensor_for_its_values(stream):
    want = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensor = Tensor.from_numpy(stream, want, Desc((2, 3), "f16", "ba"))
    np.testing.assert_array_equal(np.asarray(tensor), want.astype(np.float16), strict=True)
    np.testing.assert_array_equal(np.array(tensor, np.int32), want.astype(np.int32), strict=True)
    np.testing.assert_array_equal(Tensor.from_numpy(stream, tensor), want)
    with pytest.raises(ValueError, match="without a copy"):
        tensor.__array__(copy=False)


@pytest.mark.parametrize("alpha", [2, 2.0, np.float32(2)])
def test_an_attribute_of_an_op_takes_any_kind_of_number(stream, alpha):
    whole = graph.Graph(stream.engine)
    whole.add("leaky_relu", edge := whole.edge("f32", X.shape), alpha=alpha)
    (partition,) = whole.partitions()
    (result,) = partition.compile()
    tensor = Tensor.from_numpy(stream, X, usm=True)
    partition.bind(stream, {edge: tensor, result: tensor})()
    np.testing.assert_array_equal(tensor, np.where(X < 0, 2 * X, X))
    with pytest.raises(TypeError, match="attribute axis"):
        graph.Graph(stream.engine).add("softmax", edge, axis=0.5)


def test_attention_reads_by_its_strides_though_they_are_row_major(stream):
    attention = Attention(stream.engine, (1, 1, 16), (1, 4, 16), "f32", strides=[(16, 16, 1), (64, 16, 1), (16, 16, 1)])
    rows = np.arange(8, dtype=np.float32).repeat(16).reshape(1, 8, 16)
    query, cache, result = (Tensor.from_numpy(stream, each, usm=True) for each in (np.zeros((4, 4), "f"), rows, rows))
    attention.bind(stream, query, cache, cache, result)()
    rows[0, 0] = np.mean([0, 1, 2, 3])
    np.testing.assert_array_equal(result, rows)
    with pytest.raises(ValueError, match="key is .* differs"):
        attention.bind(stream, query, query, cache, result)


def test_an_address_is_not_taken_for_other_storage(stream):
    shape = (1, 4, 16)
    attention = Attention(stream.engine, shape, shape, "f32")
    usm, buffer = (Tensor(stream, Desc(shape, "f32"), usm=usm) for usm in (True, False))
    for call, cause in [
        (lambda: attention.bind(stream, buffer, usm, usm, usm), "usm=True"),
        (lambda: attention.bind(stream, Tensor(Stream(Engine("cpu")), usm.desc), usm, usm, usm), "another engine"),
        (lambda: buffer.move(usm.address), "usm=True"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
