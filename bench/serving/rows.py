"""The rows: a model, and the work that each side does with it."""

import random
from dataclasses import dataclass, replace

from .models import LLAMA_3_2_1B, LLAMA_3_8B, QWEN3_30B_A3B, Dense, Mixture, Texts
from .work import MOST_STEPS

# With an int4 weight's share of a 16-bit scale.
WEIGHT_BYTES = {"bf16": 2, "fp8": 1, "int4": 0.5 + 2 / 128}


@dataclass(frozen=True)
class Decode:
    """With quantized `weights`, the peer is anyDNN in bf16."""

    model: Dense
    lengths: tuple[int, ...]
    weights: str = "bf16"

    @property
    def prompts(self) -> Texts:
        return self.model.prompts(self.lengths)

    @property
    def bytes_read(self) -> float:
        """In the middle step."""
        tokens = sum(length + MOST_STEPS / 2 for length in self.lengths)
        return self.model.step_bytes(WEIGHT_BYTES[self.weights], tokens)


@dataclass(frozen=True)
class Prefill:
    model: Dense
    tokens: int

    @property
    def prompt(self) -> list[int]:
        return self.model.prompts((self.tokens,))[0]


@dataclass(frozen=True)
class Experts:
    model: Mixture
    tokens: int


@dataclass(frozen=True)
class WarmUp:
    model: Dense
    longest: int


TimedRow = Decode | Prefill | Experts
Row = TimedRow | WarmUp


def all_rows(layers: int | None, tiny: bool) -> dict[str, Row]:
    """Rows of one model are neighbours, and share its weights."""

    def sized(model: Dense) -> Dense:
        model = model.tiny() if tiny else model
        return replace(model, layers=min(model.layers, layers or model.layers))

    large, small, mixture = sized(LLAMA_3_8B), sized(LLAMA_3_2_1B), QWEN3_30B_A3B.tiny() if tiny else QWEN3_30B_A3B
    context, longest = (12, 16) if tiny else (1024, 8192)
    prompts = {"prefill": 2048, "prefill-1400": 1400, "prefill-300": 300}
    draw = random.Random(0)
    unequal = (5, 12) if tiny else (128, *(draw.randint(128, 4096) for _ in range(14)), 4096)
    return {
        "8b/decode": Decode(large, (context,)),
        "8b/decode-16": Decode(large, unequal),
        **{f"8b/{name}": Prefill(large, tokens // 128 if tiny else tokens) for name, tokens in prompts.items()},
        "8b/int4": Decode(large, (context,), "int4"),
        "8b/fp8": Decode(large, (context,), "fp8"),
        "1b/decode": Decode(small, (context,)),
        "experts/16": Experts(mixture, 16),
        "experts/2048": Experts(mixture, 40 if tiny else 2048),
        "warm-up": WarmUp(replace(large, layers=min(large.layers, 2)), longest),
    }
