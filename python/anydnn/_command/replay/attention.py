"""The graph of attention, for lines that give only its tensors.

Those are oneDNN's `sdpa` primitive and `sdp` partition, and a partition of anyDNN's whose line lacks its graph.
"""

import math
import re
from dataclasses import dataclass, field, replace

from .graphs import GraphOp, GraphTensor, LoggedGraph
from .problem import Dims, LoggedTensor, Problem, dense_strides, dims_of, masked

_REALS = ("f32", "f16", "bf16")
_FORWARD_OPS = re.compile(
    r"MatMul{0}\+SoftMax{0}\+MatMul".format(
        r"(\+(Multiply|Divide|Add|Subtract|GenIndex|GreaterEqual|Select|TypeCast))*"
    )
)
_SIDES = {"kq": "key", "vs": "val"}


@dataclass
class _Attention:
    """Each tensor ends in its rows and its head size."""

    query: GraphTensor
    key: GraphTensor
    value: GraphTensor
    result: GraphTensor
    mask: GraphTensor | None = None
    # "top_left", "bottom_right" or nothing.
    causal: str = ""
    softmax: str = "none"
    fpmath: str = ""
    # For "key" and "val", their scales and then any zero points.
    quantization: dict[str, list[GraphTensor]] = field(default_factory=dict)


def attention_of(problem: Problem) -> LoggedGraph:
    if problem.is_backward:
        raise ValueError("the backward pass of sdpa is not replayed, since its line lacks the gradients")
    return _Builder(_from_primitive(problem) if problem.kind == "sdpa" else _from_ports(problem)).graph


