import re
import shutil
import subprocess

import pytest


def can_build_an_opencl_program(folder):
    command = ["cc", "-xc", "-", "-o", folder / "program", "-l:libOpenCL.so.1"]
    source = b"#include <CL/cl.h>\nint main(void) {}"
    return shutil.which("cc") and subprocess.run(command, input=source, check=False).returncode == 0


def test_the_latency_benchmark_measures_calls_and_counts_compiles(python, tmp_path):
    if not can_build_an_opencl_program(tmp_path):
        pytest.skip("it needs a C compiler and OpenCL's headers")
    finished = python("-m", "bench.latency", "calls/relu", "shapes/softmax", "--scales", 0.004)
    assert finished.returncode == 0, finished.stderr
    _, calls, shapes = finished.stdout.splitlines()
    execute, above, *creations = map(float, re.findall(r" (-?[\d.]+) (?:us|ms|above)", calls))
    assert execute > above and len(creations) == 3 and min(execute, *creations) > 0
    assert re.search(r"1 to 2 rows: [1-9] compiles", shapes)
