"""The graph ops TopK, Route and GroupedMatMul, and the layer of experts that is made of them."""

import re
from itertools import pairwise

import numpy as np
import pytest
from nets import UNTOUCHED, Net, integers

from anydnn import Error, Tensor
from anydnn.graph import Graph
from anydnn.models.experts import add_experts


def ranked(values, k, axis=-1):
    is_nan = np.isnan(values)
    return np.lexsort((np.where(is_nan, 0, -values), ~is_nan), axis).take(range(k), axis)


def check_top_k(stream, values, dtype, k, axis=-1, order=None):
    net = Net(stream)
    outputs = [net.graph.edge("s32"), net.graph.edge(dtype)]
    net.graph.add("top_k", net.input(values, dtype, order), to=outputs, k=k, axis=axis)
    indices, taken = net.run(*outputs)
    np.testing.assert_array_equal(indices, ranked(values, k, axis))
    want = np.take_along_axis(values, indices, axis)
    np.testing.assert_array_equal(taken, want)
    np.testing.assert_array_equal(np.signbit(taken[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize(
    ("rows", "length", "k"),
    [(1, 1, 1), (17, 128, 8), (5, 100, 100), (3, 129, 40), (2, 513, 2), (2, 4096, 3), (3, 4097, 50), (2, 9000, 300)],
)
def test_top_k_falls_and_takes_the_first_of_equals(stream, rows, length, k):
    check_top_k(stream, integers(rows, length, bound=length // 8), "f32", k)


@pytest.mark.parametrize(("length", "k"), [(4100, 4100), (100_000, 200)])
def test_top_k_whose_parts_list_more_than_one_team_holds(stream, length, k):
    values = integers(1, length, bound=1000)
    values[0, -2] = 2000
    check_top_k(stream, values, "f32", k)


@pytest.mark.parametrize(("dtype", "axis", "order"), [("f32", 0, None), ("f16", 1, (2, 0, 1)), ("bf16", -1, (2, 1, 0))])
def test_top_k_along_any_axis_with_any_values(stream, dtype, axis, order):
    special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 2**-24, -(2**-24)]
    check_top_k(stream, np.random.default_rng(0).choice(special, (7, 9, 8)), dtype, 7, axis, order)


@pytest.mark.parametrize("shape", [(20_000,), (3, 20_000), (0, 20_000)])
def test_top_k_is_argmax_by_default(stream, shape):
    net, logits = Net(stream), np.random.default_rng(0).standard_normal(shape, np.float32)
    (best,) = net.run(net.graph.add("top_k", net.input(logits, "f32"), to="s32"))
    np.testing.assert_array_equal(best, logits.argmax(-1, keepdims=True))


@pytest.mark.parametrize(
    ("tokens", "k", "experts", "order"),
    [
        (1, 1, 1, None),
        (16, 8, 128, None),
        (64, 8, 9, None),
        (171, 3, 9, None),
        (37, 3, 5, (1, 0)),
        (5501, 3, 6, None),
        (0, 2, 3, None),
    ],
)
def test_route_is_a_stable_sort_with_strangers_last(stream, tokens, k, experts, order):
    net = Net(stream)
    ids = np.random.default_rng(0).choice([*range(-1, experts + 1), -(2**31), 2**31 - 1], (tokens, k))
    outputs = [net.graph.edge("s32") for _ in range(3)]
    net.graph.add("route", net.input(ids, "s32", order), to=outputs, groups=experts)
    ends, sources, rows = net.run(*outputs)
    keys = np.where((ids >= 0) & (ids < experts), ids, experts).ravel()
    pairs = keys.argsort(kind="stable")
    np.testing.assert_array_equal(ends, np.bincount(keys, minlength=experts + 1)[:-1].cumsum())
    np.testing.assert_array_equal(sources, np.where(keys[pairs] < experts, pairs // k, -1))
    np.testing.assert_array_equal(rows, np.where(keys < experts, pairs.argsort(), -1).reshape(tokens, k))


def grouped(x, weights, bounds, bias=None):
    result = np.zeros((len(x), weights.shape[2]))
    for group, (begin, end) in enumerate(pairwise(bounds)):
        result[begin:end] = x[begin:end] @ weights[group] + (0 if bias is None else bias[group])
    return result


@pytest.mark.parametrize(
    ("dtype", "ends", "bounds", "rows", "is_transposed"),
    [
        ("f32", [5, 2, -(2**31), 9], [0, 5, 5, 5, 9], 12, False),
        ("bf16", [0, 70, 71, 2**31 - 1], [0, 0, 70, 71, 90], 90, True),
        ("f32", [1], [0, 1], 1, True),
    ],
)
def test_grouped_matmul_is_one_partition_with_its_chain(stream, dtype, ends, bounds, rows, is_transposed):
    net, groups = Net(stream), len(ends)
    graph, x, weights = net.graph, integers(rows, 64), integers(groups, 64, 72)
    bias, factors = integers(groups, 72), integers(rows, 72)
    # Every second number of their storage.
    offsets = graph.edge("s32", [groups], [2])
    net.tensors[offsets] = Tensor.from_numpy(stream, np.repeat(np.array(ends, np.int32), 2), usm=True)
    stack = net.input(weights.swapaxes(1, 2) if is_transposed else weights, dtype)
    inputs = net.input(x, dtype, None if is_transposed else (1, 0)), stack, offsets, net.input(bias, dtype)
    product = graph.add("grouped_matmul", *inputs, transpose_b=is_transposed)
    (result,) = net.run(graph.add("multiply", graph.add("relu", product), net.input(factors, dtype)))
    want = np.maximum(grouped(x, weights, bounds, bias), 0) * factors
    want[bounds[-1] :] = UNTOUCHED
    np.testing.assert_array_equal(result, want)
    assert len(net.partitions) == 1


@pytest.mark.parametrize("group", [64, 256])
def test_grouped_matmul_dequantizes_weights_as_it_reads_them(stream, group):
    net, bounds = Net(stream), [0, 2, 2, 7]
    x, weights, scales = integers(7, 256), integers(3, 128, 256), 2 ** integers(3, 128, 256 // group, bound=1)
    quantized = net.input(weights, "s8"), net.input(scales, "bf16")
    options = {"qtype": "per_group", "group_shape": [1, 1, group]}
    stack = net.graph.add("dynamic_dequantize", *quantized, to="bf16", **options)
    inputs = net.input(x, "bf16"), stack, net.input(np.array(bounds[1:]), "s32")
    (result,) = net.run(net.graph.add("grouped_matmul", *inputs, transpose_b=True))
    np.testing.assert_array_equal(result, grouped(x, (weights * scales.repeat(group, 2)).swapaxes(1, 2), bounds))
    assert net.partitions[0].scratch_bytes < weights.size


def test_a_choice_of_no_expert_gives_zeros(stream):
    net, ids = Net(stream), np.array([[1, -1], [3, 0], [7, -5], [1, 1]])
    graph, x, weights = net.graph, integers(4, 5), integers(3, 5, 6)
    ends, tokens, rows = outputs = [graph.edge("s32") for _ in range(3)]
    graph.add("route", net.input(ids, "s32"), to=outputs, groups=3)
    routed = graph.add("gather", net.input(x, "f32"), tokens)
    products = graph.add("grouped_matmul", routed, net.input(weights, "f32"), ends)
    (result,) = net.run(graph.add("gather", products, rows))
    want = np.einsum("ti,tkio->tko", x, weights[ids % 3]) * np.isin(ids, range(3))[..., None]
    np.testing.assert_array_equal(result, want)


def softmax(logits):
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("dtype", "tokens", "renormalize", "has_residual", "fuse"),
    [("bf16", 50, True, True, True), ("f16", 1, True, False, True), ("f32", 9, False, False, False)],
)
def test_the_layer_is_within_rounding_of_float64(stream, dtype, tokens, renormalize, has_residual, fuse):
    net, (experts, k, width, hidden) = Net(stream), (6, 2, 64, 72)
    # Every type holds these, and f32 their logits, so that rounding cannot change a choice.
    x, router = integers(tokens, width) / 4, integers(experts, width) / 8
    gate, up = integers(2, experts, hidden, width) / 8
    down = integers(experts, width, hidden) / 8
    edges = [net.input(each, dtype) for each in (x, router, gate, up, down)]
    residual = edges[0] if has_residual else None
    y = add_experts(net.graph, *edges, k, renormalize=renormalize, residual=residual)
    (result,) = net.run(y, fuse=fuse)

    x = x.astype(np.float64)
    ids = ranked(x @ router.T, k)
    shares = np.take_along_axis(softmax(x @ router.T), ids, -1)
    shares /= shares.sum(-1, keepdims=True) if renormalize else 1
    gated, lifted = (np.einsum("ti,tkoi->tko", x, each[ids]) for each in (gate, up))
    terms = (shares[..., None] * gated / (1 + np.exp(-gated)) * lifted)[:, :, None] * down[ids]
    want = terms.sum((1, 3)) + x * has_residual
    # On its way to the sum a term is rounded at most 8 times. In f32, the sum's own roundings count too.
    error = {"bf16": 8 * 2**-9, "f16": 8 * 2**-11, "f32": (8 + hidden) * 2**-24}[dtype]
    assert (abs(result - want) <= error * (abs(terms).sum((1, 3)) + abs(want))).all()


@pytest.mark.parametrize(
    ("kind", "inputs", "to", "attributes", "message"),
    [
        ("top_k", [("f32", 2, 5)], ["s32"], {"k": 0}, "k is 0, not 1 or more"),
        ("top_k", [("f32", 2, 5)], ["s32"], {"k": 6}, "k is 6, but the axis has only 5 values"),
        ("top_k", [("f32", 2, 0)], ["s32"], {}, "k is 1, but the axis has only 0 values"),
        ("top_k", [("f32", 2, 5)], ["s32"], {"axis": 2}, "axis"),
        ("top_k", [("f32", 2, 5)], ["f32"], {}, "output 0 is f32, not s32"),
        ("top_k", [("s32", 2, 5)], ["s32"], {}, "input 0 is s32"),
        ("top_k", [("f16", 2**31)], ["s32"], {}, r"cannot count 2\^31 values"),
        ("softmax", [("f32", 2, 5)], ["f32"], {"k": 1}, "has no attribute k"),
        ("route", [("s32", 4, 2)], ["s32"] * 3, {}, "groups is missing"),
        ("route", [("s32", 4, 2)], ["s32"] * 3, {"groups": 0}, "groups is 0, not 1 or more"),
        ("route", [("s32", 4, 2)], ["s32"] * 3, {"groups": 2**31}, r"under 2\^31 ids and groups"),
        ("route", [("s32", 8)], ["s32"] * 3, {"groups": 3}, "not tokens by choices"),
        ("route", [("s32", 4, 2)], ["s32"], {"groups": 3}, "1 outputs, not 3"),
        ("grouped_matmul", [("f32", 1, 4, 5), ("f32", 3, 5, 6), ("s32", 3)], ["f32"], {}, "must have 2 dims"),
        ("grouped_matmul", [("f32", 4, 5), ("f32", 5, 6), ("s32", 3)], ["f32"], {}, "must be a stack"),
        ("grouped_matmul", [("f32", 4, 5), ("f32", 3, 6, 5), ("s32", 3)], ["f32"], {}, "has rows of 5"),
        ("grouped_matmul", [("f32", 4, 5), ("f32", 3, 5, 6), ("s32", 4)], ["f32"], {}, "input 2 is"),
        ("grouped_matmul", [("f32", 4, 5), ("f32", 3, 5, 6), ("s32", 3), ("f32", 6)], ["f32"], {}, "input 3 is"),
    ],
)
def test_a_bad_op_is_refused_with_its_cause(stream, kind, inputs, to, attributes, message):
    graph = Graph(stream.engine)
    edges, outputs = [graph.edge(dtype, shape) for dtype, *shape in inputs], [graph.edge(dtype) for dtype in to]

    def compile():
        graph.add(kind, *edges, to=outputs, **attributes)
        graph.partitions()[0].compile()

    with pytest.raises(Error, match=message):
        compile()


def test_the_layer_needs_the_shape_of_its_router(stream):
    graph = Graph(stream.engine)
    with pytest.raises(ValueError, match="router has the shape None"):
        add_experts(graph, *(graph.edge("f32") for _ in range(5)), 2)


def test_a_log_of_the_layer_is_replayed_with_the_same_ops_and_kernels(python, tmp_path):
    program = """if True:
        from anydnn import Desc, Engine, Stream, Tensor
        from anydnn.graph import Graph, Program
        from anydnn.models.experts import add_experts

        stream = Stream(Engine())
        graph, shapes = Graph(stream.engine), [(9, 64), (6, 64), (6, 72, 64), (6, 72, 64), (6, 64, 72), (9, 64)]
        edges = [graph.edge("f32", shape) for shape in shapes[:-1]]
        edges.append(add_experts(graph, *edges, 2))
        tensors = [Tensor(stream, Desc(shape, "f32"), usm=True) for shape in shapes]
        for execution in Program(stream, graph).bind(dict(zip(edges, tensors))):
            execution()
    """

    def executions(finished):
        assert finished.returncode == 0, finished.stderr
        return set(re.findall(r",exec,gpu,partition,(ocl:[^,]*),.*? (op:.*),", finished.stdout))

    logged = python("-c", program, ONEDNN_VERBOSE=1)
    assert all(f" op:{kind}:" in logged.stdout for kind in ("top_k", "route", "grouped_matmul"))
    (log := tmp_path / "log").write_text(logged.stdout)
    assert executions(python("-m", "anydnn", "replay", log, ONEDNN_VERBOSE=1)) == executions(logged) != set()
