import json
import re
from importlib.resources import files

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from anydnn._demo.photo import network_input, open_photo
from anydnn.models.pretrained import REPOSITORY, load_model
from anydnn.models.resnet import ResNet50


@pytest.fixture(scope="module")
def model(downloaded):
    return downloaded(load_model)


@pytest.fixture(scope="module")
def photo():
    return open_photo(files("skimage") / "data" / "chelsea.png")


@pytest.fixture(scope="module")
def pixels(model, photo):
    return network_input(photo, model.preprocessing)


def anydnn_logits(stream, model, pixels, dtype):
    network = ResNet50(stream, model.weights, pixels.shape, dtype)
    network.images.write(pixels)
    network.run()
    network.run()  # The residual adds are in place, so a second pass must not see the first.
    return network.logits.numpy()[0]


@pytest.fixture(scope="module")
def f32_logits(stream, model, pixels):
    return anydnn_logits(stream, model, pixels, "f32")


@pytest.fixture(scope="module")
def f64_logits(model, pixels):
    """The textbook network, on one image in hwc, with nothing folded or fused."""
    weights = {name: array.astype(np.float64) for name, array in model.weights.items()}

    def windows(x, size, stride, outside):
        padded = np.pad(x, [(size // 2, size // 2)] * 2 + [(0, 0)], constant_values=outside)
        return sliding_window_view(padded, (size, size), axis=(0, 1))[::stride, ::stride]

    def layer(name, x, stride=1):
        filters, norm = weights[f"{name}.convolution.weight"], f"{name}.normalization"
        y = np.tensordot(windows(x, filters.shape[-1], stride, 0), filters, axes=([2, 3, 4], [1, 2, 3]))
        y = (y - weights[f"{norm}.running_mean"]) / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        return y * weights[f"{norm}.weight"] + weights[f"{norm}.bias"]

    x = layer("resnet.embedder.embedder", pixels[0].transpose(1, 2, 0).astype(np.float64), 2).clip(min=0)
    x = windows(x, 3, 2, -np.inf).max(axis=(3, 4))
    for stage, strides in enumerate([(1, 1, 1), (2, 1, 1, 1), (2, 1, 1, 1, 1, 1), (2, 1, 1)]):
        for block, stride in enumerate(strides):
            name = f"resnet.encoder.stages.{stage}.layers.{block}"
            y = layer(f"{name}.layer.0", x).clip(min=0)
            y = layer(f"{name}.layer.1", y, stride).clip(min=0)
            x = (layer(f"{name}.layer.2", y) + (x if block else layer(f"{name}.shortcut", x, stride))).clip(min=0)
    return weights["classifier.1.weight"] @ x.mean(axis=(0, 1)) + weights["classifier.1.bias"]


def test_f32_logits_match_float64(f32_logits, f64_logits):
    np.testing.assert_allclose(f32_logits, f64_logits, rtol=0, atol=1e-3)


@pytest.mark.pytorch
def test_f32_logits_match_pytorch(f32_logits, photo):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    inputs = transformers.ConvNextImageProcessorPil.from_pretrained(REPOSITORY)(photo, return_tensors="pt")
    with torch.no_grad():
        want = transformers.ResNetForImageClassification.from_pretrained(REPOSITORY)(**inputs).logits[0]
    np.testing.assert_allclose(f32_logits, want.numpy(), rtol=0, atol=1e-3)


@pytest.mark.parametrize(("dtype", "rounding"), [("bf16", 2**-8), ("f16", 2**-11)])
def test_half_types_stay_close(stream, model, pixels, f64_logits, dtype, rounding):
    logits = anydnn_logits(stream, model, pixels, dtype)
    assert logits.argmax() == f64_logits.argmax()
    # 54 layers each round their weights and their result, and the errors add as a random walk.
    assert np.linalg.norm(logits - f64_logits) <= np.sqrt(2 * 54) * rounding * np.linalg.norm(f64_logits)


def test_the_demo_prints_the_device_five_labels_and_the_time(python, stream, model, f64_logits):
    finished = python("-m", "anydnn._demo")
    assert finished.returncode == 0, finished.stderr
    assert f"Device: {stream.engine.device_name}\n" in finished.stdout
    assert re.search(r"Time: [\d.]+ ms in f32", finished.stdout)
    percentages, labels = zip(*re.findall(r"([\d.]+)%  (.+)", finished.stdout), strict=True)
    best = np.argsort(-f64_logits)[:5]
    assert list(labels) == [model.labels[index] for index in best]
    assert "cat" in labels[0]
    want = 100 * np.exp(f64_logits[best]) / np.exp(f64_logits).sum()
    np.testing.assert_allclose(np.array(percentages, float), want, rtol=2e-3, atol=0.005)


def test_the_demo_refuses_a_file_that_is_no_photo(python):
    finished = python("-m", "anydnn._demo", "Cargo.toml")
    assert finished.returncode == 1
    assert finished.stderr.startswith("error: Cargo.toml is not a photo")


def test_a_folder_with_no_model_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"config\.json"):
        load_model(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"depths": [2, 2, 2, 2], "layer_type": "basic"}))
    (tmp_path / "preprocessor_config.json").write_text("{}")
    with pytest.raises(ValueError, match="another network"):
        load_model(tmp_path)
