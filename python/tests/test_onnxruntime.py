"""Debian's ONNX Runtime under `anydnn run`: its oneDNN provider, on our GPU engine, against its CPU provider."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from bench.onnxruntime.accuracy import ROUNDING, relative_error, tolerance

HERE = Path(__file__).parent
PYTHON = os.environ.get("ONNXRUNTIME_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="ONNXRUNTIME_PYTHON does not name a Python with the oneDNN provider")


@pytest.fixture
def run_model(python, tmp_path):
    """Gives the primitives that ran on the GPU engine, and the arrays of `onnxruntime_models.py`."""

    def run(name):
        results = tmp_path / "results.npz"
        command = ["env", f"PYTHONPATH={HERE.parents[1]}", PYTHON, HERE / "onnxruntime_models.py", name, results]
        finished = python("-m", "anydnn", "run", *command, ONEDNN_VERBOSE=1)
        assert finished.returncode == 0, finished.stderr
        assert "anydnn run:" not in finished.stderr
        assert "(commit anyDNN" in finished.stdout
        return set(re.findall(r"exec,gpu,(\w+),", finished.stdout)), dict(np.load(results))

    return run


def outputs(arrays):
    return [name.removeprefix("got ") for name in arrays if name.startswith("got ")]


@pytest.mark.parametrize(
    "model, primitives, layers, terms",
    [
        # The stem, three blocks of three convolutions, the mean and the classifier.
        ("resnet", {"convolution", "pooling", "binary", "eltwise", "matmul"}, 12, 7 * 7 * 3),
        # Each of two layers has six matmuls in a row, a softmax and two normalizations.
        ("bert", {"matmul", "softmax", "layer_normalization", "binary", "eltwise"}, 18, 512),
    ],
)
def test_a_float_model(run_model, model, primitives, layers, terms):
    ran, arrays = run_model(model)
    assert ran >= primitives
    (name,) = outputs(arrays)
    assert relative_error(arrays[f"got {name}"], arrays[f"want {name}"]) <= tolerance(layers, terms)


def test_each_layer_of_a_dynamically_quantized_model(run_model):
    """A last bit can move a code by one, and the layers after it magnify that, so both providers get the same inputs."""
    ran, arrays = run_model("quantized_bert")
    # The provider makes a quantizer of reductions and binaries. It leaves integer matmuls to the CPU provider.
    assert ran >= {"reduction", "binary", "matmul", "softmax", "layer_normalization"}
    codes = [name for name in outputs(arrays) if f"source {name}" in arrays]
    assert len(codes) == 12
    for name in outputs(arrays):
        got, want = arrays[f"got {name}"], arrays[f"want {name}"]
        if name in codes:
            steps = arrays[f"source {name}"].astype(np.float64) / arrays[f"want {name.removesuffix('0')}1"]
            # Up to 255 steps, and for each provider two roundings in the scale and two in the quotient.
            is_tie = np.abs(steps % 1 - 0.5) <= 255 * 8 * ROUNDING
            assert (np.abs(got.astype(int) - want) <= is_tie).all(), name
        elif got.dtype == np.uint8:
            assert got == want, name
        else:
            # The longest is attention: two matmuls and a softmax. The longest sum is a normalization's.
            assert relative_error(got, want) <= tolerance(3, 128), name
