"""The one method that times both sides: launches back to back, by the host's clock, the median of five rounds."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
    """Each runner's time for the work. Their rounds alternate, since a GPU slows down as it warms up.

    With a `round_seconds` of 0, a round has each launch once.
    """
    timers = [_round_timer(runner, round_seconds) for runner in runners]
    rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
    return [statistics.median(times) * 1e6 for times in zip(*rounds, strict=True)]


def most_launches(per_round: int) -> int:
    """How many `microseconds` can make of a runner with so many, when `round_seconds` is 0."""
    return 2 + ROUNDS * (1 + per_round)


def _round_timer(runner: Runner, round_seconds: float) -> Callable[[], float]:
    launches, wait = runner.launches, runner.wait
    # The first launch may compile, so only the second tells whether the kernel is slow.
    if seconds(launches[:1], wait) > SLOW_SECONDS and (second := seconds(launches[:1], wait)) > SLOW_SECONDS:
        return lambda: second / runner.repeats
    turns = math.ceil(round_seconds / min(seconds(launches, wait) for _ in range(2))) if round_seconds else 1
    one_round = [*launches] * turns

    def timer() -> float:
        launches[-1]()  # Takes the GPU over from the other side's context.
        return seconds(one_round, wait) / len(one_round) / runner.repeats

    return timer


def seconds(launches: Sequence[Launch], wait: Launch) -> float:
    wait()
    start = time.perf_counter()
    for launch in launches:
        launch()
    wait()
    return time.perf_counter() - start
