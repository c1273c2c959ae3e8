"""Test images, made worse. A new corruption is a frozen dataclass with one method."""

import io
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from pydantic import Field

from vitlib.data.cache import content_key
from vitlib.data.dataset import Dataset, Pixels
from vitlib.data.images import resized
from vitlib.data.samples import Random
from vitlib.identity import transform_id
from vitlib.values import Count, Positive, value


@value
class Corruption:
    """It acts at the size that the model sees. ``every=5`` tests on every fifth image only."""

    every: Count = field(default=1, kw_only=True, repr=False)

    def apply(self, image: Image.Image, rng: Random) -> Image.Image:
        """``rng`` is seeded by the image, so every model is tested on the same pixels."""
        raise NotImplementedError

    @property
    def identity(self) -> str:
        own = type(self).apply.__module__ != __name__  # the user's, which they may edit
        return transform_id(self) if own else repr(self)

    def of(self, data: Dataset) -> Dataset:
        clean = data.take(np.arange(0, len(data), self.every))
        return replace(clean, images=_Corrupted(clean, self), rows=np.arange(len(clean)))


@value
class Noise(Corruption):
    sd: Positive = 20.0  # of 255

    def apply(self, image: Image.Image, rng: Random) -> Image.Image:
        noisy = rng.normal(np.asarray(image), self.sd)
        return Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))


@value
class Blur(Corruption):
    radius: Positive = 2.0  # the Gaussian's standard deviation, in pixels

    def apply(self, image: Image.Image, rng: Random) -> Image.Image:
        return image.filter(ImageFilter.GaussianBlur(self.radius))


@value
class LowContrast(Corruption):
    factor: Positive = 0.2  # 1 leaves the image as it is

    def apply(self, image: Image.Image, rng: Random) -> Image.Image:
        return ImageEnhance.Contrast(image).enhance(self.factor)


@value
class Jpeg(Corruption):
    quality: Annotated[int, Field(ge=1, le=100)] = 10

    def apply(self, image: Image.Image, rng: Random) -> Image.Image:
        image.save(file := io.BytesIO(), "JPEG", quality=self.quality)
        return Image.open(file)


@dataclass(eq=False)
class _Corrupted:
    clean: Dataset
    corruption: Corruption
    native = None

    @cached_property
    def keys(self) -> list[bytes]:
        name = self.corruption.identity.encode()
        return [content_key(key + name) for key in self.clean.keys]

    def picture(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels(np.array([index]), 224)([0])[0])

    def pixels(self, rows: np.ndarray, image_size: int) -> Pixels:
        clean = self.clean.pixels(image_size)

        def corrupt(row: int) -> np.ndarray:
            image = Image.fromarray(resized(Image.fromarray(clean([row])[0]), image_size))
            rng = Random(list(self.keys[row]))
            return resized(self.corruption.apply(image, rng).convert("RGB"), image_size)

        return lambda positions: np.stack([corrupt(rows[i]) for i in positions])
