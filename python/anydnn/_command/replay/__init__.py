"""`anydnn replay`: times the primitives and partitions of an `ONEDNN_VERBOSE` log."""

from dataclasses import dataclass

from ... import Engine, Stream
from .log import Calls, load_log
from .problem import Problem
from .report import show_failures, show_progress
from .timing import median_seconds
from .work import REFUSALS, rebuild

_HEADINGS = ("Total ms", "Calls", "Each ms", "Logged ms", "Rate", "Line", "Kernel", "Primitive")
_NUMERIC_COLUMNS = 6


@dataclass(frozen=True)
class Row:
    problem: Problem
    calls: Calls
    implementation: str
    seconds: float
    multiply_adds: int
    nbytes: int

    @property
    def total_seconds(self) -> float:
        return self.seconds * len(self.calls.numbers)

    def cells(self) -> tuple[str, ...]:
        problem, count = self.problem, len(self.calls.numbers)
        work, unit = (2 * self.multiply_adds, "GFLOP/s") if self.multiply_adds else (self.nbytes, "GB/s")
        rate = f"{work / self.seconds / 1e9:,.1f} {unit:7}" if self.seconds else "-"
        types = ":".join(dict.fromkeys(tensor.dtype for tensor in problem.tensors()))
        words = [problem.kind, problem.transfer, problem.propagation.replace("undef", "")]
        each, logged = (f"{seconds * 1e3:.4f}" for seconds in (self.seconds, self.calls.logged_seconds / count))
        what = " ".join(filter(None, [*words, problem.word("alg", problem.word("ops", "")), types, problem.shape]))
        total, line = f"{self.total_seconds * 1e3:.3f}", str(self.calls.numbers[0])
        return total, str(count), each, logged, rate, line, self.implementation, what


def replay(path: str, engine_index: int) -> bool:
    """Prints the table, and returns whether every execution in the log has run."""
    log = load_log(path)
    stream = Stream(Engine("gpu", engine_index), profiling=True)
    print(f"Device: {stream.engine.device_name}", flush=True)
    rows, failures = [], log.failures()
    for done, (problem, calls) in enumerate(log.problems.items()):
        show_progress(f"Problem {done + 1} of {len(log.problems)}")
        try:
            rows.append(_timed(stream, problem, calls))
        except REFUSALS as error:
            failures.append((calls.numbers, str(error)))
    show_progress("")
    if rows:
        _print_table(sorted(rows, key=lambda row: -row.total_seconds))
    _print_summary(rows, sum(len(numbers) for numbers, _ in failures))
    show_failures(log, failures)
    return not failures


def _timed(stream: Stream, problem: Problem, calls: Calls) -> Row:
    work = rebuild(stream.engine, problem)
    seconds = median_seconds(stream, work.bind(stream, filled=True), by_host=bool(problem.transfer))
    return Row(problem, calls, work.implementation, seconds, work.multiply_adds, work.nbytes)


def _print_table(rows: list[Row]) -> None:
    table = [_HEADINGS, *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print()
    for cells in table:
        aligned = [
            cell.rjust(width) if column < _NUMERIC_COLUMNS else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ]
        print("  ".join(aligned).rstrip())


def _print_summary(rows: list[Row], failed: int) -> None:
    count = sum(len(row.calls.numbers) for row in rows)
    here, logged = sum(row.total_seconds for row in rows), sum(row.calls.logged_seconds for row in rows)
    times = f"{here * 1e3:.3f} ms here, {logged * 1e3:.3f} ms in the log"
    print(f"\nReplayed {count} of {count + failed} executions: {times}", flush=True)
