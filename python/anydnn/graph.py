"""The Graph API: add ops to a `Graph`, then compile its partitions and bind them to tensors."""

import ctypes
import itertools
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._checked import checked, require, wrong_type
from ._desc import Desc
from ._engine import Engine, Stream
from ._exit import gate
from ._handle import Handle, c_dims
from ._library import Error, check, constant, data_type, fpmath_mode, invalid, lib, words_of
from ._memory import Memory, pyopencl_arrays
from ._spelling import choices
from ._strided import Strided

__all__ = ["Edge", "Execution", "Graph", "Partition", "Program"]

_OWN_KINDS = {
    kind: getattr(lib, f"ANYDNN_GRAPH_OP_{kind.upper()}")
    for kind in ("gather", "scatter", "top_k", "route", "grouped_matmul")
}
_OWN_ATTRIBUTES = {name: getattr(lib, f"ANYDNN_GRAPH_OP_ATTR_{name.upper()}") for name in ("k", "unique_indices")}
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

    @checked
    def __init__(self, engine: Engine, *, fpmath: str | None = None) -> None:
        kind = getattr(lib, f"dnnl_{engine.kind}")
        super().__init__(lib.dnnl_graph_graph_create, lib.dnnl_graph_graph_destroy, kind)
        if fpmath is not None:
            check(lib.dnnl_graph_graph_set_fpmath_mode(self, fpmath_mode(fpmath), False))
        self.engine = engine
        self._ids = itertools.count()
        self._names: dict[int, str] = {}

    @checked
    def edge(
        self, dtype: str, shape: Sequence[int] | None = None, strides: Sequence[int] | None = None, name: str = ""
    ) -> Edge:
        dims, steps = (None if each is None else tuple(each) for each in (shape, strides))
        data_type(dtype)
        if steps and dims and len(steps) != len(dims):
            raise ValueError(f"strides is {steps}, but needs one for each axis of {dims}")
        return Edge(next(self._ids), dtype, dims, steps, name=name)

    def host_scalar(self, dtype: str) -> Edge:
        data_type(dtype)
        return Edge(next(self._ids), dtype, (), is_host_scalar=True)

    @checked
    def add(self, kind: str, *inputs: Edge, to: str | Edge | Sequence[Edge] = "f32", **attributes: object) -> Edge:
        """Adds an op and returns its first output. `to` is its outputs, or the type of a new one."""
        require(Edge, **{f"input {index} of {kind}": edge for index, edge in enumerate(inputs)})
        if not isinstance(to, Edge | Sequence) or isinstance(to, str):
            data_type(to, "to")
        outputs = [self.edge(to)] if isinstance(to, str) else [to] if isinstance(to, Edge) else to
        op = Handle(lib.dnnl_graph_op_create, lib.dnnl_graph_op_destroy, next(self._ids), _op_kind(kind), kind.encode())
        for append, edges in ((lib.dnnl_graph_op_add_input, inputs), (lib.dnnl_graph_op_add_output, outputs)):
            for edge in edges:
                check(append(op, edge._logical()))
                if edge.name:
                    self._names[edge.id] = edge.name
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
        return [Partition(self.engine, handle, self._names) for handle in handles]


