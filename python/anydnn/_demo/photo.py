"""Turns a photo into the network's input."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

MOST_ASPECT_RATIO = 32


def open_photo(path: Path) -> Image.Image:
    """The photo as a viewer shows it: upright, in 8-bit RGB, with white behind what is transparent."""
    try:
        with Image.open(path) as stored:
            photo = _to_8_bits(ImageOps.exif_transpose(stored)).convert("RGBA")
    except UnidentifiedImageError:
        raise ValueError(f"{path} is not a photo in a format that Pillow reads, such as JPEG or PNG") from None
    except Exception as error:  # The decoders' errors have no common base.
        raise ValueError(f"cannot read the photo {path}: {getattr(error, 'strerror', None) or error}") from error
    return Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo).convert("RGB")


def _to_8_bits(photo: Image.Image) -> Image.Image:
    """Scales deep grey, which Pillow's own conversion would clip to nearly all white or all black."""
    if not photo.mode.startswith(("I", "F")):
        return photo
    stored = np.asarray(photo)
    levels = np.nan_to_num(stored.astype(np.float64), posinf=0, neginf=0)
    if photo.mode.startswith("I;16"):
        white = 65535.0
    else:  # These modes do not say which value is white: take the first usual one that holds the photo.
        white = next((usual for usual in (1.0, 255.0, 65535.0) if levels.max() < 2 * usual), levels.max())
    grey = Image.fromarray(np.rint(levels * (255 / white)).clip(0, 255).astype(np.uint8))
    if "transparency" in photo.info:
        grey.putalpha(Image.fromarray(stored != photo.info["transparency"]))
    return grey


def network_input(photo: Image.Image, settings: Mapping[str, Any]) -> NDArray[np.float32]:
    """A batch of one, in nchw: resized, cropped at the centre and normalized as preprocessor_config.json says."""
    side = settings["size"]["shortest_edge"] if isinstance(settings["size"], dict) else settings["size"]
    # The ends of a very thin photo are cropped off anyway, and would not fit in memory once enlarged.
    photo = _centre(photo, *(min(length, MOST_ASPECT_RATIO * min(photo.size)) for length in photo.size))
    shorter = int(side / settings["crop_pct"])
    width, height = (int(shorter * length / min(photo.size)) for length in photo.size)
    crop = _centre(photo.resize((width, height), settings["resample"]), side, side)
    pixels = (np.asarray(crop) / 255 - settings["image_mean"]) / settings["image_std"]
    return np.asarray(pixels.transpose(2, 0, 1)[None], np.float32)


def _centre(photo: Image.Image, width: int, height: int) -> Image.Image:
    left, top = (photo.width - width) // 2, (photo.height - height) // 2
    return photo.crop((left, top, left + width, top + height))
