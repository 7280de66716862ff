"""Each suite is a function from `tiny`, which caps every size for a quick check on any machine, to its cases."""

from collections.abc import Callable, Iterable

from ..case import Case
from . import attention, bandwidth, convolution, grouped, layouts, matmul, quantized, resnet, rnn

SUITES: dict[str, Callable[[bool], Iterable[Case]]] = {
    **matmul.SUITES,
    "quantized": quantized.cases,
    "grouped": grouped.cases,
    **convolution.SUITES,
    "resnet50": resnet.cases,
    "lstm": rnn.cases,
    **attention.SUITES,
    **bandwidth.SUITES,
    "layouts": layouts.cases,
}
