"""The one method that times both sides: launches back to back, by the host's clock, the median of five rounds."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch

ROUNDS = 5
# Long enough that the final wait's latency is under a percent of a round.
ROUND_SECONDS = 3e-3
# A launch this slow is steady, and five more would only use up the machine.
SLOW_SECONDS = 0.1
# Several times an H100's 50 MB of L2.
ROTATION_BYTES = 200 << 20
TINY_ROTATION_BYTES = 64 << 10
MOST_ROTATION_SETS = 64

Launch = Callable[[], object]


def rotation_sets(input_bytes: int, rotation_bytes: int) -> int:
    """How many copies of the inputs it takes for none to be in the cache when its turn comes again."""
    return min(MOST_ROTATION_SETS, 1 + rotation_bytes // input_bytes)


def microseconds(launches: Sequence[Launch], wait: Launch) -> float:
    """The time of one launch, as they take turns."""
    # The first launch may compile, so only the second tells whether the kernel is slow.
    if _seconds(launches[:1], wait) > SLOW_SECONDS and (second := _seconds(launches[:1], wait)) > SLOW_SECONDS:
        return second * 1e6
    one_round = [*launches] * math.ceil(ROUND_SECONDS / min(_seconds(launches, wait) for _ in range(2)))
    return statistics.median(_seconds(one_round, wait) for _ in range(ROUNDS)) / len(one_round) * 1e6


def _seconds(launches: Sequence[Launch], wait: Launch) -> float:
    wait()
    start = time.perf_counter()
    for launch in launches:
        launch()
    wait()
    return time.perf_counter() - start


def peer_microseconds(operation: Callable[..., object], inputs: Sequence[Any], rotation_bytes: int) -> float:
    """Times PyTorch on its best footing: replayed from a CUDA graph, so that Python costs nothing."""
    copies = rotation_sets(sum(tensor.nbytes for tensor in inputs), rotation_bytes) - 1
    sets = [inputs, *([tensor.clone() for tensor in inputs] for _ in range(copies))]
    launches = [partial(operation, *each) for each in sets]
    if not inputs[0].is_cuda:
        return microseconds(launches, lambda: None)
    graph, side = torch.cuda.CUDAGraph(), _capture_stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        launches[0]()  # Autotuning and workspace allocation cannot be captured.
        # A long graph hides the gap between two replays.
        launches *= math.ceil(ROUND_SECONDS / 2 / _seconds(launches, side.synchronize))
        # Not `torch.cuda.graph`, which collects garbage and empties the allocator's cache on every capture.
        graph.capture_begin()
        try:
            for launch in launches:
                launch()
        finally:
            graph.capture_end()
    return microseconds([graph.replay], torch.cuda.synchronize) / len(launches)


@cache
def _capture_stream() -> Any:
    return torch.cuda.Stream()
