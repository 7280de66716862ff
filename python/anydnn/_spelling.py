"""What to tell a caller who gave a name that does not exist."""

import difflib
from collections.abc import Iterable

# A longer list would bury the message, so it is given only where nothing is close.
_MAX_LISTED = 24

# What NumPy, PyTorch and ONNX call the same things.
_SYNONYMS = {
    **{f"{stem}{bits}": f"f{bits}" for stem in ("float", "fp") for bits in (16, 32, 64)},
    **{f"{stem}{bits}": f"s{bits}" for stem in ("int", "i") for bits in (4, 8, 32, 64)},
    "avg": "mean",
    "bfloat16": "bf16",
    "bool": "u8",
    "channels_last": "nhwc",
    "cuda": "gpu",
    "dim": "axis",
    "double": "f64",
    "float": "f32",
    "float8_e4m3fn": "f8_e4m3",
    "float8_e5m2": "f8_e5m2",
    "half": "f16",
    "input": "src",
    "leaky_relu": "relu",
    "opencl": "gpu",
    "out": "dst",
    "output": "dst",
    "sigmoid": "logistic",
    "silu": "swish",
    "softplus": "soft_relu",
    "source": "src",
    "uint4": "u4",
    "uint8": "u8",
}


def did_you_mean(word: object, valid: Iterable[str]) -> str:
    """A question that starts with a space, or nothing where no name is close."""
    names = {name.lower(): name for name in sorted(valid, key=str.islower)}
    # As `np.float32` and `torch.float32` are spelled.
    text = str(getattr(word, "__name__", word)).lower().rpartition(".")[2]
    if (meant := text if text in names else _SYNONYMS.get(text)) in names:
        close = [meant]
    else:
        longer = [name for name in names if len(text) > 2 and name.startswith(text)]
        close = longer[:4] or difflib.get_close_matches(text, names, cutoff=0.7)
    return f" Did you mean {' or '.join(repr(names[name]) for name in close)}?" if close else ""


def choices(word: object, valid: Iterable[str]) -> str:
    """Sentences that start with a space: the names close to `word`, and the list of all."""
    names = list(valid)
    question = did_you_mean(word, names)
    return question if question and len(names) > _MAX_LISTED else f"{question} The choices are {', '.join(names)}."
