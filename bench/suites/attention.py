"""Fused attention, against PyTorch's back ends."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import torch

from anydnn import Attention, Tensor, check, lib

from ..case import TOLERANCES, Case, Setup, judge, largest_error, rotation, table
from ..operand import Operand
from ..report import Result
from ..timing import Launch, Runner, microseconds
from .sdpa import BACK_ENDS, Sdpa

# Scores then spread widely enough for each row to have its own few keys, so that a wrong one shows.
QUERY_DEVIATION = 3.0
# Of a cache's values, as they are drawn.
CACHE_DEVIATIONS = {"s8": 74.0, "f8_e4m3": 1.0}
# A mask tensor hides these at random, so that no block can be skipped.
HIDDEN_SHARE = 0.25
MMA_PEERS = {"prefill": "FlashAttention", "backward": "FlashAttention", "decode": "cuDNN"}

Values = dict[str, Any]
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Inputs:
    """All of a row that does not depend on our build of it. `sets` take turns."""

    sets: list[Tensors]
    outputs: Tensors
    wanted: Sequence[Any]
    peers: dict[str, Runner]


@dataclass(kw_only=True)
class Forward(Case):
    """Shapes are (batch, key heads, query heads for each, rows, head size). `scales` is "tensor" or "token"."""

    query: Operand
    key: Operand
    causal: bool
    window: int | None = None
    mask: Operand | None = None
    scales: str = ""
    fpmath: str = "strict"
    back_ends: Sequence[str] = tuple(BACK_ENDS)
    _gemms: ClassVar[int] = 2
    _attention: Attention = field(init=False)

    def build(self, setup: Setup) -> None:
        shapes = (self.query.shape, self.key.shape)
        self._attention = Attention(setup.stream.engine, *shapes, self.query.dtype, **self._options())

    def measure(self, setup: Setup, result: Result) -> None:
        inputs = self.inputs(setup)
        runner = self.runner(setup, inputs)
        result.ours_us, *times = microseconds(runner, *inputs.peers.values())
        if times:
            result.peer_us, name = min(zip(times, inputs.peers, strict=True))
            result.implementation = f"beside {name}"
        result.tflops = self.flop / result.ours_us / 1e6
        judge(result, self.error(setup, inputs, runner), self.tolerance)

    def inputs(self, setup: Setup) -> Inputs:
        """Needs no build, and serves any number of them."""
        values = self._draw(setup.peer_device)
        peer = self._peer(values)
        wanted = peer.wanted()
        peers = self._peer_runners(setup, peer, values) if setup.time_peer else {}
        return Inputs(self._upload(setup, values), _empty(setup, self._outputs()), wanted, peers)

    def runner(self, setup: Setup, inputs: Inputs) -> Runner:
        """Of the latest build. It outlasts the next."""
        return Runner([self._bind(setup, {**each, **inputs.outputs}) for each in inputs.sets], setup.stream.wait)

    def error(self, setup: Setup, inputs: Inputs, runner: Runner) -> float:
        """Of one more launch, into outputs that first hold NaN."""
        for output in inputs.outputs.values():
            check(lib.anydnn_usm_fill(setup.stream, output.address, b"\xff", 1, output.desc.nbytes))
        runner.launches[0]()
        got = [operand.download(inputs.outputs[name], setup.peer_device) for name, operand in self._outputs().items()]
        return largest_error(got, inputs.wanted)

    @property
    def tolerance(self) -> float:
        return TOLERANCES[self.query.dtype if self.fpmath == "strict" else self.fpmath]

    @property
    def flop(self) -> int:
        """For the scores that neither a diagonal nor a window hides."""
        first, end = self._key_ranges("cpu")
        *heads, _, size = self.query.shape
        return 2 * self._gemms * math.prod(heads) * size * int((end - first).sum())

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"causal": self.causal, "window": self.window, "fpmath": self.fpmath}
        if self.scales:
            options["cache_dtype"] = self.key.dtype
            options["scales"] = "token" if self.scales == "token" else self._tensor_scales
        return {**options, "mask": self.mask and self.mask.desc}

    @property
    def _tensor_scales(self) -> tuple[float, float]:
        return 0.9 / CACHE_DEVIATIONS[self.key.dtype], 1.2 / CACHE_DEVIATIONS[self.key.dtype]

    def _operands(self) -> dict[str, Operand]:
        operands = {"query": self.query, "key": self.key, "value": self.key}
        if self.scales == "token":
            for name, mean in zip(["key_scales", "value_scales"], self._tensor_scales, strict=True):
                operands[name] = Operand((*self.key.shape[:-1], 1), self.query.dtype, mean=mean, deviation=mean / 8)
        return {**operands, "mask": self.mask} if self.mask else operands

    def _outputs(self) -> dict[str, Operand]:
        return {"result": self.query}

    def _draw(self, device: str) -> Values:
        values = {name: operand.draw(device) for name, operand in self._operands().items()}
        if self.mask:
            is_seen = torch.rand(self.mask.shape, device=device) >= HIDDEN_SHARE
            values["mask"] = is_seen.byte() if self.mask.dtype == "u8" else values["mask"].where(is_seen, -math.inf)
        return values

    def _upload(self, setup: Setup, values: Values) -> list[Tensors]:
        operands = self._operands()
        return rotation(setup, {name: operands[name].upload(setup.stream, values[name], usm=True) for name in values})

    def _bind(self, setup: Setup, tensors: Tensors) -> Launch:
        return self._attention.bind(setup.stream, **tensors)

    def _peer(self, values: Values) -> Sdpa:
        tensors = [values["query"], values["key"], values["value"]]
        if self.scales:
            for side, name in enumerate(["key", "value"]):
                scales = values.get(f"{name}_scales", self._tensor_scales[side])
                tensors[1 + side] = (values[name].float() * scales).to(tensors[0].dtype)
        query, key, value = (each.flatten(1, 2) for each in tensors)
        return Sdpa(query, key, value, self.causal, self._bias(values))

    def _peer_runners(self, setup: Setup, peer: Sdpa, values: Values) -> dict[str, Runner]:
        return peer.runners(self.back_ends, setup.rotation_bytes)

    def _bias(self, values: Values) -> Any:
        """Any mask or window as PyTorch's kernels read it, so that it is not converted on every launch."""
        query, bias = values["query"], None
        if self.mask:
            bias = values["mask"].flatten(1, 2)
            if self.mask.dtype == "u8":
                bias = query.new_zeros(()).where(bias.bool(), -math.inf)
        if self.window or (self.mask and self.causal):
            (first, end), keys = self._key_ranges(query.device), torch.arange(self.key.shape[-2], device=query.device)
            bias = query.new_zeros(1, 1, 1, 1) if bias is None else bias
            bias = bias.where((first <= keys) & (keys < end), -math.inf)
        return bias

    def _key_ranges(self, device: str) -> tuple[Any, Any]:
        """A column with each query's first key, and one with the end of its keys."""
        queries, keys = self.query.shape[-2], self.key.shape[-2]
        diagonal, reach = torch.arange(keys - queries, keys, device=device)[:, None], self.window or keys
        return (diagonal + 1 - reach).clamp(0, keys), (diagonal + (1 if self.causal else reach)).clamp(0, keys)


