"""DLPack's capsules, both ways.

A capsule's destructor and its deleter may run on any thread, with an exception pending, or after the interpreter has
ended. A ctypes callback survives none of that. So NumPy makes each capsule, from an array that only stands for the
storage, and we rewrite the fields that NumPy cannot express. Its C deleter then lets go of the tensor.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._borrowed import Borrowed
from ._checked import wrong_type
from ._strided import Strided

CPU, OPENCL = 1, 4
VERSION = (1, 1)

# With CUDA's and ROCm's pinned memory.
_HOST_DEVICES = (CPU, 3, 11)
_DEVICE_NAMES = {2: "CUDA", 4: "OpenCL", 7: "Vulkan", 8: "Metal", 10: "ROCm", 13: "CUDA managed", 14: "oneAPI"}
# Each type's `DLDataTypeCode` and bits.
_TYPES = {
    "f64": (2, 64),
    "f32": (2, 32),
    "f16": (2, 16),
    "bf16": (4, 16),
    "f8_e4m3": (10, 8),
    "f8_e5m2": (12, 8),
    "e8m0": (14, 8),
    "s64": (0, 64),
    "s32": (0, 32),
    "s8": (0, 8),
    "u8": (1, 8),
}
_CODE_NAMES = {0: "int", 1: "uint", 2: "float", 5: "complex", 6: "bool"}
_READ_ONLY, _IS_COPIED = 1, 2


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


# It is called with the GIL, which suits a deleter that takes it and one that assumes it.
_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _DLManagedTensor(ctypes.Structure):
    _fields_ = (("tensor", _DLTensor), ("manager_ctx", ctypes.c_void_p), ("deleter", ctypes.c_void_p))


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


def _python_api(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    """Of its own, since the signatures of `ctypes.pythonapi`'s functions are shared with every other package."""
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, *parameters)((name, ctypes.pythonapi))


_name_of = _python_api("PyCapsule_GetName", ctypes.c_char_p)
_pointer_of = _python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_char_p)
_rename = _python_api("PyCapsule_SetName", ctypes.c_int, ctypes.c_char_p)

_STRUCTS: dict[bytes, Any] = {b"dltensor": _DLManagedTensor, b"dltensor_versioned": _DLManagedTensorVersioned}
_USED_NAMES = {name: b"used_" + name for name in _STRUCTS}
# A capsule does not copy its name, and may outlive this module.
_python_api("Py_IncRef", None)(tuple(_USED_NAMES.values()))
_HAS_VERSIONED_CAPSULES = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


def export(storage: Borrowed, device: tuple[int, int], max_version: Sequence[int] | None, is_copy: bool) -> Any:
    """A capsule that keeps `storage.owner`."""
    if storage.dtype not in _TYPES:
        raise BufferError(f"DLPack cannot take a tensor of {storage.dtype}: convert it to one of {', '.join(_TYPES)}")
    is_versioned = max_version is not None and max_version[0] >= VERSION[0] and _HAS_VERSIONED_CAPSULES
    if storage.read_only and not is_versioned:
        raise BufferError("the tensor is read-only, which needs max_version=(1, 0) and NumPy 2.1, or else copy=True")
    strided, (code, bits) = storage.strided, _TYPES[storage.dtype]
    size = bits // 8
    # Any address will do, since NumPy reads nothing there.
    stand_in = _array_at(size, strided.shape, [stride * size for stride in strided.strides], size, storage.owner)
    capsule = stand_in.__dlpack__(max_version=VERSION) if is_versioned else stand_in.__dlpack__()
    managed = _managed(capsule)
    if is_versioned:
        managed.major, managed.minor = VERSION
        managed.flags = _READ_ONLY * storage.read_only | _IS_COPIED * is_copy
    tensor, offset = managed.tensor, strided.offset * size
    tensor.code, (tensor.device_type, tensor.device_id) = code, device
    # Consumers of host memory are known to ignore `byte_offset`.
    tensor.data, tensor.byte_offset = (storage.handle, offset) if storage.is_buffer else (storage.handle + offset, 0)
    return capsule


