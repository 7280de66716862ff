"""The library's disk cache, from outside. To the library, one that cannot be used costs only time, so it says nothing."""

import os
import tempfile
from pathlib import Path


def writable_cache() -> Path:
    """The directory that docs/settings.md describes."""
    chosen, home = os.environ.get("ANYDNN_CACHE_DIR"), Path(os.environ.get("XDG_CACHE_HOME", ""))
    if chosen == "":
        raise ValueError("there is no disk cache to fill, since ANYDNN_CACHE_DIR is empty")
    if os.environ.get("ANYDNN_CACHE_MB", "").strip() == "0":
        raise ValueError("there is no disk cache to fill, since ANYDNN_CACHE_MB is 0")
    directory = Path(chosen or (home if home.is_absolute() else Path.home() / ".cache") / "anydnn").absolute()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
            file.write(b"A full disk fails only here.")
    except OSError as error:
        raise OSError(f"{directory} cannot be written ({error.strerror}): set ANYDNN_CACHE_DIR") from None
    return directory


def entries(directory: Path) -> set[Path]:
    return set(directory.glob("*.anydnn-kernel"))
