"""Checks that a kernel of attention multiplies only the blocks that a query can see, by the emulator's count."""

import argparse
import os
import re
import sys
from dataclasses import dataclass

from .run import Run, require_emulator

_LAUNCH = re.compile(r"emulator: ran attention.* with (\d+) multiply-adds")
_QUERIES = re.compile(r" src: \w+ 1x1x(\d+)x(\d+) ")
_LIMIT = re.compile(r" (causal|window|lengths)(?:=(-?\d+))?\b")


@dataclass(frozen=True)
class Counted:
    """One head, with as many keys as queries. `limits` are those of `Mask` in families/attention.hpp."""

    length: int
    depth: int
    limits: dict[str, int]
    tiles: set[tuple[int, int]]
    multiply_adds: int

    @staticmethod
    def of(kernel: str, case: int) -> "Counted":
        run = Run.of(["--primitive", "attention_blocks", "--size", "large", "--case", str(case), "--verbose"], kernel)
        text, names = "\n".join(run.output), "+".join(run.implementations)
        tiles = {(int(a), int(b)) for a, b in re.findall(rf"{kernel}:(\d+)x(\d+)", names)}
        if run.fault() or not tiles or not (queries := _QUERIES.search(text)):
            sys.exit(f"FAILED {run.command}\n    {run.fault() or f'what ran is {names}'}\n{text}")
        limits = {kind: int(limit or 0) for kind, limit in _LIMIT.findall(text)}
        return Counted(int(queries[1]), int(queries[2]), limits, tiles, sum(map(int, _LAUNCH.findall(text))))

    def visible_share(self, queries: int, keys: int) -> float:
        """Of the scores, those in blocks of this size that are not wholly hidden."""

        def is_visible(first_query: int, first_key: int) -> bool:
            end_key = min(first_key + keys, self.limits.get("lengths", self.length))
            return any(
                max(first_key, query + self.limits.get("window", -self.length))
                < min(end_key, query + self.limits.get("causal", self.length) + 1)
                for query in range(first_query, first_query + queries)
            )

        starts = [(query, key) for query in range(0, self.length, queries) for key in range(0, self.length, keys)]
        return sum(is_visible(*start) for start in starts) * queries * keys / self.length**2


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m forced.blocks", description=__doc__)
    parser.add_argument("kernel")
    parser.add_argument("cases", type=int, nargs="+", help="of attention_blocks; the first has no mask")
    parser.add_argument("--transposes", action="store_true", help="a tile's rows may be keys, as for their gradients")
    arguments = parser.parse_args()
    require_emulator()
    os.environ["ANYDNN_EMULATOR_TRACE"] = "1"
    whole, *masked = (Counted.of(arguments.kernel, case) for case in arguments.cases)
    # Either pass has at least the scores and one product with them.
    if whole.limits or whole.multiply_adds < 2 * whole.length**2 * whole.depth:
        sys.exit(f"{whole} is not a whole problem on matrix units")
    failed = False
    for it in masked:
        tiles = it.tiles | {tile[::-1] for tile in it.tiles if arguments.transposes}
        share, allowed = it.multiply_adds / whole.multiply_adds, max(it.visible_share(*tile) for tile in tiles)
        passes = 0 < share <= allowed + 1e-9 < 1
        print(f"{'' if passes else 'FAILED '}{it.limits}: {share:.3f} of the work, and {tiles} call for {allowed:.3f}")
        failed |= not passes
    sys.exit(failed)


main()
