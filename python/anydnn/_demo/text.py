"""Continues a text with the pretrained GPT-2."""

import itertools
import sys
import time
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from .. import Stream
from ..models.gpt2 import Gpt2
from ..models.pretrained import model_folder
from .speed import print_speed

REPOSITORY = "openai-community/gpt2"
FILES = ("tokenizer.json", "model.safetensors")
END_OF_TEXT = "<|endoftext|>"


def load_gpt2(source: str | Path = REPOSITORY) -> tuple[Tokenizer, dict[str, NDArray[Any]]]:
    folder = model_folder(source, FILES)
    vocabulary, weights = (folder / name for name in FILES)
    try:
        return Tokenizer.from_file(str(vocabulary)), load_file(weights)
    except Exception as error:  # noqa: BLE001  The tokenizer raises nothing narrower.
        raise ValueError(f"{weights.parent} does not hold a model like {REPOSITORY}: {error}") from None


def continue_text(stream: Stream, source: str, prompt: str, most_tokens: int, dtype: str) -> None:
    """Prints each token as it comes, then the speed."""
    tokenizer, weights = load_gpt2(source)
    # GPT-2 was trained to start a new text after the end of another.
    given = tokenizer.encode(prompt or END_OF_TEXT).ids
    capacity = len(given) + most_tokens - 1
    if capacity > (context := len(weights.get("wpe.weight", ()))) > 0:
        raise ValueError(
            f"the prompt's {len(given)} tokens and --tokens {most_tokens} pass the {context} that the model can see"
        )
    print("Uploading the weights and compiling kernels", file=sys.stderr)
    model = Gpt2(stream, weights, dtype, capacity)
    model.prepare(len(given))

    print(f"\n{prompt}", end="", flush=True)
    decoder, end, times = DecodeStream(), tokenizer.token_to_id(END_OF_TEXT), [time.perf_counter()]
    for token in itertools.takewhile(end.__ne__, model.generate(given)):
        print(decoder.step(tokenizer, token) or "", end="", flush=True)
        times.append(time.perf_counter())
    print("\n")
    print_speed(len(given), [1] * (len(times) - 1), times, dtype)
