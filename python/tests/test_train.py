import json
import re
import shutil

import numpy as np
import pytest

# Lets Open MPI run in a container, on few cores, and keeps it to this machine.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_rmaps_base_oversubscribe": 1,
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": 1,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm_rsh_agent": "false",
}


def losses(finished):
    assert finished.returncode == 0, finished.stderr
    return [float(loss) for loss in re.findall(r"loss ([\d.]+)", finished.stdout)]


@pytest.fixture(scope="module")
def alone(python):
    return python("examples/train.py")


def test_training_reaches_97_percent_on_held_out_digits(alone):
    assert alone.returncode == 0, alone.stderr
    (accuracy,) = re.findall(r"held-out images: ([\d.]+)%", alone.stdout)
    assert float(accuracy) >= 97


@pytest.mark.skipif(not shutil.which("mpirun"), reason="there is no mpirun")
def test_two_ranks_follow_one_process_and_share_a_cache(python, alone, tmp_path):
    pytest.importorskip("mpi4py")

    def train(epochs):
        traces = tmp_path / f"traces-{epochs}"
        traces.mkdir()
        settings = {"ANYDNN_CACHE_DIR": tmp_path / "cache", "ANYDNN_TRACE": traces / "trace.json", **OPEN_MPI}
        finished = python("examples/train.py", "--epochs", epochs, launcher=["mpirun", "-n", "2"], **settings)
        # Only the order of the sums differs, so the curves agree to the last digit printed.
        np.testing.assert_allclose(losses(finished), losses(alone)[:epochs], rtol=0, atol=1.5e-4)
        events = [json.loads(path.read_text()) for path in traces.iterdir()]
        return [{event["name"] for event in rank if event.get("cat") == "build"} for rank in events]

    assert "compiled" in set.union(*train(epochs=2))
    assert train(epochs=0) == [{"loaded"}] * 2
