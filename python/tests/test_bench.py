import math

import pytest

from bench import report
from bench.draws.problems import drawn
from bench.draws.summary import Timed, summary
from bench.report import Result

RESULTS = [
    Result("matmul", "large", "fast", "tiled", ours_us=10, peer_us=80, error=0),
    Result("matmul", "large", "slow", "tiled", ours_us=40, peer_us=20, error=0),
    Result("matmul", "large", "too short to judge", "tiled", ours_us=90, peer_us=9, error=0),
    Result("matmul", "large", "wrong", "tiled", ours_us=1, peer_us=100, error=math.inf, failure="differs"),
]


def test_a_groups_figure_leaves_out_short_and_failed_rows():
    words = " ".join(report.summary("matmul/large", RESULTS).split())
    assert words == "matmul/large 2/4 judged mean 2.00 worst 0.50 (slow) 1 FAILED"


def test_results_come_back_from_their_file(tmp_path):
    report.write(path := tmp_path / "results.tsv", "a card", RESULTS)
    machine, results = report.read(path)
    assert machine == "a card"
    assert list(map(report.row, results)) == list(map(report.row, RESULTS))
    path.write_text("suite\tgroup\n")
    with pytest.raises(ValueError, match="not a file of results"):
        report.read(path)


# In parts, since one process compiles one kernel at a time on NVIDIA's driver.
PARTS = ["matmul-bf16/", "matmul-(?!bf16/)", "conv-backward", "conv-(?!backward)", ".*bandwidth/", "resnet50/"]


@pytest.mark.pytorch
@pytest.mark.parametrize("rows", [*PARTS, f"(?!{'|'.join(PARTS)})"])
def test_every_suite_agrees_with_its_peer_at_tiny_sizes(python, rows):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    finished = python("-m", "bench", f"^{rows}", "--tiny", "--skip-peer", "--timeout", 600)
    assert finished.returncode == 0, finished.stdout + finished.stderr


def test_the_draws_summary_counts_the_near_and_the_cliffs():
    rows = [Timed(number, "a draw", "map", 10 * times, 10) for number, times in enumerate([1, 3, 8, 13.5])]
    _, worst, *_, verdict = summary(rows).splitlines()
    assert worst.split()[:2] == ["3", "13.50"]
    assert verdict.startswith("Of 4 draws, 50.0% come within 3 times their floor, and 1 are beyond 8 times.")


def test_the_draws_are_of_model_size_and_of_every_primitive():
    problems = [drawn(number, seed=0, tiny=False) for number in range(300)]
    assert len({problem.name.split()[0] for problem in problems}) == 20
    assert min(problem.elements for problem in problems) >= 1 << 22
    assert drawn(7, seed=0, tiny=False).name == problems[7].name != drawn(7, seed=1, tiny=False).name


@pytest.mark.pytorch
def test_a_draw_of_each_primitive_runs_at_a_tiny_size(python):
    pytest.importorskip("torch")
    finished = python("-m", "bench.draws", "--tiny", "--count", 20)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "Of 20 draws" in finished.stdout


FAULTY_ROWS = """
import argparse, os, signal, time
from bench import worker
from bench.case import Case
from bench.report import Result
from anydnn import Error, lib

def lose_the_device():
    raise Error("lost", lib.dnnl_runtime_error)

FAULTS = {
    "raises": lambda: 1 / 0,
    "dies": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "loses": lose_the_device,
    "hangs": lambda: time.sleep(600),
    "works": lambda: None,
}

class Faulty(Case):
    def build(self, setup): pass
    def measure(self, setup, result): FAULTS[self.name]()

rows = [(Faulty(group="", name=name), Result("", "", name)) for name in FAULTS]
options = argparse.Namespace(timeout=20, time_peer=False, implementation="", layers=False, tiny=True)
for result in worker.run(rows, options):
    if isinstance(result, Result):
        print(result.name, result.failure)
"""


TIERED_ROWS = """
import argparse
from bench import worker
from bench.case import Case
from bench.report import Result

class Tiered(Case):
    def build(self, setup): pass
    def measure(self, setup, result): result.implementation = setup.stream.engine.kernel_tier

rows = [(Tiered(group="", name="", tier=tier), Result("", "", "")) for tier in ["", "general", ""]]
options = argparse.Namespace(timeout=60, time_peer=False, implementation="", layers=False, tiny=True)
print(*(result.implementation for result in worker.run(rows, options) if isinstance(result, Result)))
"""


@pytest.mark.pytorch
def test_a_rows_tier_holds_for_that_row_alone(python, stream):
    pytest.importorskip("torch")
    finished = python("-c", TIERED_ROWS)
    assert finished.stdout.split() == [stream.engine.kernel_tier, "general", stream.engine.kernel_tier], finished.stderr


@pytest.mark.pytorch
def test_a_faulty_row_does_not_stop_the_others(python):
    pytest.importorskip("torch")
    finished = python("-c", FAULTY_ROWS)
    assert finished.stdout.splitlines() == [
        "raises ZeroDivisionError: division by zero",
        "dies the process died with status -9",
        "loses Error: lost",
        "hangs no progress in 20 s",
        "works ",
    ], finished.stderr
