"""How far the drawn problems are from their floors."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

NEAR, CLIFF = 3, 8
WORST_SHOWN = 20
HEADING = f"{'draw':>5} {'times':>6} {'ours us':>9} {'floor us':>9}  problem, and its implementation"


@dataclass(frozen=True)
class Timed:
    number: int
    name: str
    implementation: str
    ours_us: float
    floor_us: float

    @property
    def times(self) -> float:
        return self.ours_us / self.floor_us

    def __str__(self) -> str:
        numbers = f"{self.number:5} {self.times:6.2f} {self.ours_us:9.1f} {self.floor_us:9.1f}"
        return f"{numbers}  {self.name}  {self.implementation}"


def summary(rows: Sequence[Timed]) -> str:
    ordered = sorted(rows, key=lambda row: -row.times)
    near, cliffs = sum(row.times <= NEAR for row in rows), sum(row.times > CLIFF for row in rows)
    verdict = (
        f"Of {len(rows)} draws, {near / len(rows):.1%} come within {NEAR} times their floor, and {cliffs} are beyond"
        f" {CLIFF} times. The geometric mean is {statistics.geometric_mean(row.times for row in rows):.2f}."
    )
    return "\n".join(["The worst:", *map(str, ordered[:WORST_SHOWN]), verdict])
