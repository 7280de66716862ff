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

from .. import Engine, Stream
from ..models.gpt2 import Gpt2
from ..models.pretrained import model_files

REPOSITORY = "openai-community/gpt2"
FILES = ("tokenizer.json", "model.safetensors")
END_OF_TEXT = "<|endoftext|>"


def load_gpt2(folder: Path | None = None) -> tuple[Tokenizer, dict[str, NDArray[Any]]]:
    vocabulary, weights = model_files(REPOSITORY, FILES, folder)
    try:
        return Tokenizer.from_file(str(vocabulary)), load_file(weights)
    except Exception as error:  # noqa: BLE001  The tokenizer raises nothing narrower.
        raise ValueError(f"{weights.parent} does not hold a model like {REPOSITORY}: {error}") from None


def continue_text(prompt: str, most_tokens: int, dtype: str, folder: Path | None) -> None:
    """Prints each token as it comes, then the speed."""
    if most_tokens < 1:
        raise ValueError(f"--tokens is {most_tokens}, but must be at least 1")
    try:
        # Under an ASCII locale, Python leaves an argument's other bytes undecoded.
        prompt = prompt.encode(errors="surrogateescape").decode()
    except UnicodeDecodeError as error:
        raise ValueError(f"the prompt is not UTF-8 text, from its byte {error.start + 1}") from None
    stream = Stream(Engine())
    print(f"Device: {stream.engine.device_name}", flush=True)
    tokenizer, weights = load_gpt2(folder)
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
    if len(times) > 1:
        print(f"Prompt: {len(given)} tokens in {(times[1] - times[0]) * 1e3:.1f} ms")
    if (count := len(times) - 2) > 0:
        print(f"Speed:  {count / (times[-1] - times[1]):.1f} tokens a second in {dtype} (over {count})")
