import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from anydnn import Error
from anydnn._command.check import bounded, check, sequences, table, trial
from anydnn._command.check.bounded import Bounded

EMULATOR = Path(__file__).parents[2] / "target/release/libanydnn_emulator.so"


def verdicts(output):
    return {name: verdict for verdict, name in re.findall(r"^(ok|WRONG|ERROR|skipped) +(.+?)  ", output, re.MULTILINE)}


def test_a_device_passes_and_the_report_says_what_ran_where(python, stream):
    # On a CPU, all of them take a minute.
    some = "f16 by u4|sparse|backward data|causal|lstm|4 GiB|large gemm s8"
    only = some if stream.engine.kernel_tier == "portable" else ""
    finished = python("-m", "anydnn", "check", "--only", only, ONEDNN_VERBOSE="none")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "is passed over" not in finished.stdout
    found = verdicts(finished.stdout)
    assert list(found) == [name for name in [*table.SMALL, *table.TIMED] if re.search(only, name)]
    assert {verdict for name, verdict in found.items() if not re.search("4 GiB|f64", name)} == {"ok"}
    for fact in (stream.engine.device_name, stream.engine.driver_version, "ONEDNN_VERBOSE=none", "compute_units: "):
        assert fact in finished.stdout
    assert finished.stdout.count(f"Kernel tier: {stream.engine.kernel_tier}\n") == 1
    assert re.search(r"attention f16 causal +0\.\d\d  \S*attention:", finished.stdout)
    assert re.search(r"large gemm s8 .* GFLOP/s, \d+% of the device's [\d,.]+ \(multiply\)", finished.stdout)


def test_a_wrong_kernel_fails_its_check_and_the_others_still_run(python):
    if not EMULATOR.exists() or "CLANG" not in os.environ:
        pytest.skip("it needs the emulator, which `scripts/test emulator` builds")
    settings = {"OCL_ICD_VENDORS": EMULATOR, "ANYDNN_EMULATOR": "ampere:2", "ANYDNN_CACHE_DIR": ""}
    command = ("-m", "anydnn", "check", "--only", "gemm f16 batch|f32 to fp8")
    finished = python(*command, **settings, ANYDNN_EMULATOR_MUTATION="ldmatrix_swizzle")
    assert finished.returncode == 1, finished.stdout + finished.stderr
    assert verdicts(finished.stdout) == {"gemm f16 batch, post-ops": "WRONG", "map f32 to fp8": "ok"}
    assert re.search(r"mma:.* elements are wrong: dst\[\d+, \d+, \d+\] is ", finished.stdout)
    assert finished.stdout.endswith("Failed: gemm f16 batch, post-ops\n")


TROUBLED_WORKER = """
import os, sys, time
from anydnn import Engine
from anydnn._command.check import worker
def hang(trial):
    worker.signal.alarm(1)
    time.sleep(60)
worker.SMALL.update({
    "gemm f32 NN": lambda trial: (print("last words", end="", flush=True), os.kill(os.getpid(), 9)),
    "gemm f32 TT": lambda trial: Engine("gpu", 1000),
    "gemm f16 NN": hang,
    "gemm f16 TN": lambda trial: print("fast is passed over for a slower kernel", file=sys.stderr),
})
worker.main(*sys.argv[1:])
"""


def test_a_crash_an_error_and_a_hang_each_cost_one_check(monkeypatch, capsys):
    monkeypatch.setattr(sys.modules[check.__module__], "_WORKER", [sys.executable, "-c", TROUBLED_WORKER])
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    assert not check(0, "^gemm f(32|16) [NT]")
    output = capsys.readouterr().out
    assert list(verdicts(output).values()) == ["ERROR", "ERROR", "ERROR", "ok"]
    for words in ("its process died: Killed", "last words", "1000", "did not end in time", "over in: gemm f16 TN"):
        assert words in output


@pytest.mark.parametrize(
    ("engine", "only", "cause"),
    [(0, "nothing", "no check's name"), (0, "(", "not a regular expression"), (99, "", "99")],
)
def test_a_bad_option_gives_its_cause(engine, only, cause):
    with pytest.raises((Error, ValueError), match=cause):
        check(engine, only)


class Unrun(trial.Trial):
    """Has only the references, and builds no kernel."""

    def __init__(self, stream):
        super().__init__(stream)
        self.wanted = {}

    def run(self, primitive, **arguments):
        pass

    def execute(self, execution):
        pass

    def expect(self, name, want):
        self.wanted[name] = want.rounded(self[name].dtype)


@pytest.mark.parametrize("name", table.SMALL)
def test_a_bound_is_small_beside_the_results(stream, monkeypatch, name):
    monkeypatch.setattr(trial.Tensor, "write_bytes", lambda *_: None)
    monkeypatch.setattr("anydnn.graph.Partition.compile", lambda _: None)
    monkeypatch.setattr(sequences.Attention, "bind", lambda *_: None)
    unrun = Unrun(stream)
    try:
        table.SMALL[name](unrun)
    except trial.Skipped as reason:
        pytest.skip(str(reason))
    assert unrun.wanted
    for tensor, want in unrun.wanted.items():
        # fp8 itself rounds by a sixteenth.
        share = 1 / 16 if unrun[tensor].dtype == "f8_e4m3" else 1 / 30
        assert np.median(want.error) <= share * np.sqrt(np.mean(want.value**2)), tensor


def operands(stream, k, dtype):
    source = trial.Trial(stream)
    return source.input("src", (100, k), dtype), source.input("weights", (k, 100), dtype)


@pytest.mark.parametrize(("k", "dtype"), [(328, "bf16"), (1544, "bf16"), (4096, "f32")])
def test_one_lost_term_is_wrong(stream, k, dtype):
    src, weights = operands(stream, k, dtype)
    want = bounded.matmul(src, weights).rounded(dtype)
    assert trial.compare("dst", src.value.astype(np.float32) @ weights.value.astype(np.float32), want) <= 1
    with pytest.raises(trial.WrongResult):
        trial.compare("dst", src.value[:, 1:] @ weights.value[1:], want)


def test_f32_with_the_precision_of_tf32_is_wrong(stream):
    src, weights = operands(stream, 97, "f32")
    narrow = (each.value.astype(np.float16).astype(np.float64) for each in (src, weights))
    with pytest.raises(trial.WrongResult):
        trial.compare("dst", np.matmul(*narrow), bounded.matmul(src, weights).rounded("f32"))


def test_every_repeat_of_a_period_is_compared():
    want = Bounded.exact(np.arange(6).reshape(2, 3))
    got = np.tile(want.value, (3, 3))[:5, :7]
    assert trial.compare("dst", got, want) == 0
    got[4, 6] = np.nan
    with pytest.raises(trial.WrongResult, match=r"1 of 35 elements are wrong: dst\[4, 6\] is nan, not 0"):
        trial.compare("dst", got, want)
