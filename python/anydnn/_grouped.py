"""The operands of a grouped matmul."""

import ctypes

from ._checked import checked
from ._desc import Desc
from ._handle import Handle
from ._library import lib
from ._memory import Memory


class Grouped(Memory):
    """The rows of the row-major matrix `values`, in groups. It shares the storage of both tensors.

    `ends` has an s32 for each group: the row after its last. With `transposed`, the rows count as columns.
    """

    @checked
    def __init__(self, values: Memory, ends: Memory, *, transposed: bool = False) -> None:
        shape, dtype, groups = values.desc.shape, values.desc.dtype, ends.desc.shape[0]
        if len(shape) != 2 or values.desc != Desc(shape, dtype):
            raise ValueError(f"values must be a row-major matrix, not {values.desc}")
        if ends.desc != Desc([groups], "s32"):
            raise ValueError(f"ends must be a dense vector of s32, not {ends.desc}")
        if ends.engine is not values.engine or ends.usm != values.usm:
            raise ValueError(
                f"values is on {values.engine} with usm={values.usm}, and ends on {ends.engine} with usm={ends.usm},"
                " but both must be on one engine, and both or neither have usm=True"
            )
        self.engine, self.usm, self.values, self.ends = values.engine, values.usm, values, ends
        self.read_only, self._arrays = values.read_only, values._arrays + ends._arrays
        self._users = values._users + ends._users
        self.desc = Desc.grouped(shape[::-1] if transposed else shape, dtype, groups, axis=int(transposed))
        handles = (ctypes.c_void_p * 2)(_handle_of(values), _handle_of(ends))
        create = lib.dnnl_ocl_interop_memory_create_v2 if self.usm else lib.dnnl_memory_create_v2
        kind = [lib.dnnl_ocl_interop_usm] if self.usm else []
        Handle.__init__(self, create, lib.dnnl_memory_destroy, self.desc, self.engine, *kind, len(handles), handles)


def _handle_of(memory: Memory) -> ctypes.c_void_p:
    return ctypes.c_void_p(memory._handle)
