"""Every primitive, forward and backward.

Forward ones are for inference unless `training` is set. A backward one takes the forward primitive that it belongs to,
and its parameters from there. Algorithms are the C names without their prefix: "relu" for `dnnl_eltwise_relu`.

`stride`, `dilation` and `padding` are one number, or one for each spatial axis. A dilation of 1 leaves no gaps, and
`padding` is on both sides unless there is a `padding_right`. A negative `axis` counts from the end.
"""

from typing import TYPE_CHECKING

from .._library import lib
from .._spelling import choices
from ._contractions import (
    convolution,
    convolution_backward_data,
    convolution_backward_weights,
    deconvolution,
    deconvolution_backward_data,
    deconvolution_backward_weights,
    inner_product,
    inner_product_backward_data,
    inner_product_backward_weights,
    matmul,
)
from ._elementwise import (
    binary,
    concat,
    eltwise,
    eltwise_backward,
    prelu,
    prelu_backward,
    reorder,
    shuffle,
    shuffle_backward,
    sum,
)
from ._normalizations import (
    batch_normalization,
    batch_normalization_backward,
    group_normalization,
    group_normalization_backward,
    layer_normalization,
    layer_normalization_backward,
    lrn,
    lrn_backward,
    softmax,
    softmax_backward,
)
from ._recurrent import gru, lstm, rnn_backward, vanilla_rnn
from ._resizing import pooling, pooling_backward, reduction, resampling, resampling_backward

__all__ = [
    "batch_normalization",
    "batch_normalization_backward",
    "binary",
    "concat",
    "convolution",
    "convolution_backward_data",
    "convolution_backward_weights",
    "deconvolution",
    "deconvolution_backward_data",
    "deconvolution_backward_weights",
    "eltwise",
    "eltwise_backward",
    "group_normalization",
    "group_normalization_backward",
    "gru",
    "inner_product",
    "inner_product_backward_data",
    "inner_product_backward_weights",
    "layer_normalization",
    "layer_normalization_backward",
    "lrn",
    "lrn_backward",
    "lstm",
    "matmul",
    "pooling",
    "pooling_backward",
    "prelu",
    "prelu_backward",
    "reduction",
    "reorder",
    "resampling",
    "resampling_backward",
    "rnn_backward",
    "shuffle",
    "shuffle_backward",
    "softmax",
    "softmax_backward",
    "sum",
    "vanilla_rnn",
]

# A type checker would take every name for one that exists.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if hasattr(lib, f"dnnl_eltwise_{name}"):
            raise AttributeError(f"there is no primitive {name}: use primitives.eltwise(engine, {name!r}, src, dst)")
        raise AttributeError(f"there is no primitive {name}.{choices(name, __all__)}")
