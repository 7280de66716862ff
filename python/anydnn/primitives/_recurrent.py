"""Recurrent networks. `direction` is "left2right", "right2left", or for both, "concat" or "sum"."""

from collections.abc import Mapping

from .._attributes import Attributes
from .._checked import checked
from .._desc import Desc
from .._engine import Engine
from .._library import algorithm_of, lib
from .._primitive import Primitive
from .._spelling import choices
from ._parameters import (
    floats_from,
    forward_kind,
    query,
)

_ACTIVATIONS = ("tanh", "logistic", "relu")
_DIRECTIONS = {"left2right": "uni", "right2left": "uni", "concat": "bi", "sum": "bi"}
_WEIGHTS = ("weights_layer", "weights_iter")
_PLAIN = ("src_layer", "src_iter", *_WEIGHTS, "bias", "dst_layer", "dst_iter")
_AUGRU = (*_PLAIN[:2], "augru_attention", *_PLAIN[2:])
_LSTM = (*_PLAIN[:2], "src_iter_c", *_WEIGHTS, "weights_peephole", "weights_projection", *_PLAIN[4:], "dst_iter_c")
# For each cell kind, the stem of its C functions, and its tensors in their order.
_CELLS = {
    "vanilla_rnn": ("vanilla_rnn", _PLAIN),
    "vanilla_lstm": ("lstm", _LSTM),
    "vanilla_gru": ("gru", _PLAIN),
    "lbr_gru": ("lbr_gru", _PLAIN),
    "vanilla_augru": ("augru", _AUGRU),
    "lbr_augru": ("lbr_augru", _AUGRU),
}


@checked
def vanilla_rnn(
    engine: Engine,
    activation: str,
    src_layer: Desc,
    src_iter: Desc | None,
    weights_layer: Desc,
    weights_iter: Desc,
    bias: Desc | None,
    dst_layer: Desc,
    dst_iter: Desc | None,
    *,
    alpha: float = 0.0,
    direction: str = "left2right",
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    """`activation` is "tanh", "logistic", or "relu" with the slope `alpha`."""
    create = lib.dnnl_vanilla_rnn_forward_primitive_desc_create
    kinds = (forward_kind(training), _activation(activation), _direction(direction))
    tensors = (src_layer, src_iter, weights_layer, weights_iter, bias, dst_layer, dst_iter)
    return Primitive(create, engine, *kinds, *tensors, 0, alpha, 0.0, attributes)


@checked
def lstm(
    engine: Engine,
    src_layer: Desc,
    src_states: tuple[Desc, Desc] | None,
    weights_layer: Desc,
    weights_iter: Desc,
    bias: Desc | None,
    dst_layer: Desc,
    dst_states: tuple[Desc, Desc] | None,
    *,
    weights_peephole: Desc | None = None,
    weights_projection: Desc | None = None,
    direction: str = "left2right",
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    """Each pair is a hidden state and a cell state: `src_iter` and `src_iter_c`, say."""
    create = lib.dnnl_lstm_forward_primitive_desc_create
    first, last = (pair or (None, None) for pair in (src_states, dst_states))
    weights = (weights_layer, weights_iter, weights_peephole, weights_projection, bias)
    tensors = (src_layer, *first, *weights, dst_layer, *last)
    return Primitive(create, engine, forward_kind(training), _direction(direction), *tensors, 0, attributes)


@checked
def gru(
    engine: Engine,
    src_layer: Desc,
    src_iter: Desc | None,
    weights_layer: Desc,
    weights_iter: Desc,
    bias: Desc | None,
    dst_layer: Desc,
    dst_iter: Desc | None,
    *,
    linear_before_reset: bool = False,
    augru_attention: Desc | None = None,
    direction: str = "left2right",
    training: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    stem = ("lbr_" if linear_before_reset else "") + ("augru" if augru_attention else "gru")
    create = getattr(lib, f"dnnl_{stem}_forward_primitive_desc_create")
    attention = [augru_attention] if augru_attention else []
    tensors = (src_layer, src_iter, *attention, weights_layer, weights_iter, bias, dst_layer, dst_iter)
    return Primitive(create, engine, forward_kind(training), _direction(direction), *tensors, 0, attributes)


@checked
def rnn_backward(
    engine: Engine,
    forward: Primitive,
    *,
    descs: Mapping[str, Desc] | None = None,
    overwrite: bool = False,
    attributes: Attributes | None = None,
) -> Primitive:
    """For any of the cells. The gradients of the weights are added to what is there, unless `overwrite` is set.

    A tensor and its gradient have the forward tensor's descriptor, unless `descs` has one under the argument's name.
    """
    cell = query(forward, "cell_kind").value
    stem, names = next(entry for kind, entry in _CELLS.items() if getattr(lib, f"dnnl_{kind}") == cell)
    inherited = {prefix + name: forward._desc_if_any(name) for prefix in ("", "diff_") for name in names}
    if strays := [name for name in descs or {} if not inherited.get(name)]:
        valid = [name for name, desc in inherited.items() if desc]
        raise ValueError(f"descs: the primitive has no argument {strays[0]}.{choices(strays[0], valid)}")
    tensors = {**inherited, **(descs or {})}.values()
    flags = lib.dnnl_rnn_flags_diff_weights_overwrite if overwrite else 0
    arguments = [query(forward, "direction"), *tensors, flags]
    if stem == "vanilla_rnn":
        arguments = [query(forward, "activation_kind"), *arguments, *floats_from(forward, "alpha"), 0.0]
    create = getattr(lib, f"dnnl_{stem}_backward_primitive_desc_create")
    return Primitive(create, engine, lib.dnnl_backward, *arguments, forward, attributes)


def _activation(word: str) -> int:
    if not hasattr(lib, f"dnnl_eltwise_{word}"):
        raise ValueError(f"activation {word!r} is not an activation of an RNN.{choices(word, _ACTIVATIONS)}")
    return algorithm_of("eltwise", word)


def _direction(word: str) -> int:
    if word not in _DIRECTIONS:
        raise ValueError(f"direction {word!r} is not a direction.{choices(word, _DIRECTIONS)}")
    return int(getattr(lib, f"dnnl_{_DIRECTIONS[word]}directional_{word}"))
