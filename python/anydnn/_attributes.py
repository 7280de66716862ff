"""What a primitive does beside its own operation: post-ops, scales and the precision of its math."""

from collections.abc import Sequence

from ._desc import Desc
from ._handle import Handle, c_dims
from ._library import algorithm_of, check, constant, data_type, lib


class Attributes(Handle):
    """Each method returns the attributes, so that calls chain. Post-ops apply in the order they are added."""

    def __init__(self) -> None:
        super().__init__(lib.dnnl_primitive_attr_create, lib.dnnl_primitive_attr_destroy)
        self._post_ops = Handle(lib.dnnl_post_ops_create, lib.dnnl_post_ops_destroy)

    def then_eltwise(self, algorithm: str, alpha: float = 0.0, beta: float = 0.0) -> "Attributes":
        """Applies a function such as "relu" to the result."""
        kind = algorithm_of("eltwise", algorithm)
        return self._appended(lib.dnnl_post_ops_append_eltwise(self._post_ops, kind, alpha, beta))

    def then_sum(self, scale: float = 1.0) -> "Attributes":
        """Adds what dst held before, times `scale`."""
        return self._appended(lib.dnnl_post_ops_append_sum(self._post_ops, scale, 0, lib.dnnl_data_type_undef))

    def then_binary(self, algorithm: str, operand: Desc) -> "Attributes":
        """Combines the result with a tensor that is bound as `post_op_N`, where N counts all post-ops from 0."""
        kind = algorithm_of("binary", algorithm)
        return self._appended(lib.dnnl_post_ops_append_binary(self._post_ops, kind, operand))

    def _appended(self, status: int) -> "Attributes":
        check(status)
        check(lib.dnnl_primitive_attr_set_post_ops(self, self._post_ops))
        return self

    def scales(self, argument: str, *, mask: int = 0, groups: Sequence[int] = (), dtype: str = "f32") -> "Attributes":
        """Scales an argument by a tensor that is bound as, say, `weights_scales`. Bit i of `mask` is axis i."""
        scaled = argument_id(argument)
        check(lib.dnnl_primitive_attr_set_scales(self, scaled, mask, len(groups), c_dims(groups), data_type(dtype)))
        return self

    def fpmath(self, mode: str, *, apply_to_int: bool = False) -> "Attributes":
        """Lets f32 operands, and integer weights too if asked, be multiplied in a type such as "tf32"."""
        value = constant("dnnl_fpmath_mode_t", "dnnl_fpmath_mode_", mode, "an fpmath mode")
        check(lib.dnnl_primitive_attr_set_fpmath_mode_v2(self, value, apply_to_int))
        return self

    def accumulation(self, mode: str) -> "Attributes":
        """With "relaxed", lets partial sums be less precise than f32."""
        value = constant("dnnl_accumulation_mode_t", "dnnl_accumulation_mode_", mode, "an accumulation mode")
        check(lib.dnnl_primitive_attr_set_accumulation_mode(self, value))
        return self


def argument_id(name: str) -> int:
    """The C id of an argument: "diff_dst", "weights_scales", "post_op_2", or "input_0" of a concat or a sum."""
    stem, _, last = name.rpartition("_")
    if last == "scales":
        return int(lib.DNNL_ARG_ATTR_SCALES | argument_id(stem))
    if stem == "post_op" and last.isdecimal():
        return int(lib.DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE * (int(last) + 1) | lib.DNNL_ARG_SRC_1)
    if stem == "input" and last.isdecimal():
        return int(lib.DNNL_ARG_MULTIPLE_SRC + int(last))
    return constant(None, "DNNL_ARG_", name.upper(), "an argument")
