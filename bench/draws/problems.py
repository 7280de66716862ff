"""The sequence of drawn problems."""

from collections.abc import Callable
from dataclasses import replace

from . import contractions, memory_bound
from .dice import Dice, Problem

KINDS: dict[str, Callable[[Dice], Problem]] = {**contractions.KINDS, **memory_bound.KINDS}
# The kinds take turns. Those with the most forms get more of them.
TURNS = [*KINDS, "convolution", "deconvolution", "matmul", "convolution", "pooling", "convolution"]
# Model size: from a few launches' worth of work to a few milliseconds'.
MIN_ELEMENTS, MAX_ELEMENTS = 4 << 20, 128 << 20
MAX_FLOP = 4e11


def drawn(number: int, seed: int, tiny: bool) -> Problem:
    """Each has dice of its own, so that a change to one kind leaves the others as they were."""
    kind, dice = TURNS[number % len(TURNS)], Dice(f"{seed} {number}")
    dice.tiny = tiny
    while True:
        problem = KINDS[kind](dice)
        if tiny or (MIN_ELEMENTS <= problem.elements <= MAX_ELEMENTS and problem.flop <= MAX_FLOP):
            return replace(problem, name=f"{kind} {problem.name}")
