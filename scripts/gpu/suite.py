"""One run of the bundle's tests and the Python tests."""

import math
import re
import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from . import bundle, driver, registers, schedule
from .report import Report
from .test import Result, Test

CHECKOUT = Path(__file__).parents[2]


def run(work: Path, gpu_driver: str, only: re.Pattern[str], jobs: int, seconds: float, log: Path) -> bool:
    settings = {
        **driver.environment(gpu_driver, work / "lib", work / "vendors"),
        "ANYDNN_LIBRARY": str(work / "lib" / "libdnnl.so.3"),
        "ANYDNN_CACHE_DIR": str(work / "kernels"),
        "ANYDNN_CACHE_MB": "4096",
        # NVIDIA's driver makes one context at a time, and three times as fast with one channel as with its eight.
        "CUDA_DEVICE_MAX_CONNECTIONS": "1",
        "CUDA_CACHE_PATH": str(work / "nvidia"),
    }
    (work / "env.sh").write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items()))
    junit = work / "python.xml"
    tests = [*_python_tests(only, junit, jobs), *(test for test in bundle.tests_in(work) if only.search(test.name))]
    if not tests:
        raise ValueError(f"no test's name matches {only.pattern}")
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: interrupted.set())
    with log.open("w", errors="replace") as file:
        report = Report(file)
        report.say(f"{driver.describe_first_engine(settings)}, through {gpu_driver}, on {jobs} cores")
        for result in schedule.results(
            tests, work, settings, jobs, lambda: interrupted.is_set() or report.seconds > seconds
        ):
            for each in _pytest_results(result, junit) if result.name == "python" else [result]:
                report.add(each)
        if not interrupted.is_set():
            report.add(registers.check(work / "kernels"))
        return report.finish()


def _python_tests(only: re.Pattern[str], junit: Path, jobs: int) -> Iterator[Test]:
    files = [file for file in sorted(CHECKOUT.glob("python/tests/test_*.py")) if only.search(f"python.{file.stem}")]
    if not files:
        return
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", f"--junitxml={junit}"]
    if find_spec("xdist"):
        command += ["-n", str(max(jobs // 2, 1)), "--dist", "worksteal"]
    yield Test(
        "python",
        [*command, *map(str, files)],
        folder=str(CHECKOUT),
        # The cores are all taken, and xdist needs the same order of tests in each process.
        environment={"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"},
        stop_signal=signal.SIGINT,
        cost=math.inf,
        skipped_because="" if find_spec("pytest") else f"{sys.executable} has no pytest",
    )


def _pytest_results(whole: Result, junit: Path) -> list[Result]:
    """Each of pytest's tests, and its own failure if none of theirs explains it."""
    results = []
    for case in ElementTree.parse(junit).iter("testcase") if junit.exists() else []:
        name = f"python.{case.get('classname', '').rpartition('.')[2]}.{case.get('name')}"
        result = Result(name, "passed", seconds=float(case.get("time", 0)))
        for ending in case:
            if ending.tag in ("skipped", "failure", "error"):
                result.verdict = "skipped" if ending.tag == "skipped" else "failed"
                result.reason, result.output = ending.get("message", "").partition("\n")[0][:200], ending.text or ""
        results.append(result)
    is_explained = whole.reason == "its exit status is 1" and any(each.verdict == "failed" for each in results)
    if whole.verdict != "passed" and not is_explained:
        results.append(whole)
    return results
