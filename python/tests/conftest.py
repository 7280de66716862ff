import os
import subprocess
import sys
from pathlib import Path

import pytest

import anydnn

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def stream():
    return anydnn.Stream(anydnn.Engine())


@pytest.fixture(scope="session")
def python():
    """Runs another interpreter in the checkout, as a user would."""

    def run(*arguments):
        path = os.pathsep.join(filter(None, [str(CHECKOUT / "python"), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": path}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True, check=False)

    return run
