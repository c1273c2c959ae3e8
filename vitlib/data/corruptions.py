"""Test images, made worse. A new corruption is a frozen dataclass with one method."""

import io
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from pydantic import Field

from vitlib.data.cache import content_key, in_threads
from vitlib.data.dataset import Dataset, Pixels, pixel_cache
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
    def _is_ours(self) -> bool:
        """A user's may be edited, and need not be safe in threads."""
        return type(self).apply.__module__ == __name__

    @property
    def identity(self) -> str:
        return repr(self) if self._is_ours else transform_id(self)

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
        """Each is corrupted once, for all models."""
        clean, cache = self.clean.pixels(image_size), pixel_cache(image_size)
        keys = [self.keys[row] for row in rows]

        def corrupt(position: int) -> np.ndarray:
            pixels = resized(Image.fromarray(clean([rows[position]])[0]), image_size)
            image = self.corruption.apply(Image.fromarray(pixels), Random(list(keys[position])))
            return resized(image.convert("RGB"), image_size)

        each: Any = in_threads if self.corruption._is_ours else map
        cache.fill(keys, lambda chunk: np.stack([*each(corrupt, chunk)]), "corrupting images")
        return lambda positions: cache.read([keys[i] for i in positions])
