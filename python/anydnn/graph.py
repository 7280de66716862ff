"""The Graph API: add ops to a `Graph`, then compile its partitions and bind them to tensors."""

import ctypes
import itertools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._desc import Desc
from ._engine import Engine, Stream
from ._exit import gate
from ._handle import Handle, c_dims, require
from ._library import check, constant, data_type, fpmath_mode, lib
from ._memory import Memory

__all__ = ["Edge", "Execution", "Graph", "Partition"]

_OWN_KINDS = {"gather": lib.ANYDNN_GRAPH_OP_GATHER, "scatter": lib.ANYDNN_GRAPH_OP_SCATTER}
_SCALAR_TYPES: dict[str, Any] = {"f32": ctypes.c_float, "s32": ctypes.c_int32, "s64": ctypes.c_int64}


@dataclass(frozen=True)
class Edge:
    """A logical tensor. With no `shape`, it is inferred. With no `strides`, it is row-major. Errors use `name`."""

    id: int
    dtype: str
    shape: tuple[int, ...] | None = None
    strides: tuple[int, ...] | None = None
    is_host_scalar: bool = False
    name: str = field(default="", compare=False)
    # Whether `strides` only tell what `compile` made of it, and not how the caller wants a tensor read.
    _is_compiled: bool = field(default=False, compare=False, repr=False)

    def _logical(self) -> Any:
        logical, strided = lib.dnnl_graph_logical_tensor_t(), lib.dnnl_graph_layout_type_strided
        kind = getattr(lib, f"dnnl_graph_tensor_property_{'host_scalar' if self.is_host_scalar else 'variable'}")
        head = (logical, self.id, data_type(self.dtype), -1 if self.shape is None else len(self.shape))
        if not self.shape:
            check(lib.dnnl_graph_logical_tensor_init(*head, strided, kind))
        elif self.strides:
            check(
                lib.dnnl_graph_logical_tensor_init_with_strides(*head, *map(c_dims, (self.shape, self.strides)), kind)
            )
        else:
            check(lib.dnnl_graph_logical_tensor_init_with_dims(*head, c_dims(self.shape), strided, kind))
        return logical


class Graph(Handle):
    """Op kinds and attributes are the C names without their prefix: "matmul" for `dnnl_graph_op_matmul`.

    An `fpmath` mode such as "tf32" lets f32 operands be multiplied in that type.
    """

    _c_type = "dnnl_graph_graph_t"

    def __init__(self, engine: Engine, *, fpmath: str | None = None) -> None:
        kind = getattr(lib, f"dnnl_{engine.kind}")
        super().__init__(lib.dnnl_graph_graph_create, lib.dnnl_graph_graph_destroy, kind)
        if fpmath is not None:
            check(lib.dnnl_graph_graph_set_fpmath_mode(self, fpmath_mode(fpmath), False))
        self.engine = engine
        self._ids = itertools.count()

    def edge(
        self, dtype: str, shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, name: str = ""
    ) -> Edge:
        dims, steps = (None if each is None else tuple(each) for each in (shape, strides))
        return Edge(next(self._ids), dtype, dims, steps, name=name)

    def host_scalar(self, dtype: str) -> Edge:
        return Edge(next(self._ids), dtype, (), is_host_scalar=True)

    def add(self, kind: str, *inputs: Edge, to: str | Edge | Sequence[Edge] = "f32", **attributes: object) -> Edge:
        """Adds an op and returns its first output. `to` is its outputs, or the type of a new one."""
        outputs = [self.edge(to)] if isinstance(to, str) else [to] if isinstance(to, Edge) else to
        value = _OWN_KINDS.get(kind) or constant("dnnl_graph_op_kind_t", "dnnl_graph_op_", kind, "a kind of op")
        op = Handle(lib.dnnl_graph_op_create, lib.dnnl_graph_op_destroy, next(self._ids), value, kind.encode())
        for append, edges in ((lib.dnnl_graph_op_add_input, inputs), (lib.dnnl_graph_op_add_output, outputs)):
            for edge in edges:
                check(append(op, edge._logical()))
        for name, setting in attributes.items():
            _set_attribute(op, name, setting)
        check(lib.dnnl_graph_add_op(self, op))
        return outputs[0] if outputs else inputs[0]

    def partitions(self, *, fuse: bool = True) -> list["Partition"]:
        """Ends the graph, and divides it: with `fuse`, into as few partitions as can be."""
        check(lib.dnnl_graph_graph_finalize(self))
        check(
            lib.dnnl_graph_graph_filter(
                self, getattr(lib, f"dnnl_graph_partition_policy_{'fusion' if fuse else 'debug'}")
            )
        )
        count = ctypes.c_size_t()
        check(lib.dnnl_graph_graph_get_partition_num(self, count))
        handles = (ctypes.c_void_p * count.value)()
        check(lib.dnnl_graph_graph_get_partitions(self, count, handles))
        return [Partition(self.engine, handle) for handle in handles]


