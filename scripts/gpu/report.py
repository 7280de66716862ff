"""Tells of failures as they come and of the totals at the end. The log also gets every test's output."""

import time
from collections import Counter
from typing import TextIO

from .test import Result

SLOWEST_SHOWN = 12
FAILURE_LINES_SHOWN = 30


class Report:
    def __init__(self, log: TextIO) -> None:
        self._log, self._start = log, time.monotonic()
        self._results: list[Result] = []

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def say(self, text: str) -> None:
        print(text, flush=True)
        print(text, file=self._log, flush=True)

    def add(self, result: Result) -> None:
        self._results.append(result)
        notes = "".join(f"; {note}" for note in (_counts(result.cases) if result.cases else "", result.reason) if note)
        heading = f"[{self.seconds:3.0f} s] {result.verdict} {result.name} ({result.seconds:.1f} s){notes}"
        print(heading, result.output, sep="\n", file=self._log, flush=True)
        if result.verdict == "failed":
            lines = result.output.splitlines()
            first = next((number for number, line in enumerate(lines) if line.startswith(("FAILED", "CRASHED"))), None)
            shown = lines[-FAILURE_LINES_SHOWN:] if first is None else lines[first : first + FAILURE_LINES_SHOWN]
            print(heading, *shown, sep="\n    ", flush=True)
        elif result.cases:
            print(heading, flush=True)

    def finish(self) -> bool:
        """Whether the run passed."""
        results = self._results
        self.say("\nSkipped:")
        for reason, count in Counter(each.reason for each in results if each.verdict == "skipped").most_common():
            self.say(f"{count:7}  {reason}")
        self.say("Slowest, over all their processes:")
        for each in sorted(results, key=lambda each: -each.seconds)[:SLOWEST_SHOWN]:
            self.say(f"{each.seconds:5.0f} s  {each.name}")
        for each in results:
            if each.verdict == "failed":
                self.say(f"FAILED {each.name}: {each.reason}")
        tests = Counter[str](each.verdict for each in results)
        self.say(f"Log: {self._log.name}")
        self.say(f"Seeded cases: {_counts(sum((each.cases for each in results), Counter[str]()))}")
        self.say(f"Tests: {_counts(tests)}, in {self.seconds:.0f} s")
        return tests["passed"] > 0 and not tests["failed"]


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("passed", "failed", "skipped"))
