"""The files of pretrained models, and ResNet-50's contents."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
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


def load_model(folder: Path | None = None) -> Model:
    paths = model_files(REPOSITORY, FILES, folder)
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


def model_files(repository: str, names: Sequence[str], folder: Path | None) -> list[Path]:
    """From a folder, or else from Hugging Face, which keeps the download for the next time."""
    return [folder / name if folder else _download(repository, name) for name in names]


def _download(repository: str, name: str) -> Path:
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # The client's errors have no common base.
        raise OSError(f"cannot download {name} of {repository} (--model takes a local folder): {error}") from error
