"""Checks of attention and recurrent networks."""

import numpy as np

from ... import primitives
from ..._attention import Attention
from ..info import usm_kinds
from .bounded import Bounded, matmul
from .trial import Skipped, Trial

_HEADS = 3


def attention(
    trial: Trial, heads: tuple[int, int], queries: int, keys: int, size: int, dtype: str, *, causal: bool = False
) -> None:
    """`heads` are the query's and the key's."""
    if "device" not in usm_kinds(trial.engine):
        raise Skipped("a graph needs USM or SVM, which the device lacks")
    trial.usm, periods = True, {1: _HEADS}
    query_shape, key_shape = (1, heads[0], queries, size), (1, heads[1], keys, size)
    # Scores that differ make a few keys count, where an even mean would hide the loss of one.
    query = trial.input("query", query_shape, dtype, scale=4, periods=periods)
    key, value = (trial.input(name, key_shape, dtype, periods=periods) for name in ("key", "value"))
    trial.output("result", query_shape, dtype)
    is_seen = np.tri(queries, keys, keys - queries if causal else keys, bool)
    trial.multiply_adds = 2 * heads[0] * int(is_seen.sum()) * size
    partition = Attention(trial.engine, query_shape, key_shape, dtype, causal=causal)
    trial.execute(partition.bind(trial.stream, *trial.tensors.values()))
    scores = matmul(query, key.moved(lambda array: array.swapaxes(-1, -2))) * Bounded.exact(size**-0.5).rounded("f32")
    trial.expect("result", matmul(scores.softmax(is_seen).rounded(dtype), value))


def rnn(trial: Trial, cell: str, steps: int, batch: int, channels: int, dtype: str) -> None:
    """`cell` is "lstm" or "gru". The bound grows with each step, so there are few."""
    gates, state_shape = {"lstm": 4, "gru": 3}[cell], (1, 1, batch, channels)

    def weights(name: str, scale: float) -> list[Bounded]:
        values = trial.input(name, (1, 1, channels, gates, channels), dtype, "abdec", scale=scale / channels**0.5)
        return [values[0, 0, :, gate] for gate in range(gates)]

    src, state = trial.input("src_layer", (steps, batch, channels), dtype), trial.input("src_iter", state_shape, dtype)
    of_src, of_state = weights("weights_layer", 2), weights("weights_iter", 0.5)
    bias = trial.input("bias", (1, 1, gates, channels), "f32")[0, 0]
    trial.output("dst_layer", (steps, batch, channels), dtype)
    rest = (trial["weights_layer"], trial["weights_iter"], trial["bias"], trial["dst_layer"], None)
    if cell == "lstm":
        memory = trial.input("src_iter_c", state_shape, "f32")
        trial.run(primitives.lstm(trial.engine, trial["src_layer"], (trial["src_iter"], trial["src_iter_c"]), *rest))
    else:
        trial.run(primitives.gru(trial.engine, trial["src_layer"], trial["src_iter"], *rest))

    def gate(step: int, which: int, state: Bounded) -> Bounded:
        return matmul(src[step], of_src[which]) + matmul(state, of_state[which]) + bias[which]

    states = []
    for step in range(steps):
        if cell == "lstm":
            admit, forget, candidate, emit = (gate(step, which, state) for which in range(gates))
            memory = forget.logistic() * memory + admit.logistic() * candidate.tanh()
            state = emit.logistic() * memory.tanh()
        else:
            keep, reset = (gate(step, which, state).logistic() for which in range(2))
            state = keep * state + (-keep + 1) * gate(step, 2, (reset * state).rounded(dtype)).tanh()
        states.append(state[0])
        state = state.rounded(dtype)
    trial.expect("dst_layer", Bounded.joined(states))
