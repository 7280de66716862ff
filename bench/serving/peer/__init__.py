"""The same models in PyTorch, written for serving. Nothing else in `bench.serving` imports it."""

from .device import copy, description
from .experts import experts
from .llama import decode, prefill

__all__ = ["copy", "decode", "description", "experts", "prefill"]
