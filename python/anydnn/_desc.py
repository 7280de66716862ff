"""Memory descriptors: a tensor's shape, data type and layout."""

import ctypes
import re
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any

import ml_dtypes
import numpy as np

from ._handle import Handle, c_dims
from ._library import check, constant, data_type, lib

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

    def __init__(
        self, shape: Sequence[int], dtype: str, layout: str | None = None, *, strides: Sequence[int] | None = None
    ) -> None:
        dims = c_dims(shape)
        if len(shape) == 0:
            raise ValueError("a tensor has at least one dimension: give a scalar the shape (1,)")
        word = "format_tag_any" if layout == "any" else layout or ascii_lowercase[: len(shape)]
        if strides is not None:
            if layout or len(strides) != len(shape):
                raise ValueError(f"strides take the place of a layout, with one for each of the {len(shape)} axes")
            create, order = lib.dnnl_memory_desc_create_with_strides, c_dims(strides)
        elif _LETTERS.fullmatch(word) and not hasattr(lib, f"dnnl_{word}"):
            create, order = lib.anydnn_memory_desc_create_with_layout, word.encode()
        else:
            create, order = (
                lib.dnnl_memory_desc_create_with_tag,
                constant("dnnl_format_tag_t", "dnnl_", word, "a layout"),
            )
        super().__init__(create, lib.dnnl_memory_desc_destroy, len(shape), dims, data_type(dtype), order)

    @classmethod
    def grouped(cls, shape: Sequence[int], dtype: str, groups: int, *, axis: int = 0) -> "Desc":
        """A matrix that offsets divide along `axis`, for a grouped matmul. `Grouped` is its storage."""
        desc, create = cls.__new__(cls), lib.dnnl_memory_desc_create_with_grouped_encoding
        arguments = (len(shape), c_dims(shape), data_type(dtype), axis, groups, lib.dnnl_s32)
        Handle.__init__(desc, create, lib.dnnl_memory_desc_destroy, *arguments)
        return desc

    @classmethod
    def _copy_of(cls, borrowed: int) -> "Desc":
        copy = cls.__new__(cls)
        Handle.__init__(copy, lib.dnnl_memory_desc_clone, lib.dnnl_memory_desc_destroy, borrowed)
        return copy

    def _query(self, what: int, result: Any) -> Any:
        check(lib.dnnl_memory_desc_query(self, what, ctypes.byref(result)))
        return result

    @property
    def shape(self) -> tuple[int, ...]:
        rank = self._query(lib.dnnl_query_ndims_s32, ctypes.c_int()).value
        return tuple(self._query(lib.dnnl_query_dims, ctypes.POINTER(ctypes.c_int64)())[:rank])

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
        return f"<Desc {'x'.join(map(str, self.shape))} {self.dtype}>"
