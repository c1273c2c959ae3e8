"""A data set as PyTorch takes it: 3×S×S floats from 0 to 1, and labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vitlib.data.backgrounds import Composed, compose, to_side
from vitlib.data.dataset import Dataset, ReadRows

_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as in Pillow


def resize(x: Tensor, side: int | None) -> Tensor:
    """N×C×H×W values from 0 to 255 as N×C×side×side. A side of None leaves them as they are."""
    if side is None or x.shape[2:] == (side, side):
        return x
    shrinks = max(x.shape[2:]) > side
    return functional.interpolate(x, side, mode="bicubic", antialias=shrinks).clamp(0, 255)


def as_floats(pixels: Tensor, side: int | None = None, gray: bool = False) -> Tensor:
    """N×H×W×3 pixels from 0 to 255 as N×3×side×side floats from 0 to 1."""
    x = pixels.permute(0, 3, 1, 2).float()  # N×3×H×W, and channels-last in memory
    if gray:
        x = (x * x.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True)  # N×1×H×W
    return resize(x, side).expand(-1, 3, -1, -1) / 255


@dataclass(eq=False)
class ImageTensors(torch.utils.data.Dataset[tuple[Tensor, int]]):
    """A torch ``Dataset`` of ``data``. Each image is decoded once, into the cache on disk.

    Args:
        groups: For each image, what cross-validation within these images must not divide.
    """

    data: Dataset
    image_size: int
    gray: bool = False
    groups: np.ndarray | None = None

    @property
    def labels(self) -> np.ndarray:
        return self.data.labels

    @property
    def classes(self) -> list[str]:
        return self.data.classes

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        label = int(self.labels[index])
        if self._composed:
            return self._composed(torch.tensor([index]))[0].contiguous(), label
        pixels = torch.from_numpy(self.pixels([index]))
        return as_floats(pixels, self.image_size, self.gray)[0].contiguous(), label

    def __reduce__(self) -> tuple[Any, ...]:
        """A DataLoader's spawned workers open their own readers."""
        return type(self), (self.data, self.image_size, self.gray, self.groups)

    @cached_property
    def pixels(self) -> ReadRows:
        """Reads N×P×P×3 uint8 batches. P is the images' native side, or else ``image_size``."""
        return self.data.pixels(self.image_size)

    @cached_property
    def _composed(self) -> Callable[[Tensor], Tensor] | None:
        return self.composed_on(torch.device("cpu"))

    def composed_on(self, device: torch.device) -> Callable[[Tensor], Tensor] | None:
        """For digits on backgrounds, a function from positions to images, all on the device."""
        images, rows = self.data.images, self.data.rows
        if not isinstance(images, Composed):
            return None
        digits, scenes = _layers(images.digits, images.pool, self.image_size, device)
        front, back = (torch.tensor(x, device=device).long() for x in (rows, images.behind[rows]))
        blend = images.blend
        return lambda i: compose(digits[front[i]], scenes[back[i]], blend).permute(0, 3, 1, 2)


@lru_cache(maxsize=1)
def _layers(digits: Dataset, pool: Dataset, side: int, device: torch.device) -> list[Tensor]:
    """All the digits, N×S×S×1, and all the backgrounds, M×S×S×3, as uint8."""
    front = digits.pixels(28)(np.arange(len(digits)))[..., 0]
    back = pool.pixels(32)(np.arange(len(pool)))
    return [torch.tensor(to_side(images, side), device=device) for images in (front, back)]
