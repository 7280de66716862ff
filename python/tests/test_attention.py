"""Attention through the Graph API, against float64."""

import math

import numpy as np
import pytest

from anydnn import Attention, Desc, Tensor, lib
from anydnn._desc import NUMPY_TYPES
from anydnn._library import check
from anydnn.graph import Graph

TYPES = {**NUMPY_TYPES, "boolean": np.dtype(bool), "s4": np.dtype(np.int8), "u4": np.dtype(np.uint8)}
# Half a unit in the last place. In f32, the error of scores of up to 30 or so, which raising makes relative.
ROUNDING = {"f32": 2**-18, "f16": 2**-11, "bf16": 2**-8}


class Net:
    """A graph with values for its inputs."""

    def __init__(self, stream, dtype):
        self.stream, self.dtype, self.graph = stream, dtype, Graph(stream.engine)
        self.add, self.values, self.arrays = self.graph.add, {}, {}
        self.rng = np.random.default_rng(0)

    def given(self, array, dtype=None, order=None):
        """`order` is that of the axes in memory."""
        dtype, order = dtype or self.dtype, order or range(array.ndim)
        stored = np.ascontiguousarray(array.astype(TYPES[dtype]).transpose(order))
        logical = stored.transpose(np.argsort(order))
        edge = self.graph.edge(dtype, array.shape, [stride // stored.itemsize for stride in logical.strides])
        if dtype in ("s4", "u4"):
            stored = stored.ravel()[0::2] & 15 | stored.ravel()[1::2] << 4
        self.values[edge], self.arrays[edge] = self._storage(array.size, dtype), logical.astype(np.float64)
        check(lib.anydnn_usm_memcpy(self.stream, self.values[edge].address, stored.ctypes.data, stored.nbytes))
        return edge

    def random(self, *shape, deviation=1, **options):
        return self.given(self.rng.normal(0, deviation, shape), **options)

    def scalar(self, value, dtype="f32"):
        edge = self.graph.host_scalar(dtype)
        self.values[edge] = value
        return edge

    def __getitem__(self, edge):
        return self.arrays[edge]

    def _storage(self, count, dtype):
        return Tensor(self.stream, Desc((max(count, 1),), dtype.replace("boolean", "u8")), usm=True)

    def run(self, *wanted):
        (partition,) = self.graph.partitions()
        values, made = dict(self.values), {}
        for edge in partition.compile():
            made[edge.id], values[edge] = edge, self._storage(math.prod(edge.shape), edge.dtype)
            check(lib.anydnn_usm_fill(self.stream, values[edge].address, b"\xff", 1, values[edge].desc.nbytes))
        partition.bind(self.stream, values)()
        self.scratch_bytes = partition.scratch_bytes
        return [self._read(made[edge.id], values) for edge in wanted]

    def _read(self, edge, values):
        array = np.empty(edge.shape, TYPES[edge.dtype])
        check(lib.anydnn_usm_memcpy(self.stream, array.ctypes.data, values[edge].address, array.nbytes))
        return array.astype(np.float64)

    def causal(self, scores, offset=None, hidden=-math.inf):
        row, column = (self.add("gen_index", scores, to="s32", axis=axis) for axis in (-2, -1))
        if offset:
            row = self.add("add", row, self.scalar(offset[0], "s32"), to="s32")
            row = self.add("subtract", row, self.scalar(offset[1], "s32"), to="s32")
        return self.add("select", self.add("greater_equal", row, column, to="boolean"), scores, self.scalar(hidden))

    def scores(self, query, key, divisor):
        return self.add("divide", self.add("matmul", query, key, transpose_b=True), self.scalar(divisor))

    def mix(self, scores, value, mode="inf_as_zero"):
        return self.add("matmul", self.add("softmax", scores, to=self.dtype, axis=-1, mode=mode), value, to=self.dtype)


def softmax(scores):
    peak = scores.max(-1, keepdims=True)
    raised = np.exp(scores - np.where(peak == -np.inf, 0, peak))
    return raised / np.maximum(raised.sum(-1, keepdims=True), 1)


def turned(array):
    return array.swapaxes(-1, -2)


def assert_product(got, weights, values, dtype, roundings=2):
    """The weights and the result are each rounded. In f16, small weights are subnormal."""
    bound = roundings * ROUNDING[dtype] * (abs(weights) @ abs(values)) + 2**-20
    assert got.shape == bound.shape
    assert (abs(got - weights @ values) <= bound).all(), np.nanmax(abs(got - weights @ values) / bound)


def plain(net, queries, keys, depth, channels=None, heads=(2, 3)):
    query = net.random(*heads, queries, depth, deviation=2)
    key, value = (net.random(*heads, keys, size) for size in (depth, channels or depth))
    return net.scores(query, key, depth**0.5), net[query] @ turned(net[key]) / depth**0.5, value


def unmasked(queries, keys, depth, channels=None):
    return lambda net: plain(net, queries, keys, depth, channels)


def causal(queries, keys, depth, *, bottom_right, hidden=-math.inf, heads=(2, 3)):
    def build(net):
        scores, wanted, value = plain(net, queries, keys, depth, heads=heads)
        is_seen = np.tri(queries, keys, keys - queries if bottom_right else 0, bool)
        scores = net.causal(scores, (keys, queries) if bottom_right else None, hidden)
        return scores, np.where(is_seen, wanted, hidden), value

    return build


def added_mask(net):
    scores, wanted, value = plain(net, 70, 129, 64)
    mask = net.given(np.where(net.rng.random((2, 1, 70, 129)) < 0.7, net.rng.normal(size=129), -np.inf))
    return net.add("add", mask, scores), wanted + net[mask], value


def selected_and_capped(net):
    scores, wanted, value = plain(net, 33, 140, 32)
    capped = net.add("multiply", net.add("tanh", net.add("divide", scores, net.scalar(3))), net.scalar(3))
    is_padding = net.given(np.arange(140) >= np.array([100, 7]).reshape(2, 1, 1, 1), "boolean")
    scores = net.add("select", is_padding, net.given(np.array([-np.inf]), "f32"), capped)
    return scores, np.where(net[is_padding], -np.inf, 3 * np.tanh(wanted / 3)), value


def strided_groups(net):
    query = net.random(2, 2, 3, 50, 64, order=(0, 3, 1, 2, 4))
    key, value = net.random(2, 2, 1, 64, 150), net.random(2, 2, 1, 150, 64, order=(0, 3, 1, 2, 4))
    scale = net.given(np.array([-0.25]))
    scores = net.causal(net.add("multiply", net.add("matmul", query, key), scale))
    return scores, np.where(np.tri(50, 150, dtype=bool), net[query] @ net[key] * -0.25, -np.inf), value


def one_key_head(net):
    query, key, value = net.random(1, 4, 1, 128), net.random(1, 1, 2500, 128), net.random(1, 1, 2500, 128)
    # Some of the parts that the keys are split into see none.
    scores = net.causal(net.scores(query, key, 4), (1, 0))
    return scores, np.where(np.arange(2500) < 2, net[query] @ turned(net[key]) / 4, -np.inf), value


def compressed(queries):
    def build(net):
        def dequantized(dtype, low, high):
            data, zero_points = (net.given(net.rng.integers(low, high, (1, 2, 90, n)), dtype) for n in (64, 2))
            # Powers of two, so that rounding the product changes nothing.
            scales = net.given(2.0 ** net.rng.integers(0, 3, (1, 2, 90, 2)) / (high - low))
            inputs = (data, scales, zero_points)
            edge = net.add("dynamic_dequantize", *inputs, to=net.dtype, qtype="per_group", group_shape=[1, 1, 1, 32])
            net.arrays[edge] = (net[data] - net[zero_points].repeat(32, -1)) * net[scales].repeat(32, -1)
            return edge

        query, key, value = net.random(1, 2, queries, 64), dequantized("s8", -128, 128), dequantized("u4", 0, 16)
        return net.scores(query, key, 8), net[query] @ turned(net[key]) / 8, value

    return build


CASES = {
    "one key": ("f16", unmasked(3, 1, 16)),
    "odd head sizes": ("f32", unmasked(17, 129, 19, 5)),
    "the longest heads": ("bf16", unmasked(70, 130, 256)),
    "split keys": ("bf16", unmasked(1, 2500, 128)),
    "top-left": ("f16", causal(300, 333, 80, bottom_right=False)),
    "bottom-right, with rows that see nothing": ("f16", causal(333, 200, 80, bottom_right=True)),
    "a finite stand-in for masked scores": ("f16", causal(333, 200, 80, bottom_right=True, hidden=-2.0)),
    "more tiles than units": ("bf16", causal(190, 140, 16, bottom_right=False, heads=(2, 70))),
    "the same, with longer heads": ("f16", causal(70, 130, 72, bottom_right=True, heads=(2, 67))),
    "an added mask": ("bf16", added_mask),
    "soft-capping and a selecting mask": ("f16", selected_and_capped),
    "strided groups with a negative scale": ("f16", strided_groups),
    "one key head, mostly unseen": ("bf16", one_key_head),
    "compressed, for one query": ("f16", compressed(1)),
    "compressed, for many": ("f16", compressed(40)),
}


@pytest.mark.parametrize("name", CASES)
def test_attention_matches_float64(stream, name):
    dtype, build = CASES[name]
    net = Net(stream, dtype)
    scores, wanted, value = build(net)
    (got,) = net.run(net.mix(scores, value))
    assert_product(got, softmax(wanted), net[value], dtype)


@pytest.mark.parametrize(("mode", "masked"), [("inf_as_zero", 0), ("none", np.nan)])
def test_a_wholly_masked_row_follows_the_mode(stream, mode, masked):
    net = Net(stream, "f16")
    query, key = net.given(np.ones((1, 2, 17, 64))), net.given(np.ones((1, 2, 129, 64)))
    value = net.given(np.broadcast_to(np.arange(129.0)[:, None], (1, 2, 129, 64)))
    mask = np.full((1, 1, 17, 129), -np.inf)
    mask[..., 1:, 128] = 0
    scores = net.add("add", net.add("matmul", query, key, transpose_b=True), net.given(mask))
    (got,) = net.run(net.mix(scores, value, mode))
    np.testing.assert_array_equal(got[:, :, 0], masked)
    np.testing.assert_array_equal(got[:, :, 1:], 128)


def mix_in_two_passes(net, scores, value, mode):
    weights = net.add("type_cast", net.add("softmax", scores, axis=-1, mode=mode), to=net.dtype)
    return net.add("matmul", weights, value, to=net.dtype)


@pytest.mark.parametrize(("mode", "masked"), [("inf_as_zero", 0), ("none", np.nan)])
def test_rows_before_the_diagonal_follow_the_mode_in_two_passes(stream, mode, masked):
    net = Net(stream, "bf16")
    scores = net.causal(net.scores(net.random(200, 16), net.random(50, 16), 4), [0, 165])
    (got,) = net.run(mix_in_two_passes(net, scores, net.given(np.ones((50, 16))), mode))
    np.testing.assert_array_equal(got[:165], masked)
    np.testing.assert_allclose(got[165:], 1, atol=2 * ROUNDING["bf16"])


@pytest.mark.parametrize("deviation", [300, 3000])
def test_vast_scores_keep_their_sum_in_two_passes(stream, deviation):
    net = Net(stream, "bf16")
    query, key = (net.random(40, 128, deviation=deviation) for _ in range(2))
    scores = net.add("multiply", net.add("matmul", query, key, transpose_b=True), net.scalar(128**-0.5))
    (got,) = net.run(mix_in_two_passes(net, scores, net.given(np.ones((40, 128))), "none"))
    np.testing.assert_allclose(got, 1, atol=2 * ROUNDING["bf16"])


def test_a_diagonal_that_wraps_round_masks_as_its_ops_do(stream):
    net = Net(stream, "bf16")
    scores = net.causal(net.scores(net.random(40, 16), net.random(50, 16), 4), [2**31 - 1, 0])
    (got,) = net.run(net.mix(scores, net.given(np.ones((50, 16)))))
    np.testing.assert_allclose(got[0], 1, atol=2 * ROUNDING["bf16"])
    np.testing.assert_array_equal(got[1:], 0)


def test_the_result_may_be_wider_than_the_values(stream):
    net = Net(stream, "f16")
    scores, wanted, value = plain(net, 70, 129, 64, 40)
    (got,) = net.run(net.add("matmul", net.add("softmax", scores, to="f16", axis=-1), value, to="f32"))
    assert_product(got, softmax(wanted), net[value], "f16", roundings=1)


def test_heads_are_grouped_and_joined_by_reshapes(stream):
    net = Net(stream, "f16")
    query, key, value = net.random(2, 6, 40, 16), net.random(2, 2, 200, 16), net.random(2, 2, 200, 16)

    def reshaped(edge, *shape):
        return net.add("static_reshape", edge, to="f16", shape=shape, special_zero=False)

    scores = net.scores(reshaped(query, 2, 2, 3, 40, 16), reshaped(key, 2, 2, 1, 200, 16), 4)
    heads = reshaped(net.mix(scores, reshaped(value, 2, 2, 1, 200, 16)), 2, 6, 40, 16)
    (got,) = net.run(reshaped(net.add("static_transpose", heads, to="f16", order=[0, 2, 1, 3]), 2, 40, 96))
    weights = softmax(net[query] @ turned(net[key].repeat(3, 1)) / 4)
    assert_product(got.reshape(2, 40, 6, 16).swapaxes(1, 2), weights, net[value].repeat(3, 1), "f16")
    assert net.scratch_bytes < weights.size


def test_quantized_weights_are_rounded_after_their_softmax(stream):
    net = Net(stream, "f32")
    query, key = net.given(np.zeros((2, 5, 16))), net.random(2, 6, 16)
    value = net.random(2, 6, 16)
    weights = net.add("softmax", net.scores(query, key, 4), axis=-1)
    weights = net.add("dequantize", net.add("quantize", weights, to="u8", scales=[0.125]), scales=[0.125])
    (got,) = net.run(net.add("matmul", weights, value))
    assert_product(got, np.full((2, 5, 6), 0.125), net[value], "f32")


def test_a_graph_runs_op_by_op_with_the_shapes_that_each_gives(stream):
    net = Net(stream, "f32")
    net.add("exp", net.add("exp", net.random(2, 3)))
    first, second = net.graph.partitions(fuse=False)
    assert [edge.shape for edge in second.compile(*first.compile())] == [(2, 3)]


def test_a_softmax_along_the_queries_is_still_right(stream):
    net = Net(stream, "f32")
    scores, wanted, value = plain(net, 9, 9, 16)
    (got,) = net.run(net.add("matmul", net.add("softmax", scores, axis=2), value))
    assert_product(got, turned(softmax(turned(wanted))), net[value], "f32")


@pytest.mark.parametrize(("dtype", "dropout", "size"), [("f32", 0, 16), ("bf16", 0.25, 16)])
def test_training_matches_float64_in_linear_memory(stream, dtype, dropout, size, groups=2):
    shape = (1, groups, 2, 270, 300)

    def dropped(net, edge):
        settings = (net.scalar(7, "s64"), net.scalar(3, "s64"), net.scalar(dropout))
        return net.add("dropout", edge, *settings) if dropout else edge

    def narrowed(net, edge):
        return edge if dtype == "f32" else net.add("type_cast", edge, to=dtype)

    def start():
        net = Net(stream, dtype)
        query, diff, key, value = (
            net.random(1, groups, *sides, size) for sides in [(2, 270), (2, 270), (1, 300), (1, 300)]
        )
        mask = net.given(np.where(np.tri(*shape[-2:], -1), 0, -np.inf))
        return net, query, key, value, diff, mask, net.add("add", net.scores(query, key, size**0.5), mask)

    kept = np.ones(shape)
    if dropout:
        net = Net(stream, dtype)
        (kept,) = net.run(dropped(net, net.given(kept, "f32")))
        assert abs((kept == 0).mean() - dropout) < 0.01

    net, query, key, value, diff, mask, scores = start()
    stats = net.graph.edge("f32")
    weights = net.add("softmax", scores, to=[net.graph.edge("f32"), stats], axis=-1, mode="inf_as_zero")
    output, got_stats = net.run(net.add("matmul", narrowed(net, dropped(net, weights)), value, to=dtype), stats)
    wanted_scores = net[query] @ turned(net[key]) / size**0.5 + net[mask]
    wanted = softmax(wanted_scores)
    assert_product(output, wanted * kept, net[value], dtype)
    # The first row is wholly masked.
    wanted_stats = np.logaddexp.reduce(wanted_scores, -1, keepdims=True)
    np.testing.assert_allclose(got_stats, np.nan_to_num(wanted_stats, neginf=0), rtol=0, atol=ROUNDING["f32"])
    assert net.scratch_bytes < kept.size * size / 16

    net, query, key, value, diff, mask, scores = start()
    weights = net.add("exp", net.add("subtract", scores, net.given(got_stats, "f32")))
    shares = net.add("reduce_sum", net.add("multiply", net.given(output), diff), axes=[4], keep_dims=True)
    of_weights = dropped(net, net.add("matmul", diff, value, transpose_b=True))
    of_scores = net.add("multiply", weights, net.add("subtract", of_weights, shares))
    of_scores = narrowed(net, net.add("divide", of_scores, net.scalar(size**0.5)))

    def over_group(left, right):
        product = net.add("matmul", left, right, to=dtype, transpose_a=True)
        return net.add("reduce_sum", product, to=dtype, axes=[2], keep_dims=True)

    got = net.run(
        net.add("matmul", of_scores, key, to=dtype),
        over_group(of_scores, query),
        over_group(narrowed(net, dropped(net, weights)), diff),
    )
    shares = (output * net[diff]).sum(-1, keepdims=True)
    slopes = wanted * (net[diff] @ turned(net[value]) * kept - shares) / size**0.5

    def joined(array):
        return array.reshape(1, groups, 1, -1, array.shape[-1])

    # A slope is a difference of two sums, so its error goes with their terms and not with itself.
    terms = wanted * (abs(net[diff]) @ turned(abs(net[value])) * kept + abs(shares)) / size**0.5
    # The factor is rounded, then each head's product, and then any sum over a group.
    for gradient, factor, bound, values, roundings in [
        (got[0], slopes, terms, net[key], 2),
        (got[1], turned(joined(slopes)), turned(joined(terms)), joined(net[query]), 3),
        (got[2], turned(joined(wanted * kept)), turned(joined(wanted * kept)), joined(net[diff]), 3),
    ]:
        excess = abs(gradient - factor @ values) - roundings * ROUNDING[dtype] * (bound @ abs(values))
        assert excess.max() <= 0
    assert net.scratch_bytes < kept.size * size / 16


def test_the_offset_of_a_causal_mask_may_change_between_executions(stream):
    attention = Attention(stream.engine, (1, 1, 16), (1, 9, 16), "f32", causal=True)
    query, key, value, result = (Tensor(stream, Desc((1, rows, 16), "f32"), usm=True) for rows in (1, 9, 9, 1))
    for tensor in (query, key):
        tensor.write(np.ones(tensor.desc.shape, np.float32))
    value.write(np.arange(9, dtype=np.float32).repeat(16).reshape(1, 9, 16))
    execute = attention.bind(stream, query, key, value, result)
    for offset in (0, 3, 8, 100):
        execute.rebind(attention.offset, offset)
        execute()
        np.testing.assert_allclose(result.numpy(), min(offset, 8) / 2, rtol=2**-22)


GROWING_CACHE = """
import os, sys
os.environ["ANYDNN_DUMP"] = sys.argv[1]
from anydnn import Attention, Engine
engine = Engine()
for keys in [2, 3, 31, 32, 33, 127, 128, 129, 5000]:
    Attention(engine, (1, 4, 1, 64), (1, 1, keys, 64), "f16", causal=True)
"""


def test_a_growing_cache_has_one_kernel(python, tmp_path):
    finished = python("-c", GROWING_CACHE, tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert len(list(tmp_path.glob("*.cl"))) == 1


def test_an_unseen_key_has_no_gradients(stream):
    net = Net(stream, "f32")
    is_seen = np.arange(7) != 4
    query, diff, shares = (net.given(np.full((2, 5, size), fill)) for size, fill in [(16, 0.0), (16, 1.0), (1, 15.0)])
    key, value = (net.given(np.where(is_seen[:, None], np.ones((2, 7, 16)), np.nan)) for _ in range(2))
    scores = net.add("add", net.scores(query, key, 4), net.given(np.where(is_seen, 0, -np.inf)))
    weights = net.add("exp", net.add("subtract", scores, net.given(np.zeros((2, 5, 1)))))
    of_mask = net.add(
        "multiply", weights, net.add("subtract", net.add("matmul", diff, value, transpose_b=True), shares)
    )
    net.add("end", of_mask, to=[])
    of_keys, of_values = (net.add("matmul", *pair, transpose_a=True) for pair in [(of_mask, query), (weights, diff)])
    got = net.run(of_mask, net.add("matmul", of_mask, key), of_keys, of_values)
    for gradient, wanted in zip(got, [is_seen, 6, 0, 5 * is_seen[:, None]], strict=True):
        np.testing.assert_array_equal(gradient, np.broadcast_to(wanted, gradient.shape))


def test_the_gradient_of_the_mask_is_an_output_where_an_end_marks_it(stream):
    net = Net(stream, "f32")
    query, diff, key, value = (net.random(2, rows, 16) for rows in (5, 5, 7, 7))
    stats, shares = net.random(2, 5, 1), net.random(2, 5, 1)
    weights = net.add("exp", net.add("subtract", net.scores(query, key, 4), stats))
    of_weights = net.add("matmul", diff, value, transpose_b=True)
    of_mask = net.add("multiply", weights, net.add("subtract", of_weights, shares))
    net.add("end", of_mask, to=[])
    got, of_query = net.run(of_mask, net.add("matmul", of_mask, key))
    wanted = np.exp(net[query] @ turned(net[key]) / 4 - net[stats])
    terms = wanted * (abs(net[diff]) @ turned(abs(net[value])) + abs(net[shares]))
    wanted *= net[diff] @ turned(net[value]) - net[shares]
    assert (abs(got - wanted) <= ROUNDING["f32"] * terms).all()
    assert (abs(of_query - wanted @ net[key]) <= ROUNDING["f32"] * terms @ abs(net[key])).all()
