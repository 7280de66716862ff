"""What a primitive does beside its own operation: post-ops, quantization and the precision of its math."""

import re
from collections.abc import Sequence

from ._checked import checked
from ._declarations import MACROS
from ._desc import Desc
from ._eltwise import eltwise_function
from ._handle import Handle, c_dims
from ._library import Error, algorithm_of, check, constant, data_type, fpmath_mode, invalid, lib, words_of
from ._spelling import choices

_QUANTIZATION = re.compile(r"(\w+)_(scales|zero_points|precomputed_reductions)")
_QUANTIZED = ("src", "weights", "dst", "src_0", "src_1", "input_0")


class Attributes(Handle):
    """Each method returns the attributes, so that calls chain. Post-ops apply in the order they are added."""

    _c_type = "dnnl_primitive_attr_t"

    def __init__(self) -> None:
        super().__init__(lib.dnnl_primitive_attr_create, lib.dnnl_primitive_attr_destroy)
        self._post_ops = Handle(lib.dnnl_post_ops_create, lib.dnnl_post_ops_destroy)
        # What must be bound, of the tensors that a primitive does not describe.
        self._undescribed: list[str] = []

    @checked
    def then_eltwise(self, algorithm: str, alpha: float | None = None, beta: float | None = None) -> "Attributes":
        """Applies a function such as "relu" to the result, with the defaults of `primitives.eltwise`."""
        function = eltwise_function(algorithm, alpha, beta)
        return self._appended(lib.dnnl_post_ops_append_eltwise(self._post_ops, *function))

    @checked
    def then_sum(self, scale: float = 1.0) -> "Attributes":
        """Adds what dst held before, times `scale`."""
        return self._appended(lib.dnnl_post_ops_append_sum(self._post_ops, scale, 0, lib.dnnl_data_type_undef))

    @checked
    def then_binary(self, algorithm: str, operand: Desc, *, condition: Desc | None = None) -> "Attributes":
        """Combines the result with a tensor that is bound as `post_op_N`, where N counts all post-ops from 0.

        The condition of "select" is bound as `post_op_N_src_2`.
        """
        kind = algorithm_of("binary", algorithm)
        if algorithm == "select" and condition is None:
            raise invalid("condition is None, but 'select' needs its Desc")
        return self._appended(lib.dnnl_post_ops_append_binary_v2(self._post_ops, kind, operand, condition))

    @checked
    def then_prelu(self, *, mask: int = 0) -> "Attributes":
        """Multiplies negative results by f32 slopes that are bound as `post_op_N_weights`, channels last."""
        self._appended(lib.dnnl_post_ops_append_prelu(self._post_ops, mask))
        self._undescribed.append(f"post_op_{lib.dnnl_post_ops_len(self._post_ops) - 1}_weights")
        return self

    def _appended(self, status: int) -> "Attributes":
        check(status)
        check(lib.dnnl_primitive_attr_set_post_ops(self, self._post_ops))
        return self

    @checked
    def scales(self, argument: str, *, mask: int = 0, groups: Sequence[int] = (), dtype: str = "f32") -> "Attributes":
        """Scales an argument by a tensor that is bound as, say, `weights_scales`. Bit i of `mask` is axis i."""
        return self._set_quantization("scales", argument, mask, groups, dtype)

    @checked
    def zero_points(
        self, argument: str, *, mask: int = 0, groups: Sequence[int] = (), dtype: str = "s32"
    ) -> "Attributes":
        """As `scales`, for the integers that stand for zero. They are bound as, say, `src_zero_points`."""
        return self._set_quantization("zero_points", argument, mask, groups, dtype)

    def _set_quantization(self, what: str, argument: str, mask: int, groups: Sequence[int], dtype: str) -> "Attributes":
        if not is_argument(argument):
            raise ValueError(f"argument {argument!r} is not an argument.{choices(argument, _QUANTIZED)}")
        setter = getattr(lib, f"dnnl_primitive_attr_set_{what}")

        def set_in(attributes: Attributes, argument: str, dtype: str) -> int:
            return int(setter(attributes, argument_id(argument), mask, len(groups), c_dims(groups), data_type(dtype)))

        try:
            check(set_in(self, argument, dtype))
        except Error as error:
            # The library says what it refuses, and trials on other attributes tell what it takes.
            valid = [each for each in words_of("dnnl_data_type_t", "dnnl_") if not set_in(Attributes(), argument, each)]
            valid = valid or [each for each in _QUANTIZED if not set_in(Attributes(), each, dtype)]
            raise Error(f"{error}{f'.{choices(None, valid)}' if valid else ''}", error.status) from None
        self._undescribed.append(f"{argument}_{what}")
        return self

    @checked
    def fpmath(self, mode: str, *, apply_to_int: bool = False) -> "Attributes":
        """Lets f32 operands, and integer weights too if asked, be multiplied in a type such as "tf32"."""
        check(lib.dnnl_primitive_attr_set_fpmath_mode_v2(self, fpmath_mode(mode, "mode"), apply_to_int))
        return self

    @checked
    def accumulation(self, mode: str) -> "Attributes":
        """With "relaxed", lets partial sums be less precise than f32."""
        value = constant("dnnl_accumulation_mode_t", "dnnl_accumulation_mode_", mode, "an accumulation mode", "mode")
        check(lib.dnnl_primitive_attr_set_accumulation_mode(self, value))
        return self


def argument_id(name: str) -> int:
    """The C id of an argument: "diff_dst", "weights_scales", "post_op_2", or "input_0" of a concat or a sum."""
    if match := _QUANTIZATION.fullmatch(name):
        return int(getattr(lib, f"DNNL_ARG_ATTR_{match[2].upper()}") | argument_id(match[1]))
    if match := re.fullmatch(r"post_op_(\d+)(?:_(\w+))?", name):
        return int(lib.DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE * (int(match[1]) + 1) | argument_id(match[2] or "src_1"))
    if name.startswith("post_op_dw_"):
        return int(lib.DNNL_ARG_ATTR_POST_OP_DW | argument_id(name.removeprefix("post_op_dw_")))
    if match := re.fullmatch(r"input_(\d+)", name):
        return int(lib.DNNL_ARG_MULTIPLE_SRC + int(match[1]))
    if (value := MACROS.get(f"DNNL_ARG_{name.upper()}")) is None:
        raise ValueError(f"{name!r} is not an argument")
    return value


def is_argument(name: str) -> bool:
    try:
        argument_id(str(name))
    except ValueError:
        return False
    return True


def has_no_desc(name: str) -> bool:
    """Whether attributes describe this argument only by a mask or a type, so that it has no shape to check."""
    return bool(_QUANTIZATION.fullmatch(name) or re.fullmatch(r"post_op_\d+_weights|attr_\w+", name))
