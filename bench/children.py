"""Runs rows in a child process, and starts another when one of them crashes, hangs or ends the child."""

import multiprocessing
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Protocol, TypeVar

# After this many, the cause is likely one that every remaining row shares.
MAX_RESTARTS = 3


class Fallible(Protocol):
    failure: str


Row = TypeVar("Row")
Result = TypeVar("Result", bound=Fallible)


def described(error: Exception) -> str:
    """In one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]


def in_children(
    left: list[tuple[Row, Result]], work: Callable[[list[tuple[Row, Result]], Connection], None], timeout: float
) -> Iterator[str | Result]:
    """Yields what `work` sends: a text once it has started, then each row's result. None only shows progress."""
    # A fork shares the parent's imports. It is safe because the parent never touches CUDA or OpenCL.
    processes = multiprocessing.get_context("fork")
    for _ in range(1 + MAX_RESTARTS):
        receiver, sender = processes.Pipe(duplex=False)
        child = processes.Process(target=work, args=(left, sender), daemon=True)
        child.start()
        sender.close()
        started = False
        try:
            while left:
                if not receiver.poll(timeout):
                    raise TimeoutError(f"no progress in {timeout:g} s")
                match message := receiver.recv():
                    case None:
                        pass
                    case str():
                        started = True
                        yield message
                    case _:
                        left.pop(0)
                        yield message
            return
        except (EOFError, TimeoutError) as error:
            child.join(1)
            if child.exitcode != 0:
                cause = str(error) or f"the process died with status {child.exitcode}"
                if not started:
                    raise RuntimeError(f"while the kernels were built: {cause}") from None
                _, result = left.pop(0)
                result.failure = cause
                yield result
        finally:
            child.kill()
            child.join()
        if not left:
            return
    for _, result in left:
        result.failure = "not run, after too many crashes"
        yield result