class Partition(Handle):
    """Ops that run as one. `inputs` and `outputs` are the ids of its edges."""

    _c_type = "dnnl_graph_partition_t"

    def __init__(self, engine: Engine, handle: int | None) -> None:
        super().__init__(_adopt, lib.dnnl_graph_partition_destroy, handle)
        self.engine = engine
        self._ports = [self._logical_ports(side) for side in ("input", "output")]
        self.inputs, self.outputs = ([port.id for port in ports] for ports in self._ports)

    def _logical_ports(self, side: str) -> list[Any]:
        count = ctypes.c_size_t()
        check(getattr(lib, f"dnnl_graph_partition_get_{side}_ports_num")(self, count))
        ports = (lib.dnnl_graph_logical_tensor_t * count.value)()
        check(getattr(lib, f"dnnl_graph_partition_get_{side}_ports")(self, count, ports))
        return list(ports)

    def compile(self, *known: Edge) -> list[Edge]:
        """Builds the kernels, and gives the outputs their shapes. `known` has those that the inputs still lack."""
        given = {edge.id: edge._logical() for edge in known}
        sides = [[given.get(port.id, port) for port in ports] for ports in self._ports]
        self._compiled = Handle(
            lib.dnnl_graph_compiled_partition_create, lib.dnnl_graph_compiled_partition_destroy, self
        )
        pointer = ctypes.POINTER(lib.dnnl_graph_logical_tensor_t)
        inputs, outputs = ((pointer * len(ports))(*map(ctypes.pointer, ports)) for ports in sides)
        check(
            lib.dnnl_graph_partition_compile(
                self, self._compiled, len(inputs), inputs, len(outputs), outputs, self.engine
            )
        )
        return [_edge(self._compiled_port(port)) for port in self.outputs]

    @property
    def scratch_bytes(self) -> int:
        """After `compile`: the memory that an execution needs beside its inputs and outputs."""
        logical = lib.dnnl_graph_logical_tensor_t()
        check(lib.dnnl_graph_compiled_partition_get_scratchpad_logical_tensor(self._compiled, logical))
        return int(logical.dims[0])

    def _compiled_port(self, port: int) -> Any:
        logical = lib.dnnl_graph_logical_tensor_t()
        check(lib.dnnl_graph_compiled_partition_query_logical_tensor(self._compiled, port, logical))
        return logical

    def bind(self, stream: Stream, values: Mapping[Edge, Memory | float]) -> "Execution":
        """After `compile`. On a GPU engine, tensors must have been made with `usm`. Host scalars are numbers.

        A tensor has its edge's type, and either its shape and strides, or else room for all that those reach. The
        second is for a tensor of one dim, and for an edge that was given strides.
        """
        return Execution(self, stream, values)


