"""PyTorch's scaled dot-product attention as a peer. Tensors are (batch, heads, rows, head size)."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..cuda_graphs import prepared_peer_runner
from ..timing import Launch, Runner

# cuDNN is last since it compiles for each shape, and the first that takes a problem gives the wanted results.
BACK_ENDS = {
    "FlashAttention": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
}


@dataclass(frozen=True)
class Sdpa:
    """`bias` is added to the scores, and has any causal mask in it. With `diff_result`, this is the backward pass."""

    query: Any
    key: Any
    value: Any
    causal: bool
    bias: Any = None
    diff_result: Any = None

    def wanted(self) -> Sequence[Any]:
        """The result, or the gradients of the query, the key and the value."""
        if self.query.dtype == torch.float32:
            return [self._in_float64()]
        return list(next(self._taking(BACK_ENDS))[1])

    def runners(self, names: Iterable[str], rotation_bytes: int) -> dict[str, Runner]:
        """Of those back ends that take the problem. A CPU has only one."""
        return {
            name: prepared_peer_runner(partial(self._prepare, name), self._inputs(name), rotation_bytes)
            for name, _ in self._taking(names if self.query.is_cuda else ["FlashAttention"])
        }

    def _taking(self, names: Iterable[str]) -> Iterator[tuple[str, Any]]:
        refusals = []
        for name in (names := list(names)):
            try:
                # A back end that refuses also warns of why each of the others is not used.
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    outputs = self._prepare(name, *self._inputs(name))()
            except (torch.AcceleratorError, torch.OutOfMemoryError):
                raise
            except RuntimeError as error:
                refusals.append(f"{name}: {error}")
            else:
                yield name, outputs
        if len(refusals) == len(names):
            raise LookupError(f"no back end takes this problem: {'; '.join(refusals)}")

    def _inputs(self, name: str) -> list[Any]:
        inputs = [self.query, self.key, self.value]
        if self.diff_result is not None:
            # FlashAttention's backward pass would first copy any other layout to this one.
            return [each.transpose(1, 2).contiguous().transpose(1, 2) for each in (*inputs, self.diff_result)]
        # The efficient back end has no grouped heads, and may be the only one for a mask or f32.
        if name == "efficient" and (self.bias is not None or self.query.dtype == torch.float32):
            inputs[1:] = [each.repeat_interleave(self._sharers, 1) for each in inputs[1:]]
        return inputs if self.bias is None else [*inputs, self.bias]

    @property
    def _sharers(self) -> int:
        return int(self.query.shape[1] // self.key.shape[1])

    def _prepare(self, name: str, *inputs: Any) -> Launch:
        if self.diff_result is None:
            return lambda: [self._forward(BACK_ENDS[name], *inputs)]
        result = self._forward(BACK_ENDS[name], *(each.detach().requires_grad_() for each in inputs[:3]))

        def backward() -> Any:
            # Not through autograd's engine, which would leave the stream that is being captured for the forward pass's.
            with torch.no_grad():
                return result.grad_fn(inputs[3])[:3]

        return backward

    def _forward(self, back_end: Any, query: Any, key: Any, value: Any, bias: Any = None) -> Any:
        causal, is_grouped = self.causal and bias is None, key.shape[1] != query.shape[1]
        with sdpa_kernel(back_end):
            return torch.nn.functional.scaled_dot_product_attention(
                query, key, value, bias, is_causal=causal, enable_gqa=is_grouped
            )

    def _in_float64(self) -> Any:
        """For f32, which PyTorch multiplies on tensor cores. Their truncated sums could use up the tolerance."""
        heads = []
        for head in range(self.query.shape[1]):
            shared = head // self._sharers
            inputs = (self.query[:, head], self.key[:, shared], self.value[:, shared])
            heads.append(self._forward(SDPBackend.MATH, *(each[:, None].double() for each in inputs)).float())
        return torch.cat(heads, 1)
