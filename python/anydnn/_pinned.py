"""NumPy arrays in host USM, which a device reaches with no copy of its driver's in between."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._checked import checked
from ._desc import numpy_dtype
from ._engine import Engine
from ._handle import Handle
from ._library import check, lib


@checked
def pinned_array(engine: Engine, shape: Sequence[int], dtype: str) -> NDArray[Any]:
    """An array of junk that `engine` copies from and to at its fastest. Without host USM, it is a plain one."""
    numpy_type, is_offered = numpy_dtype(dtype), ctypes.c_int()
    check(lib.anydnn_usm_is_supported(engine, lib.anydnn_usm_host, ctypes.byref(is_offered)))
    if not is_offered.value or min(shape, default=1) <= 0:
        return np.empty(shape, numpy_type)
    return np.asarray(_Block(engine, math.prod(shape) * numpy_type.itemsize)).view(numpy_type).reshape(shape)


class _Block(Handle):
    def __init__(self, engine: Engine, size: int) -> None:
        owner = engine._as_parameter_
        super().__init__(
            lib.anydnn_usm_alloc,
            lambda block: int(lib.anydnn_usm_free(owner, block)),
            engine,
            lib.anydnn_usm_host,
            size,
        )
        data = (self._as_parameter_.value, False)
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": data}
