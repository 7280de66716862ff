"""The memory descriptors of a log that `Desc` has no constructor for."""

from collections.abc import Callable, Sequence

from ... import Desc, lib
from ..._handle import Handle, c_dims
from ..._library import data_type


def scalar_desc(dtype: str) -> Desc:
    """Of a host scalar."""
    return _created(lib.dnnl_memory_desc_create_host_scalar, data_type(dtype))


def view_desc(dims: Sequence[int], dtype: str, strides: Sequence[int], offset: int) -> Desc:
    """A sub-memory that starts `offset` elements into the smallest parent with these strides."""
    starts = [0] * len(dims)
    for axis in sorted(range(len(dims)), key=lambda axis: (-strides[axis], -dims[axis])):
        starts[axis], offset = divmod(offset, strides[axis]) if strides[axis] else (0, offset)
    parent = Desc([dim + start for dim, start in zip(dims, starts, strict=True)], dtype, strides=strides)
    return _created(lib.dnnl_memory_desc_create_submemory, parent, c_dims(dims), c_dims(starts))


def _created(create: Callable[..., int], *arguments: object) -> Desc:
    desc = Desc.__new__(Desc)
    Handle.__init__(desc, create, lib.dnnl_memory_desc_destroy, *arguments)
    return desc
