"""Calls every exported function with plausible arguments, then with each corrupted, then with several.

The calls are made by a child, which is this file as a program, so that a crash or a hang names its call.
"""

import ctypes as c
import random
import re
import resource
import signal
import sys
from functools import cache, partial

import pytest

from anydnn import Attributes, Desc, Engine, Error, Primitive, Stream, graph, lib
from anydnn._declarations import ENUMS, FUNCTIONS
from anydnn._handle import Handle
from anydnn._memory import Memory

SHAPE, ROOM, MAX = (2, 2, 2, 2), 64, 2**63 - 1
INTS = [-(2**31), -2, -1, 0, 1, 13, 2**31 - 1]
DIMS = [-MAX - 1, -MAX, -2, -1, 0, 2**31, 2**32, 2**62, MAX]
SIZES = [0, 13, 2**32, MAX, 2**64 - 1]
FLOATS = [-1.0, 0.0, 1e38, float("inf"), float("nan")]
SHAPES = [(2,), (1,) * 12, (2, 0, 2, 2), (-MAX - 1,) * 4, (2**14,) * 4]
SHAPES += [(*SHAPE[:axis], size, *SHAPE[axis + 1 :]) for axis in (0, 1, 3) for size in (2**32, 2**57)]
SHAPES += [(0, 2, MAX, MAX), (MAX, MAX, 0, 2)]
LAYOUTS = [("ndims", -2), ("ndims", -1), ("ndims", 13), ("data_type", 999), ("layout_type", 999), ("property", 999)]

# Plausible values, by a pattern for "function parameter". The first match holds, and None is a null pointer.
NUMBERS = {
    r"(primitive_desc|memory_desc)_query\w* what": "query_ndims_s32",
    r"backward.* prop_kind": "backward",
    r" prop_kind": "forward_training",
    r"deconv.* alg_kind": "deconvolution_direct",
    r"conv.* alg_kind": "convolution_direct",
    r"binary.* alg_kind": "binary_add",
    r"lrn.* alg_kind": "lrn_across_channels",
    r"pooling.* alg_kind": "pooling_avg_include_padding",
    r"reduction.* alg_kind": "reduction_sum",
    r"resampling.* alg_kind": "resampling_linear",
    r"softmax.* alg_kind": "softmax_accurate",
    r" direction": "unidirectional_left2right",
    r" (alg_kind|activation)": "eltwise_relu",
    r"seed_dt": "s64",
    r"(_dt|zero_points\w* data_type|reductions data_type)$": "s32",
    r"(data_type|dtype)$": "f32",
    r"(scales|points|reductions)\w* mask": 15,
    r"group_ndims": 2,
    r"qmode": "quantization_mode_static_sazp",
    r"padding_l_size": 0,
    r"(csr|coo|grouped)_encoding ndims": 2,
    r"group_count": 2,
    r" tag": "abcd",
    r" ltype": "graph_layout_type_strided",
    r"op_create kind": "graph_op_relu",
    r"engine_kind$| ekind|eng_kind|(engine|graph_graph)\w* kind": "gpu",
    r"usm\w* kind": 1,
    r"attr_f32 name": "graph_op_attr_alpha",
    r"attr_bool name": "graph_op_attr_keep_dims",
    r"attr_s64 name": "graph_op_attr_axes",
    r"attr_str name": "graph_op_attr_data_format",
    r"data_kind": "profiling_data_kind_time",
    r" trans": b"N",
    r" offsetc": b"F",
    r" (ndims|size|pattern_size)$": 4,
    r" (M|N|K|ld.|n|nargs|groups|group_size|nnz)$": 2,
    r"_size$|axis$|_num$| num|_len$| (arg|count|nhandles|policy|capacity|max_concurrency)$|stream_create flags": 1,
    r"": 0,
}
ARRAYS = {
    r"with_strides strides": (8, 4, 2, 1),
    r" permutation": (0, 1, 2, 3),
    r" (dims|kernel|group_dims)$": (2,) * ROOM,
    r" (strides|padding_r|factors|scales|value)$": (1,) * ROOM,
    r" (offsets|dilates|dilation|padding_l)$": (),
}
DESCS = {
    r"host_scalar ": "scalar",
    r"(bias|stat|src2)_desc|concat\w* dst_desc": None,
    r"(src|dst)_iter|peephole|projection": None,
    r"(src|dst)_layer": (2, 2, 2),
    r"attention_desc": (2, 2, 1),
    r"vanilla.*weights": (1, 1, 2, 1, 2),
    r"gru.*weights": (1, 1, 2, 3, 2),
    r"lstm.*weights": (1, 1, 2, 4, 2),
    r"inner_product.*dst_desc": (2, 2),
    r"reduction\w* dst_desc": (2, 2, 1, 1),
    r"": SHAPE,
}
WINDOW = {"strides": [1, 1], "pads_begin": [0, 0], "pads_end": [1, 1]}
FILTER, POOL = WINDOW | {"dilations": [1, 1], "groups": 1}, WINDOW | {"kernel": [2, 2]}
# The Graph API's ops that compute with integer attributes: how many inputs each has, and plausible attributes.
OPS = {
    "convolution": (2, FILTER),
    "convolution_backward_data": (2, FILTER | {"dst_shape": SHAPE, "output_padding": [0, 0]}),
    "convolution_backward_weights": (2, FILTER | {"weights_shape": SHAPE}),
    "conv_transpose": (2, FILTER | {"output_padding": [0, 0]}),
    "conv_transpose_backward_data": (2, FILTER),
    "conv_transpose_backward_weights": (2, FILTER | {"weights_shape": SHAPE}),
    "max_pool": (1, POOL | {"dilations": [1, 1], "rounding_type": "ceil"}),
    "max_pool_backward": (2, POOL),
    "avg_pool": (1, POOL | {"exclude_pad": False, "auto_pad": "SAME_UPPER"}),
    "avg_pool_backward": (1, POOL | {"exclude_pad": True, "src_shape": SHAPE}),
    "interpolate": (1, {"mode": "linear", "sizes": [2, 2]}),
    "concat": (2, {"axis": 1}),
    "softmax": (1, {"axis": 1}),
    "reduce_sum": (1, {"axes": [1, 2]}),
    "group_norm": (1, {"groups": 2, "keep_stats": False, "use_affine": False}),
    "rms_norm": (1, {"begin_norm_axis": 1}),
    "static_reshape": (1, {"shape": [4, -1], "special_zero": True}),
    "static_transpose": (1, {"order": [3, 2, 1, 0]}),
    "matmul": (2, {}),
    "add": (2, {}),
}


