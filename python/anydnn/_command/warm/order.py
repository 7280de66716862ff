"""The order in which problems are handed out."""

from collections import Counter
from collections.abc import Mapping

from ..replay.log import Calls, Problem

# Relative to a kernel that only maps.
_COSTS = {
    **dict.fromkeys(("convolution", "deconvolution", "inner_product", "matmul", "rnn"), 4),
    **dict.fromkeys(("batch_normalization", "group_normalization", "layer_normalization", "reduction", "softmax"), 2),
}


def in_order(problems: Mapping[Problem, Calls]) -> list[Problem]:
    """The longest to compile come first, so that no worker starts one when the others are nearly done.

    Problems that differ only in their sizes often share a kernel. They are kept apart, so that the later ones find it.
    """
    alike: Counter[object] = Counter()
    keys = {}
    for problem, calls in problems.items():
        family = (problem.kind, problem.propagation, problem.descs, problem.attributes, calls.implementation)
        alike[family] += 1
        keys[problem] = (-_COSTS.get(problem.kind, 1), alike[family], -calls.implementation.count("+"))
    return sorted(keys, key=keys.__getitem__)
