"""One run of `primitives`, and what its verbose log says of the candidates."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

_LOG = "onednn_verbose,v1,"
_DISPATCH = re.compile(_LOG + r"primitive,create:dispatch,(\w+),[^,]*,(\d+),([^,]+),(\w+):? (.*)")
_EXECUTION = re.compile(_LOG + r"primitive,exec,[^,]*,(\w+),ocl:([^,]*),.*")
# These launch only other kernels' steps, so no implementation has their names.
_ONLY_STEPS = ("unfused", "reduce:split")


def skip(reason: str) -> NoReturn:
    print(f"skipped: {reason}")
    sys.exit(77)


def require_emulator() -> None:
    if not os.environ.get("OCL_ICD_VENDORS", "").endswith("/libanydnn_emulator.so"):
        skip("the emulator is not selected, as 'scripts/test emulator' does")


class Line(NamedTuple):
    decision: int
    name: str
    verdict: str
    reason: str


@dataclass
class Run:
    command: str
    status: int
    # Without the verbose log.
    output: list[str] = field(default_factory=list)
    # Only of the plans that ran: a backward case also plans its forward pass.
    lines: list[Line] = field(default_factory=list)
    implementations: list[str] = field(default_factory=list)

    @staticmethod
    def of(options: Sequence[str], forced: str = "") -> "Run":
        command = ["../bin/primitives", "--first-only", *options]
        settings = {"ANYDNN_KERNEL": forced, "ONEDNN_VERBOSE": "dispatch,debuginfo=1,profile_exec"}
        # Apart, since an error could land within a line of the log.
        ended = subprocess.run(command, env={**os.environ, **settings}, capture_output=True, text=True, check=False)
        run = Run(f"ANYDNN_KERNEL={shlex.quote(forced)} {shlex.join(command)}", ended.returncode)
        run._read([*ended.stdout.splitlines(), *ended.stderr.splitlines()])
        return run

    def _read(self, texts: list[str]) -> None:
        latest: dict[str, list[Line]] = {}  # The last plan of each kind of primitive.
        for text in texts:
            if match := _DISPATCH.fullmatch(text):
                line, plan = Line(int(match[2]), match[3], match[4], match[5]), latest.setdefault(match[1], [])
                if plan and line.decision == 1 and (plan[-1].decision > 1 or line.verdict == "chosen"):
                    plan.clear()
                plan.append(line)
            elif match := _EXECUTION.fullmatch(text):
                self.lines += latest.pop(match[1], [])
                self.implementations.append(match[2])
            elif not text.startswith(_LOG) or text.startswith(_LOG + "common,"):
                self.output.append(text)

    def fault(self, forced: str = "") -> str:
        """Empty if the results were right, and came from the candidate that was forced."""
        if self.status:
            return f"its exit status is {self.status}"
        if any("is passed over" in line for line in self.output):
            return "a kernel did not build"
        if not forced:
            return ""
        # A kernel that declines other work may have the same name.
        if {it.verdict for it in self.lines if it.name == forced} - {"declined"} != {"chosen"}:
            return "it was not chosen wherever it was offered"
        if forced not in _ONLY_STEPS and not any(f"+{forced}+" in f"+{it}+" for it in self.implementations):
            return f"it was chosen, but what ran is {', '.join(self.implementations) or 'nothing'}"
        return ""
