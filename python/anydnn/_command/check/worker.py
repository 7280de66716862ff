"""Runs checks in a process of its own, which a driver may crash. Its arguments are an engine's index and their names."""

import signal
import sys
from collections.abc import Callable
from functools import cache

from ..._engine import Engine, Stream
from ..._library import Error
from ..replay.timing import median_seconds
from . import rates
from .outcome import Outcome
from .table import SMALL, TIMED, gemm_side
from .trial import Skipped, Trial, WrongResult

SECONDS_FOR_A_CHECK = 300


def main(engine_index: str, *names: str) -> None:
    """Ends after an error, since the context may be lost."""
    stream = Stream(Engine("gpu", int(engine_index)), profiling=True)
    # Asking may run a matrix unit's trial, which a driver may crash or hang in as well.
    signal.alarm(SECONDS_FOR_A_CHECK)
    print(f"\nKernel tier: {stream.engine.kernel_tier}", flush=True)
    measured = cache(lambda: rates.measure(stream))
    for name in names:
        signal.alarm(SECONDS_FOR_A_CHECK)
        outcome = _outcome(name, Trial(stream), measured)
        # On a line of its own, whatever a driver has printed.
        print(f"\n{outcome.line()}", flush=True)
        if outcome.verdict == "ERROR":
            return


def _outcome(name: str, trial: Trial, measured: Callable[[], rates.Rates]) -> Outcome:
    try:
        if name in SMALL:
            SMALL[name](trial)
            return Outcome("ok", "", trial.worst)
        TIMED[name](trial, gemm_side(measured()))
        return Outcome("ok", _speed(trial, measured()), trial.worst)
    except WrongResult as wrong:
        return Outcome("WRONG", str(wrong))
    except Skipped as reason:
        return Outcome("skipped", str(reason))
    except Error as error:
        return Outcome("ERROR", str(error))


def _speed(trial: Trial, device: rates.Rates) -> str:
    """Against whichever of the device's rates bounds the problem."""
    assert trial.execution
    seconds = median_seconds(trial.stream, trial.execution, by_host=False)
    size = sum(tensor.desc.nbytes for tensor in trial.tensors.values())
    limits = [
        (2 * trial.multiply_adds, device.flops, "GFLOP/s", "multiply"),
        (size, device.bytes_per_second, "GB/s", "copy"),
    ]
    work, limit, unit, what = max(limits, key=lambda each: each[0] / each[1])
    rate = work / seconds
    return f"{rate / 1e9:,.1f} {unit}, {rate / limit:.0%} of the device's {limit / 1e9:,.1f} ({what}), in {seconds * 1e3:.3g} ms"


if __name__ == "__main__":
    main(*sys.argv[1:])
