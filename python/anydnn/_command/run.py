"""`anydnn run`: hands the process to the launcher that is built from `run/`."""

import os
import signal
from pathlib import Path

from .._library import _BUILDS, library_path

LAUNCHER = "anydnn-run"


def launcher_path() -> Path:
    """A launcher lies beside each build of the library, but perhaps not beside the one of `ANYDNN_LIBRARY`."""
    for library in [library_path(), *_BUILDS]:
        if (launcher := library.with_name(LAUNCHER)).is_file():
            return launcher
    raise FileNotFoundError(f"{LAUNCHER} is not built: run `cargo build --release -p {LAUNCHER}` in the checkout")


def run(arguments: list[str]) -> None:
    launcher = launcher_path()
    # Python ignores these, and an ignored signal stays so across exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(launcher, [str(launcher), "run", *arguments], {**os.environ, "ANYDNN_LIBRARY": str(library_path())})
