"""Ownership of the C API's handles."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ._library import check, lib


class Handle:
    """Owns what `create(&handle, *arguments)` makes. An instance passes to `lib`'s functions as that handle."""

    def __init__(self, create: Callable[..., int], destroy: Callable[..., int], *arguments: object) -> None:
        handle = ctypes.c_void_p()
        check(create(ctypes.byref(handle), *arguments))
        self._as_parameter_ = handle
        # The finalizer holds the arguments, so what this was made from is destroyed after it, even in a cycle.
        weakref.finalize(self, lambda _made_from: destroy(handle), arguments)

    def __reduce__(self) -> NoReturn:
        # A copy would hold the same handle, and outlive it.
        raise TypeError(f"a {type(self).__name__} owns a handle, so it cannot be copied or pickled")


def require(kind: type, **values: object) -> None:
    """For values that are used before a signature of `lib` sees them, or without one."""
    for name, value in values.items():
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be of type {kind.__name__}, not {type(value).__name__}")


def c_dims(values: Sequence[int]) -> Any:
    """A `dnnl_dims_t` that starts with `values`."""
    if len(values) > lib.DNNL_MAX_NDIMS:
        raise ValueError(f"{len(values)} dimensions are more than the {lib.DNNL_MAX_NDIMS} that a tensor may have")
    dims = (ctypes.c_int64 * lib.DNNL_MAX_NDIMS)(*values)
    if dims[: len(values)] != list(values):
        raise OverflowError(f"{tuple(values)} does not fit in 64-bit integers")
    return dims
