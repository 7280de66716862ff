"""The files of a published checkpoint: its settings, its tensors in safetensors, and the tokens that end a text."""

import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It gives NumPy the bfloat16 that safetensors asks for.
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from .llama_settings import HEAD, Settings
from .pretrained import model_folder

WHOLE, INDEX = "model.safetensors", "model.safetensors.index.json"
SMALL_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
)


class Checkpoint:
    """`source` is a folder, or else a name on Hugging Face. No weights are downloaded until `arrays` is called."""

    def __init__(self, source: str | Path) -> None:
        self._source, self.folder = source, model_folder(source, [*SMALL_FILES, INDEX])
        config = read_json(self.folder / "config.json")
        try:
            self.settings = Settings.from_config(config)
        except ValueError as error:
            raise ValueError(f"config.json of {source}: {error}") from None
        generation = read_json(self.folder / "generation_config.json", is_optional=True)
        self.ends = _token_ids(config.get("eos_token_id")) | _token_ids(generation.get("eos_token_id"))

    def arrays(self) -> Mapping[str, NDArray[Any]]:
        """Each is read from its file when it is asked for."""
        names = [WHOLE]
        if (self.folder / INDEX).exists() and not (self.folder / WHOLE).exists():
            shards = read_json(self.folder / INDEX).get("weight_map")
            if not isinstance(shards, dict) or not shards:
                raise ValueError(f"{self.folder / INDEX} has no weight_map")
            names = sorted(set(map(str, shards.values())))
        folder = model_folder(self._source, names)
        if missing := [name for name in names if not (folder / name).is_file()]:
            raise ValueError(f"{self._source} has no {missing[0]}: only safetensors are read, and not .bin or .gguf")
        return _Arrays([folder / name for name in names], self.settings.shapes())


class _Arrays(Mapping[str, NDArray[Any]]):
    """Checks all the files' headers at the start, so that a wrong type or name shows before gigabytes are read."""

    def __init__(self, paths: list[Path], wanted: Collection[str]) -> None:
        self._paths: dict[str, Path] = {}
        for path in paths:
            with open_tensors(path) as file:
                dtypes = {name: file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
            for name, dtype in dtypes.items():
                if dtype not in ("BF16", "F16", "F32"):
                    raise ValueError(f"{name} in {path} is {dtype}, but only BF16, F16 and F32 are supported")
                # Some checkpoints also store what their settings imply: a tied head, or the rotary frequencies.
                if name not in wanted and name != HEAD and not name.endswith(".inv_freq"):
                    raise ValueError(f"{path} has {name}, but the model of config.json has no such tensor")
                self._paths[name] = path

    def __getitem__(self, name: str) -> NDArray[Any]:
        # Opened for each, or its pages would stay mapped until the whole file is in memory.
        with open_tensors(self._paths[name]) as file:
            array: NDArray[Any] = file.get_tensor(name)
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def open_tensors(path: Path) -> Any:
    try:
        return safe_open(path, "numpy")
    except SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file: {error}") from None


def read_json(path: Path, *, is_optional: bool = False) -> dict[str, Any]:
    if not path.exists():
        if is_optional:
            return {}
        raise ValueError(f"{path.parent} has no {path.name}")
    try:
        contents = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(contents, dict):
        raise ValueError(f"{path} does not hold a JSON object")  # noqa: TRY004  The fault is in a file.
    return contents


def _token_ids(given: Any) -> frozenset[int]:
    ids = given if isinstance(given, list) else [] if given is None else [given]
    if not all(type(each) is int for each in ids):
        raise ValueError(f"eos_token_id is {given!r}, but must be a token's number or a list of those")
    return frozenset(ids)
