"""Runs a line's primitive on made-up data, and times it."""

import ctypes
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._attributes import argument_id
from ..._desc import NUMPY_TYPES, Desc
from ..._engine import Engine, Stream
from ..._grouped import Grouped
from ..._library import check, lib
from ..._memory import Memory
from ..._primitive import Primitive
from ..._tensor import Tensor
from .kinds import make
from .log import Problem

TIMING_SECONDS = 0.02
MOST_RUNS = 20
_PATTERN_LENGTH = 4093
_GROUPED = {"src": "src_0", "wei": "weights_0", "dst": "dst_0"}
_WITH_GRADIENTS = [
    *(f"{stem}_{index}" for stem in ("src", "weights") for index in range(4)),
    *("dst_0", "dst_1", "dst_2", "bias", "scale", "shift"),
]
_ARGUMENTS = [
    *_WITH_GRADIENTS,
    *(f"diff_{name}" for name in _WITH_GRADIENTS),
    *("mean", "variance", "workspace", "scratchpad", "attr_dropout_mask", "post_op_dw_weights", "post_op_dw_bias"),
]


@dataclass(frozen=True)
class Timing:
    implementation: str
    seconds: float
    multiply_adds: int
    bytes: int


def run(stream: Stream, problem: Problem) -> Timing:
    """`stream` profiles."""
    made = make(stream.engine, problem)
    descs = _arguments(made.primitive, problem) | (made.attributes.arguments(made.primitive) if made.attributes else {})
    on_host = {"cpu2gpu": "src_0", "gpu2cpu": "dst_0"}.get(problem.transfer)
    memories = _grouped(stream, problem, descs)
    for name in descs.keys() - memories.keys():
        memories[name] = _filled(Engine("cpu") if name == on_host else stream.engine, name, descs[name])
    seconds = median_seconds(stream, made.primitive.bind(stream, **memories), by_host=bool(on_host))
    size = sum(desc.nbytes for name, desc in descs.items() if name != "scratchpad")
    return Timing(made.primitive.implementation, seconds, made.multiply_adds, size)


def _arguments(primitive: Primitive, problem: Problem) -> dict[str, Desc]:
    inputs = [f"input_{index}" for index in range(len(problem.tensors("src")))]
    post_ops = [f"post_op_{index}{end}" for index in range(problem.attributes.count("+") + 1) for end in ("", "_src_2")]
    names = {argument_id(name): name for name in [*_ARGUMENTS, *inputs, *post_ops]}.values()
    return {name: desc for name in names if (desc := primitive._desc_if_any(name))}


def _grouped(stream: Stream, problem: Problem, descs: dict[str, Desc]) -> dict[str, Memory]:
    """The arguments that are grouped. A log has no offsets, so the groups get equal shares."""
    memories: dict[str, Memory] = {}
    for tensor in (tensor for tensor in problem.tensors() if tensor.groups and tensor.label in _GROUPED):
        name, transposed = _GROUPED[tensor.label], tensor.layout.startswith("grouped:1")
        shape = descs[name].shape[:: -1 if transposed else 1]
        ends = Tensor.from_numpy(stream, np.linspace(0, shape[0], tensor.groups + 1)[1:].astype(np.int32))
        memories[name] = Grouped(_filled(stream.engine, name, Desc(shape, tensor.dtype)), ends, transposed=transposed)
    return memories


def _filled(engine: Engine, name: str, desc: Desc) -> Memory:
    """Ordinary positive values: zeros make a GPU faster than it is, and junk may hold slow subnormals."""
    memory = Memory(engine, desc)
    if not desc.nbytes:
        return memory
    values = np.random.default_rng(0).uniform(0.125, 0.875, _PATTERN_LENGTH)
    dtype = NUMPY_TYPES.get(desc.dtype, np.dtype(np.uint8))
    pattern = (values * (0 if name == "workspace" else 8 if dtype.kind in "iu" else 1)).astype(dtype).view(np.uint8)
    address = ctypes.c_void_p()
    check(lib.dnnl_memory_map_data(memory, address))
    storage = np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8)), [desc.nbytes])
    whole = desc.nbytes - desc.nbytes % pattern.size
    storage[:whole].reshape(-1, pattern.size)[:] = pattern
    storage[whole:] = pattern[: desc.nbytes - whole]
    check(lib.dnnl_memory_unmap_data(memory, address))
    return memory


def median_seconds(stream: Stream, execution: Callable[[], None], *, by_host: bool) -> float:
    """The median after one run that warms up. The device's clock does not see a copy to or from the host."""
    execution()
    stream.take_profile()
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < TIMING_SECONDS:
        start = time.perf_counter()
        execution()
        stream.wait()
        elapsed = time.perf_counter() - start
        on_device = sum(stream.take_profile())
        times.append(elapsed if by_host else on_device)
    return statistics.median(times)
