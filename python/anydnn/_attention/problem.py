"""What an `Attention` computes, and the checks of its arguments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from .._checked import wrong_type
from .._desc import Desc
from .._spelling import choices

FLOAT_TYPES = ("f32", "f16", "bf16")
CACHE_TYPES = ("s8", "f8_e4m3", "f8_e5m2")
# A position plus a window must fit in s32.
MAX_WINDOW = 1 << 30


@dataclass(frozen=True, kw_only=True)
class Problem:
    query_shape: tuple[int, ...]
    key_shape: tuple[int, ...]
    dtype: str
    causal: bool
    window: int | None
    mask: Desc | None
    lengths: bool
    cache_dtype: str | None
    scales: Sequence[float] | str | None
    pages: Sequence[int] | None
    fpmath: str | None
    training: bool
    strides: Sequence[Sequence[int] | None]

    def __post_init__(self) -> None:
        if not isinstance(self.lengths, bool):
            raise TypeError(wrong_type("lengths", "True or False", self.lengths))
        self._check_shapes()
        self._check_masks()
        self._check_quantization()
        self._check_pages()
        self._check_strides()
        if self.training and (self.cache_dtype or self.pages):
            raise ValueError(f"training takes no {'pages' if self.pages else 'cache_dtype'}: a cache has no gradient")
        if (self.training or self.pages) and len(self.key_shape) != len(self.query_shape):
            raise ValueError(f"for training or pages, key_shape needs the {len(self.query_shape)} dims of query_shape")

    @property
    def score_shape(self) -> tuple[int, ...]:
        return (*self.query_shape[:-1], self.key_shape[-2])

    @property
    def stored_key_shape(self) -> tuple[int, ...]:
        """Of the tensors that are bound as keys and values."""
        if not self.pages:
            return self.key_shape
        return (*self.pages, math.prod(self.key_shape[1:-2]), self.key_shape[-1])

    def _check_shapes(self) -> None:
        if self.dtype not in FLOAT_TYPES:
            raise ValueError(f"dtype {self.dtype!r} is not a type of attention.{choices(self.dtype, FLOAT_TYPES)}")
        for name, shape in [("query_shape", self.query_shape), ("key_shape", self.key_shape)]:
            if len(shape) < 2 or shape[-1] < 1 or min(shape) < 0:
                raise ValueError(f"{name} {shape} does not end in its rows and a head size of at least 1")
        query, key = self.query_shape, self.key_shape
        if key[-1] != query[-1]:
            raise ValueError(f"key_shape {key} has a head size of {key[-1]}, but needs the {query[-1]} of {query}")
        if not _broadcasts(key[:-2], query[:-2]):
            raise ValueError(
                f"key_shape {key} has other heads than query_shape {query}: each dim must be the query's, or 1."
                f"{_as_groups(query, key)}"
            )

    def _check_masks(self) -> None:
        if self.window is not None and not (isinstance(self.window, Integral) and 1 <= self.window <= MAX_WINDOW):
            raise ValueError(f"window is {self.window!r}, not a count of keys from 1 to {MAX_WINDOW}")
        if self.lengths and len(self.query_shape) < 3:
            raise ValueError(
                f"lengths needs a batch, the first dim of three or more, but query_shape is {self.query_shape}"
            )
        if self.mask is not None:
            if self.mask.dtype not in (*FLOAT_TYPES, "u8") or self.mask != Desc(self.mask.shape, self.mask.dtype):
                raise ValueError(f"mask is {self.mask}, but must be row-major, and u8 or {' or '.join(FLOAT_TYPES)}")
            if not _broadcasts(self.mask.shape, self.score_shape):
                raise ValueError(f"mask is {self.mask}, which does not broadcast to the scores' {self.score_shape}")

    def _check_quantization(self) -> None:
        if self.cache_dtype is None:
            if self.scales is not None:
                raise ValueError(f"scales is {self.scales!r}, but only keys and values in a cache_dtype have scales")
        elif self.cache_dtype not in CACHE_TYPES:
            raise ValueError(
                f"cache_dtype {self.cache_dtype!r} is not a type of cache.{choices(self.cache_dtype, CACHE_TYPES)}"
            )
        elif self.scales != "token" and not _is_pair(self.scales, Real):
            raise ValueError(f"scales is {self.scales!r}, not 'token' or a number each for the keys and the values")

    def _check_pages(self) -> None:
        if self.pages is None:
            return
        if not _is_pair(self.pages, Integral) or min(self.pages) < 1:
            raise ValueError(f"pages is {self.pages!r}, not the count of pages and the tokens in each")
        if len(self.key_shape) < 3 or self.key_shape[-2] % self.pages[1]:
            raise ValueError(
                f"with pages, key_shape needs a batch and whole pages of {self.pages[1]}: {self.key_shape}"
            )

    def _check_strides(self) -> None:
        shapes = (self.query_shape, self.stored_key_shape, self.query_shape)
        if len(self.strides) != 3 or any(
            each is not None and len(each) != len(shape) for each, shape in zip(self.strides, shapes, strict=True)
        ):
            raise ValueError(f"strides is {self.strides}, but needs None or a stride for each dim of each of {shapes}")


def _as_groups(query: tuple[int, ...], key: tuple[int, ...]) -> str:
    """How to say grouped-query attention, to one who gave its heads as PyTorch takes them."""
    if min(len(query), len(key)) < 3 or not key[-3] or query[-3] % key[-3]:
        return ""
    grouped_query = (*query[:-3], key[-3], query[-3] // key[-3], *query[-2:])
    return f" For heads that share keys, give {grouped_query} and {(*key[:-2], 1, *key[-2:])}."


def _broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    return len(shape) <= len(to) and all(size in (1, full) for size, full in zip(shape[::-1], to[::-1], strict=False))


def _is_pair(value: object, kind: type) -> bool:
    return isinstance(value, Sequence) and len(value) == 2 and all(isinstance(each, kind) for each in value)
