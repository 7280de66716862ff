"""Several devices in one process. scripts/test runs this with Intel's runtime and PoCL at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from anydnn import Desc, Engine, Error, Stream, Tensor, primitives

several_devices = pytest.mark.skipif(Engine.count() < 2, reason="there is only one device")


@several_devices
def test_each_device_computes_its_share_side_by_side():
    streams = [Stream(Engine("gpu", index)) for index in range(Engine.count())]
    shares = np.arange(len(streams) * 32, dtype=np.float32).reshape(-1, 4, 8)
    weights = np.arange(-16, 16, dtype=np.float32).reshape(4, 8)

    def product(stream, share):
        x, w = (Tensor.from_numpy(stream, array) for array in (share, weights))
        primitives.binary(stream.engine, "mul", x.desc, w.desc, x.desc).bind(stream, src_0=x, src_1=w, dst=x)()
        return x.numpy()

    with ThreadPoolExecutor() as threads:
        np.testing.assert_array_equal(list(threads.map(product, streams, shares)), shares * weights)


@several_devices
def test_a_tensor_of_another_device_is_refused():
    streams = [Stream(Engine("gpu", index)) for index in (0, 1)]
    here, there = (Tensor(stream, Desc((8,), "f32")) for stream in streams)
    with pytest.raises(Error, match="engine"):
        primitives.reorder(here.engine, here.desc, here.desc).bind(streams[0], src=there, dst=here)()


def test_info_lists_each_device(python):
    finished = python("-m", "anydnn", "info", ANYDNN_TIER="general")
    assert finished.returncode == 0, finished.stderr
    for index in range(Engine.count()):
        engine = Engine("gpu", index)
        assert engine.driver_version
        lines = f"gpu {index}: {engine.device_name}\n  Driver:      {engine.driver_version}\n  Kernel tier: general\n"
        assert f"{lines}  USM: " in finished.stdout


def test_info_says_what_to_install_where_there_is_no_device(python, tmp_path):
    finished = python("-m", "anydnn", "info", OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES="")
    assert finished.returncode == 1
    assert "apt install pocl-opencl-icd" in finished.stderr
    assert "Traceback" not in finished.stderr and "LD_PRELOAD" not in finished.stderr


def test_info_names_a_driver_that_does_not_load(python, tmp_path):
    (tmp_path / "broken.icd").write_text(f"{tmp_path}/missing.so")
    finished = python("-m", "anydnn", "info", OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES="")
    assert f"{tmp_path}/broken.icd does not load" in finished.stderr
    assert "LD_PRELOAD" in finished.stderr


def test_info_says_how_to_enable_rusticl(python, tmp_path):
    (tmp_path / "rusticl.icd").write_text(f"{tmp_path}/missing.so")
    finished = python("-m", "anydnn", "info", OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES="")
    assert finished.returncode == 1
    assert "RUSTICL_ENABLE" in finished.stderr
