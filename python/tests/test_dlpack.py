"""DLPack both ways, with NumPy and PyTorch."""

import gc
import weakref

import numpy as np
import pytest

from anydnn import Desc, Engine, Stream, Tensor, _dlpack, primitives

VALUES = np.arange(20, dtype=np.float32).reshape(4, 5)


@pytest.fixture(scope="module")
def host():
    return Stream(Engine("cpu"))


class Producer:
    """Gives NumPy's capsule with some fields changed, and knows none of DLPack 1's keywords."""

    def __init__(self, array, device=1, **fields):
        self.array, self.device, self.fields = array, device, fields

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self):
        capsule = self.array.__dlpack__()
        for name, value in self.fields.items():
            setattr(_dlpack._managed(capsule).tensor, name, value)
        return capsule


@pytest.mark.parametrize(
    "array",
    [VALUES, VALUES.T, VALUES[1:, 2:], VALUES[:, ::2], VALUES[1, 2, ...], VALUES[:0], VALUES[None, 1:2, ::-1][..., :1]]
    + [VALUES.astype(dtype) for dtype in (np.float64, np.float16, np.int64, np.int32, np.int8, np.uint8)],
)
def test_an_array_comes_back_on_the_same_memory(host, array):
    tensor = Tensor.from_dlpack(host, array)
    back = np.from_dlpack(tensor)
    assert (tensor.shape, tensor.__dlpack_device__()) == (array.shape, (1, 0))
    np.testing.assert_array_equal(back, array, strict=True)
    assert back.ctypes.data == array.ctypes.data or not array.size


def test_a_primitive_writes_what_numpy_sees(host):
    array, result = VALUES.copy(), Tensor(host, Desc((4, 5), "f32"))
    src, seen = Tensor.from_dlpack(host, array), np.from_dlpack(result)
    seen[:] = array[0] = 0
    part, target = src[:2, 1:3], result[2:, 3:]
    primitives.eltwise(host.engine, "square", part.desc, target.desc).bind(host, src=part, dst=target)()
    assert seen[2:, 3:].tolist() == [[0, 0], [36, 49]]
    assert seen.sum() == 36 + 49


def test_a_legacy_producer_with_a_byte_offset(host):
    tensor = Tensor.from_dlpack(host, Producer(VALUES[0], byte_offset=8))
    np.testing.assert_array_equal(np.from_dlpack(tensor), [2, 3, 4, 5, 6])


@pytest.mark.parametrize(("dtype", "code", "bits"), [("bf16", 4, 16), ("f8_e4m3", 10, 8), ("f8_e5m2", 12, 8)])
def test_the_types_that_numpy_lacks(host, dtype, code, bits):
    tensor = Tensor(host, Desc((3,), dtype))
    capsule = tensor.__dlpack__(max_version=(1, 1))
    fields = _dlpack._managed(capsule).tensor
    assert (fields.code, fields.bits, fields.lanes) == (code, bits, 1)
    back = Tensor.from_dlpack(host, capsule)
    assert (back.dtype, back.address) == (dtype, tensor.address)


@pytest.mark.parametrize("max_version", [None, (0, 8), (1, 0), (2, 0)])
def test_a_capsule_keeps_the_storage_until_it_is_dropped_or_its_consumer_is(host, max_version):
    array = VALUES.copy()
    alive, tensor = weakref.ref(array), Tensor.from_dlpack(host, array)
    dropped, consumed = (tensor[1:].__dlpack__(max_version=max_version) for _ in range(2))
    assert ("versioned" in repr(dropped)) == (max_version in [(1, 0), (2, 0)])
    view = Tensor.from_dlpack(host, consumed)[1:]
    with pytest.raises(BufferError, match="consumed already"):
        Tensor.from_dlpack(host, consumed)
    del array, tensor, consumed
    np.testing.assert_array_equal(np.from_dlpack(view), VALUES[2:])
    del view
    gc.collect()
    assert alive() is not None
    del dropped
    assert alive() is None


def test_a_refused_array_is_let_go(host):
    array = VALUES.copy()
    alive = weakref.ref(array)
    with pytest.raises(BufferError):
        Tensor.from_dlpack(host, array[::-1])
    del array
    gc.collect()
    assert alive() is None


def test_read_only_goes_both_ways(host):
    tensor = Tensor.from_dlpack(host, np.broadcast_to(VALUES[0], (4, 5)))
    assert tensor[1:].read_only
    assert not np.from_dlpack(tensor).flags.writeable
    row = tensor[0]
    relu = primitives.eltwise(host.engine, "relu", row.desc, row.desc)
    with pytest.raises(ValueError, match="dst is read-only"):
        relu.bind(host, src=row, dst=row)
    with pytest.raises(ValueError, match="read-only"):
        tensor.write(VALUES)
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()


def test_a_copy_is_made_only_when_asked_for(host, stream):
    with pytest.raises(BufferError, match="host memory.*copy=True"):
        Tensor.from_dlpack(stream, VALUES)
    on_device = Tensor.from_dlpack(stream, VALUES[::-1], copy=True)
    np.testing.assert_array_equal(np.from_dlpack(on_device, device="cpu"), VALUES[::-1])
    with pytest.raises(BufferError, match="only as a copy"):
        np.from_dlpack(on_device, device="cpu", copy=False)
    shared = Tensor.from_dlpack(host, VALUES)
    copy = np.from_dlpack(shared, copy=True)
    np.testing.assert_array_equal(copy, VALUES)
    assert not np.shares_memory(copy, VALUES)
    capsule = shared.__dlpack__(max_version=(1, 0), copy=True)
    assert _dlpack._managed(capsule).flags == 2


