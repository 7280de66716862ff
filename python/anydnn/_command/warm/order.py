"""The order in which problems are handed out."""

import re
from collections import Counter
from collections.abc import Mapping

from ..replay.log import Calls
from ..replay.problem import Problem

# Those that take longer to compile than a kernel that only maps, the longest first.
_SLOW_KINDS = [
    ("sdpa", "sdp", "partition", "rnn"),
    ("convolution", "deconvolution", "inner_product", "matmul", "gemm_api"),
    ("batch_normalization", "group_normalization", "layer_normalization", "reduction", "softmax"),
]


def in_order(problems: Mapping[Problem, Calls]) -> list[Problem]:
    """The longest to compile come first, so that no worker starts one when the others are nearly done.

    Problems that differ only in their sizes often share a kernel, so a second of a family waits for the first of every
    other that is as slow. By then it may find its kernel on the disk.
    """
    families: Counter[object] = Counter()
    keys = {}
    for problem, calls in problems.items():
        rank = next((rank for rank, kinds in enumerate(_SLOW_KINDS) if problem.kind in kinds), len(_SLOW_KINDS))
        window = tuple(re.findall(r"[ks][dhw]\d+", problem.shape))
        words = problem.word("alg", problem.word("ops", ""))
        family = (
            problem.kind,
            problem.propagation,
            problem.descs,
            problem.attributes,
            words,
            window,
            calls.implementation,
        )
        families[family] += 1
        keys[problem] = (rank, families[family], -calls.implementation.count("+"))
    return sorted(keys, key=keys.__getitem__)
