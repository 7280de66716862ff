"""The parameters of eltwise functions, which primitives and post-ops share."""

from ._library import algorithm_of

# The alpha and beta that give each function its usual form. None has to be given, and other functions take zeros.
_DEFAULTS: dict[str, tuple[float, float | None]] = {
    "clip": (0, None),
    "clip_v2": (0, None),
    "elu": (1, 0),
    "hardsigmoid": (1 / 6, 0.5),
    "hardswish": (1 / 6, 0.5),
    "linear": (1, 0),
    "pow": (1, None),
    "soft_relu": (1, 0),
    "swish": (1, 0),
}


def eltwise_function(algorithm: str, alpha: float | None, beta: float | None) -> tuple[int, float, float]:
    """The enumerator, alpha and beta that the C API takes."""
    kind = algorithm_of("eltwise", algorithm)
    usual_alpha, usual_beta = _DEFAULTS.get(algorithm.removesuffix("_use_dst_for_bwd"), (0, 0))
    beta = usual_beta if beta is None else beta
    if beta is None:
        raise ValueError(f"{algorithm} needs beta, its {'exponent' if algorithm == 'pow' else 'upper bound'}")
    return kind, usual_alpha if alpha is None else alpha, beta
