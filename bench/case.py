"""A row of the benchmark: what both sides compute, and how it is timed and checked."""

import csv
import math
import random
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from anydnn import Engine, Primitive, Stream, Tensor

from .cuda_graphs import peer_runner
from .operand import Operand
from .report import Result
from .timing import Runner, microseconds, rotation_sets

# The largest difference from the peer, over the peer's largest value. Each side rounds its result once, and the peer
# its partial sums and unfused steps too: that is a few units in the last place. In f32, the order of a long sum rules.
TOLERANCES = {"bf16": 2**-6, "f16": 2**-9, "tf32": 2**-8, "f32": 2**-15, "f64": 2**-44, "s32": 0.0}
# transformers loads its parts on first use, and fails if two threads are first at once.
_TRANSFORMERS_LOCK = threading.Lock()


@dataclass(frozen=True)
class Setup:
    stream: Stream
    peer_device: str
    time_peer: bool
    implementation: str
    profile_layers: bool
    rotation_bytes: int


@dataclass(kw_only=True)
class Case(ABC):
    group: str
    name: str
    # The `ANYDNN_TIER` that the row is about, if any.
    tier: str = ""

    @abstractmethod
    def build(self, setup: Setup) -> None:
        """Chooses and compiles the kernels. Many cases build side by side, before any is timed."""

    @abstractmethod
    def measure(self, setup: Setup, result: Result) -> None:
        """Fills in `result` step by step, so that a failure keeps what came before it."""


@dataclass(kw_only=True)
class PrimitiveCase(Case):
    """One primitive. `peer` takes the `inputs` in order, or what `peer_inputs` makes of them, and gives the `outputs`."""

    describe: Callable[[Engine], Primitive]
    inputs: dict[str, Operand]
    outputs: dict[str, Operand]
    peer: Callable[..., Any]
    peer_inputs: Callable[..., Sequence[Any]] = lambda *inputs: inputs
    tolerance: float | None = None
    allow_tf32: bool = False
    checks_in_f64: bool = False
    flop: int = 0
    against_copy: bool = False
    read_twice: tuple[str, ...] = ()
    _primitive: Primitive = field(init=False)

    def build(self, setup: Setup) -> None:
        self._primitive = self.describe(setup.stream.engine)
        while not re.search(setup.implementation, self._primitive.implementation):
            if not self._primitive.next_implementation():
                raise LookupError(f"no implementation matches {setup.implementation!r}")
        self._primitive.compile()

    def measure(self, setup: Setup, result: Result) -> None:
        result.implementation = self._primitive.implementation
        values = {name: operand.draw(setup.peer_device) for name, operand in self.inputs.items()}

        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = self.allow_tf32
        peer_inputs = self.peer_inputs(*values.values())
        wanted = self.peer(*((each.double() for each in peer_inputs) if self.checks_in_f64 else peer_inputs))
        peers = {"peer_us": peer_runner(self.peer, peer_inputs, setup.rotation_bytes)} if setup.time_peer else {}
        if setup.time_peer and self.against_copy:
            peers["copy_us"] = self._copy_runner(setup)

        outputs = {name: Tensor(setup.stream, self._primitive.desc(name)) for name in self.outputs}
        sets = self._rotation(setup, values)
        executions = [self._primitive.bind(setup.stream, **inputs, **outputs) for inputs in sets]
        record_times(result, ours_us=Runner(executions, setup.stream.wait), **peers)
        result.tflops = self.flop / result.ours_us / 1e6

        got = [operand.download(outputs[name], setup.peer_device) for name, operand in self.outputs.items()]
        # The first output sets the tolerance: the f32 statistics and gradients after it come from the same operands.
        first = next(iter(self.outputs.values()))
        tolerance = TOLERANCES[first.dtype] if self.tolerance is None else self.tolerance
        compare(result, got, wanted if isinstance(wanted, tuple) else [wanted], tolerance)

    def _rotation(self, setup: Setup, values: dict[str, Any]) -> list[dict[str, Tensor]]:
        first = {name: operand.upload(setup.stream, values[name]) for name, operand in self.inputs.items()}
        for name in first.keys() & {"weights", "weights_layer", "weights_iter"}:
            if first[name].desc != self._primitive.desc(name):
                first[name] = first[name].to(self._primitive.desc(name))
        return rotation(setup, first)

    def _copy_runner(self, setup: Setup) -> Runner:
        """A kernel that only moves as many bytes as the primitive must read and write."""
        half = Operand((self.moved_bytes // 8,), "f32")
        return peer_runner(torch.neg, [half.draw(setup.peer_device)], setup.rotation_bytes)

    @property
    def moved_bytes(self) -> int:
        again = (self.inputs[name] for name in self.read_twice)
        return sum(operand.desc.nbytes for operand in (*self.inputs.values(), *again, *self.outputs.values()))


def rotation(setup: Setup, first: dict[str, Tensor]) -> list[dict[str, Tensor]]:
    """`first`, and enough copies of it to pass the cache."""
    copies = rotation_sets(sum(tensor.desc.nbytes for tensor in first.values()), setup.rotation_bytes) - 1
    return [first, *({name: tensor.to(tensor.desc) for name, tensor in first.items()} for _ in range(copies))]


def record_times(result: Result, **runners: Runner) -> None:
    """Times the runners together, each into the field of its name."""
    for name, time in zip(runners, microseconds(*runners.values()), strict=True):
        setattr(result, name, time)


def compare(result: Result, got: Sequence[Any], wanted: Sequence[Any], tolerance: float) -> None:
    judge(result, largest_error(got, wanted), tolerance)


def judge(result: Result, error: float, tolerance: float) -> None:
    result.error = error
    if error > tolerance:
        result.failure = f"differs from the peer by more than {tolerance:.0e}"


def largest_error(got: Sequence[Any], wanted: Sequence[Any]) -> float:
    errors: list[float] = []
    for ours, peers in zip(got, wanted, strict=True):
        if ours.is_floating_point():
            wide = torch.float64 if ours.dtype == torch.float64 else torch.float32
            ours, peers = ours.to(wide), peers.to(wide)
        error = (ours - peers.reshape(ours.shape)).abs().max().item() / peers.abs().max().item()
        errors.append(math.inf if math.isnan(error) else error)
    return max(errors)


def table(name: str) -> Iterator[dict[str, str]]:
    with (Path(__file__).parent / "tables" / f"{name}.tsv").open(encoding="utf-8-sig", newline="") as file:
        yield from csv.DictReader(file, delimiter="\t")


def drawn_size(draw: random.Random, least: int, most: int, multiple: int) -> int:
    """Each doubling is as likely as another."""
    return round(least * math.pow(most / least, draw.random()) / multiple) * multiple


def sizes(text: str, most: int) -> tuple[int, ...]:
    """The sizes in "128x64", none above `most`."""
    return tuple(min(int(size), most) for size in text.split("x"))


def peer_model(name: str, **settings: int) -> Any:
    """A model of transformers' class `name`, with random weights, for inference."""
    with _TRANSFORMERS_LOCK:
        import transformers  # Takes seconds, so only the suites that need it pay.

        model_class = getattr(transformers, name)
        return model_class(model_class.config_class(**settings)).eval().requires_grad_(False)
