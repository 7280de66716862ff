"""Greedy generation at batch 1 with GPT-2's architecture in f32, against transformers' model in eager PyTorch."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from anydnn.models.gpt2 import HEAD_SIZE, Gpt2

from ..case import Case, Setup, compare, peer_model, record_times
from ..report import Result
from ..timing import Runner

PROMPT = [464, 3139, 286, 4881, 318, 262, 1748, 286]
# Some fifty long sums follow one another, each in its own order on each side.
TOLERANCE = 2**-13


@dataclass(kw_only=True)
class Generation(Case):
    """A time is for one token, with the prompt's time shared among them."""

    settings: dict[str, int]
    tokens: int
    _peer: Any = field(init=False)
    _model: Gpt2 = field(init=False)

    def build(self, setup: Setup) -> None:
        self._peer = peer_model("GPT2LMHeadModel", **self.settings)
        weights = {name: tensor.numpy() for name, tensor in self._peer.transformer.state_dict().items()}
        self._model = Gpt2(setup.stream, weights, "f32", len(PROMPT) + self.tokens - 1)
        self._model.prepare(len(PROMPT))

    def measure(self, setup: Setup, result: Result) -> None:
        torch.backends.cuda.matmul.allow_tf32 = False
        peer = self._peer.to(setup.peer_device)
        runners = {"ours_us": Runner([self._generate], setup.stream.wait, self.tokens)}
        if setup.time_peer:
            runners["peer_us"] = Runner([partial(self._generate_in_peer, peer)], lambda: None, self.tokens)
        record_times(result, **runners)
        result.implementation = f"{1e6 / result.ours_us:.0f} tokens a second"

        text = PROMPT + self._generate()[:-2]
        self._model.length = len(text) - 1
        wanted = peer(torch.tensor([text], device=setup.peer_device)).logits[0, -1]
        compare(result, [torch.from_numpy(self._model.logits(text[-1:]))], [wanted.cpu()], TOLERANCE)

    def _generate(self) -> list[int]:
        self._model.length = 0
        return list(self._model.generate(PROMPT))

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def _generate_in_peer(self, peer: Any) -> None:
        """The bare loop, which is quicker than `generate`. Like ours, it brings each token to the host."""
        tokens, cache = PROMPT, None
        for _ in range(self.tokens):
            output = peer(torch.tensor([tokens], device=peer.device), past_key_values=cache, use_cache=True)
            tokens, cache = [output.logits[0, -1].argmax().item()], output.past_key_values


def cases(tiny: bool) -> Iterator[Case]:
    settings = {"n_layer": 2, "n_head": 2, "n_embd": 2 * HEAD_SIZE} if tiny else {}
    yield Generation(group="generation", name="batch-1", settings=settings, tokens=4 if tiny else 64)
