"""Times a model's warm-up from empty caches, and counts the kernels that prompts build after it."""

import random
import time
from collections.abc import Iterator

from anydnn.models.llama import CHUNKS, Llama

from ..caches import cached_kernels
from . import ours
from .report import Figures
from .rows import WarmUp

# Of each prompt: one from its prefill, and the rest from steps.
NEW_TOKENS = 3
DRAWN_LENGTHS = 32


def _lengths(longest: int) -> Iterator[int]:
    """Those around each chunk's size and power of two, where a model changes its kernels, and seeded ones between."""
    for border in {*CHUNKS, *(2**power for power in range(longest.bit_length()))}:
        yield from (each for each in (border - 1, border, border + 1) if 1 <= each <= longest)
    yield from random.Random(0).choices(range(1, longest + 1), k=DRAWN_LENGTHS)


def measure(row: WarmUp, figures: Figures) -> None:
    """For a new process inside `empty_caches`."""
    checkpoint = ours.checkpoint(row.model)
    start = time.perf_counter()
    llama = Llama(ours.stream(), *checkpoint, "bf16", capacity=row.longest + NEW_TOKENS - 1)
    loaded, kernels_of_loading = time.perf_counter(), cached_kernels()
    llama.warm_up()
    warm, kernels = time.perf_counter(), cached_kernels()

    prompts = row.model.prompts(tuple(sorted(set(_lengths(row.longest)))))
    for prompt in prompts:
        list(llama.generate([prompt], NEW_TOKENS))
    late = cached_kernels() - kernels
    figures.remark = (
        f"loading takes {loaded - start:.1f} s and builds {kernels_of_loading} kernels;"
        f" warm_up() takes {warm - loaded:.1f} s and builds {kernels - kernels_of_loading};"
        f" then {len(prompts)} prompts of 1 to {row.longest} tokens and their steps build {late}"
    )
    if late:
        figures.failure = "kernels were built after the warm-up"
    elif not kernels:
        figures.failure = "the disk cache is off, so no build can be counted"
