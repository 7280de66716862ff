import re

import numpy as np
import pytest

from anydnn._demo.text import REPOSITORY, load_gpt2
from anydnn.models.gpt2 import Gpt2

PROMPT = "The capital of France is"
TOKENS = 32


@pytest.fixture(scope="module")
def pretrained(downloaded):
    return downloaded(load_gpt2)


@pytest.fixture(scope="module")
def prompt(pretrained):
    return pretrained[0].encode(PROMPT).ids


@pytest.fixture(scope="module")
def model(stream, pretrained, prompt):
    return Gpt2(stream, pretrained[1], "f32", len(prompt) + TOKENS - 1)


@pytest.fixture(scope="module")
def generated(model, prompt):
    return list(model.generate(prompt))


def textbook_logits(weights, tokens):
    """For every position at once, in float64 and with no cache."""

    def normalized(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def linear(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    count = len(tokens)
    x = weights["wte.weight"][tokens].astype(np.float64) + weights["wpe.weight"][:count]
    for layer in (f"h.{number}" for number in range(12)):
        stacked = linear(f"{layer}.attn.c_attn", normalized(f"{layer}.ln_1", x))
        query, key, value = stacked.reshape(count, 3, 12, 64).transpose(1, 2, 0, 3)
        raised = np.tril(np.exp(np.tril(query @ key.swapaxes(1, 2)) / 8))
        mixed = raised / raised.sum(-1, keepdims=True) @ value
        x = x + linear(f"{layer}.attn.c_proj", mixed.swapaxes(0, 1).reshape(count, -1))
        y = linear(f"{layer}.mlp.c_fc", normalized(f"{layer}.ln_2", x))
        x = x + linear(f"{layer}.mlp.c_proj", y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))))
    return normalized("ln_f", x) @ weights["wte.weight"].T


def test_greedy_tokens_match_float64(pretrained, prompt, generated):
    assert len(generated) == TOKENS
    assert textbook_logits(pretrained[1], prompt + generated[:-1]).argmax(1)[-TOKENS:].tolist() == generated


@pytest.mark.pytorch
def test_greedy_tokens_match_transformers(prompt, generated):
    torch = pytest.importorskip("torch")
    peer = pytest.importorskip("transformers").GPT2LMHeadModel.from_pretrained(REPOSITORY)
    assert (
        peer.generate(torch.tensor([prompt]), max_new_tokens=TOKENS, do_sample=False)[0].tolist() == prompt + generated
    )


def test_a_full_cache_takes_no_more(model, generated):
    with pytest.raises(ValueError, match="cannot take 1 more"):
        model.logits(generated[-1:])


def test_a_text_longer_than_the_model_can_see_is_refused(stream, pretrained):
    with pytest.raises(ValueError, match="more than the 1024"):
        Gpt2(stream, pretrained[1], "f32", 1025)


def test_the_demo_prints_the_text_and_its_speed(python, pretrained, generated):
    finished = python("-m", "anydnn._demo", "--text", PROMPT, "--tokens", 4)
    assert finished.returncode == 0, finished.stderr
    assert f"\n{PROMPT}{pretrained[0].decode(generated[:4])}\n" in finished.stdout
    assert re.search(r"Speed: +[\d.]+ tokens a second in f32", finished.stdout)


@pytest.mark.parametrize(
    ("text", "cause"), [("a\udcff", "not UTF-8"), (" word" * 1000, "the prompt's 1000 tokens and --tokens 64")]
)
def test_the_demo_names_what_is_wrong_with_a_prompt(python, pretrained, text, cause):
    finished = python("-m", "anydnn._demo", "--text", text)
    assert finished.returncode == 1
    assert cause in finished.stderr
