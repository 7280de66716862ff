"""Makes the primitive of a line. What a log leaves out does not change the work, and gets a usual value."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ... import primitives
from ..._desc import Desc
from ..._engine import Engine
from ..._library import lib
from ..._primitive import Primitive
from .attributes import LoggedAttributes, set_rnn_weight_scales
from .problem import Dims, Problem, masked

EPSILON = 1e-5
_NORMALIZATION_FLAGS = {"G": "global_stats", "C": "scale", "H": "shift", "R": "relu", "A": "add_relu", "M": "rms"}
_GATES = {"rnn": 1, "lstm": 4, "gru": 3, "augru": 3}


@dataclass(frozen=True)
class Made:
    primitive: Primitive
    attributes: LoggedAttributes | None = None
    # Of the primitives whose speed is that of their arithmetic.
    multiply_adds: int = 0


def make(engine: Engine, problem: Problem) -> Made:
    if problem.kind not in _MAKERS:
        raise ValueError(f"{problem.kind!r} is not a primitive of oneDNN's C API")
    return _MAKERS[problem.kind](engine, problem)


def _ends(problem: Problem, src: Dims, dst: Dims) -> tuple[Desc, Desc]:
    """A forward pass's src and dst. For a backward line these make its hint, whose layouts must be definite."""
    ends = problem.tensor("src", "data", "diff_src"), problem.tensor("dst", "data", "diff_dst")
    return ends[0].desc(src, may_choose=False), ends[1].desc(dst, may_choose=not problem.is_backward)


def _forward(problem: Problem, dst: Dims) -> dict[str, Any]:
    """The keywords that forward primitives have in common."""
    return {
        "training": problem.is_training,
        "attributes": None if problem.is_backward else LoggedAttributes(problem, dst),
    }


def _gradients(problem: Problem, dims: Dims) -> tuple[Desc, Desc]:
    """diff_src and diff_dst. Most lines show only one of them."""
    diff_src = problem.tensor("diff_src", "diff", "src", "data")
    return diff_src.desc(dims), problem.tensor("diff_dst", "dst", "diff", "data").desc(dims, may_choose=False)


def _image(problem: Problem, channels: str = "ic", side: str = "i") -> Dims:
    return [problem.size("mb"), problem.size(channels), *problem.spatial(side)]


def _window(problem: Problem) -> dict[str, Any]:
    """A log has no right padding. This is the one nearest to 0 that gives its sizes."""
    stride, padding = problem.spatial("s", 1), problem.spatial("p", 0)
    dilation = [gaps + 1 for gaps in problem.spatial("d", 0)]
    large, small = map(problem.spatial, "oi" if problem.kind == "deconvolution" else "io")
    right = []
    for i, o, k, s, d, left in zip(large, small, problem.spatial("k"), stride, dilation, padding, strict=True):
        least = (o - 1) * s + (k - 1) * d + 1 - i - left
        right.append(max(least, min(0, least + s - 1)))
    return {"stride": stride, "dilation": dilation, "padding": padding, "padding_right": right}


def _weighted(engine: Engine, problem: Problem, shapes: list[Dims], multiply_adds: int, **window: Any) -> Made:
    src, weights, dst = (
        problem.tensor(*labels).desc(dims)
        for labels, dims in zip([["src"], ["wei"], ["src_fused", "dst"]], shapes, strict=True)
    )
    bias = next((tensor.desc(shapes[2][1:2]) for tensor in problem.tensors("bia")), None)
    attributes, forward = LoggedAttributes(problem, shapes[2]), getattr(primitives, problem.kind)
    if not problem.is_backward:
        made = forward(engine, src, weights, bias, dst, **window, training=problem.is_training, attributes=attributes)
        return Made(made, attributes, multiply_adds)
    # Not every mix of types that a backward pass takes has a forward one.
    hinted = [Desc(dims, "f32", "any") for dims in shapes]
    hint = forward(engine, *hinted[:2], None, hinted[2], **window, training=True)
    if problem.propagation == "backward_data":
        made = getattr(primitives, f"{problem.kind}_backward_data")(
            engine, hint, src, weights, dst, attributes=attributes
        )
    else:
        backward = getattr(primitives, f"{problem.kind}_backward_weights")
        made = backward(engine, hint, src, weights, bias, dst, attributes=attributes)
    return Made(made, attributes, multiply_adds)


