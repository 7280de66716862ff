"""PyTorch's ways to attend to a static cache, and the choice of the fastest.

A query is (tokens, heads, head size), and a cache (sequences, capacity, key heads, head size).
"""

import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from ...case import TOLERANCES, largest_error
from ...children import described
from ...cuda_graphs import prepared_peer_runner
from ...suites.sdpa import BACK_ENDS
from ...timing import ROTATION_BYTES, microseconds
from .device import is_cuda

Attend = Callable[[Any, Any, Any], Any]
# Is given the lengths and the capacity once in a step, and gives what each layer calls.
Method = Callable[[Any, int], Attend]


def _sdpa(back_end: Any, query: Any, keys: Any, values: Any, **options: Any) -> Any:
    is_grouped = query.shape[1] != keys.shape[2]
    with sdpa_kernel(back_end):
        return scaled_dot_product_attention(
            query, keys.transpose(1, 2), values.transpose(1, 2), enable_gqa=is_grouped, **options
        )


def causal(back_end: Any, _lengths: Any, _capacity: int) -> Attend:
    """For the prompt of the cache's first sequence."""

    def attend(query: Any, keys: Any, values: Any) -> Any:
        count = len(query)
        result = _sdpa(back_end, query.transpose(0, 1)[None], keys[:1, :count], values[:1, :count], is_causal=True)
        return result[0].transpose(0, 1).reshape(count, -1)

    return attend


def _masked(back_end: Any, lengths: Any, capacity: int, *, heads_as_rows: bool) -> Attend:
    """With `heads_as_rows`, the heads that share a key head are the rows of one query, so a key is read once."""
    is_hidden = torch.arange(capacity, device=lengths.device) >= lengths[:, None, None, None]
    mask = torch.zeros_like(is_hidden, dtype=torch.bfloat16).masked_fill_(is_hidden, -math.inf)

    def attend(query: Any, keys: Any, values: Any) -> Any:
        rows = query.unflatten(1, (keys.shape[2] if heads_as_rows else query.shape[1], -1))
        return _sdpa(back_end, rows, keys, values, attn_mask=mask).reshape(len(query), -1)

    return attend


def _flash_with_lengths(lengths: Any, capacity: int) -> Attend:
    """Reads no key past a sequence's length."""
    query_starts = torch.arange(len(lengths) + 1, dtype=torch.int32, device=lengths.device)
    key_starts, used = query_starts * capacity, lengths.int()

    def attend(query: Any, keys: Any, values: Any) -> Any:
        operands = (query, keys.flatten(0, 1), values.flatten(0, 1), query_starts, key_starts)
        results = torch.ops.aten._flash_attention_forward(*operands, 1, capacity, 0.0, False, False, seqused_k=used)
        return results[0].reshape(len(query), -1)

    return attend


# The first of each is the reference for the others. It works on any device.
PREFILL: dict[str, Method] = {name: partial(causal, back_end) for name, back_end in BACK_ENDS.items()}
DECODE: dict[str, Method] = {
    "matmuls": partial(_masked, SDPBackend.MATH, heads_as_rows=True),
    "FlashAttention with lengths": _flash_with_lengths,
    "efficient with a mask": partial(_masked, SDPBackend.EFFICIENT_ATTENTION, heads_as_rows=True),
    "cuDNN with a mask": partial(_masked, SDPBackend.CUDNN_ATTENTION, heads_as_rows=False),
    "cuDNN with a mask and heads as rows": partial(_masked, SDPBackend.CUDNN_ATTENTION, heads_as_rows=True),
}


def fastest(methods: Mapping[str, Method], query: Any, cache: Any, lengths: Any) -> tuple[Method, str]:
    """Times each alone, on random values of these tensors' shapes. Also gives a remark on every one."""
    inputs = [torch.randn_like(each) for each in (query, cache, cache)]
    wanted, times, skipped = None, {}, []
    for name, method in methods.items():
        try:
            attend = method(lengths, cache.shape[1])
            # A back end that refuses also warns of why each of the others is not used.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                got = attend(*inputs)
            wanted = got if wanted is None else wanted
            if (error := largest_error([got], [wanted])) > TOLERANCES["bf16"]:
                raise RuntimeError(f"its result is off by {error:.0e}")
            runner = prepared_peer_runner(partial(partial, attend), inputs, ROTATION_BYTES if is_cuda() else 0)
            (times[name],) = microseconds(runner)
        except RuntimeError as refusal:
            skipped.append(f"{name} is skipped ({described(refusal)[:100]})")
    ranking = sorted(times, key=times.__getitem__)
    remark = "; ".join([*(f"{name} {times[name]:.1f} us" for name in ranking), *skipped])
    if not ranking:
        raise LookupError(f"no attention works: {remark}")
    return methods[ranking[0]], f"attention: {remark}"
