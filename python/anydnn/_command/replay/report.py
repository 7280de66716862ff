"""What `replay` and `warm` say on standard error."""

import sys

_LINES_NAMED = 5


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def show_failures(failures: list[tuple[list[int], str]]) -> None:
    """Each is some lines' numbers, and their cause."""
    for numbers, cause in sorted(failures):
        more = f" and {len(numbers) - _LINES_NAMED} more" if len(numbers) > _LINES_NAMED else ""
        named = ", ".join(map(str, numbers[:_LINES_NAMED]))
        print(f"line{'s' * (len(numbers) > 1)} {named}{more}: {cause}", file=sys.stderr)