def _convolution(engine: Engine, problem: Problem) -> Made:
    src, dst, groups = _image(problem), _image(problem, "oc", "o"), problem.size("g", 0)
    weights = [dst[1] // max(groups, 1), src[1] // max(groups, 1), *problem.spatial("k")]
    weights = [groups, *weights] if groups else weights
    places = src[0] * math.prod((src if problem.kind == "deconvolution" else dst)[2:])
    return _weighted(engine, problem, [src, weights, dst], places * math.prod(weights), **_window(problem))


def _inner_product(engine: Engine, problem: Problem) -> Made:
    src, outputs = _image(problem), problem.size("oc")
    return _weighted(engine, problem, [src, [outputs, *src[1:]], [src[0], outputs]], outputs * math.prod(src))


def _broadcast(*shapes: Dims) -> Dims:
    if len(set(map(len, shapes))) > 1:
        raise ValueError("the shapes differ in their number of dims")
    return [next((dim for dim in dims if dim != 1), 1) for dims in zip(*shapes, strict=True)]


def _matmul(engine: Engine, problem: Problem) -> Made:
    left, right, *_ = problem.shapes(2)
    matrix, groups = [*left[-2:-1], *right[-1:]], problem.tensor("src").groups
    if groups:
        dims = matrix if problem.tensor("dst").groups else [groups, *matrix]
    else:
        dims = [*_broadcast(left[:-2], right[:-2]), *matrix]
    src, weights, dst = (
        problem.tensor(label).desc(each) for label, each in [("src", left), ("wei", right), ("dst", dims)]
    )
    biased = [groups, *right[-1:]] if groups else dims
    bias = next((tensor.desc(masked(biased, tensor.mask)) for tensor in problem.tensors("bia")), None)
    attributes = LoggedAttributes(problem, dims)
    made = primitives.matmul(engine, src, weights, bias, dst, attributes=attributes)
    return Made(made, attributes, math.prod(matrix if groups else dims) * left[-1])


def _gemm_api(engine: Engine, problem: Problem) -> Made:
    """As the matmul that anyDNN makes of `dnnl_sgemm` and its like."""
    words = dict(word.partition(":")[::2] for word in problem.attributes.split())
    descs = []
    for label, leading in [("src", words.pop("lda", "")), ("wei", words.pop("ldb", "")), ("dst", "")]:
        tensor = problem.tensor(label)
        strides = leading and (f"{leading}x1" if tensor.layout == "ab" else f"1x{leading}")
        descs.append(f"{label}:{tensor.dtype}::blocked:{tensor.layout}:{strides}:f0")
    if problem.tensor("dst").dtype == "s32":
        descs.append("bia:s32::blocked:ab::f0_mask0")
    if words.pop("attr-oscale", "") or "attr-scales" in words:
        words["attr-scales"] = "src0:0:f32:host_scalar"
    attributes = " ".join(f"{name}:{value}" for name, value in {"attr-fpmath": "strict", **words}.items())
    return _matmul(engine, replace(problem, descs=" ".join(descs), attributes=attributes))


def _reorder(engine: Engine, problem: Problem) -> Made:
    dims = problem.shapes()[0]
    src, dst = (problem.tensor(label).desc(dims, may_choose=False) for label in ("src", "dst"))
    ends = [Engine("cpu") if side in problem.transfer else engine for side in ("cpu2", "2cpu")]
    attributes = LoggedAttributes(problem, dims)
    return Made(Primitive(lib.dnnl_reorder_primitive_desc_create, src, ends[0], dst, ends[1], attributes), attributes)


def _sources(problem: Problem, shapes: list[Dims]) -> list[Desc]:
    tensors = problem.tensors("src")
    if not 0 < len(tensors) <= len(shapes):
        raise ValueError(f"the line has {len(tensors)} sources and {len(shapes)} shapes")
    return [tensor.desc(dims, may_choose=False) for tensor, dims in zip(tensors, shapes, strict=False)]


def _binary(engine: Engine, problem: Problem) -> Made:
    shapes = problem.shapes(2)
    (first, second, *condition), dims = _sources(problem, shapes), _broadcast(*shapes)
    dst, attributes = problem.tensor("dst").desc(dims), LoggedAttributes(problem, dims)
    src_2 = condition[0] if condition else None
    return Made(
        primitives.binary(engine, problem.algorithm, first, second, dst, src_2=src_2, attributes=attributes), attributes
    )


def _sum(engine: Engine, problem: Problem) -> Made:
    dims = problem.shapes()[0]
    inputs = _sources(problem, [dims] * len(problem.tensors("src")))
    scales = [float(each) for word in problem.words("scales") for each in word.split(":")]
    return Made(primitives.sum(engine, inputs, problem.tensor("dst").desc(dims), scales=scales or None))


def _concat(engine: Engine, problem: Problem) -> Made:
    inputs, axis = _sources(problem, problem.shapes()), int(problem.word("axis"))
    columns = zip(*(each.shape for each in inputs), strict=False)
    dims = [sum(sizes) if index == axis else sizes[0] for index, sizes in enumerate(columns)]
    dst, attributes = problem.tensor("dst").desc(dims), LoggedAttributes(problem, dims)
    return Made(primitives.concat(engine, inputs, dst, axis=axis, attributes=attributes), attributes)


def _reduction(engine: Engine, problem: Problem) -> Made:
    src, dst, *_ = problem.shapes(2)
    p, epsilon, attributes = float(problem.word("p")), float(problem.word("eps")), LoggedAttributes(problem, dst)
    made = primitives.reduction(
        engine, problem.algorithm, *_ends(problem, src, dst), p=p, epsilon=epsilon, attributes=attributes
    )
    return Made(made, attributes)


def _resizing(engine: Engine, problem: Problem) -> Made:
    src, dst = _image(problem), _image(problem, "ic", "o")
    window = {"window": problem.spatial("k"), **_window(problem)} if problem.kind == "pooling" else {}
    ends, common = _ends(problem, src, dst), _forward(problem, dst)
    if problem.algorithm == "max" and not problem.is_backward and not problem.tensors("ws"):
        common["training"] = False  # The program passed no workspace.
    forward = getattr(primitives, problem.kind)(engine, problem.algorithm, *ends, **window, **common)
    if not problem.is_backward:
        return Made(forward, common["attributes"])
    diff_src = problem.tensor("diff_src", "src").desc(src)
    return Made(getattr(primitives, f"{problem.kind}_backward")(engine, forward, diff_src, ends[1]))


def _same_shape(engine: Engine, problem: Problem, dims: Dims, *leading: str, **parameters: Any) -> Made:
    """A primitive whose backward pass takes diff_src, diff_dst, and one of the forward tensors."""
    ends, common = _ends(problem, dims, dims), _forward(problem, dims)
    if problem.kind == "lrn":
        del common["attributes"]
    forward = getattr(primitives, problem.kind)(engine, *leading, *ends, **parameters, **common)
    if not problem.is_backward:
        return Made(forward, common.get("attributes"))
    data = ends[problem.kind == "softmax"]
    options = {"data_only": problem.propagation == "backward_data"} if "normalization" in problem.kind else {}
    return Made(
        getattr(primitives, f"{problem.kind}_backward")(engine, forward, *_gradients(problem, dims), data, **options)
    )


def _eltwise(engine: Engine, problem: Problem) -> Made:
    alpha, beta = (float(problem.word(name, "0")) for name in ("alpha", "beta"))
    return _same_shape(engine, problem, problem.shapes()[0], problem.algorithm, alpha=alpha, beta=beta)


def _softmax(engine: Engine, problem: Problem) -> Made:
    axis = int(problem.word("axis"))
    return _same_shape(engine, problem, problem.shapes()[0], axis=axis, algorithm=problem.algorithm)


def _lrn(engine: Engine, problem: Problem) -> Made:
    beta = float(problem.shape.partition("beta")[2] or 0.75)
    alpha, k = float(problem.word("alpha", "1e-4")), float(problem.word("k", "1"))
    return _same_shape(
        engine, problem, _image(problem), problem.algorithm, size=problem.size("ls"), alpha=alpha, beta=beta, k=k
    )


def _normalization(engine: Engine, problem: Problem) -> Made:
    flags = problem.word("flags", "")
    known = {"batch_normalization": "GCHRA", "layer_normalization": "GCHM"}.get(problem.kind, "GCH")
    if set(flags) - set(known):
        raise ValueError(f"the flags {flags} are not all among {known}")
    options: dict[str, Any] = {_NORMALIZATION_FLAGS[letter]: letter in flags for letter in known}
    if problem.kind == "group_normalization":
        options["groups"] = problem.size("g")
    if weights := problem.tensors("scale", "shift") if problem.kind == "layer_normalization" else None:
        options["scale_shift_dtype"] = weights[0].dtype
    dims = problem.shapes()[0] if problem.kind == "layer_normalization" else _image(problem)
    return _same_shape(engine, problem, dims, epsilon=EPSILON, **options)


def _prelu(engine: Engine, problem: Problem) -> Made:
    dims, slopes, *_ = problem.shapes(2)
    (src, dst), weights = _ends(problem, dims, dims), problem.tensor("wei").desc(slopes)
    forward = primitives.prelu(engine, src, weights, dst, training=problem.is_training)
    if not problem.is_backward:
        return Made(forward)
    (diff_src, diff_dst), diff_weights = _gradients(problem, dims), problem.tensor("diff_wei").desc(slopes)
    return Made(primitives.prelu_backward(engine, forward, src, weights, diff_src, diff_weights, diff_dst))


def _shuffle(engine: Engine, problem: Problem) -> Made:
    dims, axis, group_size = problem.shapes()[0], int(problem.word("axis")), int(problem.word("group"))
    ends = _ends(problem, dims, dims)
    forward = primitives.shuffle(engine, *ends, axis=axis, group_size=group_size, training=problem.is_training)
    return Made(primitives.shuffle_backward(engine, forward, *ends) if problem.is_backward else forward)


def _rnn(engine: Engine, problem: Problem) -> Made:
    variant, _, cell = problem.word("alg").partition("_")
    if cell not in _GATES:
        raise ValueError(f"{problem.word('alg')!r} is not a cell")
    direction = problem.word("direction").partition("_")[2]
    shapes = _rnn_shapes(problem, _GATES[cell], direction, variant == "lbr")
    labels = {tensor.label: tensor for tensor in problem.tensors()}
    descs = {}
    for label, tensor in labels.items():
        name = re.sub("proj$", "projection", label.replace("wei_", "weights_"))
        if dims := shapes.get(name.removeprefix("diff_")):
            descs[name] = tensor.desc(dims)
    attributes = LoggedAttributes(problem, ())
    if problem.tensor("wei_layer").dtype == "s8":
        set_rnn_weight_scales(attributes)

    def states(name: str) -> tuple[Desc, Desc] | None:
        return (descs[name], Desc(shapes["cell_state"], "f32")) if name in descs else None

    tensors: list[Any] = [
        descs.get(name)
        for name in ("src_layer", "src_iter", "weights_layer", "weights_iter", "bias", "dst_layer", "dst_iter")
    ]
    options: dict[str, Any] = {"direction": direction, "training": problem.is_training, "attributes": attributes}
    if cell == "lstm":
        tensors[1], tensors[-1] = states("src_iter"), states("dst_iter")
        options |= {name: descs.get(name) for name in ("weights_peephole", "weights_projection")}
        forward = primitives.lstm(engine, *tensors, **options)
    elif cell == "rnn":
        forward = primitives.vanilla_rnn(
            engine, problem.word("activation").removeprefix("eltwise_"), *tensors, **options
        )
    else:
        attention = Desc(shapes["attention"], problem.tensor("src_layer").dtype) if cell == "augru" else None
        forward = primitives.gru(
            engine, *tensors, linear_before_reset=variant == "lbr", augru_attention=attention, **options
        )
    weights = sum(
        math.prod(shapes[name]) for name in ("weights_layer", "weights_iter", "weights_projection") if name in descs
    )
    multiply_adds = problem.size("t") * problem.size("mb") * weights
    if not problem.is_backward:
        return Made(forward, None, multiply_adds)
    overwrite = "O" in problem.word("flags", "")
    backward = primitives.rnn_backward(engine, forward, descs=descs, overwrite=overwrite, attributes=attributes)
    return Made(backward, None, 2 * multiply_adds)


def _rnn_shapes(problem: Problem, gates: int, direction: str, has_extra_bias: bool) -> dict[str, Dims]:
    steps, batch, inputs, first, hidden, state = map(problem.size, ("t", "mb", "slc", "sic", "dhc", "dic"))
    cells = [problem.size("l"), 2 if direction in ("concat", "sum") else 1]
    return {
        "src_layer": [steps, batch, inputs],
        "src_iter": [*cells, batch, first],
        "cell_state": [*cells, batch, hidden],
        "attention": [steps, batch, 1],
        "weights_layer": [*cells, inputs, gates, hidden],
        "weights_iter": [*cells, first, gates, hidden],
        "weights_peephole": [*cells, 3, hidden],
        "weights_projection": [*cells, hidden, state],
        "bias": [*cells, gates + has_extra_bias, hidden],
        "dst_layer": [steps, batch, state * (2 if direction == "concat" else 1)],
        "dst_iter": [*cells, batch, state],
    }


_MAKERS: dict[str, Callable[[Engine, Problem], Made]] = {
    "batch_normalization": _normalization,
    "binary": _binary,
    "concat": _concat,
    "convolution": _convolution,
    "deconvolution": _convolution,
    "eltwise": _eltwise,
    "gemm_api": _gemm_api,
    "group_normalization": _normalization,
    "inner_product": _inner_product,
    "layer_normalization": _normalization,
    "lrn": _lrn,
    "matmul": _matmul,
    "pooling": _resizing,
    "prelu": _prelu,
    "reduction": _reduction,
    "reorder": _reorder,
    "resampling": _resizing,
    "rnn": _rnn,
    "shuffle": _shuffle,
    "softmax": _softmax,
    "sum": _sum,
}
