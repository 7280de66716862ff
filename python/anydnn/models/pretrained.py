"""The files of pretrained models, and ResNet-50's contents."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

REPOSITORY = "microsoft/resnet-50"
FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
PREPROCESSING_KEYS = ("size", "crop_pct", "resample", "image_mean", "image_std")


@dataclass(frozen=True)
class Model:
    labels: list[str]
    preprocessing: dict[str, Any]
    weights: dict[str, NDArray[Any]]


def load_model(source: str | Path | None = None) -> Model:
    folder = model_folder(source or REPOSITORY, FILES)
    paths = [folder / name for name in FILES]
    try:
        config, preprocessing = (json.loads(path.read_bytes()) for path in paths[:2])
        if config["depths"] != [3, 4, 6, 3] or config["layer_type"] != "bottleneck":
            raise ValueError("it is another network")
        return Model(
            labels=[config["id2label"][str(index)] for index in range(len(config["id2label"]))],
            preprocessing={key: preprocessing[key] for key in PREPROCESSING_KEYS},
            weights=load_file(paths[2]),
        )
    except (OSError, KeyError, ValueError, SafetensorError) as error:
        cause = f"its settings have no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{paths[0].parent} does not hold a model like {REPOSITORY}: {cause}") from None


def model_folder(source: str | Path, names: Sequence[str]) -> Path:
    """A folder as it is. Else `source` is a name on Hugging Face, which keeps those of `names` that it has."""
    if Path(source).is_dir():
        return Path(source)
    if Path(source).exists() or Path(source).is_absolute() or str(source).startswith((".", "~")):
        raise ValueError(f"{source} is not a folder")
    try:
        return Path(snapshot_download(str(source), allow_patterns=list(names)))
    except Exception as error:  # The client's errors have no common base.
        raise OSError(f"{source} is not a folder here, and cannot be downloaded from Hugging Face: {error}") from error
