"""The grouped matmul. Small integers make every sum exact."""

import ctypes
from itertools import pairwise

import numpy as np
import pytest

from anydnn import Attributes, Desc, Engine, Error, Grouped, Stream, Tensor, lib, primitives
from anydnn._command.replay import replay

TOTAL, K, N, GROUPS = 12, 5, 6, 4
UNTOUCHED = 99
# Each is given to the same primitive, with the bounds that it stands for.
OFFSETS = [
    ([3, 3, 10, 12], [0, 3, 3, 10, 12]),
    ([0, 1, 7, 7], [0, 0, 1, 7, 7]),
    ([0, 0, 0, 0], [0, 0, 0, 0, 0]),
    ([5, 2, -(2**31), 9], [0, 5, 5, 5, 9]),
    ([-1, 4, 2**31 - 1, 6], [0, 0, 4, 12, 12]),
]


def draw(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


def f32(*shape):
    return Desc(shape, "f32")


def rows(width, groups=GROUPS):
    return Desc.grouped((TOTAL, width), "f32", groups)


def columns(height):
    return Desc.grouped((height, TOTAL), "f32", GROUPS, axis=1)


@pytest.mark.parametrize(("kind", "usm"), [("gpu", False), ("gpu", True), ("cpu", False)])
def test_each_execution_reads_the_offsets(kind, usm):
    stream = Stream(engine := Engine(kind))
    arrays = draw(TOTAL, K), draw(GROUPS, K, N), draw(GROUPS, N), draw(GROUPS, 1), draw(TOTAL, N)
    x, weights, bias, factors, gradient = arrays
    src, wei, bia, factor, dst, ends, diff_dst, diff_weights = (
        Tensor.from_numpy(stream, each, usm=usm)
        for each in (x, weights, bias, factors, gradient, np.zeros(GROUPS, np.int32), gradient, weights)
    )
    attributes = Attributes().then_eltwise("relu").then_binary("mul", factor.desc)
    forward = primitives.matmul(engine, rows(K), wei.desc, bia.desc, rows(N), attributes=attributes).bind(
        stream, src=Grouped(src, ends), weights=wei, bias=bia, post_op_1=factor, dst=Grouped(dst, ends)
    )
    backward = primitives.matmul(engine, columns(K), rows(N), None, diff_weights.desc).bind(
        stream, src=Grouped(src, ends, transposed=True), weights=Grouped(diff_dst, ends), dst=diff_weights
    )
    for offsets, bounds in OFFSETS:
        ends.write(np.array(offsets, np.int32))
        dst.write(want := np.full((TOTAL, N), UNTOUCHED, np.float32))
        forward()
        backward()
        parts = [slice(*pair) for pair in pairwise(bounds)]
        for group, part in enumerate(parts):
            want[part] = np.maximum(x[part] @ weights[group] + bias[group], 0) * factors[group]
        np.testing.assert_array_equal(dst.numpy(), want, str(offsets))
        np.testing.assert_array_equal(diff_weights.numpy(), [x[part].T @ gradient[part] for part in parts])


def test_the_hint_is_accepted_and_not_trusted(stream):
    x, weights = draw(TOTAL, K), draw(1, K, N)
    src, wei, ends = (Tensor.from_numpy(stream, each) for each in (x, weights, np.int32([TOTAL])))
    dst = Tensor(stream, f32(TOTAL, N))
    matmul = primitives.matmul(stream.engine, rows(K, 1), wei.desc, None, rows(N, 1))
    desc, hint, primitive = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    assert not lib.dnnl_memory_desc_create_host_scalar(desc, lib.dnnl_s32)
    assert not lib.dnnl_memory_create_host_scalar(hint, desc, ctypes.byref(ctypes.c_int32(1)))
    assert not lib.dnnl_primitive_create(primitive, matmul)
    memories = {lib.DNNL_ARG_SRC: Grouped(src, ends), lib.DNNL_ARG_WEIGHTS: wei, lib.DNNL_ARG_DST: Grouped(dst, ends)}
    entries = [(key, each._as_parameter_) for key, each in memories.items()] + [
        (lib.DNNL_ARG_HINT_MAX_GROUP_SIZE, hint)
    ]
    assert not lib.dnnl_primitive_execute(primitive, stream, len(entries), (lib.dnnl_exec_arg_t * 4)(*entries))
    np.testing.assert_array_equal(dst.numpy(), x @ weights[0])
    lib.dnnl_primitive_destroy(primitive), lib.dnnl_memory_destroy(hint), lib.dnnl_memory_desc_destroy(desc)


def test_a_descriptor_answers_queries_and_comes_back_from_its_blob():
    desc = Desc.grouped((6, 10), "u4", 3, axis=1)
    assert [lib.dnnl_memory_desc_get_size_v2(desc, buffer) for buffer in range(2)] == [30, 12]
    for query, index, kind, want in [
        (lib.dnnl_query_format_kind, 0, ctypes.c_int, lib.dnnl_format_kind_sparse),
        (lib.dnnl_query_sparse_encoding, 0, ctypes.c_int, 4),
        (lib.dnnl_query_nnz_s64, 0, ctypes.c_int64, 60),
        (lib.dnnl_query_num_handles_s32, 0, ctypes.c_int, 2),
        (lib.dnnl_query_data_type, 1, ctypes.c_int, lib.dnnl_s32),
    ]:
        assert not lib.dnnl_memory_desc_query_v2(desc, query, index, ctypes.byref(answer := kind()))
        assert answer.value == want
    assert lib.dnnl_sparse_encoding2str(lib.dnnl_grouped) == b"grouped"
    assert desc not in (Desc.grouped((6, 10), "u4", 3), Desc.grouped((6, 10), "u4", 2, axis=1), Desc((6, 10), "u4"))
    size, opened = ctypes.c_size_t(), ctypes.c_void_p()
    assert not lib.dnnl_memory_desc_get_blob(None, size, desc)
    blob = (ctypes.c_uint8 * size.value)()
    assert not lib.dnnl_memory_desc_get_blob(blob, size, desc)
    assert not lib.dnnl_memory_desc_create_with_blob(opened, blob)
    assert lib.dnnl_memory_desc_equal(opened, desc)
    lib.dnnl_memory_desc_destroy(opened)


def test_a_refusal_has_its_status_and_names_its_cause(stream):
    def matmul(src, weights, dst, bias=None, attributes=None):
        return lambda: primitives.matmul(stream.engine, src, weights, bias, dst, attributes=attributes)

    def with_offsets(dtype):
        dims = (ctypes.c_int64 * lib.DNNL_MAX_NDIMS)(2, 2)
        create = lib.dnnl_memory_desc_create_with_grouped_encoding
        return create(ctypes.c_void_p(), 2, dims, lib.dnnl_f32, 0, 2, dtype)

    invalid, unimplemented, stack = lib.dnnl_invalid_arguments, lib.dnnl_unimplemented, f32(GROUPS, K, N)
    assert with_offsets(lib.dnnl_s8) == invalid
    relu, by_other_groups = Attributes().then_eltwise("relu"), Attributes().then_binary("mul", rows(N, 2))
    for call, status, cause in [
        (lambda: Desc.grouped((2, 2, 2), "f32", 2), unimplemented, "2 dims, not 3"),
        (lambda: Desc.grouped((0, 2), "f32", 2), invalid, "positive"),
        (lambda: Desc.grouped((lib.DNNL_RUNTIME_DIM_VAL, 2), "f32", 2), invalid, "known"),
        (lambda: Desc.grouped((2, 2), "f32", 0), invalid, "group_count"),
        (lambda: Desc.grouped((2, 2), "f32", 2**62), invalid, "overflows"),
        (lambda: Desc.grouped((2, 2), "f32", 2, axis=2), invalid, "variable_dim_idx"),
        (lambda: Desc.grouped((2, 2), "f32", 2, axis=-1), invalid, "variable_dim_idx"),
        (matmul(rows(K), stack, f32(TOTAL, N)), unimplemented, "a grouped matmul has"),
        (matmul(rows(K), f32(K, N), rows(N)), unimplemented, "a grouped matmul has"),
        (matmul(rows(K), f32(3, K, N), rows(N)), invalid, "WEIGHTS has 3 groups"),
        (matmul(rows(K), stack, rows(N, 2)), invalid, "DST has 2 groups"),
        (matmul(rows(K + 1), stack, rows(N)), invalid, "must be equal"),
        (matmul(rows(K), stack, rows(N), f32(1, N)), invalid, "BIAS"),
        (matmul(rows(K), stack, rows(N), None, by_other_groups), unimplemented, "not grouped as"),
        (matmul(columns(K), rows(N), stack, f32(GROUPS, N)), unimplemented, "no bias"),
        (matmul(columns(K), rows(N), stack, None, relu), unimplemented, "post-op"),
        (lambda: primitives.eltwise(stream.engine, "relu", rows(K), rows(K)), unimplemented, "grouped encoding"),
    ]:
        with pytest.raises(Error, match=cause) as refusal:
            call()
        assert refusal.value.status == status, cause


def test_grouped_takes_only_a_matrix_and_its_offsets(stream):
    values, ends = Tensor(stream, f32(TOTAL, K)), Tensor(stream, Desc([GROUPS], "s32"))
    for given, cause in [
        ((Tensor(stream, Desc((TOTAL, K), "f32", "ba")), ends), "row-major"),
        ((values, Tensor(stream, Desc([GROUPS], "s64"))), "s32"),
        ((values, Tensor(stream, ends.desc, usm=True)), "usm"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Grouped(*given)


def test_a_log_names_the_groups_and_replays(python, capsys, tmp_path):
    test = f"{__file__}::test_each_execution_reads_the_offsets[gpu-False]"
    log = python("-m", "pytest", "-qs", "-pno:cacheprovider", test, ONEDNN_VERBOSE=1).stdout
    assert "src:f32::sparse:grouped:0:4::f0" in log
    assert "src:f32::sparse:grouped:1:4::f0" in log
    (tmp_path / "log").write_text(log)
    assert replay(str(tmp_path / "log"), 0), capsys.readouterr().err
