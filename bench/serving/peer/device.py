"""PyTorch's device, and its compiler."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from ...cuda_graphs import peer_runner
from ...timing import Runner
from ..models import Array


@cache
def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def is_cuda() -> bool:
    return device() == "cuda"


def description() -> str:
    return f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if is_cuda() else 'the CPU'}"


def uploaded(array: Array) -> Any:
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).to(device())


def downloaded(tensor: Any) -> Array:
    return np.array(tensor.float().cpu().numpy())


def copy(size: int) -> Runner:
    source = torch.randint(256, (size,), dtype=torch.uint8, device=device())
    return peer_runner(torch.empty_like(source).copy_, [source], rotation_bytes=0)


@cache
def maybe_compiled(function: Callable[..., Any], is_compiled: bool) -> Any:
    if not is_compiled:
        return function
    if not is_cuda():
        # Only traces it: a CPU's times are of no interest, and its C++ is slow to build.
        return torch.compile(function, fullgraph=True, dynamic=False, backend="eager")
    # Tuning is not kept, since the first run shares the GPU. A pool of compilers takes longer to start than it saves.
    options = {"autotune_local_cache": False, "compile_threads": 1}
    return torch.compile(function, fullgraph=True, dynamic=False, options=options)
