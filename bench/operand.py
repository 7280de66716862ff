"""Operands, and how their values pass between PyTorch and anyDNN."""

from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import Any

import torch

from anydnn import Desc, Stream, Tensor

TORCH_TYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f8_e4m3": torch.float8_e4m3fn,
    "s32": torch.int32,
    "s8": torch.int8,
    "u8": torch.uint8,
    "s4": torch.int8,
    "u4": torch.uint8,
    # PyTorch cannot compute with these two, so it holds their bits.
    "f4_e2m1": torch.uint8,
    "e8m0": torch.uint8,
}
INTEGER_BOUNDS = {
    "s32": (-(1 << 31), 1 << 31),
    "s8": (-128, 128),
    "u8": (0, 256),
    "s4": (-8, 8),
    "u4": (0, 16),
    "f4_e2m1": (0, 16),
    "e8m0": (121, 125),
}
E2M1_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


@dataclass(frozen=True)
class Operand:
    """A dense tensor. `order` names its axes from the outermost in memory, as a layout tag does: "acdb".

    anyDNN holds it in the layout `blocked` instead, if there is one. PyTorch has no such layouts.
    """

    shape: tuple[int, ...]
    dtype: str
    order: str = ""
    mean: float = 0.0
    deviation: float = 1.0
    blocked: str = ""

    @property
    def desc(self) -> Desc:
        return Desc(self.shape, self.dtype, self.blocked or self.order or None)

    @property
    def any_layout(self) -> Desc:
        return Desc(self.shape, self.dtype, "any")

    @property
    def _axes(self) -> list[int]:
        return [ascii_lowercase.index(letter) for letter in self.order] or list(range(len(self.shape)))

    def _logical(self, stored: Any) -> Any:
        return stored.view([self.shape[axis] for axis in self._axes]).movedim(tuple(range(len(self.shape))), self._axes)

    def empty(self, device: str) -> Any:
        return self._logical(torch.empty(self.shape, dtype=TORCH_TYPES[self.dtype], device=device))

    def draw(self, device: str) -> Any:
        """Random values: normal ones, or integers from the type's whole range."""
        dtype = TORCH_TYPES[self.dtype]
        if bounds := INTEGER_BOUNDS.get(self.dtype):
            return self._logical(torch.randint(bounds[0], bounds[1], self.shape, dtype=dtype, device=device))
        return self._logical(torch.empty(self.shape, device=device).normal_(self.mean, self.deviation).to(dtype))

    def numbers(self, values: Any) -> Any:
        """What drawn `values` stand for, in f32."""
        if self.dtype == "e8m0":
            return torch.exp2(values.float() - 127)
        if self.dtype == "f4_e2m1":
            magnitudes = torch.tensor(E2M1_MAGNITUDES, device=values.device)
            return torch.cat([magnitudes, -magnitudes])[values.int()]
        return values.float()

    def stored_bytes(self, values: Any) -> Any:
        """The bytes of `values` on the host, as anyDNN stores them. They last until the next transfer."""
        stored = values.permute(self._axes).reshape(-1).view(torch.uint8)
        if self.dtype in ("s4", "u4", "f4_e2m1"):
            stored = stored[0::2] & 0xF | stored[1::2] << 4
        return _staging(len(stored)).copy_(stored).numpy()

    def upload(self, stream: Stream, values: Any, *, usm: bool = False) -> Tensor:
        if self.blocked:
            return replace(self, blocked="").upload(stream, values, usm=usm).to(self.desc)
        tensor = Tensor(stream, self.desc, usm=usm)
        tensor.write_bytes(self.stored_bytes(values))
        return tensor

    def download(self, tensor: Tensor, device: str) -> Any:
        if self.blocked:
            return replace(self, blocked="").download(tensor, device)
        staged = _staging(self.desc.nbytes)
        (tensor if tensor.desc == self.desc else tensor.to(self.desc)).read_bytes(staged.numpy())
        return self._logical(staged.to(device, copy=True).view(TORCH_TYPES[self.dtype]))


def channels_last(rank: int) -> str:
    return f"a{ascii_lowercase[2:rank]}b"


_host_bytes = torch.empty(0, dtype=torch.uint8)


def _staging(size: int) -> Any:
    """Host memory that every transfer shares, since touching new pages costs more than the transfer."""
    global _host_bytes
    if len(_host_bytes) < size:
        _host_bytes = torch.empty(1 << size.bit_length(), dtype=torch.uint8)
    return _host_bytes[:size]
