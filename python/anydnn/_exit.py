"""Keeps the library usable to the interpreter's end, and idle when the drivers are torn down after that.

Nothing is freed for the exit, since hooks, finalizers and daemon threads may still use it. But drivers crash if the
process exits with work in flight or a thread inside them.
"""

import atexit
import ctypes
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any


class _Gate:
    """What every call of the library goes through. It closes after the last `atexit` hook."""

    def __init__(self) -> None:
        self.is_closed = False
        # For each live stream, by its address, a function that waits for it without passing the gate.
        self.waits: dict[int | None, Callable[[], object]] = {}
        # The code that a thread may be inside the library from.
        self._calls = {_Gate.call.__code__}
        self._exiting_thread = 0
        self._stopped_threads: set[int] = set()

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if not self.is_closed:
            return function(*arguments)
        if threading.get_ident() != self._exiting_thread:
            # A daemon thread, which the interpreter is about to stop in the same way.
            self._stopped_threads.add(threading.get_ident())
            threading.Event().wait()
        # A finalizer's call, which may be the process's last.
        result = function(*arguments)
        self._wait_for_streams()
        return result

    def bound(
        self, function: Callable[..., int], arguments: tuple[Any, ...], fail: Callable[[int], None], keeps: object
    ) -> Callable[[], None]:
        """Makes the same call each time, in one frame, since each more costs a fiftieth of a launch."""

        def call(_keeps: object = keeps) -> None:
            if status := self.call(function, arguments) if self.is_closed else function(*arguments):
                fail(status)

        self._calls.add(call.__code__)
        return call

    def close(self) -> None:
        self._exiting_thread = threading.get_ident()
        self.is_closed = True
        while self._is_in_use():
            time.sleep(0.001)
        self._wait_for_streams()

    def _is_in_use(self) -> bool:
        # Read from the stacks, since a count would cost each launch time.
        tops = [top for thread, top in sys._current_frames().items() if thread not in self._stopped_threads]
        return any(frame.f_code in self._calls for top in tops for frame, _ in traceback.walk_stack(top))

    def _wait_for_streams(self) -> None:
        for wait in list(self.waits.values()):
            wait()


class _AfterTheHooks:
    """`atexit` lets go of its arguments once every hook has run, including those registered before ours."""

    def __del__(self) -> None:
        # With a caller, this is no exit: the hooks are only being cleared.
        if sys._getframe().f_back is None:
            gate.close()


def _leave_drivers_to_the_parent() -> None:
    """A driver would wait at a child's exit for the work that it inherits, which no thread is left to do.

    So once the interpreter has ended, the child flushes C's files and skips the exit handlers that it inherited.
    """
    if gate.waits:
        gate.waits.clear()
        _libc.on_exit(_libc._exit, None)
        _libc["__cxa_atexit"](_libc.fflush, None, None)


# Opened here, since glibc aborts a child that opens a library if a driver's thread was opening one at the fork.
_libc = ctypes.CDLL(None)
gate = _Gate()
atexit.register(id, _AfterTheHooks())
os.register_at_fork(after_in_child=_leave_drivers_to_the_parent)
