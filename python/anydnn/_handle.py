"""Ownership of the C API's handles."""

import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ._exit import gate
from ._library import check, lib

# For each handle that is yet to be destroyed, the weak reference whose callback will do it.
_watches: dict[int, object] = {}
# What a child inherits is its parent's to destroy.
os.register_at_fork(after_in_child=_watches.clear)


class Handle:
    """Owns what `create(&handle, *arguments)` makes. An instance passes to `lib`'s functions as that handle.

    The handles among `arguments`, and whatever `keeps` holds, last until after `destroy`.
    """

    def __init__(
        self, create: Callable[..., int], destroy: Callable[..., int], *arguments: object, keeps: object = None
    ) -> None:
        handle = ctypes.c_void_p()
        check(create(ctypes.byref(handle), *arguments))
        self._as_parameter_ = handle
        # In a cycle, the collector calls weak references back before any `__del__`, which may yet use this handle.
        # It does not track arrays, so one of them dies only when this object is really gone.
        self._life = np.empty(0)
        parents = [each._life for each in arguments if isinstance(each, Handle)]
        _destroy_after(self._life, destroy, handle, (parents, keeps))

    def __reduce__(self) -> NoReturn:
        # A copy would hold the same handle, and outlive it.
        raise TypeError(f"a {type(self).__name__} owns a handle, so it cannot be copied or pickled")


def _destroy_after(life: object, destroy: Callable[..., int], handle: ctypes.c_void_p, parents: object) -> None:
    """`parents` are kept until then, so that what a handle was made from is destroyed after it."""

    # The defaults also outlast this module's globals, which the exit may clear.
    def end(watch: object, _parents: object = parents, gate: Any = gate, watches: Any = _watches) -> None:
        if not gate.is_closed:
            destroy(handle)
            watches.pop(id(watch), None)

    watch = weakref.ref(life, end)
    _watches[id(watch)] = watch


def c_dims(values: Sequence[int]) -> Any:
    """A `dnnl_dims_t` that starts with `values`."""
    if len(values) > lib.DNNL_MAX_NDIMS:
        raise ValueError(f"{len(values)} dimensions are more than the {lib.DNNL_MAX_NDIMS} that a tensor may have")
    dims = (ctypes.c_int64 * lib.DNNL_MAX_NDIMS)(*values)
    if dims[: len(values)] != list(values):
        raise OverflowError(f"{tuple(values)} does not fit in 64-bit integers")
    return dims
