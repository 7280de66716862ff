"""The layer's primitives against their formulas in float64, and their gradients against finite differences of those."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from anydnn import Attributes, Desc, Tensor, primitives

# A few dozen roundings in f32, of values near 1.
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}
EPSILON = 1e-5
IMAGE = (2, 4, 3)


def f32(*shape):
    return Desc(shape, "f32")


def draw(**shapes):
    random = np.random.default_rng(0)
    return {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}


def execute(stream, primitive, inputs, outputs, earlier=None):
    """Returns every tensor that was bound. Those of an `earlier` pass are bound where this one has their name."""
    tensors = {name: tensor for name, tensor in (earlier or {}).items() if primitive._desc_if_any(name)}
    tensors |= {name: Tensor.from_numpy(stream, array) for name, array in inputs.items()}
    tensors |= {name: Tensor(stream, desc) for name in outputs if (desc := primitive._desc_if_any(name))}
    primitive.bind(stream, **tensors)()
    return tensors


def check(stream, formula, inputs, forward, *backwards, dst="dst"):
    """Between them, the backward passes must give the gradient of every input."""
    exact = {name: array.astype(np.float64) for name, array in inputs.items()}
    want = formula(**exact)
    tensors = execute(stream, forward, inputs, [dst, "mean", "variance", "workspace"])
    np.testing.assert_allclose(tensors[dst].numpy(), want, **TOLERANCE)

    diff_dst, gradients = draw(**{f"diff_{dst}": want.shape}), {}
    for backward in backwards:
        gradients |= execute(stream, backward, diff_dst, [f"diff_{name}" for name in inputs], tensors)
    for name, array in exact.items() if backwards else ():
        steps = 1e-6 * np.eye(array.size).reshape(-1, *array.shape)
        changes = [formula(**exact | {name: array + step}) - formula(**exact | {name: array - step}) for step in steps]
        slopes = np.tensordot(changes, diff_dst[f"diff_{dst}"], want.ndim).reshape(array.shape) / 2e-6
        np.testing.assert_allclose(gradients[f"diff_{name}"].numpy(), slopes, err_msg=name, **TOLERANCE)


def test_dilated_convolution_with_uneven_padding(stream):
    def formula(src, weights):
        taps = sliding_window_view(np.pad(src, [(0, 0), (0, 0), (1, 2)]), 3, axis=2)[..., ::2]
        return np.einsum("nixk,oik->nox", taps, weights)

    window = {"dilation": 2, "padding": 1, "padding_right": 2}
    forward = primitives.convolution(stream.engine, f32(*IMAGE), f32(5, 4, 2), None, f32(2, 5, 4), **window)
    check(stream, formula, draw(src=IMAGE, weights=(5, 4, 2)), forward)


def test_deconvolution(stream):
    def formula(src, weights, bias):
        return np.einsum("nix,oik->noxk", src, weights).reshape(2, 5, 6) + bias[:, None]

    engine, src, weights, bias, dst = stream.engine, f32(*IMAGE), f32(5, 4, 2), f32(5), f32(2, 5, 6)
    forward = primitives.deconvolution(engine, src, weights, bias, dst, stride=2, training=True)
    data = primitives.deconvolution_backward_data(engine, forward, src, weights, dst)
    filters = primitives.deconvolution_backward_weights(engine, forward, src, weights, bias, dst)
    check(stream, formula, draw(src=IMAGE, weights=(5, 4, 2), bias=5), forward, data, filters)


def test_inner_product_with_zero_points_and_prelu(stream):
    src, weights = np.arange(6, dtype=np.uint8).reshape(2, 3), np.arange(-6, 6, dtype=np.int8).reshape(4, 3)
    slopes = np.array([1, 2, 3, 4], np.float32)
    inputs = {"src": src, "weights": weights, "src_zero_points": np.array([2], np.int32), "post_op_0_weights": slopes}

    def formula(src, weights, src_zero_points, post_op_0_weights):
        y = (src - src_zero_points) @ weights.T
        return np.where(y < 0, y * post_op_0_weights, y)

    attributes = Attributes().zero_points("src").then_prelu(mask=2)
    descs = Desc((2, 3), "u8"), Desc((4, 3), "s8"), None, f32(2, 4)
    check(stream, formula, inputs, primitives.inner_product(stream.engine, *descs, attributes=attributes))


def test_sum_and_concat(stream):
    inputs, x = draw(input_0=IMAGE, input_1=IMAGE), f32(*IMAGE)
    weighted = primitives.sum(stream.engine, [x, x], x, scales=[2, -3])
    check(stream, lambda input_0, input_1: 2 * input_0 - 3 * input_1, inputs, weighted)
    joined = primitives.concat(stream.engine, [x, x], f32(2, 8, 3), axis=1)
    check(stream, lambda input_0, input_1: np.concatenate([input_0, input_1], 1), inputs, joined)
    with pytest.raises(ValueError, match="1 scales for 2 inputs"):
        primitives.sum(stream.engine, [x, x], x, scales=[2])


def test_select_as_an_algorithm_and_as_a_post_op(stream):
    def formula(src_0, src_1, src_2, post_op_0, post_op_0_src_2):
        return np.where(post_op_0_src_2, np.where(src_2, src_0, src_1), post_op_0)

    x, mask = f32(*IMAGE), Desc(IMAGE, "s8")
    inputs = draw(src_0=IMAGE, src_1=IMAGE, post_op_0=IMAGE)
    inputs |= {name: (array > 0).astype(np.int8) for name, array in draw(src_2=IMAGE, post_op_0_src_2=IMAGE).items()}
    attributes = Attributes().then_binary("select", x, condition=mask)
    select = primitives.binary(stream.engine, "select", x, x, x, src_2=mask, attributes=attributes)
    check(stream, formula, inputs, select)


def test_shuffle(stream):
    x = f32(2, 6)
    forward = primitives.shuffle(stream.engine, x, x, axis=1, group_size=2, training=True)
    backward = primitives.shuffle_backward(stream.engine, forward, x, x)
    check(stream, lambda src: src[:, [0, 2, 4, 1, 3, 5]], draw(src=(2, 6)), forward, backward)


def test_prelu(stream):
    x, slopes = f32(*IMAGE), f32(1, 4, 1)
    forward = primitives.prelu(stream.engine, x, slopes, x, training=True)
    backward = primitives.prelu_backward(stream.engine, forward, x, slopes, x, slopes, x)
    inputs = draw(src=IMAGE, weights=(1, 4, 1))
    check(stream, lambda src, weights: np.where(src < 0, src * weights, src), inputs, forward, backward)


def test_reduction(stream):
    norm = primitives.reduction(stream.engine, "norm_lp_sum", f32(*IMAGE), f32(2, 1, 3), p=3, epsilon=0.5)
    check(stream, lambda src: np.cbrt((abs(src) ** 3).sum(1, keepdims=True) + 0.5), draw(src=IMAGE), norm)


def test_dilated_pooling(stream):
    src, dst = f32(2, 4, 5), f32(2, 4, 3)
    forward = primitives.pooling(stream.engine, "max", src, dst, window=2, dilation=2, training=True)
    backward = primitives.pooling_backward(stream.engine, forward, src, dst)
    check(stream, lambda src: np.maximum(src[..., :3], src[..., 2:]), draw(src=(2, 4, 5)), forward, backward)


def test_resampling(stream):
    src, dst = f32(*IMAGE), f32(2, 4, 6)
    forward = primitives.resampling(stream.engine, "nearest", src, dst, training=True)
    backward = primitives.resampling_backward(stream.engine, forward, src, dst)
    check(stream, lambda src: src.repeat(2, axis=2), draw(src=IMAGE), forward, backward)


def test_log_softmax(stream):
    x = f32(*IMAGE)
    forward = primitives.softmax(stream.engine, x, x, axis=1, algorithm="log", training=True)
    backward = primitives.softmax_backward(stream.engine, forward, x, x, x)
    check(stream, lambda src: src - np.log(np.exp(src).sum(1, keepdims=True)), draw(src=IMAGE), forward, backward)


def test_lrn(stream):
    def formula(src):
        squares = sliding_window_view(np.pad(src**2, [(0, 0), (1, 1), (0, 0)]), 3, axis=1)
        return src / (2 + 0.5 * squares.mean(-1)) ** 0.75

    engine, x = stream.engine, f32(*IMAGE)
    forward = primitives.lrn(engine, "across_channels", x, x, size=3, alpha=0.5, beta=0.75, k=2, training=True)
    check(stream, formula, draw(src=IMAGE), forward, primitives.lrn_backward(engine, forward, x, x, x))


def standardized(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + EPSILON)


@pytest.mark.parametrize(
    ("kind", "options", "shapes", "formula"),
    [
        (
            "batch",
            {"relu": True},
            {"scale": 4, "shift": 4},
            lambda src, scale, shift: np.maximum(standardized(src, (0, 2)) * scale[:, None] + shift[:, None], 0),
        ),
        (
            "group",
            {"groups": 2, "scale": False},
            {"shift": 4},
            lambda src, shift: standardized(src.reshape(2, 2, 6), 2).reshape(IMAGE) + shift[:, None],
        ),
        (
            "layer",
            {"rms": True, "shift": False},
            {"scale": 3},
            lambda src, scale: src / np.sqrt((src**2).mean(2, keepdims=True) + EPSILON) * scale,
        ),
    ],
)
def test_normalization(stream, kind, options, shapes, formula):
    engine, x = stream.engine, f32(*IMAGE)
    forward = getattr(primitives, f"{kind}_normalization")(engine, x, x, epsilon=EPSILON, training=True, **options)
    backward = getattr(primitives, f"{kind}_normalization_backward")(engine, forward, x, x, x)
    check(stream, formula, draw(src=IMAGE, **shapes), forward, backward)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def recurrence(cell, src_layer, weights_layer, weights_iter):
    """One layer from a zero state. `cell` takes the gates' sums over the input and over the state, and the state."""
    states = [np.zeros((2, 3))]
    for x in src_layer:
        sums = (
            np.einsum("ni,igo->gno", *pair) for pair in [(x, weights_layer[0, 0]), (states[-1], weights_iter[0, 0])]
        )
        states.append(cell(*sums, states[-1]))
    return np.array(states[1:])