def test_a_copy_takes_what_cannot_be_shared(host, stream):
    cube = np.arange(32, dtype=np.float32).reshape(1, 16, 2)
    blocked = Tensor.from_numpy(host, cube, Desc(cube.shape, "f32", "aBc8b"))
    for source in (blocked, Tensor.from_numpy(stream, cube), Tensor.from_numpy(stream, cube, usm=True)):
        for target in (host, stream):
            assert np.array_equal(Tensor.from_dlpack(target, source, copy=True).numpy(), cube)


def test_a_write_from_its_own_memory_moves_the_values(host):
    array = np.arange(4096, dtype=np.float32)
    tensor = Tensor.from_dlpack(host, array)
    tensor[1:] = array[:-1]
    tensor[1:].write_bytes(array[:-1])
    tensor[:-1].read_bytes(array[1:])
    assert array.tolist() == [0, 0, 0, *range(4093)]


def test_an_opencl_buffer_is_shared_with_its_offset(stream):
    parent, want = Tensor.from_numpy(stream, VALUES), VALUES.copy()
    capsule = parent[1:, 2:].__dlpack__()
    fields = _dlpack._managed(capsule).tensor
    assert (fields.device_type, fields.data, fields.byte_offset) == (4, parent._handle, 7 * 4)
    Tensor.from_dlpack(stream, parent[1:, 2:]).write(-VALUES[1:, 2:])
    want[1:, 2:] *= -1
    np.testing.assert_array_equal(parent, want)
    assert Tensor.from_dlpack(stream, parent, copy=True)._handle != parent._handle


def test_what_cannot_be_shared_says_why(host, stream):
    buffer, usm = (Tensor(stream, Desc((4, 5), "f32"), usm=usm) for usm in (False, True))
    future = VALUES.__dlpack__(max_version=(1, 0))
    _dlpack._managed(future).major = 2
    windows = np.lib.stride_tricks.sliding_window_view(VALUES[0], 2)
    for call, cause in [
        (lambda: np.from_dlpack(Tensor(host, Desc((2, 8), "f32", "aB4b"))), "has blocks.*copy=True"),
        (lambda: np.from_dlpack(Tensor(host, Desc((8,), "u4"))), "u4: convert it to one of f64"),
        (lambda: usm.__dlpack__(), "USM.*copy=True"),
        (lambda: buffer.__dlpack__(dl_device=(2, 0)), r"dl_device is \(2, 0\)"),
        (lambda: Tensor.from_dlpack(host, buffer), "an OpenCL buffer"),
        (lambda: Tensor.from_dlpack(stream, Producer(VALUES, device=2)), "CUDA memory"),
        (lambda: Tensor.from_dlpack(stream, Producer(VALUES, device=2), copy=True), "CUDA memory"),
        (lambda: Tensor.from_dlpack(host, Producer(VALUES, device_type=2).__dlpack__()), "CUDA memory"),
        (lambda: Tensor.from_dlpack(host, Producer(VALUES, lanes=2)), "vectors of 2"),
        (lambda: Tensor.from_dlpack(host, Producer(VALUES, byte_offset=1)), "address"),
        (lambda: Tensor.from_dlpack(host, VALUES > 0), "8-bit bool"),
        (lambda: Tensor.from_dlpack(host, VALUES[::-1]), r"strides \(-20, 4\).*copy=True"),
        (lambda: Tensor.from_dlpack(host, windows), "overlap"),
        (lambda: Tensor.from_dlpack(host, future), "DLPack 2"),
    ]:
        with pytest.raises(BufferError, match=cause):
            call()
    with pytest.raises(TypeError, match=r"source must be an array with __dlpack__, or its capsule, not \[1\]"):
        Tensor.from_dlpack(host, [1])


def test_a_deleter_leaves_a_pending_exception_alone(host):
    def fail(_):
        raise KeyError("the cause")

    # The list is dropped, with its only references, while the exception is on its way up.
    for export in (np.from_dlpack, Tensor.__dlpack__):
        with pytest.raises(KeyError, match="the cause"):
            _ = [export(Tensor.from_dlpack(host, VALUES.copy())), fail(0)]


def test_the_exit_is_clean_with_everything_still_shared(python):
    code = """
import numpy as np
from anydnn import *
host = Stream(Engine("cpu"))
class Late:
    def __del__(self): print(self.array.tolist())
late = Late()
late.array = np.from_dlpack(Tensor.from_dlpack(host, np.arange(4.0))[1:])
capsule = Tensor(host, Desc((4,), "f32")).__dlpack__()
used = np.arange(3.0).__dlpack__()
tensor = Tensor.from_dlpack(host, used)
"""
    finished = python("-Xdev", "-c", code)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "[1.0, 2.0, 3.0]\n", "")


@pytest.mark.pytorch
def test_pytorch_shares_both_ways(host):
    import torch

    for name, dtype in [("f32", torch.float32), ("bf16", torch.bfloat16), ("f8_e4m3", torch.float8_e4m3fn)]:
        source = torch.from_numpy(VALUES).to(dtype).T[1:]
        tensor = Tensor.from_dlpack(host, source)
        back = torch.from_dlpack(tensor[:, 2:])
        assert (tensor.dtype, back.dtype, back.data_ptr()) == (name, dtype, source[:, 2:].data_ptr())
        del tensor
        assert back.float().tolist() == source[:, 2:].float().tolist()
    tensor = Tensor(host, Desc((4, 5), "f32"))
    torch.from_dlpack(tensor).fill_(3)
    np.testing.assert_array_equal(np.from_dlpack(tensor), 3)
