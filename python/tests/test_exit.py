"""Handles last as long as anything can use them, and the exit is clean. scripts/test runs this on two runtimes."""

import gc
import weakref

import numpy as np
import pytest

from anydnn import Attention, Stream, Tensor

START = """
import atexit, os, sys, threading, time
atexit.register(lambda: early_hook())  # Registered before the import, so it runs after any hook of anydnn's.
early_hook = lambda: None
import numpy as np
from anydnn import *
stream = Stream(Engine())
x = Tensor.from_numpy(stream, np.zeros((1024, 1024), np.float32))
add_one = primitives.eltwise(stream.engine, "linear", x.desc, x.desc, beta=1).bind(stream, src=x, dst=x)
def queue_work():
    for _ in range(50): add_one()
def save():
    queue_work()
    stream.wait()
    print(x.numpy()[-1, -1])
    queue_work()
class Saver:
    def __del__(self): save()
def in_daemon(step):
    def loop():
        while True: step(); stepped.set()
    stepped = threading.Event()
    threading.Thread(target=loop, daemon=True).start()
    stepped.wait()
"""
COMPILE = """
import itertools
lengths = itertools.count(2)
def compile_another():
    attributes = Attributes()
    for bit in f"{next(lengths):b}": attributes.then_eltwise(["tanh", "abs"][int(bit)])
    primitives.eltwise(stream.engine, "relu", x.desc, x.desc, attributes=attributes).compile()
in_daemon(compile_another)
"""
HOOK_THAT_NEEDS_A_DAEMON = """
asked = threading.Event()
(saver := threading.Thread(target=lambda: (asked.wait(), save()), daemon=True)).start()
early_hook = lambda: (asked.set(), saver.join())
"""
FORK = """
queue_work()
if (child := os.fork()) == 0:
    del x, add_one, stream
    sys.exit(0)
assert os.waitpid(child, 0)[1] == 0
print(x.numpy()[-1, -1])
"""
# glibc aborts a child that opens a library, if a driver's thread was opening one at the fork.
ABORT_AT_DLOPEN = """
parent = os.getpid()
sys.addaudithook(lambda event, _: event == "ctypes.dlopen" and os.getpid() != parent and os.abort())
"""
FORKS_BESIDE_A_DAEMON = """
in_daemon(lambda: (queue_work(), Tensor(Stream(stream.engine), x.desc).to(x.desc), stream.wait()))
for status in range(10):
    if (child := os.fork()) == 0:
        print(status, end="")
        sys.exit(status)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == status
"""
ENDINGS = {
    "work in flight": ("queue_work()", ""),
    "a hook": ("atexit.register(save)", "50.0\n"),
    "a hook older than the import": ("early_hook = save", "50.0\n"),
    "a hook that needs a daemon": (HOOK_THAT_NEEDS_A_DAEMON, "50.0\n"),
    "a finalizer": ("saver = Saver()", "50.0\n"),
    "a finalizer in a cycle": ("saver = Saver(); saver.cycle = saver", "50.0\n"),
    "a daemon that launches": ("in_daemon(lambda: (queue_work(), stream.wait()))", ""),
    "a daemon that makes and frees": ("in_daemon(lambda: Tensor(Stream(stream.engine), x.desc).to(x.desc))", ""),
    "a daemon that compiles": (COMPILE, ""),
    "a forked child": (FORK, "50.0\n"),
    "a forked child that can open no library": (ABORT_AT_DLOPEN + FORK, "50.0\n"),
    "forks beside a daemon": (FORKS_BESIDE_A_DAEMON, "0123456789"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_exit_is_clean(python, ending):
    code, printed = ENDINGS[ending]
    cache = {"ANYDNN_CACHE_DIR": "", "POCL_KERNEL_CACHE": 0} if code is COMPILE else {}
    finished = python("-Wignore::DeprecationWarning", "-c", START + code, ANYDNN_LOG="error", **cache)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, printed, "")


def test_a_finalizer_in_a_cycle_still_has_its_handles(stream):
    class Saver:
        def __del__(self):
            saved.append(self.tensor.numpy())

    saved, saver = [], Saver()
    saver.cycle, saver.tensor = saver, Tensor.from_numpy(Stream(stream.engine), np.arange(3, dtype=np.float32))
    life = weakref.ref(saver.tensor._life)
    del saver
    gc.collect()
    np.testing.assert_array_equal(saved, [[0, 1, 2]])
    assert life() is None


def test_a_compiled_partition_is_freed(stream):
    partition = weakref.ref(Attention(stream.engine, (1, 1, 16), (1, 9, 16), "f32", causal=True)._forward.partition)
    assert partition() is None
