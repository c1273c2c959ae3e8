import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from helpers import texture
from vitlib import read_image
from vitlib.errors import VitlibError

RAMP = np.linspace(0, 1, 24 * 16).reshape(16, 24)
COLOUR = np.dstack([RAMP, RAMP[::-1], RAMP[:, ::-1]])


def assert_shows(path, expected, tolerance=1):
    image = read_image(path)
    assert image.dtype == np.uint8 and image.shape == (*expected.shape[:2], 3)
    assert np.abs(image - 255 * np.atleast_3d(expected)).max() <= tolerance


def write_png(path, pixels, colour_type, depth=16, size=None):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", *(size or pixels.shape[1::-1]), depth, colour_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + line.astype(">u2").tobytes() for line in pixels))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_samples_fill_the_range(tmp_path, bits):
    gray, colour = (np.round(x * (2**bits - 1)).astype(np.uint16) for x in (RAMP, COLOUR))
    opaque = np.full_like(gray, 65535)
    for pixels, kind, expected in [
        (gray, 0, RAMP),
        (colour, 2, COLOUR),
        (np.dstack([gray, opaque]), 4, RAMP),
        (np.dstack([colour, opaque]), 6, COLOUR),
    ]:
        write_png(tmp_path / "a.png", pixels, kind)
        assert_shows(tmp_path / "a.png", expected)
    for pixels, options, expected in [
        (gray, {"byteorder": ">"}, RAMP),
        (gray, {"photometric": "miniswhite"}, 1 - RAMP),
        (colour, {"photometric": "rgb", "compression": "zlib"}, COLOUR),
        (colour.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, COLOUR),
    ]:
        tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
        assert_shows(tmp_path / "a.tif", expected)
    Image.fromarray(gray).save(tmp_path / "a.tif", compression="tiff_lzw")
    assert_shows(tmp_path / "a.tif", RAMP)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("low, high", [(0, 1), (0, 255), (-1000, 3000), (0, 1e-4), (1e6, 2e6)])
def test_floats_are_neither_white_nor_black(tmp_path, dtype, low, high):
    pixels = (low + RAMP * (high - low)).astype(dtype)
    pixels[0, 1] = np.nan
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    assert_shows(tmp_path / "a.tif", RAMP, 1.2)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_orientation(tmp_path, suffix):
    exif = Image.Exif()
    exif[274] = 6  # stored lying on its left side
    quality = {} if suffix == "tif" else {"quality": 98}
    lying = Image.fromarray(np.uint8(255 * np.rot90(RAMP)))
    lying.save(tmp_path / f"a.{suffix}", exif=exif, **quality)
    assert_shows(tmp_path / f"a.{suffix}", RAMP, 8)


@pytest.mark.parametrize(
    "mode, kind",
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "GIF"), ("RGBA", "PNG"), ("RGB", "HEIF")],
)
def test_modes_under_a_wrong_extension(tmp_path, mode, kind):
    Image.new("RGB", (16, 16), (204, 51, 0)).convert(mode).save(tmp_path / "a.BMP", kind)
    assert_shows(tmp_path / "a.BMP", np.full((16, 16, 3), (0.8, 0.2, 0)), 6)


def test_transparent_is_white(tmp_path):
    Image.new("LA", (4, 4), (0, 0)).save(tmp_path / "a.png")
    assert (read_image(tmp_path / "a.png") == 255).all()


def test_refusals_name_the_file_and_the_cause(tmp_path):
    texture(0).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-300])
    (tmp_path / "text.png").write_text("hello")
    write_png(tmp_path / "huge.png", np.zeros((1, 1)), 0, size=(30_000, 30_000))
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((5, 8, 8), "u2"))
    causes = {
        "cut.jpg": "truncated",
        "text.png": "not an image",
        "huge.png": "limit",
        "stack.tif": "stack",
    }
    for name, cause in causes.items():
        with pytest.raises(VitlibError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name)
