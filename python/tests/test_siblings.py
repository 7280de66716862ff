"""Products of many rows that share their source. An H100 makes them in one launch."""

import os
import re
from itertools import pairwise

import numpy as np
import pytest
from nets import UNTOUCHED, Net, integers

from anydnn import numpy_dtype


@pytest.fixture
def run(stream, logged):
    """Runs a net, and checks how its products were joined, if at all."""

    def run(net, *outputs, joined_as=("twins",)):
        results, log = logged(lambda: net.run(*outputs))
        wanted = joined_as if stream.engine.kernel_tier == "hopper" else ()
        assert set(re.findall(":(twins|siblings)", log)) == set(wanted)
        return results

    return run


def assert_all_are_siblings(stream, log):
    if stream.engine.kernel_tier == "hopper":
        (names,) = re.findall(r",partition,ocl:([^,]*)", log)
        assert all(name.endswith(os.environ.get("ANYDNN_KERNEL", ":siblings")) for name in names.split("+"))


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
    ("dtype", "rows", "columns", "depth", "order"),
    [
        ("f16", 130, (200, 136), 72, None),
        ("bf16", 17, (520, 72, 8), 136, None),
        ("f16", 300, (448, 64, 136), 200, (1, 0)),
        ("bf16", 600, (8, 264, 1000), 64, None),
        # Several waves of tiles on an H100.
        ("f16", 1792, (4096, 1024, 1024), 200, None),
    ],
)
def test_queries_keys_and_values_of_which_some_have_a_bias(stream, logged, dtype, rows, columns, depth, order):
    net, x = Net(stream), integers(rows, depth)
    weights, biases = (
        np.split(each, np.cumsum(columns)[:-1]) for each in (integers(sum(columns), depth), integers(sum(columns)))
    )
    source, biases[1] = net.input(x, dtype), np.zeros_like(biases[1])
    products = [
        product(net, source, matrix, dtype, *([net.input(bias, dtype)] if bias.any() else []), order=order)
        for matrix, bias in zip(weights, biases, strict=True)
    ]
    results, log = logged(lambda: net.run(*products))
    for result, matrix, bias in zip(results, weights, biases, strict=True):
        np.testing.assert_array_equal(result, rounded(x @ matrix.T + bias, dtype))
    assert_all_are_siblings(stream, log)


@pytest.mark.parametrize("tile", ["64x48:pingpong", "128x192", "192x192", "256x176"])
def test_tiles_that_end_past_a_product_or_lie_across_two(stream, python, tile):
    if stream.engine.kernel_tier != "hopper":
        pytest.skip("it needs Hopper's kernels")
    # Weights in the other order have only blocks of 64. A large problem would stay apart rather than take a poor tile.
    finished = python(
        "-m", "pytest", __file__, "-k", "queries_keys and None and not 1792", ANYDNN_KERNEL=f"hopper:{tile}:siblings"
    )
    assert finished.returncode == 0, finished.stdout


@pytest.mark.parametrize(("dtype", "order"), [("f16", (1, 0)), ("f32", None)])
def test_a_product_of_another_order_or_result_type_stays_apart(stream, run, dtype, order):
    net, x, weights = Net(stream), integers(130, 72), integers(2, 200, 72)
    source, other = net.input(x, "f16"), net.input(weights[1], "f16", order)
    products = (
        product(net, source, weights[0], "f16"),
        net.graph.add("matmul", source, other, to=dtype, transpose_b=True),
    )
    np.testing.assert_array_equal(run(net, *products, joined_as=()), x @ weights.swapaxes(1, 2))


def test_five_products_are_three_and_two(stream, logged):
    net, x, weights = Net(stream), integers(40, 64), integers(5, 80, 64)
    source = net.input(x, "f16")
    products = [product(net, source, each, "f16") for each in weights]
    results, log = logged(lambda: net.run(*products))
    np.testing.assert_array_equal(results, x @ weights.swapaxes(1, 2))
    assert_all_are_siblings(stream, log)


def test_grouped_products_of_other_widths(stream, run):
    net, bounds, x = Net(stream), [0, 0, 70, 71, 200], integers(210, 64)
    source, ends = net.input(x, "f16"), net.input(np.array(bounds[1:]), "s32")
    stacks = [integers(4, columns, 64) for columns in (136, 72, 200)]
    products = [product(net, source, stack, "f16", ends, kind="grouped_matmul") for stack in stacks]
    for result, stack in zip(run(net, *products, joined_as=["siblings"]), stacks, strict=True):
        wanted = [x[begin:end] @ matrix.T for matrix, (begin, end) in zip(stack, pairwise(bounds), strict=True)]
        np.testing.assert_array_equal(result[: bounds[-1]], np.concatenate(wanted))
        assert (result[bounds[-1] :] == UNTOUCHED).all()


def test_a_gate_keeps_its_rows_beside_a_product_of_fewer(stream, run):
    net, x, weights = Net(stream), integers(30, 64), integers(2, 1, 72, 64)
    source, ends = net.input(x, "f16"), [net.input(np.array([end]), "s32") for end in (30, 10)]
    gate, up = (
        product(net, source, *each, kind="grouped_matmul") for each in zip(weights, ["f16"] * 2, ends, strict=True)
    )
    opened = net.graph.add("relu", gate, to="f16")
    net.graph.add("multiply", opened, up)
    (result,) = run(net, net.graph.add("concat", opened, opened, to="f16", axis=0), joined_as=())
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
    (result,) = run(net, gated(net, gate, up), joined_as=() if has_own_ends else ["twins"])
    gate, up = (
        np.concatenate(
            [x[begin:end] @ stack[group].T + bias[group] for group, (begin, end) in enumerate(pairwise(own))]
        )
        for stack, bias, own in zip(weights, biases, each_bounds, strict=True)
    )
    np.testing.assert_array_equal(result[: bounds[-1]], np.maximum(rounded(gate, "bf16"), 0) * rounded(up, "bf16"))
    assert (result[bounds[-1] :] == UNTOUCHED).all()
