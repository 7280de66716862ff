"""A program whose kernels depend on more than its shapes. test_warm.py warms and replays its log."""

import ctypes

import numpy as np

from anydnn import Append, Attention, Attributes, Desc, Engine, Primitive, Stream, Tensor, lib, primitives

engine = Engine()
stream = Stream(engine)


def created(create, *arguments):
    handle = ctypes.c_void_p()
    assert create(ctypes.byref(handle), *arguments) == 0, lib.anydnn_last_error()
    return handle


def execute(primitive, **memories):
    entries = [
        (getattr(lib, f"DNNL_ARG_{name.upper()}"), getattr(it, "_as_parameter_", it)) for name, it in memories.items()
    ]
    array = (lib.dnnl_exec_arg_t * len(entries))(*entries)
    status = lib.dnnl_primitive_execute(created(lib.dnnl_primitive_create, primitive), stream, len(array), array)
    assert status == 0, lib.anydnn_last_error()
    stream.wait()


def ones(*shape, dtype=np.float32):
    return Tensor.from_numpy(stream, np.ones(shape, dtype), usm=True)


def dims(*values):
    return (ctypes.c_int64 * lib.DNNL_MAX_NDIMS)(*values)


def chosen_layouts_with_a_scratchpad():
    attributes = Attributes().then_eltwise("relu")
    assert lib.dnnl_primitive_attr_set_scratchpad_mode(attributes, lib.dnnl_scratchpad_mode_user) == 0
    assert lib.dnnl_primitive_attr_set_deterministic(attributes, True) == 0
    src, weights, dst = (Desc(shape, "f32", "any") for shape in [(1, 4, 6, 6), (8, 4, 3, 3), (1, 8, 4, 4)])
    convolution = primitives.convolution(engine, src, weights, None, dst, attributes=attributes)
    scratchpad = Tensor(stream, Desc([1 << 22], "u8"))
    tensors = {name: Tensor(stream, convolution.desc(name)) for name in ("src", "weights", "dst")}
    execute(convolution, **tensors, scratchpad=scratchpad)


def run_time_dims():
    desc = Desc((lib.DNNL_RUNTIME_DIM_VAL, 8), "f32")
    execute(
        primitives.matmul(engine, desc, Desc((8, 8), "f32"), None, desc),
        src=ones(1, 8),
        weights=ones(8, 8),
        dst=ones(1, 8),
    )
    columns = Desc((lib.DNNL_RUNTIME_DIM_VAL, 8), "f16")
    reorder = Primitive(lib.dnnl_reorder_primitive_desc_create, desc, engine, columns, engine, None)
    execute(reorder, src=ones(3, 8), dst=Tensor(stream, Desc((3, 8), "f16")))


def an_unaligned_pointer_and_an_offset():
    room, dst = ones(64), ones(4, 8)
    usm = (engine, lib.dnnl_ocl_interop_usm)
    src = created(lib.dnnl_ocl_interop_memory_create, dst.desc, *usm, room.address + 4)
    execute(primitives.eltwise(engine, "relu", dst.desc, dst.desc), src=src, dst=dst)
    part = created(lib.dnnl_memory_desc_create_submemory, Desc((4, 16), "f32"), dims(4, 8), dims(0, 3))
    reorder = Primitive(lib.dnnl_reorder_primitive_desc_create, part, engine, dst.desc, engine, None)
    execute(reorder, src=created(lib.dnnl_ocl_interop_memory_create, part, *usm, room.address), dst=dst)


def scales_of_a_sum():
    x, y = ones(4, 8), ones(4, 8)
    primitives.sum(engine, [x.desc, x.desc], y.desc, scales=[1, 0.5]).bind(stream, input_0=x, input_1=x, dst=y)()
    stream.wait()


def a_host_scalar_on_the_cpu_engine():
    a, c = np.ones((2, 2), np.float32), np.ones((2, 2), np.float32)
    a_at, c_at = (each.ctypes.data_as(ctypes.POINTER(ctypes.c_float)) for each in (a, c))
    assert lib.dnnl_sgemm(b"N", b"N", 2, 2, 2, 0.5, a_at, 2, a_at, 2, 0, c_at, 2) == 0


def partitions():
    cache, query, result = ones(4, 16, 1, 8), ones(1, 1, 2, 8), ones(1, 1, 2, 8)
    table, slots, rows = ones(1, 2, dtype=np.int32), ones(1, dtype=np.int32), ones(1, 1, 8)
    Append(engine, cache.desc, tokens=1).bind(stream, cache, slots, rows)()
    attention = Attention(engine, (1, 1, 2, 8), (1, 1, 32, 8), "f32", causal=True, pages=(4, 16))
    attention.bind(stream, query, cache, cache, result, block_table=table)()
    stream.wait()


if __name__ == "__main__":
    chosen_layouts_with_a_scratchpad()
    run_time_dims()
    an_unaligned_pointer_and_an_offset()
    scales_of_a_sum()
    a_host_scalar_on_the_cpu_engine()
    partitions()
