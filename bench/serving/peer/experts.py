"""A mixture-of-experts layer that routes on the device, into `torch._grouped_mm`."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch.nn.functional import linear, silu

from ...cuda_graphs import replayed
from ..models import Mixture, mixture_inputs
from ..work import Work
from .device import device, downloaded, is_cuda, maybe_compiled, uploaded


@lru_cache(maxsize=1)
def _weights(model: Mixture) -> list[list[Any]]:
    gate, up, down = map(uploaded, model.projections())
    first = [uploaded(model.router()), torch.cat([gate, up], 1), down]
    return [first, *([each.clone() for each in first] for _ in range(model.layers - 1))]


def _layer(x: Any, router: Any, gate_up: Any, down: Any, experts: Any, top: int) -> Any:
    """`experts` has their numbers, in the narrowest type, which sorts in the fewest passes."""
    scores, chosen = linear(x, router).topk(top, sorted=False)
    shares = scores.softmax(-1)
    by_expert, order = chosen.flatten().to(experts.dtype).sort()
    ends = torch.searchsorted(by_expert, experts, right=True, out_int32=True)
    gate, up = torch._grouped_mm(x[order // top], gate_up.mT, ends).chunk(2, -1)
    results = torch._grouped_mm(silu(gate) * up, down.mT, ends)
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
    return (results[places.view(-1, top)] * shares[:, :, None]).sum(1)


def experts(model: Mixture, tokens: int, variants: list[bool]) -> Iterator[Work]:
    inputs = [uploaded(each) for each in mixture_inputs(model, tokens)]
    numbers = torch.arange(model.experts, dtype=torch.uint8, device=device())
    for is_compiled in variants:
        layer = maybe_compiled(_layer, is_compiled)
        launches = [
            partial(layer, x, *each, numbers, model.top) for x, each in zip(inputs, _weights(model), strict=True)
        ]
        yield Work(replayed(launches, is_cuda()), np.stack([downloaded(launch()) for launch in launches]))
