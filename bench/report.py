"""Results: printed rows, group summaries and the TSV file."""

import csv
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

FORMAT = "# anydnn-bench 1"
# OpenCL leaves about 3 µs between kernels and a CUDA graph does not, so shorter rows compare the launchers.
JUDGED_FROM_US = 10.0


@dataclass
class Result:
    suite: str
    group: str
    name: str
    implementation: str = ""
    ours_us: float = math.nan
    peer_us: float = math.nan
    copy_us: float = math.nan
    tflops: float = math.nan
    error: float = math.nan
    failure: str = ""

    @property
    def key(self) -> str:
        return f"{self.suite}/{self.group}/{self.name}"

    @property
    def ratio(self) -> float:
        return self.peer_us / self.ours_us

    @property
    def judged(self) -> bool:
        return not self.failure and self.peer_us >= JUDGED_FROM_US


HEADING = f"{'case':<34} {'implementation':<22} {'ours us':>9} {'peer us':>8} {'ratio':>5} {'error':>5}"


def row(result: Result) -> str:
    if math.isnan(result.ours_us):
        return f"{result.name:<34} {result.implementation:<22} FAILED: {result.failure}"
    notes = [
        f"{result.tflops:.0f}TF" if result.tflops >= 1 else "",
        f"copy {result.copy_us / result.ours_us:.2f}" if result.copy_us > 0 else "",
        f"FAILED: {result.failure}" if result.failure else "",
    ]
    return (
        f"{result.name:<34} {result.implementation:<22} {result.ours_us:9.1f} {result.peer_us:8.1f}"
        f" {result.ratio:5.2f} {result.error:5.0e} {' '.join(filter(None, notes))}"
    ).rstrip()


def by_group(results: Iterable[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(f"{result.suite}/{result.group}", []).append(result)
    return groups


def summary(group: str, results: Sequence[Result]) -> str:
    judged = [result for result in results if result.judged]
    line = f"{group:<36} {len(judged):2}/{len(results):<2} judged"
    if judged:
        worst = min(judged, key=lambda result: result.ratio)
        line += f"  mean {statistics.geometric_mean(each.ratio for each in judged):.2f}"
        line += f"  worst {worst.ratio:.2f} ({worst.name})"
    if copies := [each.copy_us / each.ours_us for each in results if each.copy_us > 0 and not each.failure]:
        line += f"  of a copy: mean {statistics.geometric_mean(copies):.2f} worst {min(copies):.2f}"
    if failed := sum(bool(result.failure) for result in results):
        line += f"  {failed} FAILED"
    return line


def write(path: Path, machine: str, results: Iterable[Result]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        print(f"{FORMAT}\t{machine}", file=file)
        table = csv.writer(file, delimiter="\t", lineterminator="\n")
        table.writerow([*(field.name for field in fields(Result)), "ratio"])
        for result in results:
            cells = (*astuple(result), result.ratio)
            table.writerow(f"{cell:.5g}" if isinstance(cell, float) else cell for cell in cells)


def read(path: Path) -> tuple[str, list[Result]]:
    """The machine and the results that `write` stored."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        version, _, machine = file.readline().rstrip().partition("\t")
        if version != FORMAT:
            raise ValueError(f"{path} is not a file of results: its first line does not start with {FORMAT!r}")
        columns: dict[str, Any] = {field.name: field.type for field in fields(Result)}
        lines = csv.DictReader(file, delimiter="\t")
        return machine, [Result(**{name: parse(line[name]) for name, parse in columns.items()}) for line in lines]
