"""A described operation, and its executions."""

import ctypes
from collections.abc import Callable

from ._attributes import argument_id, has_no_desc
from ._desc import Desc
from ._engine import Stream
from ._exit import gate
from ._handle import Handle, require
from ._library import check, lib
from ._memory import Memory


class Primitive(Handle):
    """An operation with its layouts and kernel chosen. To `lib` it is a `dnnl_primitive_desc_t`.

    `anydnn.primitives` makes them. For a form that it lacks, pass the `lib.dnnl_*_primitive_desc_create`
    and that function's arguments from the second on.
    """

    _c_type = "dnnl_primitive_desc_t"

    def __init__(self, create: Callable[..., int], *arguments: object) -> None:
        super().__init__(create, lib.dnnl_primitive_desc_destroy, *arguments)
        self._compiled: Handle | None = None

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
        return True

    def desc(self, argument: str) -> Desc:
        """The descriptor that an argument must have, with the layout "any" resolved."""
        if not (desc := self._desc_if_any(argument)):
            raise ValueError(f"the primitive has no argument {argument}")
        return desc

    def _desc_if_any(self, argument: str) -> Desc | None:
        borrowed = lib.dnnl_primitive_desc_query_md(self, lib.dnnl_query_exec_arg_md, argument_id(argument))
        return desc if borrowed and (desc := Desc._copy_of(borrowed)).shape else None

    def compile(self) -> None:
        """Builds the kernels now and not at the first `bind`. Several threads can compile side by side."""
        if self._compiled is None:
            self._compiled = Handle(lib.dnnl_primitive_create, lib.dnnl_primitive_destroy, self)

    def bind(self, stream: Stream, **arguments: Memory) -> Callable[[], None]:
        """Returns a function that queues one execution on these tensors, at the cost of one C call.

        The keywords are the C argument names in lower case, without `DNNL_ARG_`; `Attributes` names its own.
        """
        require(Stream, stream=stream)
        require(Memory, **arguments)
        self.compile()
        self._refuse_mismatches(arguments)
        entries = [(argument_id(name), memory._as_parameter_) for name, memory in arguments.items()]
        array = (lib.dnnl_exec_arg_t * len(entries))(*entries)
        assert self._compiled
        execute = lib._bare("dnnl_primitive_execute")
        call = (self._compiled._as_parameter_, stream._as_parameter_, len(entries), array)

        def execution(_keeps_alive: object = (self._compiled, stream, arguments)) -> None:
            if status := gate.call(execute, call):
                check(status)

        return execution

    def _refuse_mismatches(self, arguments: dict[str, Memory]) -> None:
        # The C API reads a tensor as the primitive describes it, whatever the tensor's own descriptor says.
        for name, memory in arguments.items():
            if has_no_desc(name):
                continue
            wanted = self.desc(name)
            if memory.desc != wanted and lib.DNNL_RUNTIME_DIM_VAL not in wanted.shape:
                raise ValueError(
                    f"{name} is {memory.desc}, which differs in shape, type or layout from the primitive's {wanted}:"
                    f" convert it with .to(primitive.desc({name!r}))"
                )
