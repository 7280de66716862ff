"""Views of tensors, against NumPy's. Most cases compare only places, since each layout compiles its own kernels."""

import gc
import weakref

import numpy as np
import pytest

from anydnn import Desc, Engine, Stream, Tensor, graph, primitives

VALUES = np.arange(20, dtype=np.float32).reshape(4, 5)


@pytest.fixture(params=["buffer", "usm", "cpu"])
def parent(request, stream):
    stream = Stream(Engine("cpu")) if request.param == "cpu" else stream
    return Tensor.from_numpy(stream, VALUES, usm=request.param == "usm")


def random_key(rng, shape):
    def index(size):
        ends = [rng.choice([None, None, rng.randint(-size - 1, size + 1)]) for _ in range(2)]
        return rng.randrange(-size, size) if size and rng.random() < 0.2 else slice(*ends, rng.choice([None, 1, 2, 3]))

    key = [index(size) for size in shape]
    start = rng.randint(0, len(key))
    key[start : rng.randint(start, len(key))] = [...]
    for _ in range(rng.randrange(3)):
        key.insert(rng.randint(0, len(key)), None)
    return tuple(key)


def steps(shape, strides):
    return [stride for size, stride in zip(shape, strides, strict=True) if size > 1]


@pytest.mark.parametrize("usm", [False, True])
def test_a_view_of_a_view_lies_where_numpys_does(stream, rng, scale, usm):
    whole = np.empty((5, 3, 6, 4), np.int8).transpose(0, 3, 1, 2)
    tensor = Tensor(stream, Desc(whole.shape, "s8", "nhwc"), usm=usm)
    for _ in range(200 * scale):
        want, view = whole, tensor
        for _ in range(2):
            key = random_key(rng, want.shape)
            want, view = want[key], view[key]
            assert (view.shape, view.dtype) == (want.shape, "s8"), key
            if not want.size:
                continue
            assert steps(view.shape, view.strides) == steps(want.shape, want.strides), key
            start = want.ctypes.data - whole.ctypes.data
            assert not usm or view.address - tensor.address == start, key
            if view._has_desc:
                assert (view.desc.shape, view.desc.offset) == (want.shape or (1,), 0 if usm else start), key
                assert steps(view.desc.shape, view.desc.strides) == steps(want.shape, want.strides), key


def test_a_view_reads_and_writes_only_its_elements(parent):
    view, want = parent[1:, 2:], VALUES.copy()
    np.testing.assert_array_equal(view.numpy(), VALUES[1:, 2:], strict=True)
    view.write(-VALUES[1:, 2:])
    want[1:, 2:] *= -1
    np.testing.assert_array_equal(parent, want)
    parent[1:, 2:] = want[1:, 2:] = [0.5, 1.5, 2.5]
    np.testing.assert_array_equal(parent, want)


def test_a_view_is_an_argument_of_a_primitive(parent):
    src, dst, want = parent[:2, 1:3], parent[2:, 3:], VALUES.copy()
    primitives.eltwise(parent.engine, "square", src.desc, dst.desc).bind(parent.stream, src=src, dst=dst)()
    want[2:, 3:] = VALUES[:2, 1:3] ** 2
    np.testing.assert_array_equal(parent, want)


def test_a_view_keeps_its_storage_alive(parent):
    owner = parent.to(parent.desc)
    view, life = owner[1:][:, 2:], weakref.ref(owner._life)
    del owner
    gc.collect()
    assert life() is not None
    np.testing.assert_array_equal(view, VALUES[1:, 2:])
    del view
    assert life() is None


def test_a_step_that_passes_the_end_of_its_row(stream):
    parent, want = Tensor.from_numpy(stream, VALUES, usm=True), VALUES.copy()
    view = parent[:, ::2]
    np.testing.assert_array_equal(view, VALUES[:, ::2])
    np.testing.assert_array_equal(view.to(Desc(view.shape, "f32")).numpy(), VALUES[:, ::2])
    view.write(-VALUES[:, ::2])
    want[:, ::2] *= -1
    np.testing.assert_array_equal(parent, want)
    with pytest.raises(ValueError, match=r"no descriptor.*axis 1.*\.to\("):
        _ = view.desc


def test_an_element_and_an_empty_view(stream):
    parent = Tensor.from_numpy(stream, VALUES, usm=True)
    np.testing.assert_array_equal(parent[-1, 2].numpy(), np.array(17, np.float32), strict=True)
    parent[9:] = 1.0
    assert parent[9:].numpy().shape == (0, 5)
    np.testing.assert_array_equal(parent, VALUES)


