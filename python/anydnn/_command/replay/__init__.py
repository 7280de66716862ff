"""`anydnn replay`: times the primitives of an `ONEDNN_VERBOSE` log."""

from dataclasses import dataclass

from ..._engine import Engine, Stream
from ..._library import Error
from .log import Calls, Problem, load_log
from .report import show_failures, show_progress
from .timing import Timing, run

_HEADINGS = ("Total ms", "Calls", "Each ms", "Logged ms", "Rate", "Line", "Kernel", "Primitive")
_NUMERIC_COLUMNS = 6


@dataclass(frozen=True)
class Row:
    problem: Problem
    calls: Calls
    timing: Timing

    @property
    def total_seconds(self) -> float:
        return self.timing.seconds * len(self.calls.numbers)

    def cells(self) -> tuple[str, ...]:
        problem, timing, count = self.problem, self.timing, len(self.calls.numbers)
        work, unit = (2 * timing.multiply_adds, "GFLOP/s") if timing.multiply_adds else (timing.bytes, "GB/s")
        rate = f"{work / timing.seconds / 1e9:,.1f} {unit:7}" if timing.seconds else "-"
        types = ":".join(dict.fromkeys(tensor.dtype for tensor in problem.tensors()))
        words = [problem.kind, problem.transfer, problem.propagation.replace("undef", ""), problem.word("alg", "")]
        each, logged = (f"{seconds * 1e3:.4f}" for seconds in (timing.seconds, self.calls.logged_seconds / count))
        what = " ".join(filter(None, [*words, types, problem.shape]))
        total, line = f"{self.total_seconds * 1e3:.3f}", str(self.calls.numbers[0])
        return total, str(count), each, logged, rate, line, timing.implementation, what


def replay(path: str, engine_index: int) -> bool:
    """Prints the table, and returns whether every execution in the log has run."""
    log = load_log(path)
    stream = Stream(Engine("gpu", engine_index), profiling=True)
    print(f"Device: {stream.engine.device_name}", flush=True)
    rows, failures = [], log.failures()
    for done, (problem, calls) in enumerate(log.problems.items()):
        show_progress(f"Problem {done + 1} of {len(log.problems)}")
        try:
            rows.append(Row(problem, calls, run(stream, problem)))
        except (Error, ValueError, OverflowError) as error:
            failures.append((calls.numbers, str(error)))
    show_progress("")
    if rows:
        _print_table(sorted(rows, key=lambda row: -row.total_seconds))
    _print_summary(rows, sum(len(numbers) for numbers, _ in failures))
    show_failures(failures)
    return not failures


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
