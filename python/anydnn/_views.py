"""Where a view lies in the storage of the tensor that it is taken from."""

from dataclasses import replace
from functools import cache

from ._desc import Desc
from ._indexing import Selection
from ._library import Error
from ._memory import Memory
from ._strided import Strided

# From the tensor's handle on. Only a layout with blocks needs a descriptor to tell it.
Place = Strided | Desc


def selected(tensor: Memory, selection: Selection) -> Place:
    if tensor._strided:
        return tensor._strided.select(selection)
    if 0 in selection.shape:
        return Strided.of(selection.shape)
    ranges, cause = selection.ranges, "it has a step"
    if all(each.step == 1 or len(each) == 1 for each in ranges):
        try:
            part = tensor.desc._part([len(each) for each in ranges], [each.start for each in ranges])
            return part._reshaped(selection.shape or (1,))
        except Error as error:
            cause = str(error)
    raise ValueError(f"a view of {tensor} must keep its blocks whole, but {cause}: convert the tensor with .to first")


def described(tensor: Memory, desc: Desc) -> Place:
    """`desc`, from the tensor's first element on."""
    own, strides = tensor._strided, desc.strides
    new = None if strides is None else Strided.of(desc.shape, strides, desc.offset)
    if tensor._has_neighbours:
        if not (own and new and own.covers_same(new) and not new.offset and desc.dtype == tensor.dtype):
            raise ValueError(f"desc is {desc}, but must take the same elements as {tensor}, a view with gaps or blocks")
    else:
        size = _bytes(own.span, tensor.dtype) if own else tensor.desc.nbytes
        needed = _bytes(new.offset + new.span, desc.dtype) if new else desc.nbytes
        if needed > size:
            raise ValueError(f"desc is {desc}, which needs {needed} bytes, but {tensor} has only {size}")
    start, stray_bits = divmod((own or tensor.desc).offset * _bits(tensor.dtype), _bits(desc.dtype))
    if stray_bits or not new and (start or desc.offset):
        raise ValueError(f"desc is {desc}, which cannot start at the offset of {tensor}: copy the tensor with .to")
    return replace(new, offset=start + new.offset) if new else desc


def into_address(address: int, strided: Strided, dtype: str) -> tuple[int, Strided]:
    """Moves the offset's whole bytes there, so that views of one shape have one descriptor and share their kernels."""
    skipped, bits = divmod(strided.offset * _bits(dtype), 8)
    return address + skipped, replace(strided, offset=bits // _bits(dtype))


@cache
def _bits(dtype: str) -> int:
    return Desc([8], dtype).nbytes


def _bytes(count: int, dtype: str) -> int:
    return -(-count * _bits(dtype) // 8)
