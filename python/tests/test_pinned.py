"""Arrays in host USM."""

import ctypes
import gc

import numpy as np
import pytest

from anydnn import Engine, Tensor, check, lib, pinned_array


def kind_at(engine, address):
    kind = ctypes.c_int()
    check(lib.anydnn_usm_get_pointer_kind(engine, address, ctypes.byref(kind)))
    return kind.value


def test_it_takes_a_download_and_lives_as_long_as_any_view(stream):
    array = pinned_array(stream.engine, (2, 3), "f32")
    address = array.ctypes.data
    if kind_at(stream.engine, address) != lib.anydnn_usm_host:
        pytest.skip("the device has no host USM")
    Tensor.from_numpy(stream, np.arange(6, dtype=np.float32).reshape(2, 3)).read_bytes(array)
    row = array[1]
    del array
    gc.collect()
    assert row.tolist() == [3, 4, 5] and kind_at(stream.engine, address) == lib.anydnn_usm_host
    del row
    stream.wait()
    assert kind_at(stream.engine, address) == lib.anydnn_usm_unknown


@pytest.mark.parametrize("kind", ["gpu", "cpu"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 1)])
def test_any_engine_gives_one_of_any_shape(kind, shape):
    array = pinned_array(Engine(kind), shape, "bf16")
    assert (array.shape, array.dtype.name, array.flags.writeable) == (shape, "bfloat16", True)
