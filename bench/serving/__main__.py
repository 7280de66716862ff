"""Times whole language models on anyDNN, beside PyTorch in a CUDA graph."""

import argparse
import gc
import importlib
import itertools
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from ..caches import empty_caches
from ..children import described, in_children
from . import ours, report, warm_up
from .measure import has_pytorch_peer, measure, our_work, peer_works
from .report import Figures
from .rows import Row, TimedRow, WarmUp, all_rows

COPY_BYTES, TINY_COPY_BYTES = 1 << 30, 1 << 16


def _started(job: Callable[[], object]) -> multiprocessing.process.BaseProcess:
    def run() -> None:
        # The row meets the same failure when it is timed, and reports it.
        with suppress(Exception):
            job()
        os._exit(0)

    process = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    process.start()
    return process


def _compile_peer(row: TimedRow) -> None:
    next(peer_works(row, [True]))


def _import_pytorch() -> None:
    """Once for all the children. Nothing here may start CUDA, which a fork does not inherit."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    for module in (f"{__package__}.peer", "torch._dynamo"):
        importlib.import_module(module)


def compile_ahead(rows: list[TimedRow], with_peer: bool, timeout: float) -> None:
    """Fills both sides' disk caches from models of two layers, in a process for each row and side."""
    short = [replace(row, model=replace(row.model, layers=2)) for row in rows]  # type: ignore[arg-type]
    processes = [_started(partial(our_work, row)) for row in short]
    if with_peer:
        _import_pytorch()
        processes += [_started(partial(_compile_peer, row)) for row in short if has_pytorch_peer(row)]
    deadline = time.monotonic() + timeout
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()


def _work(options: argparse.Namespace, rows: list[tuple[Row, Figures]], sender: Connection) -> None:
    gc.freeze()  # A collection of PyTorch's imports would take longer than a round.
    machine = ours.stream().engine.device_name
    if with_peer := options.with_peer and not isinstance(rows[0][0], WarmUp):
        from . import peer

        machine += f", beside {peer.description()}"
    sender.send(machine)
    for row, figures in rows:
        try:
            if isinstance(row, WarmUp):
                warm_up.measure(row, figures)
            else:
                measure(row, figures, with_peer, TINY_COPY_BYTES if options.tiny else COPY_BYTES)
        except Exception as error:  # noqa: BLE001
            figures.failure = f"{figures.failure} {described(error)}".strip()
        sender.send(figures)
        gc.collect()  # Frees the row's memory on the device.
        if figures.failure:
            break  # It may have lost the device.
    os._exit(0)


def results(rows: dict[str, Row], options: argparse.Namespace) -> Iterator[str | Figures]:
    """A description of the machine, and each row's figures. Each model has a process of its own."""
    timed = [row for row in rows.values() if not isinstance(row, WarmUp)]
    if len(timed) + options.with_peer > 1 and not options.tiny:
        start = time.perf_counter()
        compile_ahead(timed, options.with_peer, options.timeout)
        yield f"compiled ahead in {time.perf_counter() - start:.0f} s"
    for _, names in itertools.groupby(rows, lambda name: name.partition("/")[0]):
        group = [(rows[name], Figures(name)) for name in names]
        with empty_caches() if isinstance(group[0][0], WarmUp) else nullcontext():
            yield from in_children(group, partial(_work, options), options.timeout)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.serving", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="run the rows whose names match any of these regexes")
    add("--output", type=Path, default=os.devnull, metavar="TSV", help="write each row's figures as they come")
    add("--no-peer", dest="with_peer", action="store_false", help="leave PyTorch out, and with it the check")
    add("--layers", type=int, metavar="COUNT", help="give the Llamas at most this many layers")
    add("--tiny", action="store_true", help="cap every size, to check that the rows run")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="give up on a row after this long (default: 120)")
    options = parser.parse_args()
    if options.layers is not None and options.layers < 1:
        parser.error("--layers must be at least 1")
    known = all_rows(options.layers, options.tiny)
    rows = {name: row for name, row in known.items() if any(re.search(each, name) for each in options.patterns or [""])}
    if not rows:
        raise ValueError(f"no row matches; they are {', '.join(known)}")

    start, said, has_failed = time.perf_counter(), set(), False
    with options.output.open("w", encoding="utf-8") as file:
        print(report.HEADING, flush=True)
        print(report.TSV_HEADING, file=file)
        for result in results(rows, options):
            if isinstance(result, Figures):
                has_failed |= bool(result.failure)
                print(report.printed(result), flush=True)
                print(report.tsv_line(result), file=file, flush=True)
            elif result not in said:
                said.add(result)
                print(f"# {result}", flush=True)
                print(f"# {result}", file=file, flush=True)
    print(f"# {time.perf_counter() - start:.0f} s in all")
    sys.exit(1 if has_failed else 0)


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError, ValueError, re.error) as error:
        sys.exit(f"bench.serving: {error}")
