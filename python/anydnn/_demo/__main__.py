"""Runs a pretrained model on anyDNN: ResNet-50 classifies a photo, or a language model answers or continues a text."""

import argparse
import statistics
import sys
import time
import warnings
from importlib.resources import files
from pathlib import Path

from tqdm import tqdm

from .. import Engine, Error, Stream
from ..models.llama_checkpoint import WHOLE, open_tensors, read_json
from ..models.pretrained import FILES, REPOSITORY, load_model, model_folder
from ..models.resnet import ResNet50
from . import chat, text
from .photo import network_input, open_photo

LABELS_SHOWN = 5
MOST_TIMED_RUNS = 20
TIMING_SECONDS = 1.0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="anydnn demo", description=__doc__)
    add = parser.add_argument
    task = parser.add_mutually_exclusive_group().add_argument
    task("photo", nargs="?", type=Path, metavar="PHOTO", help="any image that Pillow opens (default: a cat)")
    about = "answer or continue this text, with the likeliest token each time. Several are one batch, except for GPT-2"
    task("--text", action="append", metavar="PROMPT", help=about)
    add("--tokens", type=int, default=64, metavar="COUNT", help="the most tokens to add to a text (default: 64)")
    about = "of weights and activations (default: the checkpoint's for the Llama family on a GPU, and else f32)"
    add("--type", choices=("f32", "bf16", "f16"), help=about)
    about = (
        f"a folder, or else a name on Hugging Face. For a photo, it has {', '.join(FILES)} of {REPOSITORY}, the default."
        f" For a text, it has {', '.join(text.FILES)} of {text.REPOSITORY}, the default, or is a safetensors checkpoint"
        " of Llama, SmolLM2, Qwen or Mistral"
    )
    add("--model", metavar="NAME_OR_FOLDER", help=about)
    add("--weights", choices=("int4", "fp8"), help="quantize the matrices of the Llama family on loading")
    add("--raw", action="store_true", help="continue the text, even if the model has a chat template")
    options = parser.parse_args()
    if options.text is None and (options.weights or options.raw):
        parser.error(f"--{'weights' if options.weights else 'raw'} needs --text")
    return options


def _decoded(prompt: str) -> str:
    try:
        # Under an ASCII locale, Python leaves an argument's other bytes undecoded.
        return prompt.encode(errors="surrogateescape").decode()
    except UnicodeDecodeError as error:
        raise ValueError(f"the prompt is not UTF-8 text, from its byte {error.start + 1}") from None


def _is_gpt2(source: str) -> bool:
    folder = model_folder(source, ["config.json"])
    if (folder / "config.json").exists() or not (folder / WHOLE).exists():
        return read_json(folder / "config.json").get("model_type") == "gpt2"
    # Only its folder needs no config.json.
    with open_tensors(folder / WHOLE) as file:
        return "wte.weight" in file.keys()  # noqa: SIM118


def _write_texts(options: argparse.Namespace) -> None:
    if options.tokens < 1:
        raise ValueError(f"--tokens is {options.tokens}, but must be at least 1")
    prompts, stream = list(map(_decoded, options.text)), Stream(Engine())
    print(f"Device: {stream.engine.device_name}", flush=True)
    if options.model and not _is_gpt2(options.model):
        return chat.answer(stream, options.model, prompts, options.tokens, options.type, options.weights, options.raw)
    if options.weights:
        raise ValueError("--weights needs a --model of the Llama family")
    for prompt in prompts:
        text.continue_text(stream, options.model or text.REPOSITORY, prompt, options.tokens, options.type or "f32")


def _run_times(network: ResNet50, stream: Stream) -> list[float]:
    times: list[float] = []
    while len(times) < MOST_TIMED_RUNS and sum(times) < TIMING_SECONDS:
        start = time.perf_counter()
        network.run()
        stream.wait()
        times.append(time.perf_counter() - start)
    return times


def main() -> None:
    options = _options()
    if options.text is not None:
        return _write_texts(options)
    path = options.photo or Path(str(files("skimage") / "data" / "chelsea.png"))
    photo = open_photo(path)
    stream = Stream(Engine())
    print(f"Device: {stream.engine.device_name}\nPhoto:  {path}", flush=True)
    model, dtype = load_model(options.model), options.type or "f32"
    pixels = network_input(photo, model.preprocessing)

    print("Uploading the weights", file=sys.stderr)
    network = ResNet50(stream, model.weights, pixels.shape, dtype)
    for _ in tqdm(network.compile(), "Compiling kernels", len(network.layers), unit="layer"):
        pass
    network.images.write(pixels)
    network.run()
    (probabilities,) = network.probabilities.numpy()

    print()
    for index in (-probabilities).argsort(kind="stable")[:LABELS_SHOWN]:
        print(f"{probabilities[index]:7.2%}  {model.labels[index]}")
    times = _run_times(network, stream)
    print(f"\nTime: {statistics.median(times) * 1e3:.2f} ms in {dtype} (median of {len(times)})")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.filterwarnings("ignore", module="PIL")  # About large photos and odd tags, which do no harm here.
    try:
        main()
    except (Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
