"""Builds and measures the cases, in a child process that ends if one of them loses the device."""

import gc
import itertools
import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection

import torch

from anydnn import Engine, Error, Stream, lib

from .case import Case, Setup
from .children import described, in_children
from .report import Result
from .timing import ROTATION_BYTES, TINY_ROTATION_BYTES

# PyTorch keeps the memory that it frees, and OpenCL cannot have it meanwhile.
MAX_PEER_CACHE_BYTES = 8 << 30

Row = tuple[Case, Result]


def run(rows: Sequence[Row], options: Namespace) -> Iterator[str | Result]:
    """Yields a description of the machine, then each row's result."""
    # A process reads `ANYDNN_TIER` once.
    for _, of_tier in itertools.groupby(rows, lambda row: row[0].tier):
        yield from in_children(list(of_tier), partial(_work, options), options.timeout)


def _work(options: Namespace, rows: list[Row], sender: Connection) -> None:
    if tier := rows[0][0].tier:
        os.environ.setdefault("ANYDNN_TIER", tier)
    gc.freeze()  # A collection of PyTorch's imports would take longer than a round.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = options.time_peer
    stream = Stream(Engine())
    rotation_bytes = TINY_ROTATION_BYTES if options.tiny else ROTATION_BYTES
    setup = Setup(stream, device, options.time_peer, options.implementation, options.layers, rotation_bytes)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        # From the end, where the one long build is: the whole network's.
        builds = [pool.submit(case.build, setup) for case, _ in reversed(rows)][::-1]
        peer = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
        torch.zeros(1, device=device)  # CUDA starts while the kernels build.
        for build in builds:
            build.exception()
            sender.send(None)
    sender.send(
        f"{stream.engine.device_name}, beside PyTorch {torch.__version__}"
        f" (cuDNN {torch.backends.cudnn.version()}) on {peer}"
    )

    for (case, result), build in zip(rows, builds, strict=True):
        device_lost = False
        try:
            build.result()
            case.measure(setup, result)
        except Exception as error:  # noqa: BLE001
            result.failure = described(error)
            device_lost = not build.exception() and _may_have_lost_device(error)
        sender.send(result)
        if device_lost:
            os._exit(0)
        if device == "cuda" and torch.cuda.memory_reserved() > MAX_PEER_CACHE_BYTES:
            torch.cuda.empty_cache()


def _may_have_lost_device(error: Exception) -> bool:
    """A kernel that faults corrupts its context for the life of the process."""
    if isinstance(error, Error):
        return error.status in (lib.dnnl_runtime_error, lib.dnnl_out_of_memory)
    return isinstance(error, torch.AcceleratorError)
