"""Times the portable tier in strict f32 beside CLBlast, on the same queue and buffers."""

import argparse
import ctypes
import re
import sys
from ctypes import byref, c_float, c_size_t, c_void_p

import numpy as np

from anydnn import Desc, Engine, Stream, Tensor, check, lib, primitives

from . import report
from .case import TOLERANCES, record_times, table
from .report import Result
from .timing import Runner

ROW_MAJOR, AS_IT_IS, TRANSPOSED = 101, 111, 112


def _buffer(tensor: Tensor) -> c_void_p:
    check(lib.dnnl_ocl_interop_memory_get_mem_object(tensor, byref(buffer := c_void_p())))
    return buffer


def _succeed(status: int) -> None:
    if status:
        raise RuntimeError(f"CLBlast failed with status {status}")


def _measure(clblast: ctypes.CDLL, stream: Stream, row: dict[str, str]) -> Result:
    m, n, k = (int(row[key]) for key in "mnk")
    random = np.random.default_rng(0)
    src, weights = (
        Tensor.from_numpy(stream, random.standard_normal(shape, np.float32), Desc(shape, "f32", tag))
        for shape, tag in (((m, k), "ab"), ((k, n), row["weights"]))
    )
    ours, peers = (Tensor(stream, Desc((m, n), "f32")) for _ in range(2))
    matmul = primitives.matmul(stream.engine, src.desc, weights.desc, None, ours.desc)

    check(lib.dnnl_ocl_interop_stream_get_command_queue(stream, byref(queue := c_void_p())))
    is_transposed = row["weights"] == "ba"
    shape = (ROW_MAJOR, AS_IT_IS, TRANSPOSED if is_transposed else AS_IT_IS, *map(c_size_t, (m, n, k)))
    # Each matrix's offset and leading dimension.
    a, b, c = ((c_size_t(0), c_size_t(length)) for length in (k, k if is_transposed else n, n))
    _succeed(clblast.CLBlastSGemmTempBufferSize(*shape, *a, *b, *c, byref(queue), byref(size := c_size_t())))
    temporary = Tensor(stream, Desc((size.value + 1,), "u8"))
    factors = (c_float(1), _buffer(src), *a, _buffer(weights), *b)
    arguments = (*shape, *factors, c_float(0), _buffer(peers), *c, byref(queue), None, _buffer(temporary))

    result = Result("clblast", row["group"], row["name"], matmul.implementation)
    record_times(
        result,
        ours_us=Runner([matmul.bind(stream, src=src, weights=weights, dst=ours)], stream.wait),
        peer_us=Runner([lambda: _succeed(clblast.CLBlastSgemmWithTempBuffer(*arguments))], stream.wait),
    )
    result.tflops = 2 * m * n * k / result.ours_us / 1e6
    wanted = peers.numpy()
    result.error = float(np.abs(ours.numpy() - wanted).max() / np.abs(wanted).max())
    if not result.error <= TOLERANCES["f32"]:
        result.failure = "differs from CLBlast"
    return result


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.clblast", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="run the rows whose names match any of these")
    pattern = re.compile("|".join(parser.parse_args().patterns))
    rows = [row for row in table("matmul") if row["group"] == "large" and pattern.search(row["name"])]
    if not rows:
        raise ValueError(f"no large row of tables/matmul.tsv matches {pattern.pattern!r}")
    clblast, stream = ctypes.CDLL("libclblast.so.1"), Stream(Engine())
    print(f"# {stream.engine.device_name}, beside CLBlast\n{report.HEADING}")
    results = []
    for row in rows:
        results.append(_measure(clblast, stream, row))
        print(report.row(results[-1]), flush=True)
    print(f"\n{report.summary('clblast/large', results)}")
    return any(result.failure for result in results)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, RuntimeError, ValueError, re.error) as error:
        sys.exit(f"bench: {error}")
