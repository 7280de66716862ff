"""Tensors that share an allocation, which a launch then passes to the driver once for them all."""

import itertools
from collections.abc import Mapping

from .. import Desc, Stream, Tensor, check, lib

# Tensors by name.
Tensors = dict[str, Tensor]

ALIGNMENT = 512


def zeros_together(stream: Stream, descs: Mapping[str, Desc]) -> Tensors:
    starts = [0, *itertools.accumulate(desc.nbytes + -desc.nbytes % ALIGNMENT for desc in descs.values())]
    storage = Tensor(stream, Desc(starts[-1:], "u8"), usm=True)
    check(lib.anydnn_usm_fill(stream, storage.address, b"\0", 1, starts[-1]))
    return {name: storage[start:].view(desc) for (name, desc), start in zip(descs.items(), starts, strict=False)}


def moved_together(stream: Stream, tensors: Tensors) -> Tensors:
    moved = zeros_together(stream, {name: tensor.desc for name, tensor in tensors.items()})
    for name, tensor in tensors.items():
        check(lib.anydnn_usm_memcpy(stream, moved[name].address, tensor.address, tensor.desc.nbytes))
    return moved
