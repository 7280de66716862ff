"""LSTM inference in f16, against cuDNN."""

import sys
from collections.abc import Iterator
from typing import Any

import torch

from anydnn import Engine, Primitive, primitives

from ..case import Case, PrimitiveCase
from ..operand import Operand

GATES = 4
# Both sides round the state to f16 at every step, and those errors feed back.
TOLERANCE = 2**-7
# Layers, hidden size, batch and steps.
SIZES = [(2, 1024, 64, 100), (2, 1024, 64, 10), (2, 1024, 64, 1000), (1, 1024, 64, 100), (4, 512, 8, 100)]


class Lstm:
    def __init__(self, layers: int, hidden: int, batch: int, steps: int) -> None:
        self.sequence = Operand((steps, batch, hidden), "f16")
        self.state = Operand((layers, 1, batch, hidden), "f16", deviation=0.5)
        self.weights = Operand((layers, 1, hidden, GATES, hidden), "f16", deviation=hidden**-0.5)
        self.bias = Operand((layers, 1, GATES, hidden), "f16", deviation=0.5)
        self.flop = 4 * layers * steps * batch * GATES * hidden**2
        self._module: Any = None

    def case(self, name: str) -> Case:
        states = {"src_iter": self.state, "src_iter_c": self.state}
        parameters = {"weights_layer": self.weights, "weights_iter": self.weights, "bias": self.bias}
        return PrimitiveCase(
            group="inference",
            name=name,
            describe=self._describe,
            inputs={"src_layer": self.sequence, **states, **parameters},
            outputs={"dst_layer": self.sequence, "dst_iter": self.state, "dst_iter_c": self.state},
            peer=self._peer,
            peer_inputs=self._load_peer,
            tolerance=TOLERANCE,
            flop=self.flop,
        )

    def _describe(self, engine: Engine) -> Primitive:
        sequence, weights, states = self.sequence.desc, self.weights.any_layout, (self.state.desc, self.state.desc)
        return primitives.lstm(engine, sequence, states, weights, weights, self.bias.desc, sequence, states)

    def _load_peer(self, src: Any, state: Any, memory: Any, of_layer: Any, of_state: Any, bias: Any) -> list[Any]:
        """cuDNN wants its weights in one block of its own, so a module keeps them and only the data rotates."""
        layers, hidden = len(bias), src.shape[2]
        self._module = torch.nn.LSTM(hidden, hidden, layers, device=src.device, dtype=src.dtype).requires_grad_(False)
        for layer, parameters in enumerate(self._module.all_weights):
            matrices = [each[layer, 0].flatten(1).T for each in (of_layer, of_state)]
            values = [*matrices, bias[layer].flatten(), torch.zeros_like(parameters[-1])]
            for parameter, value in zip(parameters, values, strict=True):
                parameter.copy_(value)
        return [src, state[:, 0], memory[:, 0]]

    def _peer(self, src: Any, state: Any, memory: Any) -> tuple[Any, ...]:
        dst, last = self._module.eval()(src, (state, memory))
        return (dst, *last)


def cases(tiny: bool) -> Iterator[Case]:
    for sizes in SIZES[:1] if tiny else SIZES:
        capped = (min(size, 9 if tiny else sys.maxsize) for size in sizes)
        yield Lstm(*capped).case("{}x{} batch {} steps {}".format(*sizes))
