"""Runs tests side by side.

NVIDIA's compiler is serial in a process, so the seeded cases keep a process on each core until none is left. The other
tests mostly wait for the driver and cannot be divided, so they run beside those from the start, at a higher priority.
"""

import contextlib
import os
import re
import resource
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from .test import Result, Test

# A process leaves its queue at its first failure. After this many, more would tell nothing new.
MAX_FAILED_PROCESSES = 25
GRACE_SECONDS = 8
_TOTALS = re.compile(r"(?m)^(?P<passed>\d+) passed, (?P<failed>\d+) failed(?:, (?P<skipped>\d+) skipped)?$")


class _Run:
    """A test's processes, and their results so far."""

    def __init__(self, test: Test) -> None:
        self.test, self.result = test, Result(test.name, "passed")
        self.running = self.failed = 0
        self.needs_processes = True

    def note(self, status: int, output: str, seconds: float, stopped_because: str) -> None:
        test, result = self.test, self.result
        result.seconds += seconds
        result.output += output
        if test.is_shared and (totals := _TOTALS.search(output)):
            result.cases += Counter({verdict: int(count) for verdict, count in totals.groupdict("0").items()})
        printed = [f"it printed '{match[0]}'" for pattern in test.fails_on if (match := re.search(pattern, output))]
        if status == test.skip_status:
            result.verdict, result.reason = "skipped", "".join(re.findall(r"(?m)^skipped: (.*)$", output)[-1:])
        elif status or printed:
            ending = f"signal {-status} ended it" if status < 0 else f"its exit status is {status}"
            self.fail(stopped_because or (ending if status else printed[0]))
        self.failed += status != 0
        if status == 0 or self.failed >= MAX_FAILED_PROCESSES:
            if status and self.needs_processes:
                result.reason += f", and its other cases were left after {self.failed} failures"
            self.needs_processes = False

    def fail(self, reason: str) -> None:
        self.result.verdict, self.result.reason = "failed", self.result.reason or reason

    def finish(self) -> Result:
        if self.test.is_shared and not self.result.cases["passed"]:
            self.fail("no case passed")
        return self.result


class _Process:
    def __init__(self, run: _Run, work: Path, settings: dict[str, str]) -> None:
        test = run.test
        program, *arguments = test.command
        if test.is_shared:
            arguments += ["--queue", str(work / f"{test.name}.queue")]

        def prepare() -> None:
            os.setpgrp()
            os.nice(10 if test.is_shared else 0)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        self.run, self.start, self.stopped_because, self._stop_time = run, time.monotonic(), "", 0.0
        self._output = tempfile.TemporaryFile(dir=work)  # noqa: SIM115  Closed by `has_ended`.
        self._child = subprocess.Popen(
            [work / program if "/" in program else program, *arguments],
            cwd=work / test.folder,
            env={**os.environ, **settings, **test.environment},
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            preexec_fn=prepare,  # noqa: PLW1509  There is one thread.
        )
        run.running += 1
        run.needs_processes = test.is_shared

    def stop(self, reason: str) -> None:
        if not self.stopped_because:
            self.stopped_because, self._stop_time = reason, time.monotonic()
            self._signal(self.run.test.stop_signal)
        elif time.monotonic() > self._stop_time + GRACE_SECONDS:
            self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, number)

    def has_ended(self) -> bool:
        seconds = time.monotonic() - self.start
        if (status := self._child.poll()) is None:
            if seconds > self.run.test.seconds:
                self.stop(f"it ran for over {self.run.test.seconds:g} s")
            return False
        with self._output as output:
            output.seek(0)
            self.run.note(status, output.read().decode(errors="replace"), seconds, self.stopped_because)
        self.run.running -= 1
        return True


def _next_to_start(runs: list[_Run], jobs: int) -> _Run | None:
    # Once they are alone, a few more processes fill the time that the seeded cases spend waiting.
    max_shared = jobs * 5 // 4 if all(run.test.is_shared for run in runs) else jobs
    for is_shared in (False, True):
        alike = [run for run in runs if run.test.is_shared == is_shared]
        waiting = [run for run in alike if run.needs_processes]
        if waiting and sum(run.running for run in alike) < (max_shared if is_shared else (jobs + 1) * 3 // 4):
            return min(waiting, key=lambda run: (run.test.is_late, run.running, -run.test.cost))
    return None


def results(
    tests: list[Test], work: Path, settings: dict[str, str], jobs: int, must_stop: Callable[[], bool]
) -> Iterator[Result]:
    """Each test's result, as it ends."""
    yield from (Result(test.name, "skipped", test.skipped_because) for test in tests if test.skipped_because)
    runs = [_Run(test) for test in tests if not test.skipped_because]
    processes: list[_Process] = []
    try:
        while runs:
            if must_stop():
                for process in processes:
                    process.stop("the run was stopped")
                for run in [run for run in runs if run.needs_processes]:
                    run.needs_processes = False
                    run.fail("the run was stopped")
            while chosen := _next_to_start(runs, jobs):
                processes.append(_Process(chosen, work, settings))
            time.sleep(0.02)
            processes = [process for process in processes if not process.has_ended()]
            for run in [run for run in runs if not run.running and not run.needs_processes]:
                runs.remove(run)
                yield run.finish()
    finally:
        for process in processes:
            process.stop("the run broke off")
