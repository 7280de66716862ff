"""`ANYDNN_TRACE`, in processes of their own, since the setting is read once."""

import itertools
import json

import pytest

START = """
import ctypes, os, signal, time
from anydnn import *
stream = Stream(Engine())
x = Tensor(stream, Desc((64, 64), "f32"))
run = primitives.eltwise(stream.engine, "relu", x.desc, x.desc).bind(stream, src=x, dst=x)
# As in a C program that frees nothing, and waits for nothing.
import atexit; atexit._clear()
ctypes.pythonapi.Py_IncRef(ctypes.py_object(run))
for _ in range(300): run()
"""
FINISH_BEHIND_THE_LIBRARY = """
queue = ctypes.c_void_p()
lib.dnnl_ocl_interop_stream_get_command_queue(stream, queue)
ctypes.CDLL("libOpenCL.so.1").clFinish(queue)
"""


def slices(path, category):
    return [event for event in json.loads(path.read_text()) if event.get("cat") == category]


@pytest.mark.parametrize(
    "ending",
    [
        FINISH_BEHIND_THE_LIBRARY,
        "stream.wait(); os.kill(os.getpid(), signal.SIGKILL)",
        FINISH_BEHIND_THE_LIBRARY + "os.wait() if os.fork() else ctypes.CDLL(None).exit(0)",
    ],
    ids=["exit", "killed", "forked"],
)
def test_every_launch_is_there_once_though_no_stream_is_destroyed(python, tmp_path, ending):
    path = tmp_path / "trace.json"
    path.write_text("an earlier and longer trace" * 10**4)
    python("-c", START + ending, ANYDNN_TRACE=path)
    kernels = slices(path, "kernel")
    assert [(each["name"], each["args"]["shape"]) for each in kernels] == [("eltwise", "64x64")] * 300
    (build,) = slices(path, "build")
    assert build["args"]["kernel"] == kernels[0]["args"]["kernel"]
    # Both clocks are on one axis, and a stream runs one kernel at a time.
    for earlier, later in itertools.pairwise([build, *kernels]):
        assert earlier["dur"] > 0
        assert earlier["ts"] + earlier["dur"] <= later["ts"] + 1e-3


def test_compiles_are_told_from_loads_and_named_as_their_dumps(python, tmp_path):
    path = tmp_path / "trace.json"
    settings = {"ANYDNN_TRACE": path, "ANYDNN_CACHE_DIR": tmp_path / "cache", "ANYDNN_DUMP": tmp_path / "sources"}
    for how in ("compiled", "loaded"):
        finished = python("-c", START + "stream.wait()", ANYDNN_LOG="dnnl::runtime::compiling=info", **settings)
        (build,) = slices(path, "build")
        assert build["name"] == how
        assert (tmp_path / "sources" / f"{build['args']['kernel']}.cl").is_file()
        (logged,) = finished.stderr.splitlines()
        assert f"{how} {build['args']['kernel']}" in logged


def test_a_traced_stream_does_not_pass_for_a_profiling_one(python, tmp_path):
    finished = python("-c", START + "stream.take_profile()", ANYDNN_TRACE=tmp_path / "trace.json")
    assert "not an in-order one with profiling" in finished.stderr


def test_a_file_that_cannot_be_written_costs_only_a_warning(python, tmp_path):
    finished = python("-c", START + "stream.wait()", ANYDNN_TRACE=tmp_path / "absent" / "trace.json")
    assert finished.returncode == 0
    assert finished.stderr.count("trace.json cannot be written") == 1
