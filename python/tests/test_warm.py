import re
from dataclasses import replace

import pytest

from anydnn._command.replay.log import read_log
from anydnn._command.warm.cache import writable_cache
from anydnn._command.warm.order import in_order

ELTWISE = "onednn_verbose,v1,primitive,{},gpu,eltwise,ocl:map,forward_inference,data:f32::blocked:a::f0,,alg:eltwise_{},{},0.5"
# The command, with workers that need no device. Each does what the name of a line's algorithm says.
WITH_FAKE_WORKERS = """
import os, signal, sys, time
from anydnn._command import main

class Fake:
    def __init__(self, engine_index):
        try:
            os.mkdir(os.environ.get("ONLY_CONTEXT") or f"{os.environ['ANYDNN_CACHE_DIR']}/{os.getpid()}")
        except FileExistsError:
            raise OSError("the device is full") from None

    def max_workers(self):
        return 2

    def compile(self, problem):
        if problem.algorithm == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if problem.algorithm == "interrupt":
            os.killpg(0, signal.SIGINT)
            time.sleep(600)
        return ""

os.setsid()
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.modules["anydnn._command.warm"].Compiler = Fake
main()
"""


def log_of(*algorithms):
    return "\n".join(ELTWISE.format("exec", each, size) for size, each in enumerate(algorithms, 1))


def kernels(folder):
    return {path.name for path in folder.iterdir()}


@pytest.fixture(scope="module")
def program(python, tmp_path_factory):
    """Its log, and the kernels that it asked for."""
    folder = tmp_path_factory.mktemp("kernels")
    finished = python("python/tests/logged_program.py", ONEDNN_VERBOSE=1, ANYDNN_DUMP=folder)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout, kernels(folder)


@pytest.fixture
def faked(python, tmp_path):
    def warm(log, jobs, **settings):
        return python(
            "-c", WITH_FAKE_WORKERS, "warm", "-", "--jobs", jobs, stdin=log, ANYDNN_CACHE_DIR=tmp_path, **settings
        )

    return warm


def test_it_builds_the_very_kernels_of_the_program(python, program, tmp_path):
    log, wanted = program
    finished = python("-m", "anydnn", "warm", "-", "--jobs", 2, stdin=log, ANYDNN_DUMP=tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert kernels(tmp_path) == wanted


def test_a_replay_logs_what_the_program_did(python, program):
    finished = python("-m", "anydnn", "replay", "-", stdin=program[0], ONEDNN_VERBOSE=1)
    assert finished.returncode == 0, finished.stderr
    given, again = (read_log(log.splitlines()).problems for log in (program[0], finished.stdout))
    assert set(again) == {replace(each, engine=each.transfer or "gpu") for each in given}
    for word in ("runtime_dims_masks", "runtime-dim-mask", "unaligned", "scales", "op", "scalar", "in_place"):
        assert any(problem.words(word) for problem in given), word
    assert re.search(r"GFLOP/s .* partition Gather\+.*SoftMax", finished.stdout)


def test_after_it_a_program_compiles_nothing(python, tmp_path):
    # The second was made and never run, which compiles it all the same.
    log = "\n".join([ELTWISE.format("exec", "relu", 8), ELTWISE.format("create:cache_miss", "abs", 8)])
    settings = {"ANYDNN_CACHE_DIR": tmp_path / "new", "ANYDNN_LOG": "info"}
    finished = python("-m", "anydnn", "warm", "-", stdin=log, **settings)
    assert re.match(rf"Warmed 2 of 2 problems .*\n[1-9]\d* new kernels in {tmp_path}/new\n", finished.stdout)
    source = "e, d = Engine(), Desc([8], 'f32'); [primitives.eltwise(e, f, d, d).compile() for f in ('relu', 'abs')]"
    errors = python("-c", f"from anydnn import *; {source}", **settings).stderr
    assert (errors.count("] loaded map-"), errors.count("] compiled ")) == (2, 0), errors


def test_a_crash_costs_only_its_problem(faked):
    finished = faked(log_of("relu", "crash", "crash", "abs", "exp"), 1)
    assert (finished.returncode, finished.stdout[:22]) == (1, "Warmed 3 of 5 problems")
    assert finished.stderr.splitlines() == [f"line {number}: its worker crashed: Killed" for number in (2, 3)]


def test_the_devices_memory_limits_the_workers(faked, tmp_path):
    assert faked(log_of(*["relu"] * 200), 16).stdout.startswith("Warmed 200 of 200")
    assert 1 <= len(kernels(tmp_path)) <= 2


def test_the_workers_that_get_a_context_do_all(faked, tmp_path):
    finished = faked(log_of(*["relu"] * 200), 4, ONLY_CONTEXT=tmp_path / "taken")
    assert re.match(r"Warmed 200 of 200 .* with 1 worker\n", finished.stdout), finished.stderr
    finished = faked(log_of("relu", "abs"), 4, ONLY_CONTEXT=tmp_path / "taken")
    assert (finished.returncode, finished.stderr) == (1, "error: the device is full\n")


def test_ctrl_c_ends_every_worker(faked):
    # A worker that lived on would keep the output open.
    finished = faked(log_of("interrupt", "relu"), 2)
    assert (finished.returncode, finished.stderr) == (130, "Interrupted: 0 new kernels are kept\n")


@pytest.mark.parametrize(
    "name, value, cause",
    [
        ("ANYDNN_CACHE_DIR", "", "ANYDNN_CACHE_DIR is empty"),
        ("ANYDNN_CACHE_MB", "0", "ANYDNN_CACHE_MB is 0"),
        ("ANYDNN_CACHE_DIR", f"{__file__}/below", "below cannot be written"),
    ],
)
def test_a_cache_that_cannot_be_filled_is_refused(monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)
    with pytest.raises((OSError, ValueError), match=cause):
        writable_cache()


def test_slow_kernels_go_first_and_likely_repeats_last_among_their_like():
    matmul = "onednn_verbose,v1,primitive,exec,gpu,matmul,ocl:tiled,undef,,,,{0}x8:8x8,0.5"
    log = read_log([*log_of("relu", "relu", "abs").splitlines(), matmul.format(4), matmul.format(5)])
    assert [problem.shape for problem in in_order(log.problems)] == ["4x8:8x8", "5x8:8x8", "1", "3", "2"]
