"""A line's attributes, and the arguments that they add."""

import ctypes
import math
import re

from ..._attributes import Attributes, argument_id
from ..._desc import Desc
from ..._handle import Handle, c_dims
from ..._library import check, constant, data_type, lib
from ..._primitive import Primitive
from .descs import scalar_desc
from .problem import RUNTIME_DIM, Dims, Problem, dims_of, masked

_QUANTIZATIONS = {"attr-scales": "f32", "attr-zero-points": "s32", "attr-precomputed-reductions": "s32"}


class LoggedAttributes(Attributes):
    def __init__(self, problem: Problem, dst: Dims) -> None:
        super().__init__()
        self._problem, self._dst = problem, dst
        self._extras: dict[str, Desc] = {}
        self._quantized: list[tuple[str, str, int, Dims, str]] = []
        self._slopes: dict[str, Dims] = {}
        for word in problem.attributes.split():
            name, _, value = word.partition(":")
            try:
                for position, entry in enumerate(value.split("+") if name == "attr-post-ops" else []):
                    self._add_post_op(position, *entry.split(":"))
                if name != "attr-post-ops":
                    self._set(name, value)
            except (TypeError, ValueError) as error:
                cause = error if isinstance(error, ValueError) else "it has too few or too many parts"
                raise ValueError(f"cannot read the attribute {word}: {cause}") from None

    def arguments(self, primitive: Primitive) -> dict[str, Desc]:
        descs = self._extras | {name: Desc([math.prod(dims)], "f32") for name, dims in self._slopes.items()}
        for name, argument, mask, groups, dtype in self._quantized:
            dims = masked(primitive.desc(argument).shape, mask)
            sizes = [*[1] * (len(dims) - len(groups)), *groups]
            count = math.prod(-(-dim // max(1, size)) for dim, size in zip(dims, sizes, strict=True))
            descs[name] = Desc([max(1, count)], dtype)
        return descs

    def _set(self, name: str, value: str) -> None:
        if name in _QUANTIZATIONS:
            for entry in value.split("+"):
                self._quantize(name, *entry.split(":"))
        elif name == "attr-deterministic":
            check(lib.dnnl_primitive_attr_set_deterministic(self, value != "0"))
        elif name == "attr-scratchpad":
            mode = constant("dnnl_scratchpad_mode_t", "dnnl_scratchpad_mode_", value, "a scratchpad mode")
            check(lib.dnnl_primitive_attr_set_scratchpad_mode(self, mode))
        elif name == "attr-fpmath":
            self.fpmath(value.removesuffix(":true"), apply_to_int=value.endswith(":true"))
        elif name in ("attr-acc-mode", "attr-acc"):
            self.accumulation(value)
        elif name == "attr-rounding-mode":
            for entry in value.split("+"):
                self._round(*entry.split(":"))
        elif name == "attr-dropout":
            self._drop_out(*value.split(":"))
        elif name == "rnn_data_qparams":
            scale, shift = map(float, value.rstrip(";").split(":"))
            check(lib.dnnl_primitive_attr_set_rnn_data_qparams(self, scale, shift))
        else:
            raise ValueError("it is not known")

    def _quantize(self, attribute: str, label: str, mask: str = "0", dtype: str = "", *details: str) -> None:
        argument, dtype = _argument(label), dtype or _QUANTIZATIONS[attribute]
        groups = next((dims_of(each) for each in details if each[:1].isdecimal()), ())
        kind = attribute.removeprefix("attr-").replace("-", "_")
        common = (self, argument_id(argument), int(mask), len(groups), c_dims(groups), data_type(dtype))
        if mode := next((each for each in details if each.startswith("dynamic")), None):
            value = constant("dnnl_quantization_mode_t", "dnnl_quantization_mode_", mode, "a quantization mode")
            check(lib.dnnl_primitive_attr_set_scales_v3(*common, False, value))
        elif "host_scalar" in details and kind != "precomputed_reductions":
            check(getattr(lib, f"dnnl_primitive_attr_set_{kind}_v2")(*common, True))
            self._extras[f"{argument}_{kind}"] = scalar_desc(dtype)
            return
        else:
            check(getattr(lib, f"dnnl_primitive_attr_set_{kind}")(*common))
        self._quantized.append((f"{argument}_{kind}", argument, int(mask), groups, dtype))

    def _round(self, label: str, mode: str) -> None:
        value = constant("dnnl_rounding_mode_t", "dnnl_rounding_mode_", mode, "a rounding mode")
        check(lib.dnnl_primitive_attr_set_rounding(self, argument_id(_argument(label)), value))
        self._extras["attr_rounding_seed"] = Desc([1], "s32")

    def _drop_out(self, layout: str, seed_type: str = "s32", has_offset: str = "0", on_host: str = "0") -> None:
        mask = _no_tensor() if layout == "undef" else Desc(self._dst, "u8", layout or None)
        check(lib.dnnl_primitive_attr_set_dropout_v2(self, mask, data_type(seed_type), int(has_offset), int(on_host)))
        scalars = {"probability": "f32", "seed": seed_type} | ({"offset": "s64"} if int(has_offset) else {})
        for name, dtype in scalars.items():
            self._extras[f"attr_dropout_{name}"] = scalar_desc(dtype) if int(on_host) else Desc([1], dtype)

    def _add_post_op(self, position: int, name: str, *parameters: str) -> None:
        family, _, algorithm = name.partition("_")
        if family == "eltwise":
            # A log leaves out the zeros at the end.
            self.then_eltwise(algorithm, *map(float, (*parameters, "0", "0")[:2]))
        elif family == "binary":
            self._then_binary(algorithm, *parameters)
        elif family == "sum":
            self._then_sum(*parameters)
        elif family == "prelu":
            mask = int(parameters[0]) if parameters else 0
            self.then_prelu(mask=mask)
            self._slopes[f"post_op_{position}_weights"] = masked(self._dst, mask)
        elif family == "dw":
            self._then_depthwise(*parameters)
        else:
            raise ValueError(f"{name!r} is not a post-op")

    def _then_binary(self, algorithm: str, dtype: str, mask: str, layout: str | None = None, strides: str = "") -> None:
        dims = masked(self._dst, int(mask))
        layout = None if layout in ("grouped", "sparse") else layout  # Its rows are read as dense ones are.
        has_gaps = strides and (layout or "").isalpha() and RUNTIME_DIM not in dims
        operand = Desc(dims, dtype, strides=dims_of(strides)) if has_gaps else Desc(dims, dtype, layout)
        self.then_binary(algorithm, operand, condition=Desc(self._dst, "s8") if algorithm == "select" else None)

    def _then_sum(self, scale: str = "1", zero_point: str = "0", dtype: str = "data_type_undef") -> None:
        self._appended(lib.dnnl_post_ops_append_sum(self._post_ops, float(scale), int(zero_point), data_type(dtype)))

    def _then_depthwise(self, window: str, dtype: str = "f32") -> None:
        if not (sizes := re.fullmatch(r"k(\d+)s(\d+)p(\d+)", window)):
            raise ValueError(f"{window!r} is not a window such as k3s1p1")
        bias = self._problem.tensors("bia_fused")
        words = (self._problem.tensor("wei_fused", "wei").dtype, bias[0].dtype if bias else "data_type_undef", dtype)
        self._appended(lib.dnnl_post_ops_append_dw(self._post_ops, *map(data_type, words), *map(int, sizes.groups())))


def set_rnn_weight_scales(attributes: Attributes) -> None:
    """An int8 RNN needs them, and no log shows them."""
    one = ctypes.c_float(1)
    check(lib.dnnl_primitive_attr_set_rnn_weights_qparams(attributes, 1, 0, one))
    check(lib.dnnl_primitive_attr_set_rnn_weights_projection_qparams(attributes, 1, 0, one))


def _no_tensor() -> Handle:
    create, undefined = lib.dnnl_memory_desc_create_with_tag, (lib.dnnl_data_type_undef, lib.dnnl_format_tag_undef)
    return Handle(create, lib.dnnl_memory_desc_destroy, 0, None, *undefined)


def _argument(label: str) -> str:
    """The layer's name for an argument in a log."""
    label = re.sub(r"wei$", "weights", label.removeprefix("attr_"))
    return re.sub(r"src(\d)$", r"src_\1", re.sub(r"^msrc(\d*)$", lambda match: f"input_{match[1] or 0}", label))
