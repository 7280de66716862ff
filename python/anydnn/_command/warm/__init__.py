"""`anydnn warm`: fills the disk cache with the kernels of a log."""

import os
import sys
import time
from contextlib import closing
from functools import partial

from ..replay.log import load_log
from ..replay.report import show_failures, show_progress
from .cache import entries, writable_cache
from .order import in_order
from .pool import Pool
from .worker import Compiler


def warm(path: str, engine_index: int, jobs: int | None = None) -> bool:
    """Returns whether every problem of the log is compiled. The calling process must not have used OpenCL."""
    start, directory, log = time.perf_counter(), writable_cache(), load_log(path, with_creations=True)
    problems, before = in_order(log.problems), entries(directory)
    failures, compiled = log.failures(), 0
    try:
        with closing(Pool(partial(Compiler, engine_index), jobs or len(os.sched_getaffinity(0)))) as pool:
            for done, (problem, cause) in enumerate(pool.run(problems), 1):
                show_progress(f"Problem {done} of {len(problems)}")
                compiled += not cause
                failures += [(log.problems[problem].numbers, cause)] if cause else []
    except KeyboardInterrupt:
        show_progress("")
        print(f"Interrupted: {len(entries(directory) - before)} new kernels are kept", file=sys.stderr)
        raise
    show_progress("")
    after, seconds = entries(directory), time.perf_counter() - start
    workers = f"{pool.started} worker{'s' * (pool.started != 1)}"
    print(f"Warmed {compiled} of {len(problems)} problems in {seconds:.2f} s, with {workers}")
    print(f"{len(after - before)} new kernels in {directory}", flush=True)
    show_failures(log, failures)
    return not failures
