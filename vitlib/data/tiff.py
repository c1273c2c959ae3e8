"""What the samples of a TIFF mean. tifffile and imagecodecs unpack them."""

from itertools import islice
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from vitlib.data.decoded import MAKE, MODEL, ORIENTATION, TAKEN, Decoded, check_size, from_array
from vitlib.data.depth import Samples

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NODATA, _EXIF = 42113, 34665
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_MODES: dict[int, str] = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "LAB",
}


def read_tiff(path: Path) -> Decoded:
    with tifffile.TiffFile(path) as tiff:
        page = _main_page(tiff)
        check_size(page.imagewidth, page.imagelength)
        if page.dtype is None or page.dtype.kind not in "buif":
            raise ValueError("its samples are no real numbers; export gray or RGB")
        deep = page.dtype not in (np.uint8, np.bool_) and page.photometric != PHOTOMETRIC.PALETTE
        mode, alpha = _channels(page, deep)
        pixels = _pixels(page)
        values = pixels[..., : Image.getmodebands(mode)]
        colour: Image.Image | Samples
        if deep:
            colour = Samples(values, _nodata(page, values))
        elif mode == "P":
            colour = from_array(_palette(page)[values[..., 0].astype(np.uint16)], "RGB")
        else:
            colour = from_array(_stretched(values, page.bitspersample), mode)
        tags = {code: page.tags.valueof(code) for code in (ORIENTATION, MAKE, MODEL)}
        tags[TAKEN] = page.tags.valueof(_EXIF, {}).get("DateTimeOriginal")
        return Decoded(
            colour,
            "TIFF",
            tags,
            mode,
            alpha=None if alpha is None else pixels[..., alpha],
            premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
            white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
        )


def _pixels(page: tifffile.TiffPage) -> np.ndarray:
    """Height × width × samples, however they are laid out."""
    end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)
    if page.compression in _JPEG and end > page.parent.filehandle.size:
        raise ValueError("image file is truncated")  # the codec would fill the rest with gray
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    return np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)


def _main_page(tiff: tifffile.TiffFile) -> tifffile.TiffPage:
    """The one page that is no thumbnail, overview or mask."""
    if not tiff.pages:
        raise ValueError("image file is truncated")
    first = tiff.pages.first
    full: list[tifffile.TiffPage] = []
    for pages in (tiff.pages, first.pages or ()):
        keyframes = (page.aspage() for page in pages)
        full = full or list(islice((p for p in keyframes if not (p.is_reduced or p.is_mask)), 2))
    page = full[0] if full else first
    # ImageJ lists only the first page of a large stack.
    planes = (tiff.imagej_metadata or {}).get("images", 1)
    if len(full) > 1 or page.imagedepth > 1 or planes > page.samplesperpixel:
        raise ValueError("it is a stack of several pages; export the one to classify")
    return page


def _channels(page: tifffile.TiffPage, deep: bool) -> tuple[str, int | None]:
    """Pillow's name for the colour channels, and which channel is opacity."""
    mode, count, extra = _MODES.get(page.photometric), page.samplesperpixel, page.extrasamples
    if mode == "YCbCr" and page.compression in _JPEG and page.planarconfig == 1:
        mode = "RGB"  # the JPEG codec converts
    if mode is None or (deep and mode in ("YCbCr", "LAB")):
        name = getattr(page.photometric, "name", page.photometric)
        raise ValueError(f"its colours are of the kind {name}; export gray or RGB")
    alpha = any(extra) or (mode == "RGB" and count == 4 and not extra)
    if mode == "L" and count - alpha == 3:
        mode = "RGB"
    spare = count - alpha - Image.getmodebands(mode)
    if spare < 0 or (spare and (deep or mode == "L")):
        raise ValueError(f"it has {count} channels; export gray or RGB")
    unnamed = next((index for index, kind in enumerate(extra) if kind), 0)
    return mode, Image.getmodebands(mode) + unnamed if alpha else None


def _stretched(pixels: np.ndarray, bits: int | tuple[int, ...]) -> np.ndarray:
    """Samples of under 8 bits. tifffile has already stretched those of unequal widths."""
    if isinstance(bits, tuple) or bits == 8:
        return pixels
    return (pixels * (255 / (2**bits - 1))).round().astype(np.uint8)


def _palette(page: tifffile.TiffPage) -> np.ndarray:
    if page.colormap is None:
        raise ValueError("its palette is missing")
    # Entries have 16 bits, but some programs write 8.
    return (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)


def _nodata(page: tifffile.TiffPage, values: np.ndarray) -> np.ndarray | None:
    """Where a GeoTIFF holds its declared no-data value, unless that is black anyway."""
    value = float(page.tags.valueof(_NODATA, "").replace(",", ".").strip() or "nan")
    if value == 0 and values.dtype.kind == "u":
        return None
    with np.errstate(over="ignore"):  # the lowest float32 is often written rounded
        found = np.isclose(values, value, 1e-5, 0) if abs(value) > 1e30 else values == value
    return found if found.any() else None
