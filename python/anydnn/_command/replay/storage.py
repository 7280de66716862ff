"""Memory with made-up values, since a log has none."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import Desc, Engine, lib
from ..._desc import NUMPY_TYPES
from ..._handle import Handle
from ..._library import check
from ..._memory import Memory

_PATTERN_LENGTH = 4093
# Every element may start here, and no fast kernel's vector.
_UNALIGNED_BYTES = 8


def as_stored(values: Any, dtype: str) -> NDArray[Any]:
    """A type that NumPy lacks gets them as bytes."""
    return np.atleast_1d(values).astype(NUMPY_TYPES.get(dtype, np.uint8))


def ordinary(dtype: str) -> NDArray[Any]:
    """Positive values: zeros make a GPU faster than it is, and junk may hold slow subnormals."""
    values = np.random.default_rng(0).uniform(0.125, 0.875, _PATTERN_LENGTH)
    return as_stored(values * (8 if as_stored(0, dtype).dtype.kind in "iu" else 1), dtype)


class HostScalar(Memory):
    def __init__(self, engine: Engine, desc: Desc) -> None:
        one = as_stored(1, desc.dtype)
        Handle.__init__(self, lib.dnnl_memory_create_host_scalar, lib.dnnl_memory_destroy, desc, one.ctypes.data)
        self.engine, self.desc = engine, desc


class _Unaligned(Memory):
    def __init__(self, engine: Engine, desc: Desc) -> None:
        # The size of a sub-memory leaves out its offset.
        offset = ctypes.c_int64()
        check(lib.dnnl_memory_desc_query(desc, lib.dnnl_query_submemory_offset_s64, ctypes.byref(offset)))
        size = _UNALIGNED_BYTES + Desc([offset.value], desc.dtype).nbytes + desc.nbytes
        self._whole = Memory(engine, Desc([size], "u8"), usm=True)
        super().__init__(engine, desc, self._whole.address + _UNALIGNED_BYTES)


def allocate(engine: Engine, desc: Desc, pattern: NDArray[Any] | None, *, usm: bool, aligned: bool) -> Memory:
    """Filled with `pattern` over and over, if there is one."""
    memory = Memory(engine, desc, usm=usm) if aligned else _Unaligned(engine, desc)
    if pattern is None or not desc.nbytes:
        return memory
    address, repeated = ctypes.c_void_p(), pattern.view(np.uint8)
    check(lib.dnnl_memory_map_data(memory, address))
    storage = np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8)), [desc.nbytes])
    whole = desc.nbytes - desc.nbytes % repeated.size
    storage[:whole].reshape(-1, repeated.size)[:] = repeated
    storage[whole:] = repeated[: desc.nbytes - whole]
    check(lib.dnnl_memory_unmap_data(memory, address))
    return memory
