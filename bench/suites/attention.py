"""Fused attention in bf16, against the faster of cuDNN and FlashAttention."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from anydnn import Attention, Tensor

from ..case import TOLERANCES, Case, Setup, compare, table
from ..operand import Operand
from ..report import Result
from ..timing import Runner, microseconds, peer_runner, rotation_sets

PEERS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "FlashAttention": SDPBackend.FLASH_ATTENTION}
# Scores then spread widely enough for each row to have its own few keys, so that a wrong one shows.
QUERY_DEVIATION = 3.0


@dataclass(kw_only=True)
class Forward(Case):
    query: Operand
    key: Operand
    causal: bool
    _attention: Attention = field(init=False)

    def build(self, setup: Setup) -> None:
        self._attention = Attention(setup.stream.engine, self.query.shape, self.key.shape, "bf16", causal=self.causal)

    def measure(self, setup: Setup, result: Result) -> None:
        stream, operands = setup.stream, (self.query, self.key, self.key)
        values = [operand.draw(setup.peer_device) for operand in operands]
        peer_inputs = [each.flatten(1, 2) for each in values]
        peers = self._peers(peer_inputs)
        wanted = next(iter(peers.values()))(*peer_inputs)

        first = [operand.upload(stream, each, usm=True) for operand, each in zip(operands, values, strict=True)]
        copies = rotation_sets(sum(each.desc.nbytes for each in first), setup.rotation_bytes) - 1
        sets = [first, *([each.to(each.desc) for each in first] for _ in range(copies))]
        output = Tensor(stream, self.query.desc, usm=True)
        ours = Runner([self._attention.bind(stream, q, k, v, output) for q, k, v in sets], stream.wait)
        theirs = [peer_runner(peer, peer_inputs, setup.rotation_bytes) for peer in peers.values() if setup.time_peer]
        result.ours_us, *times = microseconds(ours, *theirs)
        if times:
            result.peer_us, name = min(zip(times, peers, strict=True))
            result.implementation = f"beside {name}"
        flop = 4 * math.prod(self.query.shape) * self.key.shape[-2] / (2 if self.causal else 1)
        result.tflops = flop / result.ours_us / 1e6
        compare(result, [self.query.download(output, setup.peer_device)], [wanted], TOLERANCES["bf16"])

    def _peers(self, inputs: list[Any]) -> dict[str, Callable[..., Any]]:
        """Those that take this problem."""
        peers: dict[str, Callable[..., Any]] = {}
        for name, backend in PEERS.items():
            with suppress(RuntimeError):
                self._peer(backend, *inputs)
                peers[name] = partial(self._peer, backend)
        if not peers:
            raise LookupError(f"neither of {' and '.join(PEERS)} takes this problem")
        return peers

    def _peer(self, backend: Any, *inputs: Any) -> Any:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=self.causal, enable_gqa=True)


def cases(tiny: bool) -> Iterator[Case]:
    for row in table("attention"):
        columns = ("batch", "heads", "kv_heads", "queries", "keys", "head_size")
        batch, heads, kv_heads, queries, keys, size = (int(row[column]) for column in columns)
        sharers = heads // kv_heads
        if tiny:
            batch, kv_heads, queries, keys, size = min(batch, 2), 2, min(queries, 24), 24, 16
        yield Forward(
            group=row["group"],
            name=row["name"],
            query=Operand((batch, kv_heads, sharers, queries, size), "bf16", deviation=QUERY_DEVIATION),
            key=Operand((batch, kv_heads, 1, keys, size), "bf16"),
            causal=row["causal"] == "1",
        )
