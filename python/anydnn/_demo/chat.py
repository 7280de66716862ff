"""Answers or continues a batch of prompts with a checkpoint of the Llama family."""

import sys
import time
from collections.abc import Sequence

from tokenizers.decoders import DecodeStream

from .. import Stream
from ..models.llama import Llama, pages_for
from ..models.llama_checkpoint import Checkpoint
from ..models.llama_prompts import Prompts
from .speed import print_speed


def answer(
    stream: Stream, source: str, texts: Sequence[str], most: int, dtype: str | None, weights: str | None, raw: bool
) -> None:
    """Prints the first text's tokens as they come, then the other texts, then the speed."""
    checkpoint = Checkpoint(source)
    settings, reader = checkpoint.settings, Prompts(checkpoint.folder, raw=raw)
    prompts = [reader.tokens(text) for text in texts]
    lengths = [len(prompt) for prompt in prompts]
    if not min(lengths):
        raise ValueError("a prompt is empty, and this model's tokenizer adds no token to start a text")
    if (capacity := max(lengths) + most - 1) > settings.context:
        raise ValueError(
            f"the prompt's {max(lengths)} tokens and --tokens {most} pass the {settings.context} that the model can see"
        )
    # A CPU is fastest in f32.
    dtype, arrays = dtype or ("f32" if stream.engine.is_on_cpu else settings.dtype), checkpoint.arrays()
    print("Uploading the weights and compiling kernels", file=sys.stderr)
    pages = sum(pages_for(length + most - 1) for length in lengths)
    model = Llama(stream, settings, arrays, dtype, capacity=capacity, batch=len(texts), weights=weights, pages=pages)
    model.warm_up(lengths, most)

    unprinted = [f"\n> {text}\n" if reader.is_chat else f"\n{text}" for text in texts]
    # Some tokenizers drop the space before a text's first word, so a continuation is decoded after its prompt.
    decoders = [DecodeStream([] if reader.is_chat else prompt, skip_special_tokens=True) for prompt in prompts]
    counts, times = [], [time.perf_counter()]
    for tokens in model.generate(prompts, most, checkpoint.ends):
        times.append(time.perf_counter())
        counts.append(len(tokens))
        for index, token in tokens.items():
            unprinted[index] += decoders[index].step(reader.tokenizer, token) or ""
        print(unprinted[0], end="", flush=True)
        unprinted[0] = ""
    print(*unprinted, "", sep="\n")
    print_speed(sum(lengths), counts, times, f"{dtype} with {weights} weights" if weights else dtype)
