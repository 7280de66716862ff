"""What `replay` and `warm` say on standard error."""

import sys

from .log import Log

_LINES_NAMED = 5


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def show_failures(log: Log, failures: list[tuple[list[int], str]]) -> None:
    """Each is some lines' numbers, and their cause."""
    notes = [(log.repeats, "left out, since other lines show the same work")] if log.repeats else []
    for numbers, cause in sorted(failures + notes):
        more = f" and {len(numbers) - _LINES_NAMED} more" if len(numbers) > _LINES_NAMED else ""
        named = ", ".join(map(str, numbers[:_LINES_NAMED]))
        print(f"line{'s' * (len(numbers) > 1)} {named}{more}: {cause}", file=sys.stderr)
    if failures and log.old_version:
        advice = "only those of oneDNN 3 are read in full, so record it again with that, or with anyDNN"
        print(f"This log is from oneDNN {log.old_version}: {advice}", file=sys.stderr)