class Import:
    """A producer's capsule. It frees its tensor as usual, until `consume` makes that the task of `release`."""

    def __init__(self, source: Any, as_host_copy: bool) -> None:
        self._capsule = source if type(source).__name__ == "PyCapsule" else _capsule_of(source, as_host_copy)
        self._managed = _managed(self._capsule)
        if getattr(self._managed, "major", VERSION[0]) != VERSION[0]:
            raise BufferError(f"source has DLPack {self._managed.major}, but anyDNN reads only DLPack {VERSION[0]}")
        tensor = self._tensor = self._managed.tensor
        _refuse_device(tensor.device_type)
        self.is_on_host = tensor.device_type in _HOST_DEVICES
        self.dtype, self.shape = _dtype_of(tensor), tuple(tensor.shape[: tensor.ndim])
        self._item_size = tensor.bits // 8
        strides = tensor.strides[: tensor.ndim] if tensor.strides else Strided.of(self.shape).strides
        self._byte_strides = [stride * self._item_size for stride in strides]

    def on_host(self) -> NDArray[Any]:
        """The bits, as unsigned integers in row-major order."""
        address = (self._tensor.data or self._item_size) + self._tensor.byte_offset
        return np.ascontiguousarray(_array_at(address, self.shape, self._byte_strides, self._item_size, self))

    def borrow(self) -> Borrowed:
        handle, offset, deleter = self._tensor.data or 0, self._tensor.byte_offset, self._managed.deleter
        if self.is_on_host:
            handle, offset = handle + offset, 0
            if handle % self._item_size and 0 not in self.shape:
                raise ValueError(f"its address {handle:#x} is not a multiple of its {self._item_size}-byte elements")
        return Borrowed(
            handle=handle,
            is_buffer=not self.is_on_host,
            dtype=self.dtype,
            strided=Strided.of_bytes(self.shape, self._byte_strides, offset, self._item_size),
            read_only=bool(getattr(self._managed, "flags", 0) & _READ_ONLY),
            release=partial(_Deleter(deleter), ctypes.addressof(self._managed)) if deleter else lambda: None,
        )

    def consume(self) -> None:
        _rename(self._capsule, _USED_NAMES[_name_of(self._capsule)])


def _capsule_of(source: Any, as_host_copy: bool) -> Any:
    if not hasattr(source, "__dlpack__"):
        raise TypeError(wrong_type("source", "an array with __dlpack__, or its capsule", source))
    options: dict[str, Any] = {}
    device, _ = source.__dlpack_device__()
    if as_host_copy:
        options = {"dl_device": (CPU, 0), "copy": True}
    else:
        _refuse_device(device)
    try:
        return source.__dlpack__(max_version=VERSION, **options)
    except TypeError:
        # A producer from before DLPack 1 has none of those keywords.
        _refuse_device(device)
        return source.__dlpack__()


def _managed(capsule: Any) -> Any:
    if (name := _name_of(capsule)) not in _STRUCTS:
        cause = "has been consumed already" if name in _USED_NAMES.values() else f"is named {name!r}, not b'dltensor'"
        raise BufferError(f"source is a capsule that {cause}")
    return _STRUCTS[name].from_address(_pointer_of(capsule, name))


def _refuse_device(device: int) -> None:
    if device not in (*_HOST_DEVICES, OPENCL):
        raise BufferError(
            f"source is {_DEVICE_NAMES.get(device, 'unknown')} memory (DLPack device {int(device)}), but anyDNN shares"
            " only host memory and OpenCL buffers: move it to the host, or pass copy=True"
        )


def _dtype_of(tensor: _DLTensor) -> str:
    for name, kind in _TYPES.items():
        if (*kind, 1) == (tensor.code, tensor.bits, tensor.lanes):
            return name
    given = f"{tensor.bits}-bit {_CODE_NAMES.get(tensor.code, f'type {tensor.code}')}"
    vectors = "" if tensor.lanes == 1 else f" in vectors of {tensor.lanes}"
    raise BufferError(f"source holds {given}{vectors}, which anyDNN lacks: convert it to one of {', '.join(_TYPES)}")


def _array_at(address: int, shape: Sequence[int], strides: Sequence[int], size: int, owner: object) -> NDArray[Any]:
    fields = {"data": (address, False), "shape": tuple(shape), "strides": tuple(strides), "typestr": f"=u{size}"}
    return np.asarray(SimpleNamespace(__array_interface__={"version": 3, **fields}, owner=owner))
