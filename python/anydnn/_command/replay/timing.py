"""Times an execution."""

import statistics
import time
from collections.abc import Callable

from ... import Stream

TIMING_SECONDS = 0.02
MOST_RUNS = 20


def median_seconds(stream: Stream, execution: Callable[[], None], *, by_host: bool) -> float:
    """The median after one run that warms up. The device's clock does not see a copy to or from the host."""
    execution()
    stream.take_profile()
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < TIMING_SECONDS:
        start = time.perf_counter()
        execution()
        stream.wait()
        elapsed = time.perf_counter() - start
        on_device = sum(stream.take_profile())
        times.append(elapsed if by_host else on_device)
    return statistics.median(times)
