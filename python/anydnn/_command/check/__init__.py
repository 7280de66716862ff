"""`anydnn check`: holds a device's results against references, and its speed against its own rates."""

import os
import platform
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..._engine import Engine
from ..info import show_device, show_library
from .outcome import Outcome
from .table import SMALL, TIMED

_WORKER = [sys.executable, "-m", f"{__name__}.worker"]
# No setting of the user's may hide a warning, or loosen the arithmetic that the bounds are for.
_WORKER_SETTINGS = {
    "ANYDNN_LOG": "warn,dnnl::opencl::describe=info",
    "ONEDNN_VERBOSE": "none",
    "ONEDNN_VERBOSE_TIMESTAMP": "0",
    "ONEDNN_DEFAULT_FPMATH_MODE": "strict",
}
_SETTING = re.compile("(ANYDNN|ONEDNN|DNNL|OCL_ICD)_")
_EXECUTION = re.compile(r"onednn_verbose,v1,\w+,exec,[^,]*,[^,]*,(?:ocl:)?([^,]*)")
_LIMITS = re.compile(r"\[INFO .*\] Device \{ .*(is_gpu: .*) \}")
_TIER = re.compile(r"Kernel tier: (\w+)")
_MOST_MESSAGES = 12


@dataclass
class Row:
    name: str
    outcome: Outcome = field(default_factory=lambda: Outcome("ERROR"))
    kernels: list[str] = field(default_factory=list)
    # All else that the library and the driver have printed.
    messages: list[str] = field(default_factory=list)


def check(engine_index: int, only: str) -> bool:
    """Prints the report, and returns whether every result was right."""
    try:
        names = list(filter(re.compile(only).search, [*SMALL, *TIMED]))
    except re.error as error:
        raise ValueError(f"{only} is not a regular expression: {error}") from None
    if not names:
        raise ValueError(f"no check's name matches {only}")
    start, width = time.monotonic(), max(map(len, ["Check", *names]))
    _print_machine(engine_index)
    rows: list[Row] = []
    shown: set[str] = set()
    while len(rows) < len(names):
        for row in _run(engine_index, names[len(rows) :]):
            if not rows:
                print(f"  Kernel tier: {_reported(_TIER, row)}\n  Limits:      {_reported(_LIMITS, row)}\n")
                print(f"{'Result':8} {'Check':{width}}  Error  Kernels")
            _print_row(row, width, shown)
            rows.append(row)
    return _print_summary(rows, time.monotonic() - start)


def _print_machine(engine_index: int) -> None:
    show_library()
    print(f"System: {platform.platform()}, Python {platform.python_version()}")
    settings = [f"{name}={value}" for name, value in sorted(os.environ.items()) if _SETTING.match(name)]
    print(f"Settings: {' '.join(settings) or 'none'}")
    show_device(f"gpu {engine_index}", Engine("gpu", engine_index))


def _reported(fact: re.Pattern[str], row: Row) -> str:
    return next((match[1] for line in row.messages if (match := fact.match(line))), "unknown")


def _run(engine_index: int, names: list[str]) -> Iterator[Row]:
    """The rows of one worker: at least one, and all unless it meets an error or dies."""
    command, environment = [*_WORKER, str(engine_index), *names], os.environ | _WORKER_SETTINGS
    rows = map(Row, names)
    row = next(rows, None)
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as worker:
        assert worker.stdout
        try:
            while row and (line := worker.stdout.readline()):
                if outcome := Outcome.read(line):
                    row.outcome = outcome
                    yield row
                    row = None if outcome.verdict == "ERROR" else next(rows, None)
                elif execution := _EXECUTION.match(line):
                    row.kernels.append(execution[1])
                elif line.strip() and not line.startswith("onednn_verbose,"):
                    row.messages.append(line.rstrip())
            if row:
                row.outcome = Outcome("ERROR", _ending(worker.wait()))
                yield row
            worker.communicate()
        finally:
            worker.kill()


def _ending(status: int) -> str:
    if status == -signal.SIGALRM:
        return "it did not end in time"
    return f"its process died: {signal.strsignal(-status)}" if status < 0 else f"its process exited with {status}"


def _print_row(row: Row, width: int, shown: set[str]) -> None:
    """Leaves out the messages that are among those `shown`, to which it adds."""
    outcome, kernels = row.outcome, ", ".join(dict.fromkeys(row.kernels))
    error = f"{outcome.worst:.2f}" if outcome.verdict == "ok" else "-"
    print(f"{outcome.verdict:8} {row.name:{width}}  {error:>5}  {'  '.join(filter(None, [kernels, outcome.remark]))}")
    news = [line for line in dict.fromkeys(row.messages) if line not in shown]
    messages = [line for line in news if not (_LIMITS.match(line) or _TIER.match(line))]
    shown.update(messages)
    if len(messages) > _MOST_MESSAGES:
        messages[_MOST_MESSAGES // 2 : -_MOST_MESSAGES // 2] = ["..."]
    for line in messages:
        print(f"{'':8} {line}")
    sys.stdout.flush()


def _print_summary(rows: list[Row], seconds: float) -> bool:
    counts = Counter(row.outcome.verdict for row in rows)
    print("\nError is the largest of any element, as a share of what rounding allows it.")
    print(f"{', '.join(f'{count} {verdict}' for verdict, count in counts.items())}, in {seconds:.0f} s")
    failed = [row.name for row in rows if row.outcome.verdict in ("WRONG", "ERROR")]
    slowed = [row.name for row in rows if any("is passed over" in line for line in row.messages)]
    for title, names in [("A kernel was passed over in", slowed), ("Failed", failed)]:
        if names:
            print(f"{title}: {'; '.join(names)}")
    return not failed
