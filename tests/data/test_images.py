import json
import struct
import zlib
from unittest.mock import Mock

import numpy as np
import pytest
import tifffile
from PIL import Image

from helpers import texture
from vitlib import read_image
from vitlib.data.images import open_rgb
from vitlib.errors import VitlibError
from vitlib.inputs.folder import read_folder
from vitlib.own.check.audit import audit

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


BYTES = np.uint8((255 * COLOUR).round())


@pytest.mark.parametrize("dtype, top", [("u1", 255), (">u2", 65535), (">f4", 1)])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_tiff_layouts(tmp_path, dtype, top, compression):
    def shows(expected, samples, **options):
        pixels = (samples * top + 0.5 * (top > 1)).astype(dtype)
        tifffile.imwrite(tmp_path / "a.tif", pixels, compression=compression, **options)
        assert_shows(tmp_path / "a.tif", expected, 2)

    alpha = RAMP[::-1, ::-1, None]
    over_white = COLOUR * alpha + 1 - alpha
    shows(1 - RAMP, RAMP, photometric="miniswhite")
    shows(COLOUR, COLOUR, photometric="minisblack", planarconfig="contig", tile=(16, 16))
    shows(COLOUR, COLOUR.transpose(2, 0, 1), photometric="minisblack", planarconfig="separate")
    shows(COLOUR, np.dstack([1 - COLOUR, 0 * RAMP]), photometric="separated")
    shows(over_white, np.dstack([COLOUR, alpha]), photometric="rgb", extrasamples=[2])
    shows(over_white, np.dstack([COLOUR * alpha, alpha]), photometric="rgb", extrasamples=[1])
    shows(np.rot90(RAMP), RAMP, extratags=[(274, "H", 1, 8)])
    with pytest.raises(VitlibError, match="5 channels"):
        shows(RAMP, np.dstack([RAMP] * 5), photometric="minisblack", planarconfig="contig")


@pytest.mark.parametrize(
    "mode, compression",
    [("1", "group4"), ("P", "tiff_lzw"), ("LAB", None), ("YCbCr", "jpeg"), ("YCbCr", "packbits")],
)
def test_tiffs_agree_with_libtiff(tmp_path, mode, compression):
    Image.fromarray(BYTES).convert(mode).save(tmp_path / "a.tif", compression=compression)
    assert_shows(tmp_path / "a.tif", np.array(Image.open(tmp_path / "a.tif").convert("RGB")) / 255)


def test_tiff_thumbnails_are_passed_over_and_cut_files_refused(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(BYTES[::4, ::4], subfiletype=1)
        tiff.write(BYTES)
    assert_shows(tmp_path / "a.tif", COLOUR)
    tifffile.imwrite(tmp_path / "a.tif", np.asarray(texture(0)), compression="jpeg")
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-300])
    with pytest.raises(VitlibError, match="truncated"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "dtype, top, nodata", [("f4", 1, "-9999"), ("f4", 1, "-3.40282e+38"), ("u2", 4095, "65535")]
)
def test_no_data_is_black_and_changes_nothing_else(tmp_path, dtype, top, nodata):
    pixels, expected = (RAMP * top).astype(dtype), RAMP.copy()
    pixels[5, 5], expected[5, 5] = np.finfo("f4").min if "e" in nodata else int(nodata), 0
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, nodata)])
    assert_shows(tmp_path / "a.tif", expected)


def test_odd_metadata_does_not_spoil_a_picture(tmp_path):
    tags = struct.pack("<HHI4s", 274, 3, 1, b"\6") + struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    Image.fromarray(BYTES[..., 0]).save(tmp_path / "a.jpg", exif=exif, quality=100)
    assert_shows(tmp_path / "a.jpg", np.rot90(RAMP, -1), 3)
    Image.fromarray(BYTES).save(tmp_path / "a.png", icc_profile=bytes(3_000_000), exif=b"garbage")
    assert_shows(tmp_path / "a.png", COLOUR)


def deep_folder(root, peaks):
    for peak in peaks:
        (root / str(peak)).mkdir(parents=True)
        tifffile.imwrite(root / str(peak) / "a.tif", np.full((8, 8), peak, "u2"))
    return read_folder(root)


def test_deep_images_of_a_folder_share_a_scale(tmp_path):
    def shades(found):
        return found.dataset.pixels(8)([0, 1])[:, 0, 0, 0].tolist()

    dim = deep_folder(tmp_path / "dim", [500, 1000])
    assert shades(alone := audit(dim, image_size=8)) == [249, 125]
    assert alone.dataset.fingerprint == dim.dataset.fingerprint  # nothing is read otherwise
    mixed = deep_folder(tmp_path / "mixed", [1000, 1100])
    assert shades(found := audit(mixed, image_size=8)) == [62, 68]
    assert found.dataset.fingerprint != mixed.dataset.fingerprint
    assert json.loads(json.dumps(found.scale)) == {"integer": [0, 4095]}
    assert shades(audit(dim, image_size=8, scale=found.scale)) == [62, 31]
    assert open_rgb(dim.images.paths[1], found.scale).getpixel((0, 0)) == (31, 31, 31)
    assert "clipped: 1100/a.tif" in audit(mixed, scale=alone.scale).summary()


def test_running_out_of_memory_is_not_unreadable(tmp_path, monkeypatch):
    folder = deep_folder(tmp_path / "own", [77, 78])
    monkeypatch.setattr(tifffile.TiffPage, "asarray", Mock(side_effect=MemoryError))
    with pytest.raises(MemoryError, match=r"a\.tif"):
        audit(folder)
