"""A line's graph as a compiled partition, with arguments for it."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import Desc, Engine, Stream, lib
from ..._handle import Handle, c_dims
from ..._library import check, constant, data_type, fpmath_mode
from ...graph import Edge, Graph
from .graphs import GraphTensor, LoggedGraph
from .storage import allocate, as_stored, ordinary

_CONSTANT_CACHE_MB = 1 << 20


@dataclass(frozen=True)
class _LoggedEdge(Edge):
    """An `Edge` has no words for a constant, or for the layout "any"."""

    tensor: GraphTensor = field(kw_only=True)

    def _logical(self) -> Any:
        dims, layout = self.tensor.dims, self.tensor.layout
        logical = lib.dnnl_graph_logical_tensor_t(id=self.id, ndims=-1 if dims is None else len(dims))
        logical.dims, logical.data_type = c_dims(dims or ()), data_type(self.dtype)
        prefix = "dnnl_graph_tensor_property_"
        logical.property = constant(f"{prefix}t", prefix, self.tensor.property, "a property of a tensor")
        logical.layout_type = getattr(lib, f"dnnl_graph_layout_type_{layout if isinstance(layout, str) else 'strided'}")
        if not isinstance(layout, str):
            logical.layout.strides = c_dims(layout or [-1] * len(dims or ()))
        return logical


class LoggedPartition:
    # The Graph API has no query for it.
    implementation = "-"

    def __init__(self, engine: Engine, logged: LoggedGraph) -> None:
        self._engine, self._logged, self.multiply_adds = engine, logged, logged.multiply_adds
        graph = Graph(engine)
        if logged.fpmath:
            mode, _, to_int = logged.fpmath.partition(":")
            check(lib.dnnl_graph_graph_set_fpmath_mode(graph, fpmath_mode(mode), bool(to_int)))
        edges = [_LoggedEdge(number, tensor.dtype, tensor=tensor) for number, tensor in enumerate(logged.tensors)]
        for op in logged.ops:
            inputs, outputs = ([edges[number] for number in side] for side in (op.inputs, op.outputs))
            try:
                graph.add(op.kind, *inputs, to=outputs, **op.attributes)
            except TypeError as error:
                raise ValueError(f"cannot read the op {op.kind}: {error}") from None
        read = {number for op in logged.ops for number in op.inputs}
        for edge in (edge for edge in edges if edge.tensor.role == "out" and edge.id in read):
            graph.add("end", edge, to=[])
        self._partition, *others = graph.partitions()
        if others:
            raise ValueError(f"its ops make {1 + len(others)} partitions here, not one")

    @property
    def nbytes(self) -> int:
        """After `bind`."""
        return sum(map(self._size, self._partition.inputs + self._partition.outputs))

    def compile(self) -> None:
        # With the cache, constants are laid out ahead, and other kernels read them.
        kind, size = getattr(lib, f"dnnl_{self._engine.kind}"), _CONSTANT_CACHE_MB * self._logged.constant_cache
        check(lib.dnnl_graph_set_constant_tensor_cache_capacity(kind, size))
        self._partition.compile()

    def bind(self, stream: Stream, *, filled: bool) -> Callable[[], None]:
        self.compile()
        partition = self._partition
        held = {port: self._storage(port, filled) for port in partition.inputs + partition.outputs}
        if self._logged.in_place:
            count, pairs = ctypes.c_size_t(), ctypes.POINTER(lib.dnnl_graph_inplace_pair_t)()
            check(lib.dnnl_graph_compiled_partition_get_inplace_ports(partition._compiled, count, pairs))
            held |= {pair.output_id: held[pair.input_id] for pair in pairs[: count.value]}
        tensors = {port: self._tensor(port, storage) for port, storage in held.items()}
        inputs, outputs = (
            (ctypes.c_void_p * len(ports))(*(tensors[port]._as_parameter_ for port in ports))
            for ports in (partition.inputs, partition.outputs)
        )

        def execution(_keeps_alive: object = (held, tensors)) -> None:
            execute = lib.dnnl_graph_compiled_partition_execute
            check(execute(partition._compiled, stream, len(inputs), inputs, len(outputs), outputs))

        return execution

    def _size(self, port: int) -> int:
        logical = self._partition._compiled_port(port)
        dims, strides = (each[: logical.ndims] for each in (logical.dims, logical.layout.strides))
        reach = 1 + sum((dim - 1) * stride for dim, stride in zip(dims, strides, strict=True))
        return Desc([0 if 0 in dims else reach], self._logged.tensors[port].dtype.replace("boolean", "u8")).nbytes

    def _storage(self, port: int, filled: bool) -> Any:
        tensor = self._logged.tensors[port]
        if tensor.property == "host_scalar":
            known = None if tensor.bits is None else tensor.bits.to_bytes(8, "little")
            return ctypes.create_string_buffer(known or self._values(port)[:1].tobytes(), 8)
        pattern = self._values(port) if filled else None
        return allocate(self._engine, Desc([self._size(port)], "u8"), pattern, usm=True, aligned=tensor.aligned)

    def _tensor(self, port: int, storage: Any) -> Handle:
        logical, destroy = self._partition._compiled_port(port), lib.dnnl_graph_tensor_destroy
        if self._logged.tensors[port].property == "host_scalar":
            return Handle(lib.dnnl_graph_tensor_create_scalar, destroy, logical, storage)
        return Handle(lib.dnnl_graph_tensor_create, destroy, logical, self._engine, storage.address)

    def _values(self, port: int) -> NDArray[Any]:
        """Attention skips what its masks hide, so these decide its time."""
        tensors, ops = self._logged.tensors, self._logged.ops
        tensor, readers = tensors[port], {op.kind for op in ops if port in op.inputs}
        count = math.prod(tensor.dims or ())
        for op in (op for op in ops if tensor.dtype == "s32" and port in op.inputs):
            # A log has no ids and no ends, so the groups get equal shares.
            if op.kind == "route":
                return as_stored(np.arange(count) % np.asarray(op.attributes["groups"]), "s32")
            if op.kind == "grouped_matmul":
                rows = (tensors[op.outputs[0]].dims or [0])[0]
                return as_stored(np.linspace(0, rows, count + 1)[1:], "s32")
        if tensor.dtype == "s32" and readers & {"gather", "scatter"}:
            return as_stored(np.arange(count), "s32")
        positions = [(tensors[op.outputs[0]].dims or [1]) for op in ops if op.kind == "gen_index"]
        if tensor.dtype == "s32" and positions:
            # Lengths: of the queries where one is subtracted, and else of the keys.
            return as_stored(positions[0][-2:][0 if "subtract" in readers else -1], "s32")
        if count == 1 and "select" in readers and tensor.dtype in ("f32", "f16", "bf16"):
            return as_stored(-math.inf, tensor.dtype)
        return ordinary(tensor.dtype)
