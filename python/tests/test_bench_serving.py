import csv

import numpy as np
import pytest

from bench.serving.measure import _check, relative_errors
from bench.serving.report import Figures
from bench.serving.rows import all_rows


def figures_of(python, folder, *arguments):
    finished = python("-m", "bench.serving", *arguments, "--tiny", "--output", path := folder / "serving.tsv")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    return {row["name"]: row for row in csv.DictReader(lines, delimiter="\t")}


def test_the_ratio_is_to_the_faster_peer():
    assert Figures("", ours_us=10, graph_us=30, compiled_us=20).ratio == 2
    assert Figures("", ours_us=10, graph_us=30).ratio == 3


def test_the_error_is_the_worst_tokens():
    got, wanted, figures = np.array([[300, 400], [3, 5]]), np.array([[300, 400], [3, 4]]), Figures("")
    assert relative_errors(got, wanted).tolist() == [0, 0.2]
    _check(all_rows(layers=None, tiny=True)["8b/decode-16"], figures, got, wanted)
    assert figures.error == 0.2


@pytest.mark.parametrize(("name", "published"), [("8b/decode", 8.03e9 - 128_256 * 4096), ("1b/decode", 1.236e9)])
def test_a_step_reads_the_published_count_of_weights(name, published):
    """But for an embedding that is not also the head."""
    model = all_rows(layers=None, tiny=False)[name].model
    assert model.step_bytes(weight_bytes=1, tokens=0) == pytest.approx(published, rel=1e-3)


def test_no_kernel_is_built_after_the_warm_up(python, tmp_path):
    assert figures_of(python, tmp_path, "warm-up")["warm-up"]["remark"].endswith("their steps build 0")


@pytest.mark.pytorch
def test_both_sides_agree_at_tiny_sizes(python, tmp_path):
    pytest.importorskip("torch")
    rows = figures_of(python, tmp_path, "decode-16", "experts/16")
    assert list(rows) == ["8b/decode-16", "experts/16"]
    for row in rows.values():
        assert 0 < float(row["error"]) < 2**-5
        assert " at token " in row["remark"]
        assert min(float(row[side]) for side in ("ours_us", "graph_us", "compiled_us")) > 0
