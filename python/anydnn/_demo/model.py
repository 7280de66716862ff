"""The pretrained model's files."""

import json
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
    """From a folder, or else from Hugging Face, which keeps the download for the next time."""
    paths = [folder / name if folder else _download(name) for name in FILES]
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


def _download(name: str) -> Path:
    try:
        return Path(hf_hub_download(REPOSITORY, name))
    except Exception as error:  # The client's errors have no common base.
        raise OSError(f"cannot download {name} of {REPOSITORY} (--model takes a local folder): {error}") from error
