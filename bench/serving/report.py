"""A row's figures, printed and as a line of a TSV file."""

import math
from dataclasses import astuple, dataclass, fields


@dataclass
class Figures:
    name: str
    ours_us: float = math.nan
    graph_us: float = math.nan
    compiled_us: float = math.nan
    ours_in_bf16_us: float = math.nan
    gb_per_s: float = math.nan
    copy_gb_per_s: float = math.nan
    error: float = math.nan
    remark: str = ""
    failure: str = ""

    @property
    def ratio(self) -> float:
        peers = (self.graph_us, self.compiled_us, self.ours_in_bf16_us)
        return min((each for each in peers if each > 0), default=math.nan) / self.ours_us


TITLES = ("ours us", "graph us", "compiled", "our bf16", "ratio", "GB/s", "of a copy", "error")
HEADING = f"{'row':<13}" + "".join(f"{title:>10}" for title in TITLES)
TSV_HEADING = "\t".join([*(field.name for field in fields(Figures)), "ratio"])


def printed(row: Figures) -> str:
    times = [(each, ".1f") for each in (row.ours_us, row.graph_us, row.compiled_us, row.ours_in_bf16_us)]
    share = row.gb_per_s / row.copy_gb_per_s
    cells = [*times, (row.ratio, ".3f"), (row.gb_per_s, ".0f"), (share, ".1%"), (row.error, ".1e")]
    line = f"{row.name:<13}" + "".join(
        f"{'-' if math.isnan(value) else f'{value:{form}}':>10}" for value, form in cells
    )
    return "\n    ".join(filter(None, [line, row.remark, row.failure and f"FAILED: {row.failure}"]))


def tsv_line(row: Figures) -> str:
    return "\t".join(f"{cell:.5g}" if isinstance(cell, float) else cell for cell in (*astuple(row), row.ratio))
