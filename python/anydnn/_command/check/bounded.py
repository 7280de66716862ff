"""Reference values in f64, each with a bound on how far a correct kernel may be from it.

Every operation adds its own worst rounding to what its operands' errors can cause, so a formula derives its tolerance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._desc import NUMPY_TYPES

Array = NDArray[Any]
# A whole ulp of f32 for each rounding, since matrix units may truncate.
ULP = 2.0**-23


@dataclass(frozen=True)
class Bounded:
    value: Array
    error: Array

    @staticmethod
    def exact(value: ArrayLike) -> "Bounded":
        array = np.asarray(value, np.float64)
        return Bounded(array, np.zeros_like(array))

    @staticmethod
    def joined(parts: list["Bounded"]) -> "Bounded":
        return Bounded(np.concatenate([part.value for part in parts]), np.concatenate([part.error for part in parts]))

    @property
    def magnitude(self) -> Array:
        return np.asarray(np.abs(self.value) + self.error)

    def moved(self, move: Callable[[Array], Array]) -> "Bounded":
        """Through a function that only picks elements or changes their places."""
        return Bounded(move(self.value), move(self.error))

    def __getitem__(self, index: Any) -> "Bounded":
        return self.moved(lambda array: array[index])

    def _off_by(self, ulps: float) -> "Bounded":
        return Bounded(self.value, self.error + ulps * ULP * self.magnitude)

    def rounded(self, dtype: str) -> "Bounded":
        """To the nearest of a real type. Integers are only given what they hold exactly."""
        if NUMPY_TYPES[dtype].kind in "iu":
            return self
        limits = ml_dtypes.finfo(NUMPY_TYPES[dtype])  # type: ignore[no-untyped-call]
        step = np.maximum(float(limits.eps) * self.magnitude, float(limits.smallest_subnormal))
        return Bounded(self.value, self.error + step / 2)

    def __neg__(self) -> "Bounded":
        return Bounded(-self.value, self.error)

    def __add__(self, other: "Bounded | float") -> "Bounded":
        other = _bounded(other)
        # Of the operands' sizes, not the result's, since a kernel may add in another order.
        rounding = ULP * (self.magnitude + other.magnitude)
        return Bounded(self.value + other.value, self.error + other.error + rounding)

    def __sub__(self, other: "Bounded | float") -> "Bounded":
        return self + -other

    def __mul__(self, other: "Bounded | float") -> "Bounded":
        return dot(np.multiply, self, _bounded(other), 1)

    def sum(self, *axes: int) -> "Bounded":
        """In any order. The axes stay, with one element."""
        value, error, magnitude = (each.sum(axes, keepdims=True) for each in (self.value, self.error, self.magnitude))
        return Bounded(value, error + self.value.size / value.size * ULP * magnitude)

    def mean(self, *axes: int) -> "Bounded":
        total = self.sum(*axes)
        return total * Bounded.exact(self.value.size / total.value.size).reciprocal()

    def _monotone(self, function: Callable[[Array], Array], ulps: float) -> "Bounded":
        value, low, high = (function(self.value + side * self.error) for side in (0, -1, 1))
        return Bounded(value, np.maximum(np.abs(low - value), np.abs(high - value)))._off_by(ulps)

    # The ulps are what OpenCL allows its built-in functions.

    def reciprocal(self) -> "Bounded":
        return self._monotone(np.reciprocal, 2.5)

    def rsqrt(self) -> "Bounded":
        return self._monotone(lambda x: x**-0.5, 2)

    def tanh(self) -> "Bounded":
        return self._monotone(np.tanh, 5)

    def exp(self) -> "Bounded":
        """It may be exp2 of a rounded product."""
        return self._off_by(2)._monotone(np.exp, 3)

    def relu(self) -> "Bounded":
        return self._monotone(lambda x: np.maximum(x, 0), 0)

    def logistic(self) -> "Bounded":
        return ((-self).exp() + 1).reciprocal()

    def softmax(self, is_seen: ArrayLike = True) -> "Bounded":
        """Along the last axis. What is taken off cancels, so it counts as exact."""
        powers = (self - Bounded.exact(self.value.max(-1, keepdims=True))).exp()
        powers = powers.moved(lambda array: np.where(is_seen, array, 0))
        return powers * powers.sum(-1).reciprocal()


def dot(product: Callable[[Array, Array], Array], a: Bounded, b: Bounded, terms: int, ulp: float = ULP) -> Bounded:
    """`product` sums `terms` products of its operands' elements, in any order. Sums of integers have an `ulp` of 0."""
    magnitude = product(a.magnitude, b.magnitude)
    inherited = magnitude - product(np.abs(a.value), np.abs(b.value)) if a.error.any() or b.error.any() else 0
    return Bounded(product(a.value, b.value), inherited + terms * ulp * magnitude)


def matmul(a: Bounded, b: Bounded, ulp: float = ULP) -> Bounded:
    return dot(np.matmul, a, b, a.value.shape[-1], ulp)


def _bounded(operand: Bounded | float) -> Bounded:
    return operand if isinstance(operand, Bounded) else Bounded.exact(operand)
