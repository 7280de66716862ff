"""Memory descriptors: a tensor's shape, data type and layout."""

import ctypes
import math
import re
from collections.abc import Callable, Sequence
from string import ascii_lowercase
from typing import Any

import ml_dtypes
import numpy as np

from ._checked import checked
from ._declarations import ENUMS
from ._handle import Handle, c_dims
from ._library import Error, check, data_type, invalid, lib, words_of
from ._spelling import choices, did_you_mean

NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "f64": np.dtype(np.float64),
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f8_e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8_e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "s64": np.dtype(np.int64),
    "s32": np.dtype(np.int32),
    "s8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
}
# Axes by their letters, and then blocks. Such a layout needs no enumerator.
_LETTERS = re.compile(r"(?=.*[aA])[a-lA-L]+(\d+[a-l])*")


class Desc(Handle):
    """`dtype` and `layout` are the C names without `dnnl_`: "bf16"; "nhwc", "aBcd8b", "any".

    The default layout is row-major. `strides`, in elements, stand in place of a layout.
    """

    _c_type = "dnnl_memory_desc_t"

    @checked
    def __init__(
        self, shape: Sequence[int], dtype: str, layout: str | None = None, *, strides: Sequence[int] | None = None
    ) -> None:
        dims = c_dims(shape)
        if len(shape) == 0:
            raise ValueError("shape is (), but a tensor has at least one dimension: give a scalar the shape (1,)")
        if any(size < 0 and size != lib.DNNL_RUNTIME_DIM_VAL for size in shape):
            raise invalid(f"shape is {tuple(shape)}, but dims cannot be negative: none is inferred")
        word = "format_tag_any" if layout == "any" else layout or ascii_lowercase[: len(shape)]
        if strides is not None:
            if layout:
                raise ValueError(f"layout is {layout!r}, but strides take the place of a layout: give only one")
            if len(strides) != len(shape):
                raise ValueError(f"strides is {tuple(strides)}, but needs one for each axis of {tuple(shape)}")
            create, order = lib.dnnl_memory_desc_create_with_strides, c_dims(strides)
        elif (tag := ENUMS["dnnl_format_tag_t"].get(f"dnnl_{word}")) is not None:
            create, order = lib.dnnl_memory_desc_create_with_tag, tag
        elif _LETTERS.fullmatch(str(word)):
            create, order = lib.anydnn_memory_desc_create_with_layout, word.encode()
        else:
            question = did_you_mean(layout, words_of("dnnl_format_tag_t", "dnnl_"))
            raise ValueError(f"layout {layout!r} is not a layout.{question} {_layouts_for(shape)}")
        try:
            super().__init__(create, lib.dnnl_memory_desc_destroy, len(shape), dims, data_type(dtype), order)
        except Error as error:
            if not str(error).startswith("tag "):
                raise
            raise Error(f"layout is {layout!r}, but {error}. {_layouts_for(shape)}", error.status) from None

    @classmethod
    @checked
    def grouped(cls, shape: Sequence[int], dtype: str, groups: int, *, axis: int = 0) -> "Desc":
        """A matrix that offsets divide along `axis`, for a grouped matmul. `Grouped` is its storage."""
        arguments = (len(shape), c_dims(shape), data_type(dtype), axis, groups, lib.dnnl_s32)
        return cls._made_by(lib.dnnl_memory_desc_create_with_grouped_encoding, *arguments)

    @classmethod
    def _made_by(cls, create: Callable[..., int], *arguments: object) -> "Desc":
        desc = cls.__new__(cls)
        Handle.__init__(desc, create, lib.dnnl_memory_desc_destroy, *arguments)
        return desc

    @classmethod
    def _copy_of(cls, borrowed: int) -> "Desc":
        return cls._made_by(lib.dnnl_memory_desc_clone, borrowed)

    def _part(self, shape: Sequence[int], starts: Sequence[int]) -> "Desc":
        return self._made_by(lib.dnnl_memory_desc_create_submemory, self, c_dims(shape), c_dims(starts))

    def _reshaped(self, shape: Sequence[int]) -> "Desc":
        return self._made_by(lib.dnnl_memory_desc_reshape, self, len(shape), c_dims(shape))

    def _query(self, what: int, result: Any) -> Any:
        check(lib.dnnl_memory_desc_query(self, what, ctypes.byref(result)))
        return result

    def _integer(self, what: int) -> int:
        return int(self._query(what, ctypes.c_int()).value)

    def _dims(self, what: int, count: int) -> tuple[int, ...]:
        return tuple(self._query(what, ctypes.POINTER(ctypes.c_int64)())[:count])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._dims(lib.dnnl_query_dims, self._integer(lib.dnnl_query_ndims_s32))

    @property
    def strides(self) -> tuple[int, ...] | None:
        """In elements. None where strides do not tell the layout: it has blocks or groups, or is "any"."""
        is_blocked = self._integer(lib.dnnl_query_format_kind) == lib.dnnl_blocked
        if not is_blocked or self._integer(lib.dnnl_query_inner_nblks_s32):
            return None
        return self._dims(lib.dnnl_query_strides, len(self.shape))

    @property
    def offset(self) -> int:
        """The elements of the storage before the first one of the tensor."""
        return int(self._query(lib.dnnl_query_submemory_offset_s64, ctypes.c_int64()).value)

    @property
    def dtype(self) -> str:
        return str(lib.dnnl_dt2str(self._query(lib.dnnl_query_data_type, ctypes.c_int())).decode())

    @property
    def nbytes(self) -> int:
        return int(lib.dnnl_memory_desc_get_size(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Desc) and bool(lib.dnnl_memory_desc_equal(self, other))

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        words = ["x".join(map(str, self.shape)), self.dtype, self._layout_in_words()]
        return f"<Desc {' '.join(filter(None, words))}{f' at offset {self.offset}' if self.offset else ''}>"

    def _layout_in_words(self) -> str:
        """Nothing for row-major."""
        kind, shape = self._integer(lib.dnnl_query_format_kind), self.shape
        if kind != lib.dnnl_blocked:
            return str(lib.dnnl_fmt_kind2str(kind).decode())
        strides, count = self._dims(lib.dnnl_query_strides, len(shape)), self._integer(lib.dnnl_query_inner_nblks_s32)
        if not count:
            steps = [(stride, math.prod(shape[axis + 1 :])) for axis, stride in enumerate(strides) if shape[axis] != 1]
            return "" if all(stride == dense for stride, dense in steps) else f"with strides {strides}"
        sizes, axes = (self._dims(what, count) for what in (lib.dnnl_query_inner_blks, lib.dnnl_query_inner_idxs))
        order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
        letters = [ascii_lowercase[axis].upper() if axis in axes else ascii_lowercase[axis] for axis in order]
        return "".join([*letters, *(f"{size}{ascii_lowercase[axis]}" for size, axis in zip(sizes, axes, strict=True))])


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    """NumPy's type for a name such as "bf16"."""
    if dtype not in NUMPY_TYPES:
        raise ValueError(f"dtype {dtype!r} is not a data type that NumPy has.{choices(dtype, NUMPY_TYPES)}")
    return NUMPY_TYPES[dtype]


def dtype_of(array_type: np.dtype[Any]) -> str:
    for name, dtype in NUMPY_TYPES.items():
        if dtype == array_type.newbyteorder("="):
            return name
    valid = ", ".join(map(str, NUMPY_TYPES.values()))
    raise TypeError(f"anyDNN has no data type for an array of {array_type}: convert it to one of {valid}")


def _layouts_for(shape: Sequence[int]) -> str:
    letters = ascii_lowercase[: len(shape)]
    return (
        f"For the shape {tuple(shape)}, give the letters {letters!r} in any order, outermost first, or a name in"
        f" dnnl_format_tag_t with {len(shape)} axes, or 'any'."
    )
