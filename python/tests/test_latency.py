import re


def test_the_latency_benchmark_measures_calls_and_counts_compiles(python):
    finished = python("-m", "bench.latency", "calls/relu", "shapes/softmax", "--scales", 0.004)
    assert finished.returncode == 0, finished.stderr
    _, calls, shapes = finished.stdout.splitlines()
    execute, above, *creations = map(float, re.findall(r" (-?[\d.]+) (?:us|ms|above)", calls))
    assert execute > above and len(creations) == 3 and min(execute, *creations) > 0
    assert re.search(r"1 to 2 rows: [1-9] compiles", shapes)
