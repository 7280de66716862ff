"""Two layers of published models' sizes, which take other tiles than the tiny checkpoints do."""

from functools import lru_cache

import numpy as np
import pytest
from llama_reference import LLAMA, seeded_arrays, textbook_logits
from llama_runs import STEPS, assert_close, logits_and_wanted, new_model, seeded_prompts, stored_matrices

from anydnn.models.llama import CHUNKS, Settings
from anydnn.models.llama_weights import Weights

SIZES = ("model_type", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "head_dim")
MODELS = {
    "SmolLM2-135M": ("llama", 576, 1536, 9, 3, 64),
    "Llama-3.2-1B": ("llama", 2048, 8192, 32, 8, 64),
    "Llama-3-8B": ("llama", 4096, 14336, 32, 8, 128),
    "Qwen2.5-3B": ("qwen2", 2048, 11008, 16, 2, 128),
    "Qwen3-4B": ("qwen3", 2560, 9728, 32, 8, 128),
}
BATCHES = (1, 7, 16, 24)


@pytest.fixture
def gpu(stream):
    if stream.engine.is_on_cpu:
        pytest.skip("it needs a GPU")
    return stream


@lru_cache(maxsize=1)
def seeded_model(name, **changes):
    config = {**LLAMA, **dict(zip(SIZES, MODELS[name], strict=True)), "num_hidden_layers": 2, **changes}
    arrays = seeded_arrays(config)
    return config, arrays, {name: array.astype(np.float64) for name, array in arrays.items()}


def assert_steps_are_right(stream, batch, config, arrays, exact, weights=None):
    """The texts are short, so that a wrong key or value of any token shows in the logits."""
    model = new_model(stream, config, arrays, "bf16", capacity=STEPS, batch=batch, weights=weights, chunks=[1])
    prompts = (seeded_prompts([1] * 3) * batch)[:batch]
    assert_close(*logits_and_wanted(model, config, exact, prompts), "bf16")


def test_the_first_layer_keeps_a_steps_keys(stream):
    """With a variable that only some paths write, ptxas has this kernel store them in other slots."""
    assert_steps_are_right(stream, 2, *seeded_model("Llama-3.2-1B", num_hidden_layers=1, intermediate_size=128))


@pytest.mark.parametrize("name", MODELS)
def test_steps_match_float64(gpu, name):
    for batch in BATCHES:
        assert_steps_are_right(gpu, batch, *seeded_model(name))


@pytest.mark.parametrize("form", ["int4", "fp8"])
def test_quantized_steps_match_float64(gpu, form):
    config, arrays, exact = seeded_model("Llama-3-8B")
    for name, values, scales in stored_matrices(Weights(gpu, Settings.from_config(config), arrays, "bf16", form)):
        exact = {**exact, name: values * scales.repeat(values.shape[1] // scales.shape[1], axis=1)}
    for batch in BATCHES:
        assert_steps_are_right(gpu, batch, config, arrays, exact, form)


@pytest.mark.parametrize("name", ["Llama-3-8B", "Qwen2.5-3B"])
def test_all_chunks_leave_the_same_keys_and_values(gpu, name):
    """A long prompt's logits would hide a few wrong tokens."""
    (config, arrays, exact), (prompt,) = seeded_model(name), seeded_prompts([max(CHUNKS)])
    model = new_model(gpu, config, arrays, "bf16", capacity=len(prompt), batch=1, chunks=CHUNKS)
    cache = list(model._cache.layers[-1].values())

    def cached(length):
        for each in cache:
            each.write(np.zeros(each.shape, np.float32))
        model.prefill([prompt[:length]], 1)
        return np.stack([each.numpy().astype(np.float32).reshape(len(prompt), -1)[:length] for each in cache])

    whole = cached(len(prompt))
    for size in reversed(CHUNKS):
        assert_close(cached(size - 3), whole[:, : size - 3], "bf16")
    assert_close(model.logits(), textbook_logits(config, exact, prompt[: min(CHUNKS) - 3])[-1:], "bf16")
