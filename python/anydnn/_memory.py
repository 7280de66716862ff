"""Storage on an engine."""

import ctypes
from collections.abc import Callable, Iterable
from typing import Any

from ._desc import Desc
from ._engine import Engine, Stream
from ._handle import Handle
from ._lazy import lazy
from ._library import check, lib
from ._strided import Strided


class Memory(Handle):
    """Storage for `desc`: the library's own, or the caller's at `address`.

    On a GPU engine, the library's own has an address only with `usm`. The Graph API needs one.
    """

    _c_type = "dnnl_memory_t"

    read_only = False
    # Whether its storage is another tensor's or another library's.
    _is_view = False
    # The PyOpenCL arrays whose storage this is.
    _arrays: tuple[Any, ...] = ()
    # For each borrowed storage in it, the streams to wait for before that is given back: their lives, by address.
    _users: tuple[dict[int | None, object], ...] = ()

    def __init__(self, engine: Engine, desc: Desc, address: int | None = None, *, usm: bool = False) -> None:
        self._create(engine, desc, lib.DNNL_MEMORY_ALLOCATE if address is None else address, usm or address is not None)
        self.desc = desc

    def _create(
        self,
        engine: Engine,
        desc: Desc,
        handle: int,
        usm: bool,
        destroy: Callable[..., int] | None = None,
        keeps: object = None,
    ) -> None:
        self.engine, self.usm = engine, usm and engine.kind == "gpu"
        create = lib.dnnl_ocl_interop_memory_create if self.usm else lib.dnnl_memory_create
        kind = [lib.dnnl_ocl_interop_usm] if self.usm else []
        Handle.__init__(self, create, destroy or lib.dnnl_memory_destroy, desc, engine, *kind, handle, keeps=keeps)

    @lazy
    def desc(self) -> Desc:
        """Set at the start, for all but a view that no descriptor can describe."""
        assert self._strided
        raise ValueError(
            f"this view has no descriptor, since the step of axis {self._strided.overhanging_axis} passes the end of"
            f" its row ({self._in_words()}): copy it with .to(Desc(view.shape, view.dtype))"
        )

    @property
    def _has_desc(self) -> bool:
        return "desc" in vars(self)

    @property
    def _has_neighbours(self) -> bool:
        """Whether what lies between its elements may be another tensor's."""
        return self._is_view and not (self._strided and self._strided.is_dense)

    @lazy
    def shape(self) -> tuple[int, ...]:
        return self.desc.shape

    @lazy
    def dtype(self) -> str:
        """As a `Desc` names it, such as "bf16"."""
        return self.desc.dtype

    @lazy
    def _strided(self) -> Strided | None:
        """From the handle on. None for a layout with blocks or groups."""
        strides = self.desc.strides
        return None if strides is None else Strided.of(self.shape, strides, self.desc.offset)

    @property
    def strides(self) -> tuple[int, ...] | None:
        """In elements. None for a layout with blocks or groups."""
        return self._strided.strides if self._strided else None

    @property
    def address(self) -> int:
        self._refuse_buffer()
        return self._handle

    def move(self, address: int) -> None:
        """Has later executions use the caller's storage at `address`."""
        self._refuse_buffer()
        check(lib.dnnl_memory_set_data_handle(self, address))

    @property
    def _handle(self) -> int:
        """Its address or its `cl_mem`."""
        handle = ctypes.c_void_p()
        check(lib.dnnl_memory_get_data_handle(self, handle))
        return handle.value or 0

    @property
    def _is_buffer(self) -> bool:
        return self.engine.kind == "gpu" and not self.usm

    def _note_user(self, stream: Stream) -> None:
        for users in self._users:
            users[stream._as_parameter_.value] = stream._life

    def _refuse_buffer(self, name: str = "the tensor") -> None:
        if self._is_buffer:
            raise ValueError(f"{name} is an OpenCL buffer ({self._in_words()}), with no address: make it with usm=True")

    def _refuse_read_only(self, name: str = "the tensor") -> None:
        if self.read_only:
            raise ValueError(f"{name} is read-only, as the array that it shares is: write to a copy, from .to()")

    def _in_words(self) -> str:
        if not self.shape:
            return f"one {self.dtype}"
        if self._has_desc:
            return repr(self.desc).removeprefix("<Desc ").removesuffix(">")
        return f"{'x'.join(map(str, self.shape))} {self.dtype} with strides {self.strides}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._in_words()}>"


def pyopencl_arrays(values: Iterable[object]) -> list[Any]:
    return [array for value in values if isinstance(value, Memory) for array in value._arrays]
