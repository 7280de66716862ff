"""Two products of many rows that share their source. An H100 makes them in one launch."""

import re
from itertools import pairwise

import numpy as np
import pytest
from nets import UNTOUCHED, Net, integers

from anydnn import numpy_dtype


@pytest.fixture
def run(stream, logged):
    """Runs a net, and checks whether its products were twins."""

    def run(net, *outputs, are_twins=True):
        results, log = logged(lambda: net.run(*outputs))
        assert (":twins" in log) == (are_twins and stream.engine.kernel_tier == "hopper")
        return results

    return run


def rounded(values, dtype):
    return values.astype(numpy_dtype(dtype)).astype(np.float32)


def product(net, x, weights, dtype, *more, kind="matmul", order=None):
    stored = net.input(weights, dtype, order)
    return net.graph.add(kind, x, stored, *more, to=dtype, transpose_b=True)


def gated(net, gate, up):
    return net.graph.add("multiply", net.graph.add("relu", gate, to=gate.dtype), up, to="f32")


@pytest.mark.parametrize(
    ("dtype", "rows", "columns", "depth", "order"),
    [("bf16", 17, 72, 136, None), ("f16", 150, 200, 64, (1, 0)), ("bf16", 300, 448, 200, None)],
)
def test_a_gate_and_its_values(stream, run, dtype, rows, columns, depth, order):
    net, x, weights = Net(stream), integers(rows, depth, bound=9), integers(2, columns, depth, bound=9)
    source = net.input(x, dtype)
    (result,) = run(net, gated(net, *(product(net, source, each, dtype, order=order) for each in weights)))
    gate, up = rounded(x @ weights.swapaxes(1, 2), dtype)
    np.testing.assert_array_equal(result, np.maximum(gate, 0) * up)


def test_a_gate_that_is_an_output_too(stream, run):
    net, x, weights = Net(stream), integers(70, 64), integers(2, 136, 64)
    source = net.input(x, "bf16")
    gate, up = (product(net, source, each, "bf16") for each in weights)
    net.graph.add("concat", gate, gate, to="bf16", axis=0)
    results = run(net, gate, net.graph.add("subtract", gate, up, to="bf16"))
    gate, up = rounded(x @ weights.swapaxes(1, 2), "bf16")
    np.testing.assert_array_equal(results, [gate, rounded(gate - up, "bf16")])


@pytest.mark.parametrize(
    ("second", "order", "are_twins"), [(200, None, True), (136, None, False), (200, (1, 0), False)]
)
def test_keys_and_values_with_their_biases(stream, run, second, order, are_twins):
    net, x, weights, biases = Net(stream), integers(130, 72), integers(2, 200, 72), integers(2, 200)
    source = net.input(x, "f16")
    keys = product(net, source, weights[0], "f16", net.input(biases[0], "f16"))
    values = product(net, source, weights[1, :second], "f16", net.input(biases[1, :second], "f16"), order=order)
    keys, values = run(net, keys, values, are_twins=are_twins)
    wanted = x @ weights.swapaxes(1, 2) + biases[:, None]
    np.testing.assert_array_equal(keys, wanted[0])
    np.testing.assert_array_equal(values, wanted[1, :, :second])


def test_four_products_are_two_pairs(stream, logged):
    net, x, weights = Net(stream), integers(40, 64), integers(4, 80, 64)
    source = net.input(x, "f16")
    products = [product(net, source, each, "f16") for each in weights]
    results, log = logged(lambda: net.run(*products))
    np.testing.assert_array_equal(results, x @ weights.swapaxes(1, 2))
    if stream.engine.kernel_tier == "hopper":
        (names,) = re.findall(r",partition,ocl:([^,]*)", log)
        assert all(name.endswith(":twins") for name in names.split("+"))


def test_a_gate_keeps_its_rows_beside_a_product_of_fewer(stream, run):
    net, x, weights = Net(stream), integers(30, 64), integers(2, 1, 72, 64)
    source, ends = net.input(x, "f16"), [net.input(np.array([end]), "s32") for end in (30, 10)]
    gate, up = (
        product(net, source, *each, kind="grouped_matmul") for each in zip(weights, ["f16"] * 2, ends, strict=True)
    )
    opened = net.graph.add("relu", gate, to="f16")
    net.graph.add("multiply", opened, up)
    (result,) = run(net, net.graph.add("concat", opened, opened, to="f16", axis=0), are_twins=False)
    np.testing.assert_array_equal(result[:30], np.maximum(x @ weights[0, 0].T, 0))


@pytest.mark.parametrize(
    ("bounds", "rows", "has_own_ends"),
    [([0, 0, 70, 71, 200], 210, False), ([0, 2, 3], 3, False), ([0, 40], 40, False), ([0, 9, 30], 30, True)],
)
def test_gates_of_experts(stream, run, bounds, rows, has_own_ends):
    net, groups = Net(stream), len(bounds) - 1
    x, weights, biases = integers(rows, 64), integers(2, groups, 136, 64), integers(2, groups, 136)
    source, ends = net.input(x, "bf16"), [net.input(np.array(bounds[1:]), "s32")] * 2
    each_bounds = [bounds, [0, 20, 30] if has_own_ends else bounds]
    if has_own_ends:
        ends[1] = net.input(np.array(each_bounds[1][1:]), "s32")
    inputs = zip(weights, ends, [net.input(each, "bf16") for each in biases], strict=True)
    gate, up = (product(net, source, stack, "bf16", *more, kind="grouped_matmul") for stack, *more in inputs)
    (result,) = run(net, gated(net, gate, up), are_twins=not has_own_ends)
    gate, up = (
        np.concatenate(
            [x[begin:end] @ stack[group].T + bias[group] for group, (begin, end) in enumerate(pairwise(own))]
        )
        for stack, bias, own in zip(weights, biases, each_bounds, strict=True)
    )
    np.testing.assert_array_equal(result[: bounds[-1]], np.maximum(rounded(gate, "bf16"), 0) * rounded(up, "bf16"))
    assert (result[bounds[-1] :] == UNTOUCHED).all()
