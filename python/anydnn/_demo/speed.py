"""The last lines of a text's demo."""

from collections.abc import Sequence


def print_speed(prompt_tokens: int, counts: Sequence[int], times: Sequence[float], form: str) -> None:
    """`counts` has the tokens of each step. `times` has the start, and then the end of each step."""
    if counts:
        print(f"Prompt: {prompt_tokens} tokens in {(times[1] - times[0]) * 1e3:.1f} ms")
    if count := sum(counts[1:]):
        print(f"Speed:  {count / (times[-1] - times[1]):.1f} tokens a second in {form} (over {count})")
