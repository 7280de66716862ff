"""Another library's array, in the terms that a tensor needs to share it."""

from collections.abc import Callable
from dataclasses import dataclass

from ._strided import Strided


@dataclass(frozen=True, kw_only=True)
class Borrowed:
    # A `cl_mem` or an address.
    handle: int
    is_buffer: bool
    dtype: str
    strided: Strided
    read_only: bool
    # Kept until the tensor and its views are gone. Then `release` is called.
    owner: object = None
    release: Callable[[], object] = lambda: None
    # OpenCL keeps a plain buffer for the work that is queued on it. An allocator or a pool does not.
    outlasts_work: bool = False
