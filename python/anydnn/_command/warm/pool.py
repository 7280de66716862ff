"""Processes that compile side by side, which NVIDIA's driver does not let threads do.

They are forked, so they pay for no imports. That driver also makes contexts and tears them down in turn, a tenth of a
second each. So workers start one by one, and nobody waits for their end, as `multiprocessing` would.
"""

import os
import signal
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from typing import NoReturn

from ... import Error
from ..replay.problem import Problem
from .worker import Compiler


@dataclass
class _Worker:
    pid: int
    # None until it has its context.
    problem: Problem | None = None


class Pool:
    def __init__(self, start: Callable[[], Compiler], max_workers: int) -> None:
        self._start, self._max_workers = start, max_workers
        self._workers: dict[Connection, _Worker] = {}
        # How many have got a context.
        self.started = 0
        # A write to a worker that has crashed must not end this process.
        self._on_broken_pipe = signal.signal(signal.SIGPIPE, signal.SIG_IGN)

    def close(self) -> None:
        for pipe in list(self._workers):
            self._dismiss(pipe)
        signal.signal(signal.SIGPIPE, self._on_broken_pipe)

    def run(self, problems: Iterable[Problem]) -> Iterator[tuple[Problem, str]]:
        """Yields each problem as it ends, with the cause of its failure or nothing."""
        waiting = deque(problems)
        while waiting or any(worker.problem for worker in self._workers.values()):
            is_starting = not all(worker.problem for worker in self._workers.values())
            if waiting and not is_starting and len(self._workers) < self._max_workers:
                self._fork()
                continue
            pipe = next(iter(wait(self._workers)))
            assert isinstance(pipe, Connection)
            worker = self._workers[pipe]
            try:
                answer, is_alive = pipe.recv(), True
            except (EOFError, ConnectionError):
                answer, is_alive = _cause_of_death(worker.pid), False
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
                self._dismiss(pipe)

    def _dismiss(self, pipe: Connection) -> None:
        """No worker is ever reaped, so its pid stays its own."""
        os.kill(self._workers.pop(pipe).pid, signal.SIGKILL)

    def _fork(self) -> None:
        ours, theirs = Pipe()
        # A worker inherits the mask, so Ctrl-C reaches only this process, which ends them all.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._workers[ours] = _Worker(os.fork() or _serve(self._start, theirs, [ours, *self._workers]))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()


def _serve(start: Callable[[], Compiler], pipe: Connection, parents_ends: list[Connection]) -> NoReturn:
    try:
        # With these closed, the pipe ends when the parent does, however it does.
        for end in parents_ends:
            end.close()
        try:
            compiler = start()
        except (Error, OSError, ValueError) as error:
            pipe.send(str(error))
        else:
            pipe.send(compiler.max_workers())
            while True:
                pipe.send(compiler.compile(pipe.recv()))
    except (EOFError, ConnectionError):
        pass
    except BaseException:  # noqa: BLE001 (it must not unwind into the code of the parent)
        traceback.print_exc()
    finally:
        os._exit(1)


def _cause_of_death(pid: int) -> str:
    end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert end
    cause = f"exit status {end.si_status}" if end.si_code == os.CLD_EXITED else signal.strsignal(end.si_status)
    return f"its worker crashed: {cause}"
