"""Runs a seeded case once for each of its candidates. It starts in the build folder of `primitives`."""

import argparse
import os
import random
import re
import sys

from .names import Candidate, sample
from .run import Run, require_emulator, skip

_OTHER_DEVICE = re.compile(r"it needs the tier|the device is (not )?a GPU")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m forced", description=__doc__)
    parser.add_argument("kernels", help="whose candidates are forced, with commas between")
    parser.add_argument("--offers", action="append", default=[], metavar="REGEX", help="some candidate must match")
    parser.add_argument("--or-skip", action="store_true", help="skip where --offers is not met, rather than fail")
    parser.add_argument("--emulated", action="store_true", help="skip unless the emulator is selected")
    parser.add_argument("--tiles", action="store_true", help="take each tile too, not just each variant")
    parser.add_argument("--all", action="store_true", help="take every candidate")
    parser.add_argument("--shard", default="1/1", metavar="I/N", help="every Nth of those, from the Ith")
    parser.add_argument("options", nargs="+", help="after --, the options of `primitives` that name one case")
    return parser.parse_args()


def passes(run: Run, forced: str = "") -> bool:
    if fault := run.fault(forced):
        print(f"FAILED {run.command}", f"    {fault}", *run.output, sep="\n", flush=True)
    return not fault


def offered_by(kernels: list[str], cheapest: Run) -> list[Candidate]:
    names = sorted({it.name for it in cheapest.lines if it.verdict != "declined"})
    offered = [it for it in map(Candidate.parse, names) if it.kernel in kernels]
    missing = sorted(set(kernels) - {it.kernel for it in offered})
    for kernel in missing:
        reasons = [it.reason for it in cheapest.lines if it.name == kernel]
        if not reasons or not _OTHER_DEVICE.match(reasons[0]):
            sys.exit(f"{kernel} offers nothing to {cheapest.command}: {reasons}")
        if not offered:
            skip(f"{kernel} is not for this device, since {reasons[0]}")
    return offered


def main() -> None:
    arguments = parse_arguments()
    if arguments.emulated:
        require_emulator()
    cheapest = Run.of(arguments.options)
    if not passes(cheapest):
        sys.exit(1)
    offered = offered_by(arguments.kernels.split(","), cheapest)

    rng = random.Random(int(os.environ.get("ANYDNN_TEST_SEED", "1")))
    taken = sample(offered, arguments.tiles, rng)
    for pattern in arguments.offers:
        if not (matching := [it for it in offered if re.search(pattern, it.name)]):
            (skip if arguments.or_skip else sys.exit)(f"no candidate on this device matches {pattern}")
        if not set(matching) & set(taken):
            taken.append(rng.choice(matching))
    others = [it for it in rng.sample(offered, len(offered)) if it not in taken]
    taken += others if arguments.all else others[: int(os.environ.get("ANYDNN_TEST_SCALE", "1")) - 1]

    shard, shards = map(int, arguments.shard.split("/"))
    failed = 0
    for candidate in (share := taken[shard - 1 :: shards]):
        print(candidate.name, flush=True)
        failed += not passes(Run.of(arguments.options, candidate.name), candidate.name)
    tiles = len({(it.kernel, it.tile) for it in offered})
    print(f"{len(share) - failed} passed, {failed} failed, of {len(offered)} candidates with {tiles} tiles")
    sys.exit(failed > 0 or not share)


main()