class Partition(Handle):
    """Ops that run as one. `inputs` and `outputs` are the ids of its edges."""

    _c_type = "dnnl_graph_partition_t"

    def __init__(self, engine: Engine, handle: int | None, names: Mapping[int, str] | None = None) -> None:
        super().__init__(_adopt, lib.dnnl_graph_partition_destroy, handle)
        self.engine, self._names = engine, names or {}
        self._executable: Handle | None = None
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
        require(Edge, **{f"known[{index}]": edge for index, edge in enumerate(known)})
        given = {edge.id: edge._logical() for edge in known}
        sides = [[given.get(port.id, port) for port in ports] for ports in self._ports]
        compiled = Handle(lib.dnnl_graph_compiled_partition_create, lib.dnnl_graph_compiled_partition_destroy, self)
        pointer = ctypes.POINTER(lib.dnnl_graph_logical_tensor_t)
        inputs, outputs = ((pointer * len(ports))(*map(ctypes.pointer, ports)) for ports in sides)
        try:
            check(
                lib.dnnl_graph_partition_compile(
                    self, compiled, len(inputs), inputs, len(outputs), outputs, self.engine
                )
            )
        except Error as error:
            # The library knows an edge only by its id.
            ids = dict.fromkeys(map(int, re.findall(r"tensor (\d+)", str(error))))
            names = [f"; tensor {port} is {self._names[port]}" for port in ids if port in self._names]
            raise Error(f"{error}{''.join(names)}", error.status) from None
        self._executable = compiled
        return [_edge(self._compiled_port(port)) for port in self.outputs]

    @property
    def _compiled(self) -> Handle:
        if self._executable is None:
            raise ValueError("the partition is not compiled: call its compile() first")
        return self._executable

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

    @checked
    def bind(self, stream: Stream, values: Mapping[Edge, Memory | float]) -> "Execution":
        """After `compile`. On a GPU engine, tensors must have been made with `usm`. Host scalars are numbers.

        A tensor has its edge's type, and either its shape and strides, or else room for all that those reach. The
        second is for a tensor of one dim, and for an edge that was given strides. A view with gaps must take the very
        elements that its edge does.
        """
        return Execution(self, stream, values)


class Execution:
    """Each call queues one execution of a partition, at the cost of one C call."""

    def __init__(self, partition: Partition, stream: Stream, values: Mapping[Edge, Memory | float]) -> None:
        require(Stream, stream=stream)
        for edge in values:
            require(Edge, **{"a key of values": edge})
        if stream.engine._context != partition.engine._context:
            raise invalid(f"stream is of another engine, {stream.engine}, than the partition's {partition.engine}")
        self._engine, self._stream, self._keeps_alive = partition.engine, stream, partition._compiled
        self._names, self._outputs = partition._names, partition.outputs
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
        self._order()

    def __call__(self) -> None:
        if status := gate.call(self._execute, self._arguments):
            self._refuse_missing()
            check(status)

    def _order(self) -> None:
        arrays = pyopencl_arrays(value for _, value in self._bound.values())
        self._execute = self._stream._in_turn(lib._bare("dnnl_graph_compiled_partition_execute"), arrays)

    def _refuse_missing(self) -> None:
        """Not in `bind`, since `rebind` may yet give them."""
        if missing := [self._name(port) for port in self._places if port not in self._bound]:
            raise invalid(f"{', '.join(missing)} {'are' if missing[1:] else 'is'} missing. {self._takes()}")

    def _name(self, port: int) -> str:
        return self._names.get(port, f"edge {port}")

    def _takes(self) -> str:
        ports = {port: _edge(logical) for port, (_, _, logical) in self._places.items()}
        words = [f"{self._name(port)} ({edge.dtype}, {edge.shape})" for port, edge in ports.items()]
        return f"It takes {', '.join(words)}."

    def rebind(self, edge: Edge, value: Memory | float, *others: "Execution") -> None:
        """Gives `edge` another value from now on, here and in any `others` of the same partition."""
        self._refuse_stranger(edge)
        logical, destroy = self._places[edge.id][2], lib.dnnl_graph_tensor_destroy
        if isinstance(value, Memory) == edge.is_host_scalar:
            raise TypeError(wrong_type(_name(edge), "a number" if edge.is_host_scalar else "a tensor", value))
        if isinstance(value, Memory):
            if value.engine._context != self._engine._context:
                raise ValueError(
                    f"{_name(edge)} is on another engine, {value.engine}, than the partition's {self._engine}"
                )
            _refuse_mismatch(edge, _edge(logical), value)
            value._refuse_buffer(_name(edge))
            if edge.id in self._outputs:
                value._refuse_read_only(_name(edge))
            tensor = Handle(lib.dnnl_graph_tensor_create, destroy, logical, self._engine, value.address)
        else:
            number = _number(edge, value)
            tensor = Handle(lib.dnnl_graph_tensor_create_scalar, destroy, logical, ctypes.byref(number))
        for execution in (self, *others):
            array, index, _ = execution._places[edge.id]
            array[index], execution._bound[edge.id] = tensor._as_parameter_, (tensor, value)
            if isinstance(value, Memory):
                value._note_user(execution._stream)
                if value._arrays:
                    execution._order()

    def move(self, edge: Edge, address: int) -> None:
        """Has later executions find `edge` in the caller's storage at `address`."""
        self._refuse_stranger(edge)
        if edge.id not in self._bound:
            self._refuse_missing()
        check(lib.dnnl_graph_tensor_set_data_handle(self._bound[edge.id][0], address))

    def _refuse_stranger(self, edge: Edge) -> None:
        if not isinstance(edge, Edge):
            raise TypeError(wrong_type("edge", "an Edge", edge))
        if edge.id not in self._places:
            raise ValueError(f"{_name(edge)} is not an input or an output of this partition. {self._takes()}")


