"""Times models in ONNX Runtime: its oneDNN provider beside its CPU provider. Start it under `anydnn run`."""

import argparse
import math
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from .accuracy import relative_error, tolerance
from .bert import bert
from .builder import Model
from .resnet import resnet
from .session import CPU, DNNL, Session

ROWS: dict[str, Callable[[], Model]] = {
    **{f"resnet50/batch-{batch}": partial(resnet, batch) for batch in (1, 32)},
    **{f"bert-base/batch-{batch}": partial(bert, batch) for batch in (1, 8)},
}
TOLERANCE = tolerance(layers=50, terms=3 * 3 * 512)


def seconds(session: Session) -> float:
    start = time.perf_counter()
    session.run()
    return time.perf_counter() - start


def measure(name: str, runs: int, is_peer_timed: bool) -> bool:
    """Prints a row, and says whether its result was right."""
    model = ROWS[name]()
    session = Session(model, DNNL)
    first = seconds(session)
    ours = statistics.median(seconds(session) for _ in range(runs))
    (got,) = session.run()
    # Only now, since the CPU provider's threads spin for a while after each run.
    session = Session(model, CPU)
    (want,) = session.run()
    peer = statistics.median(seconds(session) for _ in range(runs)) if is_peer_timed else math.nan
    error = relative_error(got, want)
    is_right = error <= TOLERANCE
    figures = f"{first:>9.2f}{ours * 1e3:>11.2f}{peer * 1e3:>11.2f}{peer / ours:>8.2f}{error:>10.1e}"
    print(f"{name:<20}{figures}{'' if is_right else '  FAILED'}", flush=True)
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.onnxruntime", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="run the rows whose names match any of these regexes")
    add("--runs", type=int, default=20, metavar="COUNT", help="how many inferences give each median (default: 20)")
    add("--skip-peer", action="store_true", help="check against the CPU provider, but do not time it")
    options = parser.parse_args()
    names = [name for name in ROWS if any(re.search(pattern, name) for pattern in options.patterns or [""])]
    if not names:
        raise ValueError(f"no row matches; they are {', '.join(ROWS)}")
    print(f"{'row':<20}{'first, s':>9}{'Dnnl, ms':>11}{'CPU, ms':>11}{'ratio':>8}{'error':>10}", flush=True)
    verdicts = [measure(name, options.runs, not options.skip_peer) for name in names]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, ValueError, re.error) as error:
        sys.exit(f"bench.onnxruntime: {error}")
