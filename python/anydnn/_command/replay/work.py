"""What `replay` times and `warm` compiles, whichever API a line came from."""

from collections.abc import Callable
from typing import Protocol

from ... import Engine, Error, Stream
from .attention import attention_of
from .graphs import graph_of
from .partition import LoggedPartition
from .primitive import LoggedPrimitive
from .problem import Problem

# What a line that cannot run raises, with its cause.
REFUSALS = (Error, ValueError, OverflowError)


class Work(Protocol):
    implementation: str
    # 0 unless its speed is that of its arithmetic.
    multiply_adds: int

    @property
    def nbytes(self) -> int: ...

    def compile(self) -> None:
        """Builds the kernels for aligned arguments, unless there are run-time dims."""

    def bind(self, stream: Stream, *, filled: bool) -> Callable[[], None]:
        """A function that queues one execution, on memory of its own."""


def rebuild(engine: Engine, problem: Problem) -> Work:
    if problem.kind == "partition" and problem.words("op"):
        return LoggedPartition(engine, graph_of(problem))
    if problem.kind in ("sdpa", "sdp", "partition"):
        return LoggedPartition(engine, attention_of(problem))
    return LoggedPrimitive(engine, problem)
