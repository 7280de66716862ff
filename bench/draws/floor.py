"""The least time that a problem could take: its bytes at a copy's speed, or its operations at cuBLAS's rate."""

from dataclasses import dataclass

import torch

from ..cuda_graphs import peer_runner
from ..operand import Operand
from ..timing import microseconds

LAUNCH_US = 5.0


@dataclass(frozen=True)
class Speeds:
    bytes_per_us: float
    flop_per_us: dict[str, float]

    def floor_us(self, size: int, flop: int, dtype: str) -> float:
        return max(size / self.bytes_per_us, flop / self.flop_per_us[dtype]) + LAUNCH_US

    def __str__(self) -> str:
        rates = ", ".join(f"{dtype} {rate / 1e6:.0f}" for dtype, rate in self.flop_per_us.items())
        return f"a copy moves {self.bytes_per_us / 1e3:.0f} GB/s; TFLOP/s: {rates}"


def measured(tiny: bool) -> Speeds:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    side, copied = (32, 1 << 10) if tiny else (4096, 1 << 26)
    torch.backends.cuda.matmul.allow_tf32 = False
    runners = [peer_runner(torch.neg, [Operand((copied,), "f32").draw(device)], 0)]
    types = ["bf16", "f16", "f32", "s8"]
    for dtype in types:
        operands = [Operand((side, side), dtype, order).draw(device) for order in ("ab", "ba")]
        runners.append(peer_runner(torch._int_mm if dtype == "s8" else torch.matmul, operands, 0))
    copy_us, *times = microseconds(*runners)
    return Speeds(8 * copied / copy_us, {dtype: 2 * side**3 / time for dtype, time in zip(types, times, strict=True)})
