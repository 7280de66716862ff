"""A published checkpoint of the Llama family."""

import re

import pytest

from anydnn.models.llama import Llama
from anydnn.models.llama_checkpoint import Checkpoint
from anydnn.models.llama_prompts import Prompts

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = ["Explain gravity.", "Write a short story about a cat who " + "really, " * 50 + "wants to fly.", "Who are you?"]
TOKENS = 32


@pytest.fixture(scope="module")
def checkpoint(downloaded):
    checkpoint = downloaded(lambda: Checkpoint(REPOSITORY))
    downloaded(checkpoint.arrays)
    return checkpoint


@pytest.mark.pytorch
def test_greedy_tokens_match_transformers_alone_and_in_a_batch(stream, checkpoint):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder)
    peer = transformers.AutoModelForCausalLM.from_pretrained(checkpoint.folder, dtype="float32")
    prompts = list(map(Prompts(checkpoint.folder).tokens, TEXTS))
    chats = [[{"role": "user", "content": text}] for text in TEXTS]
    assert prompts == tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    for batch in (1, len(TEXTS)):
        model = Llama(stream, checkpoint.settings, checkpoint.arrays(), "f32", capacity=256, batch=batch)
        steps = list(model.generate(prompts[:batch], TOKENS))
        assert len(steps) == TOKENS
        for index, prompt in enumerate(prompts[:batch]):
            made = [step[index] for step in steps]
            # If each is the peer's likeliest after those before it, they are the peer's greedy tokens.
            with torch.no_grad():
                logits = peer(torch.tensor([prompt + made[:-1]]), logits_to_keep=TOKENS).logits[0]
            assert made == logits.argmax(1).tolist()


def test_the_demo_answers_several_prompts(python, checkpoint):
    countries = {"France": "Paris", "the United Kingdom": "London", "Italy": "Rome"}
    texts = [f"--text=What is the capital of {country}?" for country in countries]
    finished = python("-m", "anydnn._demo", "--model", REPOSITORY, "--tokens", 12, *texts)
    assert finished.returncode == 0, finished.stderr
    for country, capital in countries.items():
        assert f"\n> What is the capital of {country}?\nThe capital of {country} is {capital}." in finished.stdout
    assert re.search(r"Speed: +[\d.]+ tokens a second", finished.stdout)
