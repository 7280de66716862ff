"""What the worker tells the report of a check."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

_MARK = "anydnn_check,"


@dataclass(frozen=True)
class Outcome:
    verdict: Literal["ok", "WRONG", "ERROR", "skipped"]
    # Why it is not ok, or else its speed.
    remark: str = ""
    # The largest share of its bound that an error took.
    worst: float = 0

    def line(self) -> str:
        return _MARK + json.dumps(asdict(self))

    @staticmethod
    def read(line: str) -> "Outcome | None":
        return Outcome(**json.loads(line.removeprefix(_MARK))) if line.startswith(_MARK) else None
