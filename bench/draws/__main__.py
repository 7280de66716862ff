"""Times seeded problems of model size from every primitive, each against its floor."""

import argparse
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache, partial

from anydnn import Engine, Error, Stream

from ..timing import ROTATION_BYTES, TINY_ROTATION_BYTES, Runner, microseconds
from . import floor
from .arguments import launches
from .problems import drawn
from .summary import HEADING, Timed, summary

# Enough to tell 3 times from 3.1.
ROUND_SECONDS = 1e-3


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.draws", description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="run only the draws whose names match this regex")
    add("--count", type=int, default=300, help="how many to draw (default: 300)")
    add("--seed", type=int, default=0, help="another seed draws other problems (default: 0)")
    add("--list", action="store_true", help="name the draws and run nothing")
    add("--tiny", action="store_true", help="cap every size, to check that the draws run")
    return parser.parse_args()


@cache
def _engine() -> Engine:
    return Engine()


def _compile(options: argparse.Namespace, number: int) -> None:
    """Leaves the kernels in the disk cache. A failure comes again, and is reported, when the draw is timed."""
    with suppress(Error):
        drawn(number, options.seed, options.tiny).describe(_engine()).compile()


def main() -> int:
    options = _options()
    every = {number: drawn(number, options.seed, options.tiny) for number in range(options.count)}
    problems = {number: each for number, each in every.items() if re.search(options.pattern, each.name)}
    if not problems:
        raise ValueError(f"no draw matches {options.pattern!r}: --list names them")
    if options.list:
        print("\n".join(f"{number:5} {problem.name}" for number, problem in problems.items()))
        return 0
    # NVIDIA's driver compiles one kernel at a time in a process. The forks come before this one touches a device.
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("fork")) as pool:
        list(pool.map(partial(_compile, options), problems))

    stream, speeds = Stream(_engine()), floor.measured(options.tiny)
    rotation_bytes = TINY_ROTATION_BYTES if options.tiny else ROTATION_BYTES
    print(f"# {stream.engine.device_name}: {speeds}\n{HEADING}")
    rows = []
    for number, problem in problems.items():
        try:
            primitive = problem.describe(stream.engine)
            runner = Runner(launches(stream, primitive, problem.is_backward, rotation_bytes), stream.wait)
            [time] = microseconds(runner, round_seconds=ROUND_SECONDS)
        except Error as error:
            print(f"{number:5} {problem.name} FAILED: {error}", flush=True)
            continue
        size = sum(desc.nbytes for desc in primitive.arguments.values())
        floor_us = speeds.floor_us(size, problem.flop, problem.dtype)
        rows.append(Timed(number, problem.name, primitive.implementation, time, floor_us))
        print(rows[-1], flush=True)
    if rows:
        print(f"\n{summary(rows)}")
    return len(rows) < len(problems)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, RuntimeError, ValueError, re.error) as error:
        sys.exit(f"bench.draws: {error}")