class Program:
    """A whole graph, compiled for one stream, however it is divided.

    It owns the tensors between its partitions. All its bindings share them, so run one binding's executions together.
    """

    @checked
    def __init__(self, stream: Stream, graph: Graph, *, fuse: bool = True) -> None:
        self._stream, self._names = stream, graph._names
        # One with no outputs is an End, which only keeps its input from being fused away.
        self.partitions = [partition for partition in graph.partitions(fuse=fuse) if partition.outputs]
        made: dict[int, Edge] = {}
        for partition in self.partitions:
            known = [made[port] for port in partition.inputs if port in made]
            made.update((edge.id, edge) for edge in partition.compile(*known))
        read = {port for partition in self.partitions for port in partition.inputs}
        self._ports = read | made.keys()
        self._between = {port: edge for port, edge in made.items() if port in read}
        self._owned: dict[int, Memory] = {}

    @checked
    def bind(self, values: Mapping[Edge, Memory | float]) -> list[Execution]:
        """One execution for each partition, to be called in order. `values` is as for `Partition.bind`."""
        for edge in values:
            require(Edge, **{"a key of values": edge})
            if edge.id not in self._ports:
                raise ValueError(f'{_name(edge)} is not an input or an output of the graph: an "end" op keeps an edge')
        given = {edge.id for edge in values}
        if missing := sorted(self._ports - given - self._between.keys()):
            names = [self._names.get(port, f"edge {port}") for port in missing]
            raise ValueError(f"values has nothing for {', '.join(names)}")
        inner = {edge: self._storage(edge) for port, edge in self._between.items() if port not in given}
        return [partition.bind(self._stream, {**values, **inner}) for partition in self.partitions]

    def _storage(self, edge: Edge) -> Memory:
        if edge.id not in self._owned:
            span = Strided.of(edge.shape or (1,), edge.strides or (1,)).span
            desc = Desc([span], "u8" if edge.dtype == "boolean" else edge.dtype)
            self._owned[edge.id] = Memory(self._stream.engine, desc, usm=True)
        return self._owned[edge.id]


def _name(edge: Edge) -> str:
    return edge.name or f"edge {edge.id}"


def _op_kind(kind: str) -> int:
    kinds = [*words_of("dnnl_graph_op_kind_t", "dnnl_graph_op_"), *_OWN_KINDS]
    if kind not in kinds:
        raise ValueError(f"kind {kind!r} is not a kind of op.{choices(kind, kinds)}")
    return int(_OWN_KINDS.get(kind) or getattr(lib, f"dnnl_graph_op_{kind}"))


