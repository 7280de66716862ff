"""Times what anyDNN costs on the host: executing, creating and starting up. Each row runs in new processes."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

import numpy as np

from anydnn import Attributes, Desc, Engine, Error, Primitive, Stream, lib, library_path, primitives
from anydnn.models.pretrained import load_model
from anydnn.models.resnet import ResNet50

from .caches import cached_kernels, empty_caches

T = TypeVar("T")

SCALES = (0.1, 1, 10)
WIDTH = 1024
WARM_PROCESSES = 3
ACTIVATIONS = ("relu", "tanh", "elu", "gelu_erf", "gelu_tanh", "swish", "logistic", "hardswish")


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def build_timer(folder: Path) -> Path:
    source, timer = Path(__file__).with_suffix(".c"), folder / "latency"
    (folder / "libdnnl.so.3").symlink_to(library_path())
    libraries = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-l:libdnnl.so.3", "-l:libOpenCL.so.1"]
    subprocess.run(
        ["cc", "-O2", f"-I{source.parents[1] / 'include'}", str(source), "-o", timer, *libraries], check=True
    )
    return timer


def calls(primitive: str, timer: Path, scale: float) -> str:
    def run() -> list[float]:
        output = subprocess.run([timer, primitive, str(scale)], check=True, stdout=subprocess.PIPE).stdout
        return [float(word) for word in output.split()]

    with empty_caches():
        cold = run()[0]
        warm, hit, ours, bare = np.median([run() for _ in range(WARM_PROCESSES)], axis=0)
    return (
        f"execute {ours:.2f} us, {ours - bare:.2f} above a bare enqueue; create {hit:.2f} us from the primitive cache,"
        f" {warm / 1e3:.2f} ms from disk, {cold / 1e3:.0f} ms from nothing"
    )


def matmul(engine: Engine, rows: Desc, attributes: Attributes | None = None) -> Primitive:
    return primitives.matmul(engine, rows, Desc((WIDTH, WIDTH), rows.dtype), None, rows, attributes=attributes)


def softmax(engine: Engine, rows: Desc) -> Primitive:
    return primitives.softmax(engine, rows, rows, axis=1)


def layer_normalization(engine: Engine, rows: Desc) -> Primitive:
    create, flags = lib.dnnl_layer_normalization_forward_primitive_desc_create, lib.dnnl_use_scale | lib.dnnl_use_shift
    return Primitive(create, engine, lib.dnnl_forward_inference, rows, rows, None, 1e-5, flags, None)


def create_each_height(describe: Callable[[Engine, Desc], Primitive], most: int) -> float:
    engine, start = Engine(), time.perf_counter()
    for rows in range(1, most + 1):
        describe(engine, Desc((rows, WIDTH), "bf16")).compile()
    return time.perf_counter() - start


def shapes(describe: Callable[[Engine, Desc], Primitive], scale: float) -> str:
    most = max(1, round(512 * scale))
    with empty_caches():
        seconds = in_new_process(create_each_height, describe, most)
        return f"1 to {most} rows: {cached_kernels()} compiles, {seconds:.2f} s in all"


def compile_on_threads(threads: int) -> float:
    engine, rows = Engine(), Desc((WIDTH, WIDTH), "bf16")
    matmul(engine, rows).compile()  # A process's first build also loads the compiler.
    described = [matmul(engine, rows, Attributes().then_eltwise(name)) for name in ACTIVATIONS]
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(Primitive.compile, described))
    return time.perf_counter() - start


def side_by_side() -> str:
    def seconds(threads: int) -> float:
        with empty_caches():
            return in_new_process(compile_on_threads, threads)

    count = len(ACTIVATIONS)
    return f"{count} matmuls: {seconds(1):.2f} s on one thread, {seconds(count):.2f} s on {count}"


def first_result(model: Path | None, batch: int) -> float:
    weights = load_model(model).weights
    images = np.ones((batch, 3, 224, 224), np.float32)
    lib.dnnl_version()  # Opens the library.
    start = time.perf_counter()
    network = ResNet50(Stream(Engine()), weights, images.shape, "bf16")
    list(network.compile())
    network.images.write(images)
    network.run()
    network.probabilities.numpy()
    return time.perf_counter() - start


def start_up(model: Path | None, scale: float) -> str:
    batch = max(1, round(128 * scale))
    with empty_caches():
        cold, warm = (in_new_process(first_result, model, batch) for _ in range(2))
        compiles = cached_kernels()
    return f"batch {batch}: first result in {cold:.2f} s from nothing ({compiles} compiles), {warm:.2f} s from disk"


def device_name() -> str:
    return Engine().device_name


def all_rows(options: argparse.Namespace, timer: Path) -> dict[str, Callable[[], str]]:
    scaled: dict[str, Callable[[float], str]] = {
        **{f"calls/{name}": partial(calls, name, timer) for name in ("relu", "softmax", "matmul", "convolution")},
        "shapes/matmul": partial(shapes, matmul),
        "shapes/softmax": partial(shapes, softmax),
        "shapes/layer-normalization": partial(shapes, layer_normalization),
        "resnet50": partial(start_up, options.model),
    }
    rows = {f"{name}/x{scale:g}": partial(row, scale) for name, row in scaled.items() for scale in options.scales}
    return {**rows, "threads": side_by_side}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.latency", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="run the rows whose names match any of these regexes")
    add("--scales", nargs="+", type=float, default=SCALES, metavar="FACTOR", help="of each size (default: 0.1 1 10)")
    add("--model", type=Path, metavar="FOLDER", help="as for scripts/demo")
    add("--timer", type=Path, metavar="PROGRAM", help="a build of latency.c (default: build it with cc)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = all_rows(options, options.timer or build_timer(Path(folder)))
        names = [name for name in rows if any(re.search(pattern, name) for pattern in options.patterns or [""])]
        if not names:
            raise ValueError(f"no row matches; they are {', '.join(rows)}")
        # Khronos's loader cuts OCL_ICD_FILENAMES short in place, so our children would lose drivers.
        print(f"# {in_new_process(device_name)}", flush=True)
        for name in names:
            print(f"{name:<32} {rows[name]()}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (Error, OSError, RuntimeError, ValueError, re.error, subprocess.CalledProcessError) as error:
        sys.exit(f"bench.latency: {error}")
