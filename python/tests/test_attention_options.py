"""The masks, caches and backward pass of `Attention`, against float64."""

import ctypes

import numpy as np
import pytest
from test_attention import ROUNDING, assert_product, softmax, turned

from anydnn import Append, Attention, Desc, Tensor, lib
from anydnn._desc import NUMPY_TYPES
from anydnn._library import check
from anydnn.graph import Graph


class Inputs:
    """Two sequences, with two key heads that three query heads share. `arrays` has the tensors' values in float64."""

    def __init__(self, stream, dtype, queries, keys, size=16):
        self.stream, self.dtype, self.rng = stream, dtype, np.random.default_rng(0)
        self.query_shape, self.key_shape = (2, 2, 3, queries, size), (2, 2, 1, keys, size)
        self.tensors, self.arrays, self.options = {}, {}, {}
        self.put("query", self.rng.normal(0, 2, self.query_shape))
        for name in ("key", "value"):
            self.put(name, self.rng.normal(size=self.key_shape))
        self.bias = np.zeros((*self.query_shape[:-1], keys))

    def put(self, name, array, dtype=None):
        stored = np.asarray(array).astype(NUMPY_TYPES[dtype or self.dtype])
        self.tensors[name] = Tensor(self.stream, Desc(stored.shape, dtype or self.dtype), usm=True)
        self.tensors[name].write_bytes(np.ascontiguousarray(stored))
        self.arrays[name] = stored.astype(np.float64)

    def output(self, name, shape, dtype=None):
        self.put(name, np.full(shape, np.nan), dtype)

    def hide(self, causal=False, window=None, lengths=None, mask=None):
        """`mask` is a type and a shape."""
        queries, keys = self.bias.shape[-2:]
        self.options.update(causal=causal, window=window, lengths=bool(lengths))
        ends = np.reshape(lengths or keys, (-1, 1, 1, 1, 1))
        behind = ends - queries + np.arange(queries)[:, None] - np.arange(keys)
        is_seen = (np.arange(keys) < ends) & (abs(behind) < (window or np.inf)) & ((behind >= 0) | (not causal))
        if lengths:
            self.put("lengths", lengths, "s32")
        if mask:
            dtype, shape = mask
            is_kept = self.rng.random(shape) < 0.7
            self.put(
                "mask", is_kept if dtype == "u8" else np.where(is_kept, self.rng.normal(size=shape), -np.inf), dtype
            )
            self.options["mask"] = self.tensors["mask"].desc
            self.bias += np.where(is_kept, 0, -np.inf) if dtype == "u8" else self.arrays["mask"]
        self.bias += np.where(is_seen, 0, -np.inf)
        self.is_unseen = turned((self.bias == -np.inf).all((2, 3), keepdims=True))

    def corrupt_unseen(self, *names):
        for name in names:
            clean = self.arrays[name]
            self.put(name, np.where(self.is_unseen, np.nan, clean), self.tensors[name].desc.dtype)
            self.arrays[name] = clean

    def quantize(self, cache_dtype, scales):
        """Scales are powers of two, so that rounding a product changes nothing."""
        self.options.update(cache_dtype=cache_dtype, scales=scales)
        for side, name in enumerate(["key", "value"]):
            self.put(name, np.clip(32 * self.arrays[name], -127, 127), cache_dtype)
            if scales == "token":
                self.put(f"{name}_scales", 2.0 ** self.rng.integers(-6, -3, (*self.key_shape[:-1], 1)))
            self.arrays[name] *= self.arrays[f"{name}_scales"] if scales == "token" else scales[side]

    def page(self, size, lengths):
        """Appends each sequence's tokens to shuffled pages. Table entries past its length are out of range."""
        batch, heads, _, keys, _ = self.key_shape
        count, position = batch * keys // size + 1, np.arange(keys)
        table = self.rng.permutation(count)[1:].reshape(batch, -1)
        is_used = position < np.reshape(lengths, (-1, 1))
        slots = np.where(is_used, table[:, position // size] * size + position % size, -1)
        self.put("block_table", np.where(is_used[:, ::size], table, [[-1], [2**31 - 1]]), "s32")
        self.options["pages"] = (count, size)
        slots = Tensor.from_numpy(self.stream, slots.astype(np.int32).ravel(), usm=True)
        for name in sorted(self.tensors.keys() & {"key", "value", "key_scales", "value_scales"}):
            rows = np.moveaxis(self.tensors[name].numpy(), 3, 1).reshape(batch * keys, heads, -1)
            # All ones are NaN in every type of reals.
            junk = np.full((count, size, *rows.shape[1:-1], rows[0, 0].nbytes), 255, np.uint8).view(rows.dtype)
            cache, rows = (Tensor.from_numpy(self.stream, each, usm=True) for each in (junk, rows))
            Append(self.stream.engine, cache.desc, batch * keys).bind(self.stream, cache, slots, rows)()
            self.tensors[name] = cache

    def forward(self, **options):
        self.output("result", self.query_shape)
        shapes = (self.query_shape, self.key_shape)
        self.attention = Attention(self.stream.engine, *shapes, self.dtype, **self.options, **options)
        self.attention.bind(self.stream, **self.tensors)()
        return self.read("result")

    def read(self, name):
        return self.tensors[name].numpy().astype(np.float64)

    @property
    def scores(self):
        return self.arrays["query"] @ turned(self.arrays["key"]) / self.query_shape[-1] ** 0.5 + self.bias

    def assert_result(self, got):
        assert_product(got, softmax(self.scores), self.arrays["value"], self.dtype)


MASKS = {
    "a causal window": ("bf16", 40, 150, {"causal": True, "window": 33}),
    "a window on both sides": ("f16", 40, 150, {"window": 7}),
    "a window of one key": ("bf16", 40, 150, {"causal": True, "window": 1}),
    "the widest window": ("f16", 40, 150, {"window": 1 << 30}),
    "lengths, of which one is 0": ("f32", 9, 150, {"lengths": [131, 0]}),
    "causal lengths, one below the queries": ("bf16", 40, 150, {"causal": True, "lengths": [150, 17]}),
    "a window that would pass a length": ("f16", 9, 150, {"window": 20, "lengths": [70, 141]}),
    "a decode in a window": ("bf16", 1, 700, {"causal": True, "window": 300, "lengths": [700, 45]}),
    "an added mask of another type": ("bf16", 40, 150, {"mask": ("f32", (40, 150))}),
    "an added mask for each head": ("f16", 40, 136, {"mask": ("f16", (2, 3, 40, 136))}),
    "a boolean mask of keys": ("f32", 9, 150, {"mask": ("u8", (2, 1, 1, 1, 150))}),
    "all at once": ("bf16", 40, 150, {"causal": True, "window": 50, "lengths": [99, 150], "mask": ("u8", (40, 150))}),
}


def masked(stream, name):
    dtype, queries, keys, masks = MASKS[name]
    inputs = Inputs(stream, dtype, queries, keys)
    inputs.hide(**masks)
    inputs.corrupt_unseen("key", "value")
    return inputs


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_matches_float64(stream, name):
    inputs = masked(stream, name)
    inputs.assert_result(inputs.forward())


def test_lengths_are_read_when_it_executes(stream):
    inputs = Inputs(stream, "f32", 1, 70)
    inputs.hide(causal=True, lengths=[3, 70])
    inputs.forward()
    execute = inputs.attention.bind(stream, **inputs.tensors)
    inputs.tensors["lengths"].write(np.array([1, 0], np.int32))
    execute()
    np.testing.assert_allclose(inputs.read("result")[0], inputs.arrays["value"][0, :, :, :1].repeat(3, 1), rtol=2**-22)
    np.testing.assert_array_equal(inputs.read("result")[1], 0)
    with pytest.raises(ValueError, match="offset is not an input"):
        execute.rebind(inputs.attention.offset, 3)


@pytest.mark.parametrize(
    ("dtype", "queries", "cache_dtype", "scales", "page"),
    [
        ("bf16", 1, "s8", "token", None),
        ("f16", 40, "s8", (2**-5, 2**-4), None),
        ("f16", 1, "f8_e4m3", "token", None),
        ("f32", 2, "f8_e5m2", (2**-6, 2**-5), None),
        ("bf16", 1, None, None, 16),
        ("f16", 40, None, None, 5),
        ("bf16", 3, "s8", "token", 32),
        ("bf16", 1, "f8_e4m3", (2**-5, 2**-4), 160),
    ],
)
def test_a_quantized_or_paged_cache_matches_float64(stream, dtype, queries, cache_dtype, scales, page):
    inputs, lengths = Inputs(stream, dtype, queries, 320), [283, 65]
    inputs.hide(causal=True, lengths=lengths)
    if cache_dtype:
        inputs.quantize(cache_dtype, scales)
    if page:
        inputs.page(page, lengths)
    elif scales == "token":
        inputs.corrupt_unseen("key_scales", "value_scales")
    inputs.assert_result(inputs.forward())


@pytest.mark.parametrize(("keys", "page", "is_direct"), [(384, 64, True), (256, 128, True), (192, 64, False)])
def test_hopper_reads_a_prompts_pages_as_they_lie(stream, logged, keys, page, is_direct):
    inputs, lengths = Inputs(stream, "bf16", 50, keys, size=128 if page == 64 else 40), [keys - 3, 70]
    inputs.hide(causal=True, lengths=lengths)
    inputs.page(page, lengths)
    result, log = logged(inputs.forward)
    inputs.assert_result(result)
    if stream.engine.kernel_tier == "hopper":
        assert ("ocl:attention:hopper" in log) == is_direct


def test_strides_give_a_paged_cache_its_heads_first(stream):
    inputs = Inputs(stream, "f32", 1, 64)
    inputs.hide(lengths=[64, 20])
    inputs.page(16, [64, 20])
    for name in ("key", "value"):
        inputs.tensors[name] = inputs.tensors[name].to(Desc((9, 16, 2, 16), "f32", "acbd"))
    inputs.assert_result(inputs.forward(strides=(None, (512, 16, 256, 1), None)))


def test_an_append_changes_only_its_slots(stream):
    before = np.arange(24, dtype=np.float32).reshape(3, 2, 1, 4)
    slots, rows = np.array([5, -1, 0, 6], np.int32), -np.arange(1, 17, dtype=np.float32).reshape(4, 1, 4)
    cache, slots, new = (Tensor.from_numpy(stream, each, usm=True) for each in (before, slots, rows))
    append = Append(stream.engine, cache.desc, 4)
    append.bind(stream, cache, slots, new)()
    before[2, 1], before[0, 0] = rows[0], rows[2]
    np.testing.assert_array_equal(cache, before)
    for call, cause in [
        (lambda: append.bind(stream, cache.to(Desc(before.shape, "f32", "bacd")), slots, new), "cache is"),
        (lambda: append.bind(stream, cache, new, new), "slots is"),
        (lambda: append.bind(stream, cache, slots, cache), "rows is"),
        (lambda: Append(stream.engine, Desc((6,), "f32"), 4), "cache is"),
        (lambda: Append(stream.engine, cache.desc, 0), "tokens is"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_tf32_keeps_at_least_its_own_bits(stream):
    inputs = Inputs(stream, "f32", 40, 150, size=64)
    # tf32 has f16's mantissa, so only the weights are left to round.
    for name in ("query", "key", "value"):
        inputs.put(name, inputs.arrays[name].astype(np.float16))
    inputs.hide(causal=True)
    assert_product(inputs.forward(fpmath="tf32"), softmax(inputs.scores), inputs.arrays["value"], "f16")


def test_a_graph_has_its_fpmath_mode(stream):
    mode, applies_to_int = ctypes.c_int(), ctypes.c_int()
    check(lib.dnnl_graph_graph_get_fpmath_mode(Graph(stream.engine, fpmath="tf32"), mode, applies_to_int))
    assert (mode.value, applies_to_int.value) == (lib.dnnl_fpmath_mode_tf32, 0)


@pytest.mark.parametrize(
    "name", ["a causal window", "lengths, of which one is 0", "an added mask for each head", "all at once"]
)
def test_the_backward_pass_matches_float64_and_repeats(stream, name):
    inputs = masked(stream, name)
    inputs.output("stats", (*inputs.query_shape[:-1], 1), "f32")
    result = inputs.forward(training=True)
    inputs.assert_result(result)
    stats = np.nan_to_num(np.logaddexp.reduce(inputs.scores, -1, keepdims=True), neginf=0)
    np.testing.assert_allclose(inputs.read("stats"), stats, rtol=0, atol=ROUNDING["f32"])

    def gradients():
        for each in ("query", "key", "value"):
            inputs.output(f"diff_{each}", inputs.arrays[each].shape)
        inputs.attention.bind_backward(stream, **inputs.tensors)()
        return [inputs.read(f"diff_{each}") for each in ("query", "key", "value")]

    inputs.put("diff_result", inputs.rng.normal(size=inputs.query_shape))
    got = gradients()
    query, key, value, diff = (inputs.arrays[each] for each in ("query", "key", "value", "diff_result"))
    weights, scale = softmax(inputs.scores), inputs.query_shape[-1] ** -0.5
    slopes = weights * (diff @ turned(value) - (result * diff).sum(-1, keepdims=True)) * scale
    # A slope is a difference of two sums, so its error goes with their terms and not with itself.
    terms = weights * (abs(diff) @ turned(abs(value)) + abs(result * diff).sum(-1, keepdims=True)) * scale

    def over_group(left, right):
        return (turned(left) @ right).sum(2, keepdims=True)

    # The factor is rounded, then each head's product, and then any sum over a group.
    for gradient, wanted, bound in [
        (got[0], slopes @ key, 2 * terms @ abs(key)),
        (got[1], over_group(slopes, query), 3 * over_group(terms, abs(query))),
        (got[2], over_group(weights, diff), 3 * over_group(weights, abs(diff))),
    ]:
        assert (abs(gradient - wanted) <= ROUNDING[inputs.dtype] * bound + 2**-20).all()
    for first, second in zip(got, gradients(), strict=True):
        np.testing.assert_array_equal(first, second)


def test_the_backward_pass_takes_the_same_offset(stream):
    shapes = {"query": (1, 16), "key": (9, 16), "value": (9, 16), "result": (1, 16)}
    attention = Attention(stream.engine, shapes["query"], shapes["key"], "f32", causal=True, training=True)
    shapes |= {f"diff_{name}": shape for name, shape in shapes.items()} | {"stats": (1, 1)}
    tensors = {name: Tensor.from_numpy(stream, np.ones(shape, np.float32), usm=True) for name, shape in shapes.items()}
    forward = attention.bind(stream, **{name: tensors[name] for name in tensors if not name.startswith("diff_")})
    for execute in (forward, attention.bind_backward(stream, **tensors)):
        execute.rebind(attention.offset, 3)
        execute()
    np.testing.assert_allclose(tensors["diff_value"].numpy()[:, 0], [0.25] * 4 + [0] * 5, rtol=ROUNDING["f32"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dtype", {"dtype": "s8"}),
        ("key_shape", {"key_shape": (2, 3, 32, 8)}),
        ("key_shape", {"key_shape": (2, 1, 32, 16)}),
        ("key_shape", {"key_shape": (32, 8), "training": True}),
        ("key_shape", {"pages": (4, 5)}),
        ("window", {"window": 0}),
        ("window", {"window": 2.5}),
        ("window", {"window": 1 << 31}),
        ("lengths", {"lengths": [3, 4]}),
        ("lengths", {"lengths": True, "query_shape": (5, 8), "key_shape": (32, 8)}),
        ("mask", {"mask": (5, 32)}),
        ("mask", {"mask": lambda: Desc((32, 5), "f32")}),
        ("mask", {"mask": lambda: Desc((5, 32), "s32")}),
        ("mask", {"mask": lambda: Desc((5, 32), "f32", "ba")}),
        ("cache_dtype", {"cache_dtype": "s4", "scales": "token"}),
        ("scales", {"cache_dtype": "s8"}),
        ("scales", {"cache_dtype": "s8", "scales": 0.5}),
        ("scales", {"scales": (1, 1)}),
        ("pages", {"pages": 16}),
        ("pages", {"pages": (0, 16)}),
        ("pages", {"pages": (4, 16), "training": True}),
        ("fpmath", {"fpmath": "fast"}),
        ("strides", {"strides": ((8, 1), None, None)}),
    ],
)
def test_a_wrong_argument_is_named(stream, name, options):
    arguments = {"query_shape": (2, 4, 5, 8), "key_shape": (2, 1, 32, 8), "dtype": "f32"}
    arguments |= {key: value() if callable(value) else value for key, value in options.items()}
    with pytest.raises((TypeError, ValueError), match=name):
        Attention(stream.engine, **arguments)


def test_a_missing_or_unwanted_tensor_is_named(stream):
    inputs = Inputs(stream, "f32", 1, 70)
    inputs.hide(causal=True, lengths=[3, 70])
    inputs.forward()
    attention, tensors, query = inputs.attention, inputs.tensors, inputs.tensors["query"]
    for error, cause, changed in [
        (TypeError, "needs the tensor lengths", {"lengths": None}),
        (TypeError, "lengths must be a Tensor", {"lengths": [3, 70]}),
        (TypeError, "stats was given", {"stats": query}),
        (ValueError, "lengths is .* differs", {"lengths": Tensor(stream, Desc((1,), "s32"), usm=True)}),
    ]:
        with pytest.raises(error, match=cause):
            attention.bind(stream, **tensors | changed)
    gradients = dict.fromkeys(["stats", "diff_result", "diff_query", "diff_key", "diff_value"], query)
    with pytest.raises(ValueError, match="training=True"):
        attention.bind_backward(stream, **tensors, **gradients)