def test_rows_in_usm_share_a_primitive_and_those_of_a_buffer_say_why_not(stream):
    usm, buffer = (Tensor(stream, Desc((4, 5), "f32"), usm=usm) for usm in (True, False))
    assert usm[1].desc == usm[3].desc == Desc((5,), "f32")
    relu = primitives.eltwise(stream.engine, "relu", buffer[0].desc, buffer[0].desc)
    with pytest.raises(ValueError, match="src is .* at offset 5>, which differs in offset.*usm=True"):
        relu.bind(stream, src=buffer[1], dst=buffer[0])


def test_a_view_is_a_port_of_a_partition(stream):
    parent, want = Tensor.from_numpy(stream, VALUES, usm=True), VALUES.copy()
    src, dst, whole = parent[:2, ::2], parent[2:, 2:], graph.Graph(stream.engine)
    before, after = (whole.edge("f32", view.shape, view.strides) for view in (src, dst))
    whole.add("square", before, to=after)
    (partition,) = whole.partitions()
    partition.compile()
    partition.bind(stream, {before: src, after: dst})()
    want[2:, 2:] = VALUES[:2, ::2] ** 2
    np.testing.assert_array_equal(parent, want)
    for other in (parent[:2, :3], parent.view(Desc((20,), "f32"))[::2]):
        with pytest.raises(ValueError, match="differs in layout"):
            partition.bind(stream, {before: other, after: dst})


def test_a_view_of_blocks_keeps_them_whole(stream):
    values = np.arange(2 * 12, dtype=np.float32).reshape(2, 12)
    parent = Tensor.from_numpy(stream, values, Desc(values.shape, "f32", "aB4b"))
    assert parent.strides is None
    np.testing.assert_array_equal(parent[1, 4:], values[1, 4:])
    for key in (np.s_[:, 1:], np.s_[:, ::4], np.s_[:, 0]):
        with pytest.raises(ValueError, match="keep its blocks whole"):
            parent[key]


def test_a_view_of_nibbles_starts_inside_a_byte(stream):
    parent = Tensor(stream, Desc((8,), "u4"), usm=True)
    parent.write_bytes(np.array([0x10, 0x32, 0x54, 0x76], np.uint8))
    parent[3:5] = [15.0, 14.0]
    np.testing.assert_array_equal(parent, [0, 1, 2, 15, 14, 5, 6, 7])


def test_another_descriptor_of_the_same_storage(stream):
    parent = Tensor(stream, Desc((4, 6), "f32"))
    turned = parent[1:].view(Desc((6, 3), "f32", "ba"))
    assert (turned.shape, turned.strides, turned.desc.offset) == ((6, 3), (1, 6), 6)
    assert parent[1].view(Desc((24,), "u8")).desc.offset == 24
    assert parent[:, 2:].view(Desc((2, 4, 2), "f32", strides=(2, 6, 1))).desc.offset == 2
    with pytest.raises(ValueError, match="needs 96 bytes, but .* has only 72"):
        parent[1:].view(parent.desc)
    with pytest.raises(ValueError, match="must take the same elements"):
        parent[:, 2:].view(Desc((16,), "f32"))


@pytest.mark.parametrize(
    ("key", "error", "cause"),
    [
        (4, IndexError, "index 4 is outside axis 0: it may be from -4 to 3"),
        (np.s_[0, -6], IndexError, "index -6 is outside axis 1"),
        (np.s_[0, 0, 0], IndexError, r"3 indices are too many for a tensor of shape \(4, 5\)"),
        (np.s_[..., ...], IndexError, "2 ellipses"),
        ([0, 1], IndexError, r"an integer, a slice, \.\.\. or None, not \[0, 1\]"),
        (np.array([0]), IndexError, "not a NumPy array"),
        (True, IndexError, "not True"),
        (1.0, IndexError, "not 1.0"),
        (np.s_[:, ::-1], ValueError, "step of axis 1 is -1"),
        (np.s_[::0], ValueError, "step of axis 0 is 0"),
    ],
)
def test_a_wrong_index_is_named(stream, key, error, cause):
    with pytest.raises(error, match=cause):
        Tensor(stream, Desc((4, 5), "f32"))[key]


def test_pythons_floats_fill_integers_exactly(stream):
    tensor = Tensor(stream, Desc((4,), "s32"))
    tensor[:] = [16777217.0, 2.5, float("inf"), -1e30]
    assert tensor.numpy().tolist() == [16777217, 2, 2**31 - 1, -(2**31)]
