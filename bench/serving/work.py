"""What each side makes of a row."""

from dataclasses import dataclass

from ..timing import Runner, most_launches
from .models import Array, Texts

# Of decoding, in one round.
STEPS = 32
# By which a text grows, with the step that is checked.
MOST_STEPS = 1 + most_launches(STEPS)


@dataclass(frozen=True)
class Work:
    """`result` is the first launch's, in f32: the logits, or a layer's output."""

    runner: Runner
    result: Array
    remark: str = ""
    # In decoding, those whose next tokens `result` scores. Another side might have chosen other last tokens.
    texts: Texts | None = None
