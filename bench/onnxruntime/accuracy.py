"""How far two providers' results in f32 may lie apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

ROUNDING = 2.0**-24


def relative_error(got: NDArray[Any], want: NDArray[Any]) -> float:
    """The largest difference, over the largest value."""
    if got.shape != want.shape:
        raise ValueError(f"the shapes {got.shape} and {want.shape} differ")
    return float(np.abs(got - want).max() / np.abs(want).max())


def tolerance(layers: int, terms: int) -> float:
    """For layers that keep their inputs' size: a sum's roundings add as random ones do, and the layers' errors add."""
    return float(layers * np.sqrt(terms) * ROUNDING)
