"""A test, and what became of it."""

import signal
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["passed", "failed", "skipped"]


@dataclass
class Test:
    name: str
    command: list[str]  # A program with a slash in its name is in the bundle.
    folder: str = "."
    environment: dict[str, str] = field(default_factory=dict)
    seconds: float = 900
    fails_on: list[str] = field(default_factory=list)
    skip_status: int | None = None
    stop_signal: int = signal.SIGABRT  # At which it says how far it came.
    is_shared: bool = False  # Any number of processes take its cases from one queue.
    is_late: bool = False  # Other tests compile its kernels.
    cost: float = 0  # The costliest start first.
    skipped_because: str = ""


@dataclass
class Result:
    name: str
    verdict: Verdict
    reason: str = ""
    seconds: float = 0  # Summed over its processes.
    output: str = ""
    cases: Counter[str] = field(default_factory=Counter)