def lookup(table, key):
    return next((value for pattern, value in table.items() if re.search(pattern, key)), None)


def made(arguments):
    return [each() if callable(each) else each for each in arguments]


def array(kind, values=()):
    values = [getattr(each, "_as_parameter_", each) for each in values]
    return (kind * ROOM)(*values)


def handle(kind, *arguments, create="create"):
    return Handle(getattr(lib, f"dnnl_{kind}_{create}"), getattr(lib, f"dnnl_{kind}_destroy"), *arguments)


def output(function, *arguments):
    result = c.c_void_p()
    assert function(*arguments, result) == 0
    return result


@cache
def desc(shape, layout=None):
    if shape == "scalar":
        return handle("memory_desc", lib.dnnl_f32, create="create_host_scalar")
    try:
        return shape and Desc(shape, "f32", layout)
    except Error:
        return None


def logical(tensor_id=0, dims=SHAPE, strides=(8, 4, 2, 1), **fields):
    tensor = graph.Edge(tensor_id, "f32", SHAPE)._logical()
    tensor.dims[:4], tensor.layout.strides[:4] = dims, strides
    for name, value in fields.items():
        setattr(tensor, name, value)
    return tensor


class World:
    """Valid objects, by the C type's name. Those that a call may change are made anew each time."""

    def __init__(self, seed, scale):
        self.rng, self.scale = random.Random(seed), scale
        self.gpu, self.relu = Engine(), (lib.dnnl_forward_training, lib.dnnl_eltwise_relu, *[desc(SHAPE)] * 2, 0, 0)
        self.queue, self.cpu, self.other = Stream(self.gpu, profiling=True), Engine("cpu"), Engine()
        self.storage = [Memory(self.gpu, desc((4096,)), usm=True) for _ in range(2)]
        self.tensors = [handle("graph_tensor", logical(i), self.gpu, self.storage[i].address) for i in range(2)]
        self.primitive(), self.graph_compiled_partition()

    def engine(self):
        return self.gpu

    def stream(self):
        return self.queue

    def cl_device_id(self):
        return output(lib.dnnl_ocl_interop_get_device, self.gpu)

    def cl_context(self):
        return output(lib.dnnl_ocl_interop_engine_get_context, self.gpu)

    def cl_command_queue(self):
        return output(lib.dnnl_ocl_interop_stream_get_command_queue, self.queue)

    def memory(self):
        return Memory(self.gpu, desc(SHAPE))

    def primitive_attr(self):
        return Attributes()

    def post_ops(self):
        return Attributes().then_sum()._post_ops

    def primitive_desc(self, engine=None):
        return Primitive(lib.dnnl_eltwise_forward_primitive_desc_create, engine or self.gpu, *self.relu, None)

    def primitive(self):
        return handle("primitive", self.primitive_desc())

    def graph_allocator(self):
        return handle("graph_allocator", None, None)

    def graph_tensor(self):
        return handle("graph_tensor", logical(), self.gpu, self.storage[0].address)

    def graph_op(self):
        op = handle("graph_op", 9, lib.dnnl_graph_op_relu, b"relu")
        lib.dnnl_graph_op_add_input(op, logical(0)), lib.dnnl_graph_op_add_output(op, logical(1))
        return op

    def graph_graph(self, is_divided=False):
        whole = graph.Graph(self.gpu)
        whole.add("relu", graph.Edge(7, "f32", SHAPE))
        if is_divided:
            whole.partitions()
        return whole

    def graph_partition(self):
        return handle("graph_partition", self.graph_op(), lib.dnnl_gpu, create="create_with_op")

    def graph_compiled_partition(self):
        partition = self.graph_partition()
        compiled, ports = handle("graph_compiled_partition", partition), [c.pointer(logical(i)) for i in range(2)]
        assert lib.dnnl_graph_partition_compile(partition, compiled, 1, ports[0], 1, ports[1], self.gpu) == 0
        return compiled

    def misfits(self, base):
        """Live objects that a call may not expect: of another engine or kind, or at another stage of their life."""
        cpu, memory = self.cpu, partial(Memory, self.gpu)
        sparse = partial(handle, "memory_desc", 2, array(c.c_int64, [2, 2]), lib.dnnl_f32, 3, lib.dnnl_s32)
        wildcard = partial(handle, "graph_op", 9, lib.dnnl_graph_op_wildcard, b"")
        scalar = logical(ndims=0, property=lib.dnnl_graph_tensor_property_host_scalar)
        return {
            "engine": {"cpu": cpu, "another": self.other},
            "stream": {"cpu": partial(Stream, cpu), "another engine's": partial(Stream, self.other)},
            "memory": {
                "cpu": partial(Memory, cpu, desc(SHAPE)),
                "usm": partial(memory, desc(SHAPE), usm=True),
                "small": partial(memory, desc((1,))),
                "empty": partial(memory, desc((2, 0))),
                "without storage": partial(memory, desc(SHAPE), 0),
                "scalar": self.host_scalar,
                "sparse": lambda: handle(
                    "memory", sparse(create="create_with_coo_encoding"), cpu, 3, array(c.c_void_p), create="create_v2"
                ),
            },
            "post_ops": {"empty": partial(handle, "post_ops")},
            "primitive_desc": {"cpu": partial(self.primitive_desc, cpu)},
            "primitive": {"cpu": lambda: handle("primitive", self.primitive_desc(cpu))},
            "graph_op": {"bare": partial(handle, "graph_op", 9, lib.dnnl_graph_op_relu, b""), "wildcard": wildcard},
            "graph_graph": {
                "open": self.graph_graph,
                "divided": partial(self.graph_graph, True),
                "empty": partial(graph.Graph, cpu),
            },
            "graph_partition": {
                "cpu": lambda: handle("graph_partition", self.graph_op(), lib.dnnl_cpu, create="create_with_op"),
                "wildcard": lambda: handle("graph_partition", wildcard(), lib.dnnl_gpu, create="create_with_op"),
            },
            "graph_compiled_partition": {"uncompiled": lambda: handle(base, self.graph_partition())},
            "graph_tensor": {
                "cpu": partial(handle, base, logical(), cpu, lib.DNNL_MEMORY_ALLOCATE),
                "small": partial(handle, base, logical(dims=(1,) * 4), self.gpu, lib.DNNL_MEMORY_ALLOCATE),
                "without storage": partial(handle, base, logical(), self.gpu, None),
                "scalar": partial(handle, base, scalar, array(c.c_float), create="create_scalar"),
            },
        }.get(base, {})

    def listed(self, kind, make, ids=None):
        """An array that has one new object throughout, and keeps it alive."""
        one = make()
        result = array(kind, [(each, one._as_parameter_) for each in ids] if ids else [one] * ROOM)
        result.owner = one
        return result

    def host_scalar(self):
        return handle("memory", desc("scalar"), array(c.c_float), create="create_host_scalar")

    def values(self, function, name, declared, kind):
        """The plausible value of a parameter, and then the bad ones by their labels. A callable makes its value."""
        base = declared.rstrip("*").removeprefix("const_").removeprefix("dnnl_").removesuffix("_t")
        key, depth, null = f"{function} {name}", declared.count("*"), {"null": None}
        pointee, is_output = getattr(kind, "_type_", None), name == "outputs"
        each = lambda values, make=lambda value: value: {repr(value): make(value) for value in values}
        if function.endswith("_destroy") or re.search(r"usm_free pointer|unmap.* mapped_ptr", key):
            return None, {}
        if base == "memory_desc" and (not depth or name == "src_descs"):
            wrap = (lambda one: array(c.c_void_p, [one] * ROOM)) if depth else (lambda one: one)
            bad = each([None, "scalar", *SHAPES], lambda shape: wrap(desc(shape)))
            return wrap(desc(lookup(DESCS, key))), bad | null | {"any": wrap(desc(SHAPE, "any"))}
        if base == "graph_logical_tensor":
            wrap = c.pointer if depth == 1 else lambda one: array(pointee, [c.pointer(one)] * ROOM)
            corrupted = lambda **fields: (
                lambda: wrap(array(lib.dnnl_graph_logical_tensor_t, [logical(is_output, **fields)])[0])
            )
            fields = [*LAYOUTS, *[(field, (size,) * 4) for field in ("dims", "strides") for size in DIMS]]
            return corrupted(), null | each(fields, lambda field: corrupted(**dict([field])))
        if base == "graph_tensor" and name in ("inputs", "outputs"):
            odd = {label: partial(self.listed, pointee, make) for label, make in self.misfits(base).items()}
            return array(pointee, [self.tensors[is_output]] * ROOM), null | odd | {"nulls": array(pointee)}
        if base == "exec_arg":
            pair = lambda *ids: array(pointee, [(i, m._as_parameter_) for i, m in zip(ids, self.storage, strict=True)])
            bad = each(INTS, lambda number: pair(lib.DNNL_ARG_SRC, number)) | {"nulls": array(pointee)}
            for label, make in self.misfits("memory").items():
                bad[label] = partial(self.listed, pointee, make, (lib.DNNL_ARG_SRC, lib.DNNL_ARG_DST))
            return pair(lib.DNNL_ARG_SRC, lib.DNNL_ARG_DST), null | bad
        if name == "hint_fwd_pd":
            forward = re.sub(r"backward(_data|_weights)?", "forward", function)
            _, (_, *arguments) = next(self.calls(forward))
            return Primitive(getattr(lib, forward), *made(arguments)), null | {"eltwise": self.primitive_desc}
        if re.search(r"_host_scalar_value memory", key):
            return self.host_scalar, null | self.misfits(base)
        if re.search(r"memory_create handle", key):
            return lib.DNNL_MEMORY_ALLOCATE, null
        if not depth and hasattr(self, base) and name != "scratchpad":
            is_divided = base == "graph_graph" and re.search("get_partition|filter", key)
            return partial(self.graph_graph, True) if is_divided else getattr(self, base), null | self.misfits(base)
        if kind is c.c_char_p:
            return b"abcd".ljust(ROOM, b"\0"), null | each([b"\xff" * ROOM, b"\0" * ROOM, b"Abcd" + b"9" * ROOM + b"a"])
        if kind is c.c_void_p:
            if re.search(r"usm.* (dst|src|pointer)|graph_tensor_(create|set\w+) handle", key):
                return self.storage[name == "src"].address, null
            handles = r"memory\w* handle|threadpool$|anydnn_ocl\w* (platform|device|queue|kernel|wait_list)"
            is_bytes = base == "void" and not re.search(handles, key)
            return (partial(array, c.c_int64), null) if is_bytes else (None, {})
        if not isinstance(pointee, str):
            if (good := lookup(ARRAYS, key)) is None or pointee not in (c.c_int64, c.c_int, c.c_float):
                return lambda: (pointee * 4096)(), null
            extremes = {c.c_int64: DIMS, c.c_int: INTS, c.c_float: FLOATS}[pointee]
            bad = [*[(value, *good[1:4]) for value in extremes], *[(value,) * 4 for value in extremes]]
            return partial(array, pointee, good), null | each(bad, partial(array, pointee))
        good = lookup(NUMBERS, key)
        bad = {c.c_int64: DIMS, c.c_size_t: SIZES, c.c_float: FLOATS, c.c_char: [b"\0", b"\xff"]}.get(kind, INTS)
        if re.search(r"gemm\w* (M|N|K|ld.)$", key):
            # A length that an array could have is the caller's word, which no library can check.
            bad = [length for length in bad if not 0 < length < 2**62]
        if key == "anydnn_usm_alloc size":
            # 4 GiB is no bad size, and NVIDIA's driver takes all of it from the host at once.
            bad = [size for size in bad if size != 2**32]
        if base == "query":
            bad = bad + list(ENUMS["dnnl_query_t"].values())
        return getattr(lib, f"dnnl_{good}") if isinstance(good, str) else good, each(bad)

    def calls(self, function):
        declarations = list(FUNCTIONS[function][1].items())
        parameters = zip(declarations, getattr(lib, function).argtypes, strict=True)
        values = [self.values(function, *declaration, kind) for declaration, kind in parameters]
        good = [value for value, _ in values]
        yield "plausible", good
        for index, (_, bad) in enumerate(values):
            for label, value in bad.items():
                yield f"{declarations[index][0]} = {label}", [*good[:index], value, *good[index + 1 :]]
        corruptible = [index for index, (_, bad) in enumerate(values) if bad]
        for _ in range(10 * self.scale if len(corruptible) > 2 else 0):
            chosen = {
                index: self.rng.choice(list(values[index][1]))
                for index in self.rng.sample(corruptible, 3)[: self.rng.randint(2, 3)]
            }
            yield (
                chosen,
                [values[index][1][chosen[index]] if index in chosen else value for index, value in enumerate(good)],
            )
        # One odd shape alone is refused as a mismatch. The same shape everywhere gets as far as planning.
        if any(value is desc(SHAPE) for value in good):
            for shape in SHAPES:
                for layout in (None, "any"):
                    odd = desc(shape, layout)
                    yield f"all {shape} {layout}", [odd if value is desc(SHAPE) else value for value in good]

    def fault(self, function, arguments):
        """Makes a call, and says what is wrong with how it ends."""
        arguments = made(arguments)
        arrays = [each for each in arguments if isinstance(each, c.Array)]
        before = list(map(bytes, arrays))
        # No call here has this rank, so the same sentence afterwards is one that nothing replaced.
        lib.dnnl_memory_desc_create_with_tag(c.c_void_p(), 77, array(c.c_int64), lib.dnnl_f32, lib.dnnl_a)
        stale = lib.anydnn_last_error()
        status = getattr(lib, function)(*arguments)
        sentence = lib.anydnn_last_error()
        if b"internal error" in sentence:
            return sentence.decode()
        if FUNCTIONS[function][0] != "dnnl_status_t":
            return None
        if not status:
            return self.fault_in_use(function, *arguments[:1])
        if sentence in (b"", stale):
            return "no sentence"
        return "a refusal changed an output" if before != list(map(bytes, arrays)) else None

    def fault_in_use(self, function, first=None):
        """Odd attributes or an odd descriptor may be accepted, and must then be harmless to plan with."""
        attributes, src = Attributes(), desc(SHAPE)
        if "primitive_attr_set" in function:
            attributes = first
        elif "post_ops_append" in function:
            lib.dnnl_primitive_attr_set_post_ops(attributes, first)
        elif re.search(r"memory_desc_(create|reshape|permute)", function):
            src = first[0]
        else:
            return None
        dst, window = desc(SHAPE), [array(c.c_int64, [value] * 2) for value in (1, 0, 0, 1)]
        convolution = (self.gpu, lib.dnnl_forward_inference, lib.dnnl_convolution_direct, src, dst, None, dst, *window)
        for kind, arguments in {
            "reorder": (src, self.gpu, dst, self.gpu),
            "matmul": (self.gpu, src, dst, None, dst),
            "binary": (self.gpu, lib.dnnl_binary_add, src, src, src),
            "convolution_forward": convolution,
        }.items():
            try:
                Primitive(getattr(lib, f"dnnl_{kind}_primitive_desc_create"), *arguments, attributes)
            except Error as error:
                if "internal error" in str(error):
                    return f"in {kind}: {error}"
        return None


