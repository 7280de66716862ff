"""A described operation, and its executions."""

import ctypes
from collections.abc import Callable, Mapping
from typing import NoReturn

from . import _arguments
from ._attributes import Attributes, argument_id, has_no_desc, is_argument
from ._checked import require
from ._desc import Desc
from ._engine import Engine, Stream
from ._exit import gate
from ._handle import Handle
from ._lazy import lazy
from ._library import check, invalid, lib
from ._memory import Memory, pyopencl_arrays
from ._spelling import did_you_mean


class Primitive(Handle):
    """An operation with its layouts and kernel chosen. To `lib` it is a `dnnl_primitive_desc_t`.

    `anydnn.primitives` makes them. For a form that it lacks, pass the `lib.dnnl_*_primitive_desc_create`
    and that function's arguments from the second on.
    """

    _c_type = "dnnl_primitive_desc_t"

    def __init__(self, create: Callable[..., int], *arguments: object) -> None:
        super().__init__(create, lib.dnnl_primitive_desc_destroy, *arguments)
        self._compiled: Handle | None = None
        self._engines = [each for each in arguments if isinstance(each, Engine)]
        # Each function takes its attributes last. What `lib` has set in them is not known here.
        attributes = arguments[-1]
        self._has_attributes = attributes is not None
        self._undescribed = list(attributes._undescribed) if isinstance(attributes, Attributes) else []

    @lazy
    def kind(self) -> str:
        """Such as "matmul", or "rnn" for any of the cells."""
        kind = lib.dnnl_primitive_desc_query_s32(self, lib.dnnl_query_primitive_kind, 0)
        return str(lib.dnnl_prim_kind2str(kind).decode())

    @property
    def arguments(self) -> dict[str, Desc]:
        """What `bind` takes. It leaves out scales, zero points and the like, which have no descriptor."""
        return {name: self.desc(name) for name in self._described}

    @lazy
    def _described(self) -> list[str]:
        return [name for name in _arguments.candidates(self, self.kind) if self._desc_if_any(name)]

    def __repr__(self) -> str:
        return f"<Primitive {self.kind}>"

    @property
    def implementation(self) -> str:
        """The kernel's name, as `ONEDNN_VERBOSE` prints it."""
        name = ctypes.c_char_p()
        check(lib.dnnl_primitive_desc_query(self, lib.dnnl_query_impl_info_str, 0, ctypes.byref(name)))
        return (name.value or b"").decode()

    def next_implementation(self) -> bool:
        """Moves on to the next slower kernel, whose layouts may differ. False when this one is the last."""
        status = lib.dnnl_primitive_desc_next_impl(self)
        if status == lib.dnnl_last_impl_reached:
            return False
        check(status)
        self._compiled = None
        vars(self).pop("_described", None)
        return True

    def desc(self, argument: str) -> Desc:
        """The descriptor that an argument must have, with the layout "any" resolved."""
        if not (desc := is_argument(argument) and self._desc_if_any(argument)):
            raise ValueError(self._no_such(argument))
        return desc

    def _desc_if_any(self, argument: str) -> Desc | None:
        borrowed = lib.dnnl_primitive_desc_query_md(self, lib.dnnl_query_exec_arg_md, argument_id(argument))
        # An absent tensor has the zero descriptor, with no type.
        dtype = ctypes.c_int()
        if borrowed:
            check(lib.dnnl_memory_desc_query(borrowed, lib.dnnl_query_data_type, ctypes.byref(dtype)))
        return Desc._copy_of(borrowed) if dtype.value else None

    def compile(self) -> None:
        """Builds the kernels now and not at the first `bind`. Several threads can compile side by side."""
        if self._compiled is None:
            self._compiled = Handle(lib.dnnl_primitive_create, lib.dnnl_primitive_destroy, self)

    def bind(self, stream: Stream, *unnamed: NoReturn, **arguments: Memory) -> Callable[[], None]:
        """Returns a function that queues one execution on these tensors, at the cost of one C call.

        The keywords are the C argument names in lower case, without `DNNL_ARG_`; `Attributes` names its own.
        """
        require(Stream, stream=stream)
        if unnamed:
            raise TypeError(f"bind takes its tensors by name, but {len(unnamed)} have none. {self._takes()}")
        require(Memory, **arguments)
        for name, memory in arguments.items():
            self._refuse_mismatch(name, memory)
        self._refuse_other_engines(stream, arguments)
        given = set(map(argument_id, arguments))
        if missing := [name for name in self._names() if argument_id(name) not in given]:
            raise invalid(f"{', '.join(missing)} {'are' if missing[1:] else 'is'} missing. {self._takes()}")
        return self._bind(stream, arguments)

    def _bind(self, stream: Stream, arguments: Mapping[str, Memory], *, by_interop: bool = False) -> Callable[[], None]:
        """A reorder from the host waits for the stream, unless it is executed `by_interop`."""
        self.compile()
        entries = [(argument_id(name), memory._as_parameter_) for name, memory in arguments.items()]
        array = (lib.dnnl_exec_arg_t * len(entries))(*entries)
        assert self._compiled
        for memory in arguments.values():
            memory._note_user(stream)
        name, events = ("dnnl_ocl_interop", (None, 0, None)) if by_interop else ("dnnl", ())
        execute = stream._in_turn(lib._bare(f"{name}_primitive_execute"), pyopencl_arrays(arguments.values()))
        # Converted once, which ctypes would do in each call.
        primitive, queue = (ctypes.c_void_p.from_param(each._as_parameter_.value) for each in (self._compiled, stream))
        call = (primitive, queue, len(entries), ctypes.byref(array), *events)
        return gate.bound(execute, call, check, keeps=(self._compiled, stream, arguments))

    def _names(self) -> list[str]:
        return list(dict.fromkeys([*self._described, *self._undescribed]))

    def _takes(self) -> str:
        words = [f"{name} {self.desc(name)}" if name in self._described else name for name in self._names()]
        return f"This {self.kind} takes {', '.join(words)}."

    def _no_such(self, name: str) -> str:
        if is_argument(name) and has_no_desc(name):
            if self._has_attributes:
                return f"{name} has no descriptor: the mask in the attributes tells its size"
            return f"the primitive has no argument {name}, since it was made without attributes. {self._takes()}"
        return f"the primitive has no argument {name}.{did_you_mean(name, self._names())} {self._takes()}"

    def _refuse_mismatch(self, name: str, memory: Memory) -> None:
        # The C API reads a tensor as the primitive describes it, whatever the tensor's own descriptor says.
        if self._has_attributes and has_no_desc(name) and is_argument(name):
            return
        wanted = self.desc(name)
        if memory.read_only and _arguments.is_written(self, self.kind, name):
            memory._refuse_read_only(name)
        if (given := memory.desc) == wanted or lib.DNNL_RUNTIME_DIM_VAL in wanted.shape:
            return
        remake = "make the primitive with this tensor's .desc"
        if given.shape != wanted.shape:
            fault, remedy = "shape", f"give a tensor of shape {wanted.shape}"
        elif given.dtype == wanted.dtype and given.strides == wanted.strides and given.offset != wanted.offset:
            fault, remedy = "offset", "take the view from a tensor with usm=True, whose views have none"
        else:
            fault = "type" if given.dtype != wanted.dtype else "layout"
            is_written, desc = _arguments.is_written(self, self.kind, name), f"primitive.desc({name!r})"
            remedy = f"use a Tensor(stream, {desc})" if is_written else f"convert it with .to({desc})"
        raise ValueError(
            f"{name} is {given}, which differs in {fault} from the primitive's {wanted}: {remedy}, or {remake}"
        )

    def _refuse_other_engines(self, stream: Stream, arguments: Mapping[str, Memory]) -> None:
        # A reorder between engines has its own rules, which the library knows.
        if len(set(self._engines)) != 1:
            return
        engine = self._engines[0]
        if stream.engine is not engine:
            raise invalid(
                f"stream is of another engine, {stream.engine}, than the primitive's {engine}:"
                " make the primitive with stream.engine"
            )
        for name, memory in arguments.items():
            if memory.engine._context != engine._context and name != "scratchpad":
                raise invalid(
                    f"{name} is on another engine, {memory.engine}, than the primitive's {engine}:"
                    " make it on this stream"
                )
