import numpy as np
import pytest
from PIL import ExifTags, Image

from anydnn._demo.photo import network_input, open_photo

GREY = np.arange(240, dtype=np.uint8).reshape(12, 20)
GREY_AS_RGB = np.stack([GREY] * 3, axis=-1)
COLOUR = np.stack([GREY, GREY[::-1], 255 - GREY], axis=-1)
SETTINGS = {"size": 224, "crop_pct": 0.875, "resample": 3, "image_mean": [0.5, 0, 0], "image_std": [0.5, 1, 2]}


def with_palette(pixels):
    """Each colour has its own entry. `Image.quantize` may merge colours even where all would fit."""
    colours, entries = np.unique(pixels.reshape(-1, 3), axis=0, return_inverse=True)
    image = Image.fromarray(entries.reshape(pixels.shape[:2]).astype(np.uint8))
    image.putpalette(colours.tobytes())
    return image


def reopened(path, image, **options):
    image.save(path, **options)
    return np.asarray(open_photo(path))


@pytest.mark.parametrize(
    ("suffix", "image", "want"),
    [
        ("png", Image.fromarray(COLOUR), COLOUR),
        ("png", Image.fromarray(COLOUR).convert("RGBA"), COLOUR),
        ("png", with_palette(COLOUR), COLOUR),
        ("tiff", Image.fromarray(COLOUR).convert("CMYK"), COLOUR),
        ("png", Image.fromarray(GREY), GREY_AS_RGB),
        ("png", Image.fromarray(GREY).convert("LA"), GREY_AS_RGB),
        ("png", Image.fromarray(GREY > 99), (GREY_AS_RGB > 99) * 255),
        ("png", Image.fromarray(GREY.astype(np.uint16) * 257), GREY_AS_RGB),
        ("pgm", Image.fromarray(GREY.astype(np.uint16) * 257), GREY_AS_RGB),
        ("tiff", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), GREY_AS_RGB),
        ("tiff", Image.fromarray(GREY.astype(np.int32)), GREY_AS_RGB),
        ("tiff", Image.fromarray(GREY.astype(np.float32) / 255), GREY_AS_RGB),
    ],
    ids=lambda value: getattr(value, "mode", value if isinstance(value, str) else ""),
)
def test_every_mode_shows_the_same_picture(tmp_path, suffix, image, want):
    np.testing.assert_array_equal(reopened(tmp_path / f"photo.{suffix}", image), want)


def test_lab(tmp_path):
    lab = Image.fromarray(GREY_AS_RGB).convert("LAB")
    # Lightness in 8 bits cannot tell every two neighbouring greys apart.
    np.testing.assert_allclose(reopened(tmp_path / "photo.tiff", lab).astype(int), GREY_AS_RGB, atol=1)


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8)), {}),
        (Image.fromarray(np.array([[9, 0]], np.uint8)).convert("P"), {"transparency": 9}),
        (Image.fromarray(np.array([[9, 0]], np.uint16)), {"transparency": 9}),
    ],
)
def test_white_shows_through_what_is_transparent(tmp_path, image, options):
    np.testing.assert_array_equal(reopened(tmp_path / "photo.png", image, **options), [[[255] * 3, [0] * 3]])


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, COLOUR[:, ::-1]), (3, np.rot90(COLOUR, 2)), (6, np.rot90(COLOUR)), (8, np.rot90(COLOUR, 3))],
)
def test_exif_turns_the_photo_upright(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    np.testing.assert_array_equal(reopened(tmp_path / f"photo.{suffix}", Image.fromarray(stored), exif=exif), COLOUR)


def test_anything_else_is_refused_with_its_name_and_the_cause(tmp_path):
    (tmp_path / "notes.jpg").write_text("not a photo")
    (tmp_path / "empty.png").touch()
    Image.fromarray(COLOUR).save(cut := tmp_path / "cut.bmp")
    cut.write_bytes(cut.read_bytes()[:300])
    Image.fromarray(COLOUR).save(damaged := tmp_path / "damaged.avif")
    damaged.write_bytes(damaged.read_bytes().replace(b"av01", b"junk"))
    for name, cause in [
        ("damaged.avif", "cannot read"),
        ("notes.jpg", "not a photo"),
        ("empty.png", "not a photo"),
        ("cut.bmp", "truncated"),
        ("missing.png", "No such file"),
        ("", "Is a directory"),
    ]:
        with pytest.raises(ValueError, match=cause) as refusal:
            open_photo(tmp_path / name)
        assert str(tmp_path / name) in str(refusal.value)


def test_the_input_is_the_normalized_centre():
    pixels = np.random.default_rng(0).integers(0, 256, (256, 300, 3), np.uint8)
    want = (pixels[16:240, 38:262] / 255 - SETTINGS["image_mean"]) / SETTINGS["image_std"]
    got = network_input(Image.fromarray(pixels), SETTINGS)
    np.testing.assert_array_equal(got, want.transpose(2, 0, 1)[None].astype(np.float32))


@pytest.mark.parametrize("size", [(1, 1), (1, 1_000_000), (4000, 3)])
def test_any_size(size):
    got = network_input(Image.new("RGB", size, "white"), SETTINGS)
    np.testing.assert_array_equal(got, np.broadcast_to(np.reshape([1, 1, 0.5], (3, 1, 1)), (1, 3, 224, 224)))
