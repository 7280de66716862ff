import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import anydnn

CHECKOUT = Path(__file__).parents[2]
# The slower kernel would give the right result, and hide that a fast one does not build.
PASSED_OVER = "is passed over for a slower kernel"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.when == "call" and report.passed and PASSED_OVER in report.capstderr:
        report.outcome, report.longrepr = "failed", report.capstderr
    return report


@pytest.fixture(scope="session")
def downloaded():
    """Calls a function that loads a model. Offline, a test that needs one is skipped unless it is in the cache."""

    def load(function):
        try:
            return function()
        except OSError:
            if os.environ.get("HF_HUB_OFFLINE"):
                pytest.skip("it needs a model to be downloaded")
            raise

    return load


@pytest.fixture(scope="session")
def stream():
    return anydnn.Stream(anydnn.Engine())


@pytest.fixture
def logged(capfd):
    """Calls a function. Gives its result, and the verbose lines of what it has executed."""

    def call(function):
        anydnn.check(anydnn.lib.dnnl_set_verbose(1))
        try:
            return function(), capfd.readouterr().out
        finally:
            anydnn.lib.dnnl_set_verbose(0)

    return call


@pytest.fixture
def rng():
    return random.Random(int(os.environ.get("ANYDNN_TEST_SEED", "1")))


@pytest.fixture
def scale():
    """How many times as many cases as usual a test tries. scripts/soak sets it, and the seed."""
    return int(os.environ.get("ANYDNN_TEST_SCALE", "1"))


@pytest.fixture(scope="session")
def python():
    """Runs another interpreter in the checkout, as a user would. Keywords in capitals go to its environment."""

    def run(*arguments, launcher=(), stdin=None, cwd=CHECKOUT, **settings):
        path = os.pathsep.join(filter(None, [str(CHECKOUT / "python"), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": path, **{name: str(value) for name, value in settings.items()}}
        command = [*launcher, sys.executable, *map(str, arguments)]
        options = {"input": stdin, "capture_output": True, "text": True}
        finished = subprocess.run(command, cwd=cwd, env=environment, check=False, **options)
        assert PASSED_OVER not in finished.stderr
        return finished

    return run
