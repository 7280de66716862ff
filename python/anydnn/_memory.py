"""Storage on an engine."""

from ._desc import Desc
from ._engine import Engine
from ._handle import Handle
from ._library import lib


class Memory(Handle):
    """Storage for `desc`: the library's own, or on a CPU engine the caller's at `address`."""

    def __init__(self, engine: Engine, desc: Desc, address: int | None = None) -> None:
        handle = lib.DNNL_MEMORY_ALLOCATE if address is None else address
        super().__init__(lib.dnnl_memory_create, lib.dnnl_memory_destroy, desc, engine, handle)
        self.engine = engine
        self.desc = desc