def rnn_inputs(gates):
    inputs = draw(src_layer=(3, 2, 4), weights_layer=(1, 1, 4, gates, 3), weights_iter=(1, 1, 3, gates, 3))
    src, *weights = (f32(*array.shape) for array in inputs.values())
    return inputs, (src, None, *weights, None, f32(3, 2, 3), None)


def test_vanilla_rnn_from_right_to_left(stream):
    def formula(src_layer, **weights):
        return recurrence(lambda x, h, _: np.tanh(x + h)[0], src_layer[::-1], **weights)[::-1]

    inputs, descs = rnn_inputs(gates=1)
    forward = primitives.vanilla_rnn(stream.engine, "tanh", *descs, direction="right2left", training=True)
    backward = primitives.rnn_backward(stream.engine, forward, overwrite=True)
    check(stream, formula, inputs, forward, backward, dst="dst_layer")
    with pytest.raises(ValueError, match="no argument diff_bias"):
        primitives.rnn_backward(stream.engine, forward, descs={"diff_bias": f32(1, 1, 1, 3)})


def test_gru(stream):
    def cell(x, h, state):
        update, reset = sigmoid(x[:2] + h[:2])
        return update * state + (1 - update) * np.tanh(x[2] + reset * h[2])

    inputs, descs = rnn_inputs(gates=3)
    forward = primitives.gru(stream.engine, *descs, linear_before_reset=True)
    check(stream, lambda **tensors: recurrence(cell, **tensors), inputs, forward, dst="dst_layer")


def test_strides_and_a_layout_that_has_no_tag(stream):
    (values,) = draw(x=(2, 4)).values()
    stored = np.zeros((4, 3), np.float32)
    stored[:, :2] = values.T
    tensor = Tensor(stream, Desc((2, 4), "f32", strides=(1, 3)))
    tensor.write_bytes(stored.ravel()[: tensor.desc.nbytes // 4])
    blocked = np.empty((4, 3), np.float32)
    tensor.to(Desc((2, 4), "f32", "bA3a")).read_bytes(blocked)
    np.testing.assert_array_equal(blocked, stored)
