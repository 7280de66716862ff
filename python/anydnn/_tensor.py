"""Tensors on an engine: their views, their copies, and their exchange with other libraries."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _dlpack, _pyopencl, _views
from ._borrowed import Borrowed
from ._checked import checked, wrong_type
from ._desc import NUMPY_TYPES, Desc, dtype_of
from ._engine import Engine, Stream, refuse_other_context
from ._indexing import Key, select
from ._library import Error, invalid, lib
from ._memory import Memory
from ._primitive import Primitive
from ._strided import Strided


class Tensor(Memory):
    """A tensor on a stream's engine. Its copies are ordered with that stream's work."""

    # For a view, the life of the tensor that holds the storage.
    _storage: object = None

    @checked
    def __init__(self, stream: Stream, desc: Desc, *, usm: bool = False) -> None:
        _refuse_open_layout(desc)
        super().__init__(stream.engine, desc, usm=usm)
        self.stream = stream

    @staticmethod
    @checked
    def from_numpy(stream: Stream, array: ArrayLike, desc: Desc | None = None, *, usm: bool = False) -> "Tensor":
        """A copy of `array` in the type and layout of `desc`; by default row-major in the array's own type."""
        array = np.asarray(array)
        tensor = Tensor(stream, desc or _row_major(array), usm=usm)
        tensor.write(array)
        return tensor

    @staticmethod
    @checked
    def from_pyopencl(stream: Stream, array: Any) -> "Tensor":
        """Shares the buffer or the SVM of a `pyopencl.array.Array`, or of a view of one."""
        storage = _pyopencl.borrow(array)
        refuse_other_context(stream.engine, "array", array.context)
        tensor = Tensor._borrow(stream, storage)
        tensor._arrays = (array,)
        if array.events:
            _pyopencl.between_barriers(lambda: 0, stream._pyopencl_queue, [array])()
        return tensor

    @staticmethod
    @checked
    def from_dlpack(stream: Stream, source: Any, *, copy: bool | None = None) -> "Tensor":
        """Shares host memory with a CPU engine, or an OpenCL buffer with a GPU engine of its context.

        `source` has `__dlpack__`, or is a capsule. What cannot be shared is a BufferError, unless `copy` is set.
        """
        try:
            return Tensor._imported(stream, _dlpack.Import(source, as_host_copy=False), bool(copy))
        except BufferError:
            if not copy or not hasattr(source, "__dlpack__"):
                raise
        return Tensor._imported(stream, _dlpack.Import(source, as_host_copy=True), copy=True)

    @staticmethod
    def _imported(stream: Stream, given: _dlpack.Import, copy: bool) -> "Tensor":
        if copy and given.is_on_host:
            tensor = Tensor(stream, Strided.of(given.shape).desc(given.dtype))
            tensor.shape = given.shape
            tensor.write_bytes(given.on_host())
            return tensor
        if given.is_on_host != (stream.engine.kind == "cpu"):
            place, remedy = (
                ("host memory", "pass copy=True, or use") if given.is_on_host else ("an OpenCL buffer", "use")
            )
            kind = "Engine('cpu')" if given.is_on_host else "a GPU engine in its context"
            raise BufferError(f"source is {place}, which {stream.engine} cannot share: {remedy} a stream of {kind}")
        try:
            tensor = Tensor._borrow(stream, given.borrow())
        except (Error, ValueError) as error:
            remedy = ". Pass copy=True" if given.is_on_host else ""
            raise BufferError(f"source cannot be shared: {error}{remedy}") from None
        given.consume()
        return tensor._dense_copy() if copy else tensor

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_dlpack.CPU, 0) if self.engine.kind == "cpu" else (_dlpack.OPENCL, self.engine.index or 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Waits for the tensor's stream, and shares its host memory or its OpenCL buffer.

        It gives a row-major copy with `copy`, and where `dl_device` asks for a GPU engine's tensor on the host.
        """
        if stream not in (None, -1):
            raise ValueError(f"stream is {stream!r}, but must be None: DLPack has no streams for the host or OpenCL")
        own, host = self.__dlpack_device__(), (_dlpack.CPU, 0)
        device = own if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
        if device not in (own, host):
            raise BufferError(f"dl_device is {device}, but must be the tensor's own {own}, or the host's {host}")
        if device != own and copy is False:
            raise BufferError(f"copy is False, but a tensor on {self.engine} reaches the host only as a copy")
        is_copy = bool(copy) or device != own
        tensor = self._dense_copy(on_host=device == host) if is_copy else self
        if not tensor._strided:
            raise BufferError(
                f"{self} has blocks, which DLPack cannot describe: pass copy=True, or convert it with .to"
            )
        if tensor.usm:
            raise BufferError(
                f"{self} is in USM, but DLPack shares only OpenCL's buffers: pass copy=True, or ask for it on the host"
            )
        self._finish()
        storage = Borrowed(
            handle=tensor._handle,
            is_buffer=tensor._is_buffer,
            dtype=tensor.dtype,
            strided=tensor._strided,
            read_only=tensor.read_only,
            owner=tensor,
        )
        return _dlpack.export(storage, device, max_version, is_copy)

    def __getitem__(self, key: Key) -> "Tensor":
        """A view, by NumPy's basic indexing with positive steps. It keeps the storage alive."""
        selection = select(self.shape, key)
        view = self._view(_views.selected(self, selection), self.dtype)
        view.shape = selection.shape
        return view

    def __setitem__(self, key: Key, values: ArrayLike) -> None:
        """As `write` to that view, of values that broadcast to it."""
        view, array = self[key], np.asarray(values)
        # Python's numbers would come as float64, which a device may lack.
        if isinstance(values, float | list | tuple) and array.dtype == np.float64 and self.dtype != "f64":
            array = _narrowed(array, self.dtype)
        try:
            array = np.broadcast_to(array, view.shape)
        except ValueError:
            raise ValueError(f"values of shape {array.shape} do not broadcast to the view's {view.shape}") from None
        view.write(array)

    @checked
    def view(self, desc: Desc) -> "Tensor":
        """The same storage, from this tensor's first element on, as `desc` describes it: reshaped, say, or transposed."""
        _refuse_open_layout(desc)
        return self._view(_views.described(self, desc), desc.dtype)

    def write(self, array: ArrayLike, *, wait: bool = True) -> None:
        """Replaces the values with those of `array`, which has the same shape, any strides, and any type that anyDNN has.

        Without `wait`, it only queues the write, of the values that `array` has now.
        """
        self._refuse_read_only()
        array = np.asarray(array)
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
        desc = _row_major(array)
        if array.shape != (self.shape or (1,)):
            raise ValueError(f"an array of shape {array.shape} cannot fill a tensor of shape {self.shape}")
        source = self._on_host(self._apart(array), desc)
        if wait or self.engine.kind == "cpu":
            self._transfer(source, self)
        else:
            self._reorder(source, self, by_interop=True)

    def numpy(self) -> NDArray[Any]:
        """The values, as a new row-major array. A type that NumPy lacks, such as a 4-bit one, comes as float32."""
        array = np.empty(self.shape, NUMPY_TYPES.get(self.dtype, np.float32))
        self._transfer(self, self._on_host(array, _row_major(array)))
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor's values cannot be had without a copy, but np.from_dlpack shares a CPU engine's")
        return np.asarray(self.numpy(), dtype)

    def write_bytes(self, source: NDArray[Any]) -> None:
        """Fills the storage from a contiguous array of the same size, with no change of type or layout."""
        self._refuse_read_only()
        self._transfer(self._on_host(self._apart(source), self._without_offset(), "source"), self)

    def read_bytes(self, target: NDArray[Any]) -> None:
        """Copies the storage into a contiguous array of the same size, with no change of type or layout."""
        on_host = self._on_host(target, self._without_offset(), "target")
        if not target.flags.writeable:
            raise ValueError("target is read-only, but must be an array that can be written")
        self._transfer(self._dense_copy() if self.engine.kind == "cpu" else self, on_host)

    @checked
    def to(self, desc: Desc) -> "Tensor":
        """A copy in the type and layout of `desc`."""
        if desc.shape != (self.shape or (1,)):
            raise invalid(f"desc is {desc}, but must have the tensor's shape {self.shape}: .view gives another shape")
        copy = Tensor(self.stream, desc, usm=self.usm)
        self._reorder(self if copy._strided or self._has_desc else self._dense_copy(), copy)
        return copy

    @staticmethod
    def _at(
        stream: Stream,
        handle: int,
        is_buffer: bool,
        place: _views.Place,
        dtype: str,
        keeps: object,
        destroy: Callable[..., int] | None = None,
    ) -> "Tensor":
        """A tensor on storage that it does not own."""
        tensor = Tensor.__new__(Tensor)
        tensor.stream, tensor.dtype, tensor._is_view = stream, dtype, True
        if isinstance(place, Desc):
            tensor.desc = desc = place
        else:
            handle, strided = (handle, place) if is_buffer else _views.into_address(handle, place, dtype)
            tensor.shape, tensor._strided = strided.shape, strided
            if strided.overhanging_axis is None:
                tensor.desc = desc = strided.desc(dtype)
            else:
                desc = Strided.of([strided.span], None, strided.offset).desc(dtype)
        tensor._create(stream.engine, desc, handle, not is_buffer, destroy, keeps)
        return tensor

    @staticmethod
    def _borrow(stream: Stream, storage: Borrowed) -> "Tensor":
        # A CPU engine's executions have ended when they return.
        must_wait = stream.engine.kind == "gpu" and not storage.outlasts_work
        users: dict[int | None, object] = {}
        release = storage.release

        def destroy(memory: ctypes.c_void_p) -> int:
            for queue in users:
                lib.dnnl_stream_wait(ctypes.c_void_p(queue))
            status = lib.dnnl_memory_destroy(memory)
            release()
            return int(status)

        keeps = (stream._life, storage.owner)
        tensor = Tensor._at(stream, storage.handle, storage.is_buffer, storage.strided, storage.dtype, keeps, destroy)
        tensor.read_only, tensor._users = storage.read_only, (users,) * must_wait
        tensor._note_user(stream)
        return tensor

    def _view(self, place: _views.Place, dtype: str) -> "Tensor":
        storage = self._life if self._storage is None else self._storage
        view = Tensor._at(self.stream, self._handle, self._is_buffer, place, dtype, storage)
        view._storage, view._arrays, view._users, view.read_only = storage, self._arrays, self._users, self.read_only
        return view

    def _without_offset(self) -> Desc:
        if not self.desc.offset:
            return self.desc
        if not self._strided:
            raise ValueError(f"{self} has no bytes of its own, being a view of blocks: copy it with .to first")
        return replace(self._strided, offset=0).desc(self.dtype)

    def _dense_copy(self, *, on_host: bool = False) -> "Tensor":
        stream = _host_stream() if on_host and self.engine.kind == "gpu" else self.stream
        copy = Tensor(stream, Strided.of(self.shape).desc(self.dtype))
        copy.shape = self.shape
        self._reorder(self, copy)
        return copy

    def _apart(self, array: NDArray[Any]) -> NDArray[Any]:
        """A CPU engine's storage may be that of any array, which a reorder would overwrite before it is read."""
        return (
            array.copy()
            if self.engine.kind == "cpu" and isinstance(array, np.ndarray) and array.flags.c_contiguous
            else array
        )

    def _finish(self) -> None:
        for array in self._arrays:
            array.finish()
        self.stream.wait()

    def _transfer(self, src: "Tensor", dst: "Tensor") -> None:
        # Not a map, which would move every byte both ways.
        self._reorder(src, dst)
        self.stream.wait()

    def _reorder(self, src: "Tensor", dst: "Tensor", *, by_interop: bool = False) -> None:
        for source, target in _describable_parts(src, dst):
            ends = (source.desc, source.engine, target.desc, target.engine)
            reorder = Primitive(lib.dnnl_reorder_primitive_desc_create, *ends, None)
            reorder._bind(self.stream, {"src": source, "dst": target}, by_interop=by_interop)()

    def _on_host(self, array: NDArray[Any], desc: Desc, name: str = "array") -> "Tensor":
        if not isinstance(array, np.ndarray):
            raise TypeError(wrong_type(name, "a NumPy array", array))
        if not array.flags.c_contiguous or array.nbytes != desc.nbytes:
            given = f"has {array.nbytes} bytes" if array.flags.c_contiguous else "is not contiguous"
            raise ValueError(f"{name} {given}, but {desc} needs a contiguous array of {desc.nbytes} bytes")
        # Not `array.ctypes`, whose import fails in a finalizer at exit.
        address, _ = array.__array_interface__["data"]
        stream = self.stream if self.engine.kind == "cpu" else _host_stream()
        return Tensor._at(stream, address, False, desc, desc.dtype, array)


def _describable_parts(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """The same parts of tensors of one shape. Without its last step, an axis no longer passes the end of its row."""
    odd = next((each._strided for each in tensors if not each._has_desc), None)
    if odd is None:
        yield tensors
        return
    for part in (slice(-1), slice(-1, None)):
        key = (*[slice(None)] * (odd.overhanging_axis or 0), part)
        yield from _describable_parts(*(each[key] for each in tensors))


@cache
def _host_stream() -> Stream:
    return Stream(Engine("cpu"))


def _narrowed(reals: NDArray[np.float64], dtype: str) -> NDArray[Any]:
    """In f32, unless that has too few bits for the integers of `dtype`. Those saturate, as in a reorder."""
    if dtype not in ("s32", "s64"):
        return reals.astype(np.float32)
    limits = np.iinfo(NUMPY_TYPES[dtype])
    wholes = [min(max(round(value), limits.min), limits.max) for value in np.nan_to_num(reals).flat]
    return np.array(wholes, NUMPY_TYPES[dtype]).reshape(reals.shape)


def _row_major(array: NDArray[Any]) -> Desc:
    return Desc(array.shape or (1,), dtype_of(array.dtype))


def _refuse_open_layout(desc: Desc) -> None:
    if isinstance(desc, Desc) and desc._integer(lib.dnnl_query_format_kind) == lib.dnnl_format_kind_any:
        raise invalid(f"desc is {desc}, but a tensor needs a layout: use the primitive's choice, primitive.desc(name)")
