"""An image as its file holds it, and its way from there to upright 8-bit RGB."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from vitlib.data.depth import Samples, Scale, Span

MAX_PIXELS = 250_000_000
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
ORIENTATION, MAKE, MODEL, TAKEN = 274, 271, 272, 36867  # tags of EXIF and TIFF


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}×{height} is over the limit of {MAX_PIXELS:,} pixels; shrink it")


@dataclass(frozen=True)
class Decoded:
    colour: Image.Image | Samples
    format: str
    tags: dict[int, Any]
    mode: str = "RGB"  # Pillow's name for the channels of ``Samples``
    alpha: np.ndarray | None = None
    premultiplied: bool = False
    white_is_zero: bool = False

    @property
    def span(self) -> Span | None:
        return self.colour.span if isinstance(self.colour, Samples) else None

    def rgb(self, scale: Scale | None = None) -> Image.Image:
        image = self.colour
        if isinstance(image, Samples):
            image = from_array(image.to_8_bits(scale), self.mode)
        if self.white_is_zero:
            image = ImageOps.invert(image)
        if self.alpha is not None:
            alpha = self.alpha if self.alpha.dtype == np.uint8 else Samples(self.alpha).to_8_bits()
            bands = np.dstack([np.asarray(image.convert("RGB")), alpha])
            image = from_array(bands, "RGBa" if self.premultiplied else "RGBA").convert("RGBA")
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        image = image.convert("RGB")
        turn = _UPRIGHT.get(self.tags.get(ORIENTATION, 1))
        return image if turn is None else image.transpose(turn)


def from_array(pixels: np.ndarray, mode: str) -> Image.Image:
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())
