"""Which tensors a primitive takes, by the names that `bind` gives them."""

import ctypes
import itertools
from collections.abc import Iterator

from ._handle import Handle
from ._library import lib

_RNN = (
    *("src_layer", "src_iter", "src_iter_c", "augru_attention"),
    *("weights_layer", "weights_iter", "weights_peephole", "weights_projection", "bias"),
    *("dst_layer", "dst_iter", "dst_iter_c"),
)
_USUAL = ("src", "src_1", "weights", "bias", "scale", "shift", "dst")
_STEMS = {"rnn": _RNN, "binary": ("src_0", "src_1", "src_2", "dst")}
_OTHERS = ("mean", "variance", "workspace", "scratchpad", "attr_dropout_mask", "post_op_dw_weights", "post_op_dw_bias")
_STATISTICS = ("mean", "variance")


def candidates(primitive: Handle, kind: str) -> Iterator[str]:
    """In the order of a signature. Of these, it takes those for which it has a descriptor."""
    if kind in ("concat", "sum"):
        yield from (f"input_{index}" for index in range(_integer(primitive, "num_of_inputs_s32")))
    stems, unused = _STEMS.get(kind, _USUAL), _described_but_unused(primitive, kind)
    named = itertools.chain(stems, (f"diff_{stem}" for stem in stems), _OTHERS)
    yield from (name for name in named if name not in unused)
    for index in range(_post_op_count(primitive)):
        yield from (f"post_op_{index}", f"post_op_{index}_src_2")


def is_written(primitive: Handle, kind: str, name: str) -> bool:
    if name.endswith(("_scales", "_zero_points")):
        return False
    if _is_backward(primitive):
        return name.startswith("diff_") and not name.startswith("diff_dst") or name == "scratchpad"
    if name in _STATISTICS:
        return kind.endswith("normalization") and not _integer(primitive, "flags") & lib.dnnl_use_global_stats
    return name.startswith("dst") or name in ("to", "workspace", "scratchpad", "attr_dropout_mask")


def _described_but_unused(primitive: Handle, kind: str) -> set[str]:
    """As oneDNN does, the library describes some tensors that an execution does without."""
    unused = {"attr_dropout_mask"} if _is_backward(primitive) else set()
    if kind.endswith("normalization"):
        flags = _integer(primitive, "flags")
        for name in ("scale", "shift"):
            if not flags & getattr(lib, f"dnnl_use_{name}"):
                unused |= {name, f"diff_{name}"}
        if _integer(primitive, "prop_kind") == lib.dnnl_backward_data:
            unused |= {"diff_scale", "diff_shift"}
        if flags & lib.dnnl_rms_norm:
            unused.add("mean")
    return unused


def _is_backward(primitive: Handle) -> bool:
    kinds = (lib.dnnl_backward, lib.dnnl_backward_data, lib.dnnl_backward_weights)
    return _integer(primitive, "prop_kind") in kinds


def _post_op_count(primitive: Handle) -> int:
    attributes, post_ops = ctypes.c_void_p(), ctypes.c_void_p()
    lib.dnnl_primitive_desc_get_attr(primitive, attributes)
    lib.dnnl_primitive_attr_get_post_ops(attributes, post_ops)
    return int(lib.dnnl_post_ops_len(post_ops))


def _integer(primitive: Handle, query: str) -> int:
    """0 where the primitive has no answer."""
    return int(lib.dnnl_primitive_desc_query_s32(primitive, getattr(lib, f"dnnl_query_{query}"), 0))
