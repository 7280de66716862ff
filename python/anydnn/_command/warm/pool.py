"""Processes that compile side by side, which NVIDIA's driver does not let threads do.

They are forked, so they pay for no imports. `multiprocessing.Pool` would start them all at once, and hang on a crash.
"""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from ... import Error
from ..replay.problem import Problem
from .worker import Compiler

# A driver makes contexts partly in turn. If all workers asked at once, none could begin until nearly all had theirs.
MAX_STARTING = 3


@dataclass
class _Worker:
    process: BaseProcess
    # None until it has its context.
    problem: Problem | None = None


class Pool:
    def __init__(self, start: Callable[[], Compiler], max_workers: int) -> None:
        self._start, self._max_workers = start, max_workers
        self._workers: dict[Connection, _Worker] = {}
        self._processes: list[BaseProcess] = []
        # How many have got a context.
        self.started = 0
        # A write to a worker that has crashed must not end this process.
        self._on_broken_pipe = signal.signal(signal.SIGPIPE, signal.SIG_IGN)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.join()
        signal.signal(signal.SIGPIPE, self._on_broken_pipe)

    def run(self, problems: Iterable[Problem]) -> Iterator[tuple[Problem, str]]:
        """Yields each problem as it ends, with the cause of its failure or nothing."""
        waiting = deque(problems)
        while waiting or any(worker.problem for worker in self._workers.values()):
            starting = sum(not worker.problem for worker in self._workers.values())
            if starting < min(MAX_STARTING, len(waiting)) and len(self._workers) < self._max_workers:
                self._fork()
                continue
            pipe = next(iter(wait(self._workers)))
            assert isinstance(pipe, Connection)
            worker = self._workers[pipe]
            try:
                answer, is_alive = pipe.recv(), True
            except (EOFError, ConnectionError):
                answer, is_alive = _cause_of_death(worker.process), False
            if worker.problem:
                yield worker.problem, answer
            elif isinstance(answer, int):
                self.started += 1
                self._max_workers = min(self._max_workers, answer)
            else:
                # The device may be too full for one more context. Those that have one go on.
                self._max_workers, is_alive = len(self._workers) - 1, False
                if not self._max_workers and waiting:
                    raise OSError(answer)
            if is_alive and waiting:
                worker.problem = waiting.popleft()
                with suppress(ConnectionError):  # The next `recv` tells.
                    pipe.send(worker.problem)
            else:
                # Now, so that its context is torn down while the others work.
                self._workers.pop(pipe).process.kill()

    def _fork(self) -> None:
        ours, theirs = multiprocessing.Pipe()
        arguments = (self._start, theirs, [ours, *self._workers])
        process = multiprocessing.get_context("fork").Process(target=_serve, args=arguments, daemon=True)
        # A worker inherits the mask, so Ctrl-C reaches only this process, which ends them all.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            process.start()
            self._processes.append(process)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
        self._workers[ours] = _Worker(process)


def _serve(start: Callable[[], Compiler], pipe: Connection, parents_ends: list[Connection]) -> None:
    # With these closed, the pipe ends when the parent does, however it does.
    for end in parents_ends:
        end.close()
    with suppress(EOFError, ConnectionError):
        try:
            compiler = start()
        except (Error, OSError, ValueError) as error:
            return pipe.send(str(error))
        pipe.send(compiler.max_workers())
        while True:
            pipe.send(compiler.compile(pipe.recv()))


def _cause_of_death(process: BaseProcess) -> str:
    process.join()
    status = process.exitcode or 0
    return f"its worker crashed: {signal.strsignal(-status) if status < 0 else f'exit status {status}'}"
