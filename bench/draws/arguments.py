"""Any primitive's arguments, filled on the device."""

import math
from functools import cache

import numpy as np

from anydnn import Desc, Primitive, Stream, Tensor, numpy_dtype, primitives

from ..timing import Launch, rotation_sets

_PATTERN_LENGTH = 4096


def launches(stream: Stream, primitive: Primitive, is_backward: bool, rotation_bytes: int) -> list[Launch]:
    """Executions whose inputs take turns, so that none is in the cache."""
    descs = primitive.arguments
    outputs = {name: Tensor(stream, desc) for name, desc in descs.items() if _is_output(name, is_backward)}
    inputs = {name: desc for name, desc in descs.items() if name not in outputs}
    sets = rotation_sets(sum(desc.nbytes for desc in inputs.values()), rotation_bytes)
    copies = {name: _filled(stream, desc, sets) for name, desc in inputs.items()}
    return [primitive.bind(stream, **{name: copies[name][turn] for name in inputs}, **outputs) for turn in range(sets)]


def _is_output(name: str, is_backward: bool) -> bool:
    if is_backward:
        return name.startswith("diff_") and not name.startswith("diff_dst")
    return name.startswith("dst") or name in ("mean", "variance", "workspace")


@cache
def _pattern(stream: Stream, dtype: str) -> Tensor:
    """Ordinary positive values: zeros would make a GPU faster than it is."""
    values = np.random.default_rng(0).uniform(0.125, 0.875, _PATTERN_LENGTH)
    kind = numpy_dtype(dtype)
    return Tensor.from_numpy(stream, (values * (8 if kind.kind in "iu" else 1)).astype(kind))


def _filled(stream: Stream, desc: Desc, count: int) -> list[Tensor]:
    """Each repeats a pattern, whatever its layout, so that one kernel fills them all."""
    pattern = _pattern(stream, desc.dtype)
    shape = (max(2, math.ceil(desc.nbytes / pattern.desc.nbytes)), _PATTERN_LENGTH)
    repeated, flat = pattern.view(Desc(shape, desc.dtype, strides=(0, 1))), Desc(shape, desc.dtype)
    fill, tensors = primitives.reorder(stream.engine, repeated.desc, flat), [Tensor(stream, flat) for _ in range(count)]
    for tensor in tensors:
        fill.bind(stream, src=repeated, dst=tensor)()
    return [tensor.view(desc) for tensor in tensors]
