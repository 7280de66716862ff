"""Times a row's sides together, and checks that they agree."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from ..children import described
from ..timing import microseconds
from . import ours
from .models import Array, Texts
from .report import Figures
from .rows import Decode, Experts, Prefill, TimedRow
from .work import Work

# Long enough for a GPU to meet its power limit, as it does in a server.
ROUND_SECONDS = 0.1
# Of `relative_errors`. Each side rounds to bf16 at other places, and a whole model adds those up over its layers.
LAYER_TOLERANCE, MODEL_TOLERANCE = 2**-5, 2**-4
# Random weights lose far more to quantization than trained ones. Unrelated logits would give 1.4.
QUANTIZED_TOLERANCES = {"fp8": 0.5, "int4": 1.0}


def has_pytorch_peer(row: TimedRow) -> bool:
    return not isinstance(row, Decode) or row.weights == "bf16"


def our_work(row: TimedRow) -> Work:
    match row:
        case Decode():
            return ours.decode(row.model, row.prompts, row.weights)
        case Prefill():
            return ours.prefill(row.model, row.prompt)
        case Experts():
            return ours.experts(row.model, row.tokens)


def peer_works(row: TimedRow, variants: list[bool], texts: Texts | None = None) -> Iterator[Work]:
    from . import peer

    match row:
        case Decode():
            return peer.decode(row.model, texts or row.prompts, variants)
        case Prefill():
            return peer.prefill(row.model, row.prompt, variants)
        case Experts():
            return peer.experts(row.model, row.tokens, variants)


def relative_errors(got: Array, wanted: Array) -> Array:
    """For each token, the difference's length over the wanted vector's."""
    return np.ravel(np.linalg.norm(got.reshape(wanted.shape) - wanted, axis=-1) / np.linalg.norm(wanted, axis=-1))


@cache
def copy_gb_per_s(size: int, with_peer: bool) -> float:
    """Of the bytes read and written, by the faster side."""
    runners = [ours.copy(size)]
    if with_peer:
        from . import peer

        runners.append(peer.copy(size))
    return 2 * size / min(microseconds(*runners)) / 1e3


def _peers(row: TimedRow, with_peer: bool, texts: Texts | None) -> Iterator[tuple[str, Work]]:
    if isinstance(row, Decode) and not has_pytorch_peer(row):
        yield "ours_in_bf16_us", ours.unquantized_decode(row.model, texts or row.prompts)
    elif with_peer:
        yield from zip(["graph_us", "compiled_us"], peer_works(row, [False, True], texts), strict=True)


def measure(row: TimedRow, figures: Figures, with_peer: bool, copy_bytes: int) -> None:
    """A side that fails leaves the other's times."""
    works: dict[str, Work] = {}
    try:
        works["ours_us"] = our_work(row)
    except Exception as error:  # noqa: BLE001
        figures.failure = described(error)
    try:
        works.update(_peers(row, with_peer, works["ours_us"].texts if works else None))
    except Exception as error:  # noqa: BLE001
        figures.failure = f"{figures.failure} In the peer, {described(error)}".strip()

    runners = [work.runner for work in works.values()]
    times = microseconds(*runners, round_seconds=0 if isinstance(row, Decode) else ROUND_SECONDS)
    for name, time in zip(works, times, strict=True):
        setattr(figures, name, time)
    figures.remark = "; ".join(dict.fromkeys(work.remark for work in works.values() if work.remark))
    if isinstance(row, Decode):
        figures.gb_per_s = row.bytes_read / figures.ours_us / 1e3
        figures.copy_gb_per_s = copy_gb_per_s(copy_bytes, with_peer)
    if "ours_us" in works:
        _check(row, figures, *(work.result for work in works.values()))


def _tolerance(row: TimedRow) -> float:
    if isinstance(row, Experts):
        return LAYER_TOLERANCE
    return QUANTIZED_TOLERANCES.get(row.weights if isinstance(row, Decode) else "bf16", MODEL_TOLERANCE)


def _check(row: TimedRow, figures: Figures, got: Array, *peers: Array) -> None:
    if not np.isfinite(got).all():
        figures.failure = figures.failure or "the result is not finite"
    elif peers:
        errors = np.array([relative_errors(got, wanted) for wanted in peers])
        figures.error = float(errors.max())
        if errors.shape[1] > 1:
            figures.remark = "; ".join(filter(None, [figures.remark, _spread(errors)]))
        if not figures.error <= (tolerance := _tolerance(row)):
            figures.failure = figures.failure or f"differs from the peer by more than {tolerance:g}"


def _spread(errors: Array) -> str:
    """Of each peer's errors. Rounding gives all tokens about the same, so an outlier points to a fault."""
    each = (f"{np.median(row):.3f} at the median and {row.max():.3f} at token {row.argmax()}" for row in errors)
    return f"the peers' errors are {', then '.join(each)}"