def op_calls(kind):
    good = OPS[kind][1]
    yield "plausible", SHAPE, good
    for shape in [(), (MAX,) * 4, (1, MAX, 1, 1), (0, MAX, MAX, 2), (2, 0, 0, MAX), (2, 2**57, 2, 2)]:
        yield f"of {shape}", shape, good
    for name, value in good.items():
        if not isinstance(value, str | bool):
            for bad in (-MAX - 1, -5, 2**62, MAX):
                yield f"{name} = {bad}", SHAPE, good | {name: bad if isinstance(value, int) else [bad] * len(value)}


def op_fault(engine, kind, shape, attributes):
    """Takes a graph of one op as far as its compile."""
    whole = graph.Graph(engine)
    try:
        whole.add(kind, *[whole.edge("f32", shape) for _ in range(OPS[kind][0])], **attributes)
        whole.partitions()[0].compile()
    except Error as error:
        is_plausible = (shape, attributes) == (SHAPE, OPS[kind][1])
        return error if is_plausible or "internal error" in str(error) else None
    return None


def main(seed, scale, *names):
    world = World(int(seed), int(scale))
    for name in names:
        calls, attempt = (op_calls, partial(op_fault, world.gpu)) if name in OPS else (world.calls, world.fault)
        for label, *call in calls(name):
            print("call", name, label, flush=True)
            signal.alarm(60)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            found = attempt(name, *call)
            world.queue.wait()
            if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak > 2**19:
                found = "took more than 512 MiB"
            if found:
                print("fault", name, label, found, flush=True)


@pytest.mark.parametrize("names", [list(FUNCTIONS), list(OPS)], ids=["functions", "graph ops"])
def test_bad_arguments_end_in_a_status_and_a_sentence(python, names, tmp_path, rng, scale):
    # Some calls turn on dumps, which go to the working directory.
    child = python(__file__, rng.getrandbits(32), scale, *names, cwd=tmp_path)
    lines = child.stdout.splitlines()
    assert child.returncode == 0, f"{lines[-1:]}\n{child.stderr}"
    assert [line for line in lines if line.startswith("fault")] == []
    assert {line.split()[1] for line in lines if line.startswith("call")} == set(names)
    print(sum(line.startswith("call") for line in lines), "calls")


if __name__ == "__main__":
    main(*sys.argv[1:])
