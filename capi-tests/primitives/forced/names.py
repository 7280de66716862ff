"""The names of candidates, and the few that stand for the thousands that a kernel may offer."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

# Ping-pong divides a tile otherwise among the warpgroups, so it counts as another tile.
_PIECE = re.compile(
    r"(?P<kernel>[a-z_:]+?)(?::(?P<tile>\d[\dxw:]*\d(?::pingpong)?)(?P<flags>(?::[a-z_]+)*?))?"
    r"(?:/(?P<splits>\d+))?(?P<ending>:staged|:ragged)?"
)


@dataclass(frozen=True)
class Candidate:
    name: str
    kernel: str
    tile: str
    flags: frozenset[str]
    splits: int

    @staticmethod
    def parse(name: str) -> "Candidate":
        first, is_cut, _ = name.partition("+")
        if not (match := _PIECE.fullmatch(first)):
            raise ValueError(f"{name!r} is not a candidate's name")
        flags = f"{match['flags'] or ''}{match['ending'] or ''}{':cut' if is_cut else ''}".split(":")[1:]
        return Candidate(name, match["kernel"], match["tile"] or "", frozenset(flags), int(match["splits"] or 1))


def sample(offered: Sequence[Candidate], every_tile: bool, rng: random.Random) -> list[Candidate]:
    """Of each kernel: each set of flags, split and not; splits of 2 and the most; and perhaps each tile."""
    most = {it.kernel: it.splits for it in sorted(offered, key=lambda it: it.splits)}

    def traits(it: Candidate) -> set[tuple[object, ...]]:
        found: set[tuple[object, ...]] = {(it.kernel, it.flags, it.splits > 1)}
        if it.splits in (2, most[it.kernel]):
            found.add((it.kernel, it.splits))
        if every_tile:
            found.add((it.kernel, it.tile))
        return found

    # Unsplit ones lead, since only they run the problem's own epilogue in their tile.
    shuffled = sorted(rng.sample(offered, len(offered)), key=lambda it: (it.splits > 1, len(it.flags)))
    taken, covered = [], set[tuple[object, ...]]()
    for candidate in shuffled:
        if not traits(candidate) <= covered:
            taken.append(candidate)
            covered |= traits(candidate)
    return taken
