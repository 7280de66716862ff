"""The one method that times both sides: launches back to back, by the host's clock, the median of five rounds."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
MAX_ROTATION_SETS = 64

Launch = Callable[[], object]


def rotation_sets(input_bytes: int, rotation_bytes: int) -> int:
    """How many copies of the inputs it takes for none to be in the cache when its turn comes again."""
    return min(MAX_ROTATION_SETS, 1 + rotation_bytes // input_bytes)


@dataclass(frozen=True)
class Runner:
    """One side of a comparison. Its `launches` take turns, and each does the work `repeats` times."""

    launches: Sequence[Launch]
    wait: Launch
    repeats: int = 1


def microseconds(*runners: Runner, round_seconds: float = ROUND_SECONDS) -> list[float]:
    """Each runner's time for the work. Their rounds alternate, since a GPU slows down as it warms up."""
    timers = [_round_timer(runner, round_seconds) for runner in runners]
    rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
    return [statistics.median(times) * 1e6 for times in zip(*rounds, strict=True)]


def _round_timer(runner: Runner, round_seconds: float) -> Callable[[], float]:
    launches, wait = runner.launches, runner.wait
    # The first launch may compile, so only the second tells whether the kernel is slow.
    if _seconds(launches[:1], wait) > SLOW_SECONDS and (second := _seconds(launches[:1], wait)) > SLOW_SECONDS:
        return lambda: second / runner.repeats
    one_round = [*launches] * math.ceil(round_seconds / min(_seconds(launches, wait) for _ in range(2)))

    def timer() -> float:
        launches[-1]()  # Takes the GPU over from the other side's context.
        return _seconds(one_round, wait) / len(one_round) / runner.repeats

    return timer


def _seconds(launches: Sequence[Launch], wait: Launch) -> float:
    wait()
    start = time.perf_counter()
    for launch in launches:
        launch()
    wait()
    return time.perf_counter() - start


def peer_runner(operation: Callable[..., object], inputs: Sequence[Any], rotation_bytes: int) -> Runner:
    """PyTorch on its best footing: replayed from a CUDA graph, so that Python costs nothing."""
    return prepared_peer_runner(lambda *each: partial(operation, *each), inputs, rotation_bytes)


def prepared_peer_runner(prepare: Callable[..., Launch], inputs: Sequence[Any], rotation_bytes: int) -> Runner:
    """The same for the launch that `prepare` makes of each copy of the inputs. What `prepare` runs is not timed."""
    copies = rotation_sets(sum(tensor.nbytes for tensor in inputs), rotation_bytes) - 1
    sets = [inputs, *([tensor.clone() for tensor in inputs] for _ in range(copies))]
    launches = [prepare(*each) for each in sets]
    if not inputs[0].is_cuda:
        return Runner(launches, lambda: None)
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

    def replay(_keeps_alive: object = launches) -> None:
        graph.replay()

    return Runner([replay], torch.cuda.synchronize, len(launches))


@cache
def _capture_stream() -> Any:
    return torch.cuda.Stream()
