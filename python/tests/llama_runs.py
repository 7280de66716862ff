"""Runs seeded Llamas beside the reference."""

import numpy as np
from llama_reference import LLAMA, seeded_arrays, textbook_logits

from anydnn.models.llama import Llama, Settings

STEPS, CHUNK = 6, 64
F32_ERROR = 1e-4


def seeded_prompts(lengths, seed=2):
    rng = np.random.default_rng(seed)
    return [rng.integers(LLAMA["vocab_size"], size=length).tolist() for length in lengths]


def new_model(stream, config=LLAMA, arrays=None, dtype="f32", **options):
    arrays = seeded_arrays(config) if arrays is None else arrays
    options = {"capacity": 256, "batch": 3, "chunks": [CHUNK], **options}
    return Llama(stream, Settings.from_config(config), arrays, dtype, **options)


def logits_and_wanted(model, config, arrays, prompts):
    """Of each text and step. The reference is given the tokens that the model picked."""
    model.prefill(prompts, STEPS)
    steps = [(model.tokens(), model.logits())]
    for _ in range(STEPS - 1):
        model.step()
        steps.append((model.tokens(), model.logits()))
    tokens, logits = (np.stack(each, axis=1) for each in zip(*steps, strict=True))
    assert tokens.tolist() == logits.argmax(-1).tolist()
    texts = [(*prompt, *picked[:-1]) for prompt, picked in zip(prompts, tokens.tolist(), strict=True)]
    wanted = {text: textbook_logits(config, arrays, list(text))[-STEPS:] for text in set(texts)}
    return logits, np.stack([wanted[text] for text in texts])


def assert_close(logits, wanted, dtype):
    if dtype == "f32":
        return np.testing.assert_allclose(logits, wanted, rtol=0, atol=F32_ERROR)
    # A layer rounds 16 results and 7 dequantized matrices at most, and the errors add as a random walk.
    bound = np.sqrt(23 * LLAMA["num_hidden_layers"]) * {"bf16": 2**-8, "f16": 2**-11}[dtype]
    assert (np.linalg.norm(logits - wanted, axis=-1) / np.linalg.norm(wanted, axis=-1)).max() <= bound


def stored_matrices(weights):
    """The values and scales of each quantized one, by its name in a checkpoint."""
    layers = {f"model.layers.{number}.": layer for number, layer in enumerate(weights.layers)}
    for prefix, tensors in {"": weights.outer, **layers}.items():
        for name in (name for name in tensors if f"{name}.scales" in tensors):
            pair = [tensors[each].numpy().astype(np.float64) for each in (name, f"{name}.scales")]
            for expert, (values, scales) in enumerate(zip(*pair, strict=True) if "{}" in name else [pair]):
                yield prefix + name.format(expert), values, scales
