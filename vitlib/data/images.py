"""Decode whatever phones, scanners and microscopes write into upright 8-bit RGB."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
import tifffile
from PIL import Image, ImageOps

from vitlib.errors import VitlibError

pillow_heif.register_heif_opener()

MAX_PIXELS = 250_000_000
# Ours is the limit that refuses; Pillow's default would warn about a 108-megapixel phone.
Image.MAX_IMAGE_PIXELS = max(MAX_PIXELS, Image.MAX_IMAGE_PIXELS or 0)

# Pillow opens more, but some of its readers run outside programs.
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "JPEG2000", "AVIF", "HEIF")
SUFFIXES = frozenset(
    f".{suffix}"
    for suffixes in (
        "jpg jpeg jpe jfif mpo png tif tiff webp bmp dib gif",
        "ppm pgm pbm pnm pfm jp2 j2k avif heic heif hif",
    )
    for suffix in suffixes.split()
)
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION = 274


@contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    Image.init()
    formats = [name for name in FORMATS if name in Image.OPEN]
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a rotated one.
    with path.open("rb") as file, Image.open(file, formats=formats) as image:
        yield image


def looks_like_image(path: Path) -> bool:
    """By extension, or failing that by content."""
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        with _open(path):
            return True
    except Image.DecompressionBombError:
        return True
    except Exception:
        return False


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """The image as an upright H×W×3 uint8 array, as a model is given it before resizing."""
    return np.array(open_rgb(Path(path)))


def open_rgb(path: Path) -> Image.Image:
    try:
        return _decode(path)
    except Exception as error:  # decoders raise every kind
        cause = "not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise VitlibError(f"Cannot read {path}: {cause}") from error


def resized(image: Image.Image, side: int) -> np.ndarray:
    """The whole image as a square. Nothing is cropped: a label may depend on the edges."""
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3))


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}×{height} is over the limit of {MAX_PIXELS:,} pixels; shrink it")


def _decode(path: Path) -> Image.Image:
    with path.open("rb") as file:
        head = file.read(26)
    if head[:4] in _TIFF_MAGIC and (deep := _deep_tiff(path)):
        return _flatten(deep)
    with _open(path) as image:
        _check_size(*image.size)
        if image.format == "PNG" and head[24] == 16 and head[25] != 0:
            return _flatten(_deep_png(path))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F" or image.mode.startswith("I"):
            return _flatten(_to_8_bits(np.asarray(image)))
        return _flatten(image)


def _flatten(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    image.getexif()[_ORIENTATION] = orientation
    return ImageOps.exif_transpose(image)


def _deep_tiff(path: Path) -> Image.Image | None:
    """A TIFF that Pillow would cut to its top byte or not open; None for the others."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        _check_size(page.imagewidth, page.imagelength)
        if len(full := [p for p in tiff.pages[:3] if not getattr(p, "is_reduced", False)]) > 1:
            many = "several" if len(full) > 2 else "two"
            raise ValueError(f"it is a stack of {many} pages; export the one to classify")
        if page.dtype in (np.uint8, np.bool_) or page.photometric == tifffile.PHOTOMETRIC.PALETTE:
            return None
        if page.samplesperpixel == 1 and page.compression not in tifffile.TIFF.DECOMPRESSORS:
            return None  # Pillow reads deep gray in full, with every codec
        pixels = page.asarray()
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        alpha = any(kind > 0 for kind in page.extrasamples)
        cmyk = page.photometric == tifffile.PHOTOMETRIC.SEPARATED
        if page.samplesperpixel - alpha not in ((4,) if cmyk else (1, 3)):
            raise ValueError(f"it has {page.samplesperpixel} channels; export gray or RGB")
        image = _to_8_bits(pixels, alpha)
        if cmyk:
            image = Image.frombytes("CMYK", image.size, image.tobytes())
        elif page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            image = ImageOps.invert(image)
        return _upright(image, int(page.tags.valueof(_ORIENTATION, 1)))


def _deep_png(path: Path) -> Image.Image:
    """16-bit colour. Pillow keeps one byte of each sample, so have it read the file for each."""

    def plane(rawmode: str | None) -> tuple[np.ndarray, int]:
        with _open(path) as image:
            if rawmode:
                image.tile = [tile._replace(args=rawmode) for tile in image.tile]  # type: ignore[attr-defined]
            return np.asarray(image).astype(np.uint16), image.getexif().get(_ORIENTATION, 1)

    with _open(path) as image:
        rawmode = str(image.tile[0].args)  # type: ignore[attr-defined]
    if rawmode == "LA;16B":
        raw, orientation = plane("RGBA")
        pixels = raw[..., 0::2] << 8 | raw[..., 1::2]
    else:
        high, orientation = plane(None)
        pixels = high << 8 | plane(rawmode.replace("16B", "16L"))[0]
    return _upright(_to_8_bits(pixels, alpha=pixels.shape[-1] != 3), orientation)


def _to_8_bits(pixels: np.ndarray, alpha: bool = False) -> Image.Image:
    """Scale deep samples by the rule in docs/your-images.md."""
    if alpha:
        scaled = np.dstack([_scale(pixels[..., :-1]), _scale(pixels[..., -1])])
        return Image.fromarray(scaled)
    return Image.fromarray(_scale(pixels))


def _scale(samples: np.ndarray) -> np.ndarray:
    finite = samples[np.isfinite(samples)] if samples.dtype.kind == "f" else samples
    if finite.size == 0:
        raise ValueError("it holds no finite value")
    low, high = float(finite.min()), float(finite.max())
    if samples.dtype.kind in "iu" and low >= 0 and high < 2**16:
        black, white = 0.0, next(2.0**bits - 1 for bits in (8, 10, 12, 14, 16) if high < 2**bits)
    elif low >= 0 and 1 / 16 <= high <= 1:
        black, white = 0.0, 1.0
    elif low < high:
        black, white = low, high
    else:
        return np.full(samples.shape, 128 if high else 0, np.uint8)
    work: np.ndarray = samples.astype(np.float32 if samples.dtype.itemsize <= 2 else np.float64)
    scaled = np.nan_to_num((work - black) * (255 / (white - black)))
    return scaled.clip(0, 255).round().astype(np.uint8)
