"""LSTM inference and training, against cuDNN."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from anydnn import Engine, Primitive, Tensor, primitives

from ..case import Case, PrimitiveCase, Setup, compare, record_times
from ..cuda_graphs import peer_runner
from ..operand import Operand
from ..report import Result
from ..timing import Runner

GATES = 4
# Both sides round the state to f16 at every step, and those errors feed back.
TOLERANCE = 2**-7
# Layers, hidden size, batch and steps.
SIZES = [(2, 1024, 64, 100), (2, 1024, 64, 10), (2, 1024, 64, 1000), (1, 1024, 64, 100), (4, 512, 8, 100)]
TRAINING_SIZES = [(2, 1024, 64, 100), (1, 1024, 64, 100), (2, 512, 256, 50), (4, 512, 8, 100)]
SINGLE_SIZES = [(1, 256, 1, 100), (2, 512, 1, 100), (2, 1024, 1, 100)]


class Lstm:
    def __init__(self, layers: int, hidden: int, batch: int, steps: int, dtype: str) -> None:
        self.sequence = Operand((steps, batch, hidden), dtype)
        self.state = Operand((layers, 1, batch, hidden), dtype, deviation=0.5)
        self.weights = Operand((layers, 1, hidden, GATES, hidden), dtype, deviation=hidden**-0.5)
        self.bias = Operand((layers, 1, GATES, hidden), dtype, deviation=0.5)
        self.flop = 4 * layers * steps * batch * GATES * hidden**2
        self.module: Any = None
        states = {"src_iter": self.state, "src_iter_c": self.state}
        parameters = {"weights_layer": self.weights, "weights_iter": self.weights, "bias": self.bias}
        self.inputs = {"src_layer": self.sequence, **states, **parameters}
        self.outputs = {"dst_layer": self.sequence, "dst_iter": self.state, "dst_iter_c": self.state}

    def inference(self, group: str, name: str) -> Case:
        return PrimitiveCase(
            group=group,
            name=name,
            describe=self.describe,
            inputs=self.inputs,
            outputs=self.outputs,
            peer=self._peer,
            peer_inputs=self.load_peer,
            tolerance=TOLERANCE if self.sequence.dtype == "f16" else None,
            flop=self.flop,
        )

    def describe(self, engine: Engine, training: bool = False) -> Primitive:
        sequence, weights, states = self.sequence.desc, self.weights.any_layout, (self.state.desc, self.state.desc)
        return primitives.lstm(
            engine, sequence, states, weights, weights, self.bias.desc, sequence, states, training=training
        )

    def load_peer(self, src: Any, state: Any, memory: Any, of_layer: Any, of_state: Any, bias: Any) -> list[Any]:
        """cuDNN wants its weights in one block of its own, so a module keeps them and only the data rotates."""
        layers, hidden = len(bias), src.shape[2]
        self.module = torch.nn.LSTM(hidden, hidden, layers, device=src.device, dtype=src.dtype).requires_grad_(False)
        for layer, parameters in enumerate(self.module.all_weights):
            matrices = [each[layer, 0].flatten(1).T for each in (of_layer, of_state)]
            values = [*matrices, bias[layer].flatten(), torch.zeros_like(parameters[-1])]
            for parameter, value in zip(parameters, values, strict=True):
                parameter.copy_(value)
        return [src, state[:, 0], memory[:, 0]]

    def _peer(self, src: Any, state: Any, memory: Any) -> tuple[Any, ...]:
        dst, last = self.module.eval()(src, (state, memory))
        return (dst, *last)


@dataclass(kw_only=True)
class TrainingCase(Case):
    """The forward pass and then the backward one, which gives the gradients of the sequence and of all weights."""

    lstm: Lstm
    _passes: list[Primitive] = field(init=False)

    def build(self, setup: Setup) -> None:
        forward = self.lstm.describe(setup.stream.engine, training=True)
        self._passes = [forward, primitives.rnn_backward(setup.stream.engine, forward, overwrite=True)]
        for primitive in self._passes:
            primitive.compile()

    def measure(self, setup: Setup, result: Result) -> None:
        lstm, stream, (forward, backward) = self.lstm, setup.stream, self._passes
        result.implementation = backward.implementation
        operands = {**lstm.inputs, "diff_dst_layer": lstm.sequence}
        values = {name: operand.draw(setup.peer_device) for name, operand in operands.items()}
        tensors = {name: operands[name].upload(stream, values[name]).to(backward.desc(name)) for name in operands}
        for name in ("diff_dst_iter", "diff_dst_iter_c"):
            tensors[name] = lstm.state.upload(stream, torch.zeros_like(values["src_iter"]))
        results = [*lstm.outputs, "workspace"]
        tensors |= {
            name: Tensor(stream, backward.desc(name)) for name in [*results, *map("diff_{}".format, lstm.inputs)]
        }
        steps = [
            forward.bind(stream, **{name: tensors[name] for name in [*lstm.inputs, *results]}),
            backward.bind(stream, **tensors),
        ]

        *inputs, diff_dst = values.values()
        peer_inputs = [*lstm.load_peer(*inputs), diff_dst]
        lstm.module.requires_grad_()
        peers = {"peer_us": peer_runner(self._peer, peer_inputs, 0)} if setup.time_peer else {}
        record_times(result, ours_us=Runner([lambda: [step() for step in steps]], stream.wait), **peers)
        result.tflops = 3 * lstm.flop / result.ours_us / 1e6

        diff_src, _, of_state, *_ = self._peer(*peer_inputs)
        got = [
            operands[name].download(tensors[f"diff_{name}"], setup.peer_device)
            for name in ("src_layer", "weights_iter")
        ]
        compare(result, [got[0], got[1][0, 0].flatten(1).T], [diff_src, of_state], TOLERANCE)

    def _peer(self, src: Any, state: Any, memory: Any, diff_dst: Any) -> Any:
        src, module = src.detach().requires_grad_(), self.lstm.module
        return torch.autograd.grad(module(src, (state, memory))[0], [src, *module.parameters()], diff_dst)


def cases(tiny: bool) -> Iterator[Case]:
    groups = [("inference", "f16", SIZES), ("training", "f16", TRAINING_SIZES), ("f32-batch-1", "f32", SINGLE_SIZES)]
    for group, dtype, rows in groups:
        for sizes in rows[:1] if tiny else rows:
            layers, hidden, batch, steps = (min(size, 9 if tiny else sys.maxsize) for size in sizes)
            lstm, name = Lstm(layers, hidden, batch, steps, dtype), "{}x{} batch {} steps {}".format(*sizes)
            yield (
                TrainingCase(group=group, name=name, lstm=lstm) if group == "training" else lstm.inference(group, name)
            )