@dataclass(kw_only=True)
class Backward(Forward):
    """Neither side's forward pass is timed."""

    _gemms: ClassVar[int] = 5

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "training": True}

    def _operands(self) -> dict[str, Operand]:
        return {**super()._operands(), "diff_result": replace(self.query, deviation=1.0)}

    def _outputs(self) -> dict[str, Operand]:
        return {"diff_query": self.query, "diff_key": self.key, "diff_value": self.key}

    def _upload(self, setup: Setup, values: Values) -> list[Tensors]:
        kept = {"result": self.query, "stats": Operand((*self.query.shape[:-1], 1), "f32")}
        return [{**each, **_empty(setup, kept)} for each in super()._upload(setup, values)]

    def _bind(self, setup: Setup, tensors: Tensors) -> Launch:
        super()._bind(setup, {name: tensors[name] for name in tensors if not name.startswith("diff_")})()
        return self._attention.bind_backward(setup.stream, **tensors)

    def _peer(self, values: Values) -> Sdpa:
        return replace(super()._peer(values), diff_result=values["diff_result"].flatten(1, 2))


@dataclass(kw_only=True)
class Paged(Forward):
    """The pages are shuffled. The peer is anyDNN on a contiguous cache, and PyTorch gives the wanted result."""

    page: int

    def build(self, setup: Setup) -> None:
        super().build(setup)
        self._contiguous(setup)  # So that it compiles beside the others.

    def _contiguous(self, setup: Setup) -> Forward:
        case = Forward(group=self.group, name=self.name, query=self.query, key=self.key, causal=self.causal)
        case.build(setup)
        return case

    @property
    def _cache(self) -> Operand:
        batch, kv_heads, _, keys, size = self.key.shape
        return Operand((batch * keys // self.page, self.page, kv_heads, size), self.key.dtype)

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "pages": self._cache.shape[:2]}

    def _upload(self, setup: Setup, values: Values) -> list[Tensors]:
        stream, cache, batch = setup.stream, self._cache, self.key.shape[0]
        order = torch.randperm(cache.shape[0], device=setup.peer_device)
        block_table = order.argsort().int().view(batch, -1)
        first = {
            "query": self.query.upload(stream, values["query"], usm=True),
            "block_table": Operand(tuple(block_table.shape), "s32").upload(stream, block_table, usm=True),
        }
        for name in ("key", "value"):
            first[name] = cache.upload(stream, values[name].movedim(3, 1).reshape(cache.shape)[order], usm=True)
        return rotation(setup, first)

    def _peer_runners(self, setup: Setup, peer: Sdpa, values: Values) -> dict[str, Runner]:
        case = self._contiguous(setup)
        inputs = Inputs(case._upload(setup, values), _empty(setup, case._outputs()), (), {})
        return {"contiguous": case.runner(setup, inputs)}


def _empty(setup: Setup, operands: dict[str, Operand]) -> Tensors:
    return {name: Tensor(setup.stream, operand.desc, usm=True) for name, operand in operands.items()}


def _case(row: dict[str, str], tiny: bool) -> Forward:
    def number(column: str, tiny_cap: int) -> int:
        given = 0 if row[column] == "-" else int(row[column])
        return min(given, tiny_cap) if tiny else given

    batch, kv_heads = number("batch", 2), number("kv_heads", 2)
    queries, keys = number("queries", 24), number("keys", 24)
    sharers, size = int(row["heads"]) // int(row["kv_heads"]), number("head_size", 16)
    heads = (kv_heads, min(sharers, 2) if tiny else sharers)
    dtype = "f32" if row["group"] == "f32" else "bf16"
    cache_dtype, scales = (dtype, "") if row["cache"] == "-" else row["cache"].split(":")
    settings: dict[str, Any] = {
        "group": row["group"],
        "name": row["name"],
        "query": Operand((batch, *heads, queries, size), dtype, deviation=QUERY_DEVIATION),
        "key": Operand((batch, kv_heads, 1, keys, size), cache_dtype),
        "causal": row["causal"] == "1",
        "window": number("window", 5) or None,
        "scales": scales,
    }
    if row["mask"] != "-":
        mask_dtype, own = row["mask"].split(":")
        dims = zip("bhhqk", (batch, *heads, queries, keys), strict=True)
        settings["mask"] = Operand(tuple(dim if letter in own else 1 for letter, dim in dims), mask_dtype)
    if page := number("page", 8):
        return Paged(**settings, page=page)
    return (Backward if row["group"] == "backward" else Forward)(**settings)


def _cases(tiny: bool) -> Iterator[Case]:
    cases = [_case(row, tiny) for row in table("attention")]
    yield from cases
    yield from (replace(case, group="tf32", fpmath="tf32") for case in cases if case.group == "f32")


def _mma_cases(tiny: bool) -> Iterator[Case]:
    for row in table("attention"):
        if peer := MMA_PEERS.get(row["group"]):
            yield replace(_case(row, tiny), tier="mma", back_ends=[peer])


SUITES = {"attention": _cases, "attention-mma": _mma_cases}
