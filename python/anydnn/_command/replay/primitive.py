"""A line's primitive, with arguments for it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ... import Desc, Engine, Grouped, Stream, Tensor
from ..._attributes import argument_id
from ..._memory import Memory
from .descs import scalar_desc
from .kinds import Made, make
from .problem import RUNTIME_DIM, Problem
from .storage import HostScalar, allocate, as_stored, ordinary

_GROUPED = {"src": "src_0", "wei": "weights_0", "dst": "dst_0"}
_WITH_GRADIENTS = [
    *(f"{stem}_{index}" for stem in ("src", "weights") for index in range(4)),
    *("dst_0", "dst_1", "dst_2", "bias", "scale", "shift"),
]
_ARGUMENTS = [
    *_WITH_GRADIENTS,
    *(f"diff_{name}" for name in _WITH_GRADIENTS),
    *("mean", "variance", "workspace", "scratchpad", "attr_dropout_mask", "post_op_dw_weights", "post_op_dw_bias"),
]


class LoggedPrimitive:
    def __init__(self, engine: Engine, problem: Problem) -> None:
        self._engine, self._problem, self._fixed = engine, problem, make(engine, problem)
        self._made = make(engine, replace(problem, is_open=True)) if problem.runtime_masks else self._fixed
        self.implementation, self.multiply_adds = self._fixed.primitive.implementation, self._fixed.multiply_adds

    @property
    def nbytes(self) -> int:
        return sum(desc.nbytes for name, desc in self._descs().items() if name != "scratchpad")

    def compile(self) -> None:
        self._made.primitive.compile()

    def bind(self, stream: Stream, *, filled: bool) -> Callable[[], None]:
        memories = {name: self._memory(stream, name, desc, filled) for name, desc in self._descs().items()}
        return self._made.primitive.bind(stream, **memories)

    def _descs(self) -> dict[str, Desc]:
        fixed = self._queried(self._fixed)
        descs = {name: fixed[name] if RUNTIME_DIM in d.shape else d for name, d in self._queried(self._made).items()}
        return descs | (self._fixed.attributes.arguments(self._fixed.primitive) if self._fixed.attributes else {})

    def _queried(self, made: Made) -> dict[str, Desc]:
        inputs = [f"input_{index}" for index in range(len(self._problem.tensors("src")))]
        count = self._problem.attributes.count("+") + 1
        post_ops = [f"post_op_{index}{end}" for index in range(count) for end in ("", "_src_2")]
        names = {argument_id(name): name for name in [*_ARGUMENTS, *inputs, *post_ops]}.values()
        return {name: desc for name in names if (desc := made.primitive._desc_if_any(name))}

    def _memory(self, stream: Stream, name: str, desc: Desc, filled: bool) -> Memory:
        problem = self._problem
        if desc.shape == (1,) and desc == scalar_desc(desc.dtype):
            return HostScalar(self._engine, desc)
        is_on_host = name == {"cpu2gpu": "src_0", "gpu2cpu": "dst_0"}.get(problem.transfer)
        # A workspace may hold indices.
        pattern = as_stored(0, "u8") if name == "workspace" else ordinary(desc.dtype) if filled else None
        aligned = str(argument_id(name)) not in problem.words("unaligned")

        def storage(desc: Desc) -> Memory:
            return allocate(Engine("cpu") if is_on_host else self._engine, desc, pattern, usm=False, aligned=aligned)

        for tensor in problem.tensors():
            if tensor.groups and _GROUPED.get(tensor.label) == name:
                # A log has no offsets, so the groups get equal shares.
                transposed = tensor.layout.startswith("grouped:1")
                shape = desc.shape[:: -1 if transposed else 1]
                ends = np.linspace(0, shape[0], tensor.groups + 1)[1:].astype(np.int32)
                rows = storage(Desc(shape, tensor.dtype))
                return Grouped(rows, Tensor.from_numpy(stream, ends, usm=rows.usm), transposed=transposed)
        return storage(desc)