def _from_primitive(problem: Problem) -> _Attention:
    query, key, value, *_ = problem.shapes(3)
    if not len(query) == len(key) == len(value) == 4:
        raise ValueError(f"{problem.shape!r} does not give three shapes of 4 dims")
    shapes = {"query": query, "key": key, "val": value, "dst": [*query[:-1], value[-1]]}
    tensors = {label: _port(problem.tensor(label), dims) for label, dims in shapes.items()}
    attention = _Attention(tensors["query"], _transposed(tensors["key"]), tensors["val"], tensors["dst"])
    mask = problem.word("msk", "")
    if "causal" in mask:
        attention.causal = "bottom_right" if "bottom_right" in mask else "top_left"
    elif masks := problem.tensors("msk"):
        attention.mask = _port(masks[0], [1, 1, 1 if mask.endswith("1d") else query[-2], key[-1]])
    attention.softmax = "inf_as_zero" if problem.word("alg", "").endswith("inf_as_zero") else "none"
    for name, _, entries in (word.partition(":") for word in problem.attributes.split()):
        if name == "attr-fpmath":
            attention.fpmath = entries
        for entry in entries.split("+") if name in ("attr-scales", "attr-zero-points") else []:
            if not (match := re.fullmatch(r"(kq|key|vs|val):(\d+):(\w+)(?::([\dx]+))?", entry)):
                raise ValueError(f"cannot read {entry!r} of the attribute {name}")
            side, groups = _SIDES.get(match[1], match[1]), [1, 1, 1, 1, *dims_of(match[4])][-4:]
            dims = [
                max(1, dim // max(1, size))
                for dim, size in zip(masked(shapes[side], int(match[2])), groups, strict=True)
            ]
            dims = [*dims[:2], dims[3], dims[2]] if side == "key" else dims
            attention.quantization.setdefault(side, []).append(GraphTensor("in", match[3], dims, dense_strides(dims)))
    return attention


def _from_ports(problem: Problem) -> _Attention:
    """Tells a partition's inputs apart by their shapes."""
    if problem.kind == "partition" and not _FORWARD_OPS.fullmatch(problem.word("ops", "")):
        raise ValueError("the line lacks the partition's graph: set ONEDNN_VERBOSE before the partition is compiled")
    logged, shapes = problem.tensors(), problem.shapes(len(problem.tensors()))
    ports = [(tensor.label, _port(tensor, dims)) for tensor, dims in zip(logged, shapes, strict=False)]
    inputs, outputs = ([port for label, port in ports if label == side] for side in ("src", "dst"))
    scalars = [port.dtype for port in inputs if math.prod(_dims(port)) <= 1]
    large = [port for port in inputs if math.prod(_dims(port)) > 1]
    is_plain = all(port.dtype in _REALS and len(_dims(port)) > 1 for port in large + outputs)
    if len(large) not in (3, 4) or len(outputs) != 1 or not is_plain:
        raise ValueError("the line lacks the partition's graph, and its tensors are not those of plain attention")
    query, key, *rest = large
    if _dims(key)[-1] != _dims(query)[-1]:
        key = _transposed(key)
    value = next((port for port in rest[::-1] if _dims(port)[-2:] == [_dims(key)[-2], _dims(outputs[0])[-1]]), rest[-1])
    mask = next((port for port in rest if port is not value), None)
    # A causal mask has a fill beside the scale, and at the bottom right, lengths.
    is_causal = "GenIndex" in problem.word("ops") if problem.kind == "partition" else len(scalars) > 1
    causal = "" if not is_causal else "bottom_right" if "s32" in scalars else "top_left"
    return _Attention(query, key, value, outputs[0], mask, causal, fpmath=problem.word("fpm", ""))


class _Builder:
    def __init__(self, attention: _Attention) -> None:
        self.graph, self._attention = LoggedGraph(fpmath=attention.fpmath), attention
        query, key = _dims(attention.query), _dims(attention.key)
        self._is_grouped = len(query) == len(key) == 4 and 1 < key[1] < query[1]
        self._scores = _dims(self._split(GraphTensor("tmp", "f32", [*query[:-1], key[-2]])))
        dtype = attention.query.dtype
        operands = self._input(attention.query), self._cached("key", attention.key)
        scores = self._add(
            "multiply", "f32", self._add("matmul", "f32", *operands, transpose_b=[1]), self._scalar("f32")
        )
        if attention.mask:
            scores = self._add("add", "f32", scores, self._input(attention.mask))
        if attention.causal:
            scores = self._add("select", "f32", self._seen(scores), scores, self._scalar("f32"))
        weights = self._add("softmax", dtype, scores, axis=[-1], mode=attention.softmax)
        operands = weights, self._cached("val", attention.value)
        result = self._tensor(replace(self._split(attention.result), role="out"))
        self.graph.ops.append(GraphOp("matmul", list(operands), [result], {}))

    def _seen(self, scores: int) -> int:
        query, key = (self._add("gen_index", "s32", scores, axis=[axis]) for axis in (-2, -1))
        if self._attention.causal == "bottom_right":
            query = self._add(
                "subtract", "s32", self._add("add", "s32", query, self._scalar("s32")), self._scalar("s32")
            )
        return self._add("greater_equal", "boolean", query, key)

    def _cached(self, side: str, tensor: GraphTensor) -> int:
        stored, dtype = self._input(tensor), self._attention.query.dtype
        if not (parameters := self._attention.quantization.get(side)):
            return stored
        dims, counts = (_dims(self._split(each)) for each in (tensor, parameters[0]))
        group = [dim // count for dim, count in zip(dims, counts, strict=True)]
        operands = stored, *map(self._input, parameters)
        return self._add("dynamic_dequantize", dtype, *operands, dims=dims, qtype="per_group", group_shape=group)

    def _split(self, tensor: GraphTensor) -> GraphTensor:
        """A graph shares a key head by broadcasting, so the heads become two dims."""
        if not self._is_grouped or len(dims := _dims(tensor)) != 4:
            return tensor
        outer = math.gcd(dims[1], _dims(self._attention.key)[1]) or 1
        inner, strides = dims[1] // outer, _strides(tensor)
        split = [strides[0], strides[1] * inner, *strides[1:]]
        return replace(tensor, dims=[dims[0], outer, inner, *dims[2:]], layout=split)

    def _input(self, tensor: GraphTensor) -> int:
        return self._tensor(self._split(tensor))

    def _scalar(self, dtype: str) -> int:
        return self._tensor(GraphTensor("in", dtype, [], [], "host_scalar"))

    def _add(self, kind: str, dtype: str, *inputs: int, dims: Dims | None = None, **attributes: object) -> int:
        output = self._tensor(GraphTensor("tmp", dtype, dims or self._scores))
        self.graph.ops.append(GraphOp(kind, list(inputs), [output], attributes))
        return output

    def _tensor(self, tensor: GraphTensor) -> int:
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1


def _port(tensor: LoggedTensor, dims: Dims) -> GraphTensor:
    return GraphTensor("in", tensor.dtype, dims, tensor.plain_strides(dims))


def _transposed(tensor: GraphTensor) -> GraphTensor:
    dims, strides = ([*each[:-2], each[-1], each[-2]] for each in (_dims(tensor), _strides(tensor)))
    return replace(tensor, dims=dims, layout=strides)


def _dims(tensor: GraphTensor) -> list[int]:
    return list(tensor.dims or ())


def _strides(tensor: GraphTensor) -> Dims:
    return dense_strides(_dims(tensor)) if isinstance(tensor.layout, str) else tensor.layout
