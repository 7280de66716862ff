"""PyTorch on its best footing: replayed from a CUDA graph, so that Python costs nothing."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch

from .timing import ROUND_SECONDS, Launch, Runner, rotation_sets, seconds


def peer_runner(operation: Callable[..., object], inputs: Sequence[Any], rotation_bytes: int) -> Runner:
    """Applies `operation` to each of enough copies of the inputs to pass the cache."""
    return prepared_peer_runner(lambda *each: partial(operation, *each), inputs, rotation_bytes)


def prepared_peer_runner(prepare: Callable[..., Launch], inputs: Sequence[Any], rotation_bytes: int) -> Runner:
    """The same for the launch that `prepare` makes of each copy of the inputs. What `prepare` runs is not timed."""
    copies = rotation_sets(sum(tensor.nbytes for tensor in inputs), rotation_bytes) - 1
    sets = [inputs, *([tensor.clone() for tensor in inputs] for _ in range(copies))]
    return replayed([prepare(*each) for each in sets], inputs[0].is_cuda)


def replayed(launches: Sequence[Launch], is_cuda: bool, graph_seconds: float = ROUND_SECONDS / 2) -> Runner:
    """One graph of the launches, repeated until it takes `graph_seconds`, which hides the gap between two replays."""
    if not is_cuda:
        return Runner(launches, lambda: None)
    graph, side = torch.cuda.CUDAGraph(), _capture_stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        launches[0]()  # Autotuning and workspace allocation cannot be captured.
        launches = [*launches] * max(1, math.ceil(graph_seconds / seconds(launches, side.synchronize)))
        # Not `torch.cuda.graph`, which collects garbage and empties the allocator's cache on every capture.
        graph.capture_begin()
        try:
            for launch in launches:
                launch()
        finally:
            graph.capture_end()

    def replay(_keeps_alive: object = launches) -> None:
        graph.replay()

    return Runner([replay], torch.cuda.synchronize, len(launches))


@cache
def _capture_stream() -> Any:
    return torch.cuda.Stream()
