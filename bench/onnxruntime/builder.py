"""Writes an ONNX graph a node at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
OPSET = 17


@dataclass
class Model:
    proto: onnx.ModelProto
    inputs: dict[str, Array]


def declare(name: str, value: Array) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


class Builder:
    """Each method gives the name of the value that it adds."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: dict[str, Array] = {}

    def normal(self, shape: Sequence[int], deviation: float = 1, mean: float = 0) -> Array:
        return self.random.standard_normal(shape, np.float32) * np.float32(deviation) + np.float32(mean)

    def input(self, name: str, value: Array) -> str:
        self._inputs[name] = value
        return name

    def constant(self, value: Array | np.generic) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weights(self, shape: Sequence[int], deviation: float, mean: float = 0) -> str:
        return self.constant(self.normal(shape, deviation, mean))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.op_with_outputs(1, kind, *inputs, **attributes)[0]

    def op_with_outputs(self, count: int, kind: str, *inputs: str, **attributes: Any) -> list[str]:
        name = f"{kind}{len(self._nodes)}"
        outputs = [f"{name}.{index}" for index in range(count)]
        self._nodes.append(helper.make_node(kind, inputs, outputs, name, **attributes))
        return outputs

    def finish(self, *outputs: str) -> Model:
        inputs = [declare(name, value) for name, value in self._inputs.items()]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "seeded", inputs, results, self._constants)
        return Model(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)]), self._inputs)
