"""What every kind of problem draws from: sizes, types and layouts."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from anydnn import Desc, Engine, Primitive

Shape = tuple[int, ...]

TINY_SIZE = 9
_IMAGE_LAYOUTS = {"nchw": ("abc", "abcd", "abcde"), "nhwc": ("acb", "acdb", "acdeb")}
_IMAGE_LAYOUTS["nChw16c"] = ("aBc16b", "aBcd16b", "aBcde16b")


@dataclass(frozen=True)
class Problem:
    """`elements` are those of its main tensors, and `flop` counts only a contraction's operations."""

    name: str
    describe: Callable[[Engine], Primitive]
    dtype: str
    elements: int
    is_backward: bool = False
    flop: int = 0


class Dice(random.Random):
    """With `tiny`, sizes are capped."""

    tiny = False

    def chance(self, share: float) -> bool:
        return self.random() < share

    def size(self, least: int, most: int, multiple: int = 1) -> int:
        """Each doubling is as likely as another."""
        size = max(1, round(least * math.pow(most / least, self.random()) / multiple)) * multiple
        return min(size, TINY_SIZE) if self.tiny else size

    def width(self, least: int, most: int) -> int:
        """Of a layer: most are round numbers."""
        return self.size(least, most, self.choice([64, 64, 32, 32, 8, 8, 1]))

    def real_type(self) -> str:
        return self.choice(["bf16", "bf16", "f16", "f32"])

    def image_layout(self) -> str:
        return self.choice(["nhwc", "nhwc", "nhwc", "nchw", "nchw", "nChw16c"])

    def sides(self) -> Shape:
        """Of an image, or now and then of a sound or a volume."""
        rank = self.choice([1, *[2] * 8, 3])
        return (self.size(*{1: (128, 8192), 2: (7, 224), 3: (8, 64)}[rank]),) * rank

    def image(self) -> Shape:
        return (self.size(1, 256), self.width(32, 2048), *self.sides())

    def tokens(self) -> Shape:
        return (self.size(1, 64), self.size(128, 4096), self.width(256, 16384))

    def activations(self) -> tuple[Shape, str]:
        """An image or a sequence of tokens, and its layout."""
        return (self.image(), self.image_layout()) if self.chance(0.6) else (self.tokens(), "abc")


def tensor(shape: Shape, dtype: str, layout: str) -> Desc:
    """An image's layout has the name that it has in two spatial dims."""
    return Desc(shape, dtype, _IMAGE_LAYOUTS[layout][len(shape) - 3] if layout in _IMAGE_LAYOUTS else layout)


def text(shape: Shape) -> str:
    return "x".join(map(str, shape))
