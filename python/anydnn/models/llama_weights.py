"""Puts a model's tensors on the device, and quantizes its matrices there."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

from numpy.typing import NDArray

from .. import Attributes, Desc, Stream, Tensor, primitives
from ..graph import Edge, Graph, Program
from .llama_settings import EMBEDDING, FINAL_NORM, HEAD, ROUTER, Settings, in_layer
from .llama_storage import Tensors, moved_together

# A format's type, and what it makes of a group's largest magnitude. 7.5 is cut to 7, and so errs as any other value.
FORMATS = {"int4": ("s4", 7.5), "fp8": ("f8_e4m3", 448.0)}
INT4_GROUPS = (128, 64, 32)
# Or a group of zeros would be divided by 0. Every type of scale holds this.
LEAST_SCALE = 2.0**-24


class Weights:
    """Reads each of `arrays` once, and keeps none of them.

    A quantized NAME has its scales in NAME.scales, with a column for each group of a row.
    """

    def __init__(
        self, stream: Stream, settings: Settings, arrays: Mapping[str, NDArray[Any]], dtype: str, form: str | None
    ) -> None:
        if form is not None and form not in FORMATS:
            raise ValueError(f"weights is {form!r}, but must be None, {' or '.join(map(repr, FORMATS))}")
        self._stream, self._dtype, shapes = stream, dtype, settings.shapes()
        if missing := sorted(shapes.keys() - set(arrays)):
            others = f", nor {len(missing) - 1} more of its tensors" if missing[1:] else ""
            raise ValueError(f"the model has no {missing[0]}{others}")
        self._scaling = cache(self._scaling_program)
        outside = [name for name in (EMBEDDING, FINAL_NORM, HEAD) if name in shapes]
        self.outer = {name: self._uploaded(arrays, name, shapes[name]) for name in outside}
        # In int4, the head alone changes a quarter of SmolLM2's likeliest tokens.
        self.outer |= self._stored(HEAD, self.outer[EMBEDDING if settings.is_tied else HEAD], form and "fp8")
        self.layers: list[Tensors] = [{} for _ in settings.windows]
        for index, layer in enumerate(self.layers):
            for name, shape in settings.layer_shapes().items():
                layer |= self._stored(name, self._uploaded(arrays, in_layer(index, name), shape), form)
            layer |= moved_together(stream, layer)
        # Each program holds a tensor as large as its matrix.
        del self._scaling

    def _uploaded(self, arrays: Mapping[str, NDArray[Any]], name: str, shape: tuple[int, ...]) -> Tensor:
        tensor = Tensor(self._stream, Desc(shape, self._dtype), usm=True)
        parts = {name.format(each): tensor[each] for each in range(shape[0])} if len(shape) == 3 else {name: tensor}
        for key, part in parts.items():
            if (array := arrays[key]).shape != part.shape:
                raise ValueError(f"{key} has the shape {array.shape}, but the model's settings ask for {part.shape}")
            part.write(array)
        return tensor

    def _stored(self, name: str, tensor: Tensor, form: str | None) -> Tensors:
        # A router is small, and its errors would send tokens to other experts.
        if form is None or len(tensor.shape) == 1 or name == ROUTER:
            return {name: tensor}
        *rows, columns = tensor.shape
        sizes = INT4_GROUPS if form == "int4" else (columns,)
        group = next((size for size in sizes if columns % size == 0), None)
        if group is None:
            raise ValueError(f"int4 needs rows of a multiple of {sizes[-1]} weights, but {name} has {columns}")
        groups = tensor.view(Desc((math.prod(tensor.shape) // group, group), self._dtype))
        values, scales = self._quantized(groups, *FORMATS[form])
        scales = scales.view(Desc((*rows, columns // group), scales.dtype))
        if group < columns:
            # A product reads one group's scales of many rows at once.
            scales = scales.to(Desc(scales.shape, scales.dtype, "acb" if rows[1:] else "ba"))
        return {name: values.view(Desc(tensor.shape, values.dtype)), f"{name}.scales": scales}

    def _quantized(self, groups: Tensor, dtype: str, largest: float) -> tuple[Tensor, Tensor]:
        """The values, and a scale for each row."""
        scale_type = self._dtype if dtype == "s4" else "f32"
        values = Tensor(self._stream, Desc(groups.shape, dtype), usm=True)
        scales = Tensor(self._stream, Desc(groups.shape[:1], scale_type), usm=True)
        program, (source, factor, result) = self._scaling(groups.shape, scale_type)
        for execution in program.bind({source: groups, factor: 1 / largest, result: scales}):
            execution()
        by_row = Attributes().scales("dst", mask=1, dtype=scale_type)
        reorder = primitives.reorder(self._stream.engine, groups.desc, values.desc, attributes=by_row)
        reorder.bind(self._stream, src=groups, dst=values, dst_scales=scales)()
        return values, scales

    def _scaling_program(self, shape: tuple[int, ...], scale_type: str) -> tuple[Program, tuple[Edge, Edge, Edge]]:
        graph = Graph(self._stream.engine)
        source, factor = graph.edge(self._dtype, shape), graph.host_scalar("f32")
        largest = graph.add("reduce_max", graph.add("abs", source, to=self._dtype), to=self._dtype, axes=[1])
        scales = graph.add("multiply", largest, factor, to=scale_type)
        result = graph.add("clamp", scales, to=scale_type, min=LEAST_SCALE, max=float("inf"))
        return Program(self._stream, graph), (source, factor, result)