def _number(edge: Edge, value: float) -> Any:
    if edge.dtype not in _SCALAR_TYPES:
        raise ValueError(f"{_name(edge)} is a host scalar of {edge.dtype}, not of {' or '.join(_SCALAR_TYPES)}")
    try:
        number = _SCALAR_TYPES[edge.dtype](value)
    except TypeError:
        raise TypeError(wrong_type(_name(edge), "a number" if edge.dtype == "f32" else "an integer", value)) from None
    if edge.dtype != "f32" and number.value != value:
        raise OverflowError(f"{_name(edge)} is {value}, which does not fit in {edge.dtype}")
    return number


def _refuse_mismatch(edge: Edge, compiled: Edge, given: Memory) -> None:
    # The Graph API is given only an address, so it would read any storage as the tensor that it was compiled for.
    wanted, own = Strided.of(compiled.shape or (1,), compiled.strides or (1,)), given._strided
    dtype = "u8" if compiled.dtype == "boolean" else compiled.dtype
    is_own_layout = edge.strides and not (edge._is_compiled and wanted == Strided.of(wanted.shape))
    if given.dtype != dtype:
        fault, remedy = "type", f"convert it to {dtype} with .to"
    elif own.offset if own else given.desc.offset:
        fault, remedy = "offset", "copy it with .to"
    elif own == wanted:
        return
    elif is_own_layout or len(given.shape) <= 1:
        if given._has_neighbours:
            if own and own.covers_same(wanted):
                return
            fault, remedy = "layout", f"convert it with .to, or give the strides {given.strides}"
        elif given.desc.nbytes >= Desc([wanted.span], dtype).nbytes:
            return
        else:
            fault, remedy = "size", f"give room for {wanted.span} elements"
    elif given.shape != wanted.shape:
        fault, remedy = "shape", "give a tensor of that shape"
    else:
        fault, remedy = "layout", "convert it with .to" + (f", or give the strides {own.strides}" if own else "")
    raise ValueError(
        f"{_name(edge)} is {given}, which differs in {fault} from the partition's {dtype} tensor of shape"
        f" {wanted.shape} and strides {wanted.strides}: {remedy}"
    )


def _edge(logical: Any) -> Edge:
    shape, strides = (tuple(each[: logical.ndims]) for each in (logical.dims, logical.layout.strides))
    return Edge(logical.id, lib.dnnl_dt2str(logical.data_type).decode(), shape, strides, _is_compiled=True)


def _adopt(result: Any, handle: int) -> int:
    result._obj.value = handle
    return 0


def _set_attribute(op: Handle, name: str, value: Any) -> None:
    prefix = "dnnl_graph_op_attr_"
    attribute = _OWN_ATTRIBUTES.get(name) or constant(f"{prefix}t", prefix, name, "an attribute of an op")
    # The enumerators are grouped by the type of their values, so 1 will do for 1.0.
    is_text, is_flag, is_integer = (
        attribute >= getattr(lib, f"dnnl_graph_op_attr_{first}") for first in ("auto_broadcast", "exclude_pad", "axis")
    )
    try:
        if is_text:
            text = str.encode(value)
            return check(lib.dnnl_graph_op_set_attr_str(op, attribute, text, len(text)))
        values = list(value) if isinstance(value, Iterable) else [value]
        array: Any
        if is_flag:
            suffix, array = "bool", (ctypes.c_uint8 * len(values))(*map(bool, values))
        elif is_integer:
            suffix, array = "s64", (ctypes.c_int64 * len(values))(*map(operator.index, values))
        else:
            suffix, array = "f32", (ctypes.c_float * len(values))(*values)
    except TypeError:
        wanted = "a string" if is_text else "True or False" if is_flag else "integers" if is_integer else "numbers"
        raise TypeError(f"the attribute {name} is {value!r}, but takes {wanted}") from None
    check(getattr(lib, f"dnnl_graph_op_set_attr_{suffix}")(op, attribute, array, len(array)))
