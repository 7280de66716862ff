"""A partition's graph as plain data, and the reading of it from the words of anyDNN's line."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field

from ... import lib
from .problem import Dims, Problem

_NUMBERS = r"(?:-?\d+(?:x-?\d+)*)?"
_TENSOR = re.compile(rf"(\d+):(\w+):(\w+):(\*|{_NUMBERS}):(any|undef|{_NUMBERS})")
_OP = re.compile(r"(\w+):(\d+(?:\+\d+)*):(\d+(?:\+\d+)*)((?::\w+=[^:]*)*)")


@dataclass
class GraphTensor:
    # "in", "out" or "tmp".
    role: str
    dtype: str
    # None where the rank is unknown.
    dims: Dims | None = None
    # Strides, or "any" or "undef".
    layout: Dims | str = "any"
    property: str = "variable"
    # Of a host scalar, where they are known.
    bits: int | None = None
    aligned: bool = True


@dataclass(frozen=True)
class GraphOp:
    kind: str
    # By their places among the graph's tensors.
    inputs: list[int]
    outputs: list[int]
    attributes: dict[str, object]


@dataclass
class LoggedGraph:
    tensors: list[GraphTensor] = field(default_factory=list)
    ops: list[GraphOp] = field(default_factory=list)
    # Such as "tf32" or "f16:true". Empty for the default.
    fpmath: str = ""
    constant_cache: bool = False
    in_place: bool = False

    @property
    def multiply_adds(self) -> int:
        """Of its matmuls, with no regard to masks."""
        total = 0
        for op in (op for op in self.ops if op.kind in ("matmul", "grouped_matmul")):
            left, result = self.tensors[op.inputs[0]].dims, self.tensors[op.outputs[0]].dims
            if left and result:
                is_transposed = len(left) > 1 and op.attributes.get("transpose_a") == [1]
                total += math.prod(result) * left[-2 if is_transposed else -1]
        return total


def graph_of(problem: Problem) -> LoggedGraph:
    flags = (problem.word(name, "0") == "1" for name in ("constant_cache", "in_place"))
    graph = LoggedGraph([], [], problem.word("fpm", ""), *flags)
    scalars = dict(word.partition(":")[::2] for word in problem.words("scalar"))
    for role, first in [("in", lib.DNNL_ARG_MULTIPLE_SRC), ("out", lib.DNNL_ARG_MULTIPLE_DST), ("tmp", 0)]:
        for argument, word in enumerate(problem.words(role), first):
            if not (match := _TENSOR.fullmatch(word)) or match[1] != str(len(graph.tensors)):
                raise ValueError(f"{role}:{word} does not describe tensor {len(graph.tensors)} of a graph")
            _, dtype, property, dims, layout = match.groups()
            tensor = GraphTensor(role, dtype, None if dims == "*" else _numbers(dims), property=property)
            tensor.layout = layout if layout.isalpha() else _numbers(layout)
            tensor.bits = int(scalars[str(argument)], 16) if str(argument) in scalars else None
            tensor.aligned = str(argument) not in problem.words("unaligned")
            graph.tensors.append(tensor)
    graph.ops = [_op(word, len(graph.tensors)) for word in problem.words("op")]
    return graph


def _op(word: str, tensor_count: int) -> GraphOp:
    if not (match := _OP.fullmatch(word)):
        raise ValueError(f"op:{word} does not describe an op")
    inputs, outputs = ([int(each) for each in side.split("+")] for side in match.group(2, 3))
    if max(inputs + outputs) >= tensor_count:
        raise ValueError(f"op:{word} names a tensor that the line lacks")
    pairs = (each.split("=", 1) for each in match[4].split(":")[1:])
    return GraphOp(match[1], inputs, outputs, {name: _value(text) for name, text in pairs})


def _value(text: str) -> object:
    for number in (int, float):
        with suppress(ValueError):
            return [number(each) for each in text.split("+") if each]
    return text


def _numbers(text: str) -> Dims:
    return [int(each) for each in text.split("x") if each]
