"""Storage on an engine."""

import ctypes

from ._desc import Desc
from ._engine import Engine
from ._handle import Handle
from ._library import check, lib


class Memory(Handle):
    """Storage for `desc`: the library's own, or the caller's at `address`.

    On a GPU engine, the library's own has an address only with `usm`. The Graph API needs one.
    """

    _c_type = "dnnl_memory_t"

    def __init__(self, engine: Engine, desc: Desc, address: int | None = None, *, usm: bool = False) -> None:
        handle = lib.DNNL_MEMORY_ALLOCATE if address is None else address
        self.usm = (usm or address is not None) and engine.kind == "gpu"
        create = lib.dnnl_ocl_interop_memory_create if self.usm else lib.dnnl_memory_create
        kind = [lib.dnnl_ocl_interop_usm] if self.usm else []
        super().__init__(create, lib.dnnl_memory_destroy, desc, engine, *kind, handle)
        self.engine = engine
        self.desc = desc

    @property
    def address(self) -> int:
        self._refuse_buffer()
        address = ctypes.c_void_p()
        check(lib.dnnl_memory_get_data_handle(self, address))
        return address.value or 0

    def move(self, address: int) -> None:
        """Has later executions use the caller's storage at `address`."""
        self._refuse_buffer()
        check(lib.dnnl_memory_set_data_handle(self, address))

    def _refuse_buffer(self) -> None:
        if self.engine.kind == "gpu" and not self.usm:
            raise ValueError(f"the storage of {self.desc} has no address: make it with usm=True")
