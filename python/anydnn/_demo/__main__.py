"""Runs a pretrained model on anyDNN: ResNet-50 classifies a photo, or GPT-2 continues a text."""

import argparse
import statistics
import sys
import time
import warnings
from importlib.resources import files
from pathlib import Path

from tqdm import tqdm

from .. import Engine, Error, Stream
from ..models.pretrained import FILES, REPOSITORY, load_model
from ..models.resnet import ResNet50
from . import text
from .photo import network_input, open_photo

LABELS_SHOWN = 5
MOST_TIMED_RUNS = 20
TIMING_SECONDS = 1.0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="anydnn demo", description=__doc__)
    add = parser.add_argument
    task = parser.add_mutually_exclusive_group().add_argument
    task("photo", nargs="?", type=Path, metavar="PHOTO", help="any image that Pillow opens (default: a cat)")
    task("--text", metavar="PROMPT", help="continue this text, with the likeliest token each time")
    add("--tokens", type=int, default=64, metavar="COUNT", help="the most tokens to add to the text (default: 64)")
    add("--type", choices=("f32", "bf16", "f16"), default="f32", help="of weights and activations (default: f32)")
    sources = f"{', '.join(FILES)} of {REPOSITORY}, or {', '.join(text.FILES)} of {text.REPOSITORY}"
    add("--model", type=Path, metavar="FOLDER", help=f"holds {sources} (default: download them)")
    return parser.parse_args()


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
        return text.continue_text(options.text, options.tokens, options.type, options.model)
    path = options.photo or Path(str(files("skimage") / "data" / "chelsea.png"))
    photo = open_photo(path)
    stream = Stream(Engine())
    print(f"Device: {stream.engine.device_name}\nPhoto:  {path}", flush=True)
    model = load_model(options.model)
    pixels = network_input(photo, model.preprocessing)

    print("Uploading the weights", file=sys.stderr)
    network = ResNet50(stream, model.weights, pixels.shape, options.type)
    for _ in tqdm(network.compile(), "Compiling kernels", len(network.layers), unit="layer"):
        pass
    network.images.write(pixels)
    network.run()
    (probabilities,) = network.probabilities.numpy()

    print()
    for index in (-probabilities).argsort(kind="stable")[:LABELS_SHOWN]:
        print(f"{probabilities[index]:7.2%}  {model.labels[index]}")
    times = _run_times(network, stream)
    print(f"\nTime: {statistics.median(times) * 1e3:.2f} ms in {options.type} (median of {len(times)})")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.filterwarnings("ignore", module="PIL")  # About large photos and odd tags, which do no harm here.
    try:
        main()
    except (Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
