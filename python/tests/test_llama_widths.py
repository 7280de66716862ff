"""Layers as wide as published models', whose steps take other tiles than the tiny checkpoints'.

The texts are short, so that a wrong key or value of any token shows in the logits.
"""

from functools import lru_cache

import numpy as np
import pytest
from llama_reference import LLAMA, seeded_arrays
from llama_runs import STEPS, assert_close, logits_and_wanted, new_model, seeded_prompts

SIZES = ("model_type", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "head_dim")
# The MLPs are cut to spare the reference's time, but not so far that they take other tiles.
MODELS = {
    "SmolLM2-135M": ("llama", 576, 1536, 9, 3, 64),
    "Llama-3.2-1B": ("llama", 2048, 4096, 32, 8, 64),
    "Llama-3-8B": ("llama", 4096, 4096, 32, 8, 128),
    "Qwen2.5-7B": ("qwen2", 3584, 4096, 28, 4, 128),
    "Qwen3-4B": ("qwen3", 2560, 4096, 32, 8, 128),
}


@lru_cache(maxsize=1)
def seeded_model(name, **changes):
    config = {**LLAMA, **dict(zip(SIZES, MODELS[name], strict=True)), "num_hidden_layers": 2, **changes}
    arrays = seeded_arrays(config)
    return config, arrays, {name: array.astype(np.float64) for name, array in arrays.items()}


def assert_steps_are_right(stream, batch, config, arrays, exact):
    model = new_model(stream, config, arrays, "bf16", capacity=STEPS, batch=batch, chunks=[1])
    # Four prompts are enough to tell the rows apart.
    prompts = (seeded_prompts([1] * 4) * batch)[:batch]
    assert_close(*logits_and_wanted(model, config, exact, prompts), "bf16")


def test_the_first_layer_keeps_a_steps_keys(stream):
    """ptxas once made this kernel store them in other slots."""
    assert_steps_are_right(stream, 2, *seeded_model("Llama-3.2-1B", num_hidden_layers=1, intermediate_size=128))


@pytest.mark.parametrize("name", MODELS)
def test_every_class_of_batch_matches_float64(stream, name):
    if stream.engine.is_on_cpu:
        pytest.skip("it needs a GPU")
    for batch in (1, 7, 16, 24):
        assert_steps_are_right(stream, batch, *seeded_model(name))
