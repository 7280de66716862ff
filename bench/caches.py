"""The disk caches of kernels, for rows that start from nothing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# anyDNN's, NVIDIA's, PoCL's and Intel's.
CACHE_VARIABLES = ("ANYDNN_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR", "NEO_CACHE_DIR")


@contextmanager
def empty_caches() -> Iterator[None]:
    """Gives the processes that start inside it new caches."""
    with tempfile.TemporaryDirectory() as root:
        os.environ.update({name: f"{root}/{name}" for name in CACHE_VARIABLES})
        yield


def cached_kernels() -> int:
    """How many anyDNN has built inside `empty_caches`."""
    return len(list(Path(os.environ["ANYDNN_CACHE_DIR"]).glob("*")))