class Execution:
    """Each call queues one execution of a partition, at the cost of one C call."""

    def __init__(self, partition: Partition, stream: Stream, values: Mapping[Edge, Memory | float]) -> None:
        require(Stream, stream=stream)
        self._engine, self._keeps_alive = partition.engine, (partition._compiled, stream)
        self._bound: dict[int, tuple[Handle, Memory | float]] = {}
        sides = (partition.inputs, partition.outputs)
        inputs, outputs = arrays = [(ctypes.c_void_p * len(ports))() for ports in sides]
        self._places = {
            port: (array, index, partition._compiled_port(port))
            for array, ports in zip(arrays, sides, strict=True)
            for index, port in enumerate(ports)
        }
        for edge in [edge for edge in values if edge.id in self._places]:
            self.rebind(edge, values[edge])
        handles = (partition._compiled._as_parameter_, stream._as_parameter_)
        self._arguments = (*handles, ctypes.c_size_t(len(inputs)), inputs, ctypes.c_size_t(len(outputs)), outputs)
        self._execute = lib._bare("dnnl_graph_compiled_partition_execute")

    def __call__(self) -> None:
        if status := gate.call(self._execute, self._arguments):
            check(status)

    def rebind(self, edge: Edge, value: Memory | float, *others: "Execution") -> None:
        """Gives `edge` another value from now on, here and in any `others` of the same partition."""
        if edge.id not in self._places:
            raise ValueError(f"{_name(edge)} is not an input or an output of this partition")
        logical, destroy = self._places[edge.id][2], lib.dnnl_graph_tensor_destroy
        if isinstance(value, Memory) == edge.is_host_scalar:
            wanted = "a number" if edge.is_host_scalar else "a tensor"
            raise TypeError(f"{_name(edge)} must be {wanted}, not {type(value).__name__}")
        if isinstance(value, Memory):
            if (value.engine.kind, value.engine.index) != (self._engine.kind, self._engine.index):
                raise ValueError(f"{_name(edge)} is on another engine than the partition")
            _refuse_mismatch(edge, _edge(logical), value.desc)
            tensor = Handle(lib.dnnl_graph_tensor_create, destroy, logical, self._engine, value.address)
        else:
            number = _SCALAR_TYPES[edge.dtype](value)
            if edge.dtype != "f32" and number.value != value:
                raise OverflowError(f"{_name(edge)} is {value}, which does not fit in {edge.dtype}")
            tensor = Handle(lib.dnnl_graph_tensor_create_scalar, destroy, logical, ctypes.byref(number))
        for execution in (self, *others):
            array, index, _ = execution._places[edge.id]
            array[index], execution._bound[edge.id] = tensor._as_parameter_, (tensor, value)

    def move(self, edge: Edge, address: int) -> None:
        """Has later executions find `edge` in the caller's storage at `address`."""
        check(lib.dnnl_graph_tensor_set_data_handle(self._bound[edge.id][0], address))


def _name(edge: Edge) -> str:
    return edge.name or f"edge {edge.id}"


def _refuse_mismatch(edge: Edge, compiled: Edge, given: Desc) -> None:
    # The Graph API is given only an address, so it would read any storage as the tensor that it was compiled for.
    shape, strides = compiled.shape or (1,), compiled.strides or (1,)
    dtype = "u8" if compiled.dtype == "boolean" else compiled.dtype
    row_major = tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
    is_own_layout = edge.strides and not (edge._is_compiled and edge.strides == row_major)
    if given.dtype == dtype:
        if is_own_layout or len(given.shape) == 1:
            reach = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
            if 0 in shape or given.nbytes >= Desc((reach,), dtype).nbytes:
                return
        elif given.shape == shape and (0 in shape or given == Desc(shape, dtype, strides=strides)):
            return
    raise ValueError(
        f"{_name(edge)} is {given}, which differs in shape, type or layout from the partition's {dtype} tensor of"
        f" shape {shape} and strides {strides}"
    )


def _edge(logical: Any) -> Edge:
    shape, strides = (tuple(each[: logical.ndims]) for each in (logical.dims, logical.layout.strides))
    return Edge(logical.id, lib.dnnl_dt2str(logical.data_type).decode(), shape, strides, _is_compiled=True)


def _adopt(result: Any, handle: int) -> int:
    result._obj.value = handle
    return 0


def _set_attribute(op: Handle, name: str, value: Any) -> None:
    attribute = constant("dnnl_graph_op_attr_t", "dnnl_graph_op_attr_", name, "an attribute of an op")
    # The enumerators are grouped by the type of their values, so 1 will do for 1.0.
    try:
        if attribute >= lib.dnnl_graph_op_attr_auto_broadcast:
            text = str.encode(value)
            return check(lib.dnnl_graph_op_set_attr_str(op, attribute, text, len(text)))
        values = list(value) if isinstance(value, Iterable) else [value]
        array: Any
        if attribute >= lib.dnnl_graph_op_attr_exclude_pad:
            suffix, array = "bool", (ctypes.c_uint8 * len(values))(*map(bool, values))
        elif attribute >= lib.dnnl_graph_op_attr_axis:
            suffix, array = "s64", (ctypes.c_int64 * len(values))(*map(operator.index, values))
        else:
            suffix, array = "f32", (ctypes.c_float * len(values))(*values)
    except TypeError:
        raise TypeError(f"{value!r} is not of the type of the attribute {name}") from None
    check(getattr(lib, f"dnnl_graph_op_set_attr_{suffix}")(op, attribute, array, len(array)))
