"""Which background each digit gets, and how the two are blended."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from PIL import Image

from vitlib.data.cache import content_key
from vitlib.data.dataset import Dataset, ReadRows, nested_subset
from vitlib.errors import VitlibError

MOST_PER_DIGIT = 64
_POOL = 2000


@lru_cache(maxsize=1)
def background_pool(cifar: Dataset) -> Dataset:
    """Fixed draws from CIFAR-10's training images (to own) and test images (never trained on)."""
    sides = [np.flatnonzero(cifar.columns["test"] == is_test) for is_test in (False, True)]
    pool = cifar.take(np.concatenate([side[nested_subset(len(side), _POOL)] for side in sides]))
    distinct = {key: position for position, key in reversed(list(enumerate(pool.keys)))}
    pool = pool.take(np.sort(list(distinct.values())))
    if (~pool.columns["test"]).sum() < 10 * MOST_PER_DIGIT or not pool.columns["test"].any():
        raise VitlibError("This copy of CIFAR-10 is too small. Run `vitlib fetch cifar10`.")
    return pool


@dataclass(frozen=True)
class Assignment:
    """For every digit, a position in the pool of each kind."""

    own: np.ndarray  # one of the n that its class owns
    unseen: np.ndarray  # owned by no class
    swapped: np.ndarray  # owned by another class


def assign(labels: np.ndarray, is_unseen: np.ndarray, per_digit: int, seed: int) -> Assignment:
    """A class's n backgrounds are the first of its 64, so one seed's counts can be paired."""
    rng = np.random.RandomState([4, seed])
    owned = rng.permutation(np.flatnonzero(~is_unseen))[: 10 * MOST_PER_DIGIT].reshape(10, -1)
    unseen = rng.choice(np.flatnonzero(is_unseen), len(labels))
    other = (labels + rng.randint(1, 10, len(labels))) % 10
    which = rng.randint(per_digit, size=len(labels))
    return Assignment(owned[labels, which], unseen, owned[other, which])


def to_side(images: np.ndarray, side: int) -> np.ndarray:
    """Pad uint8 digits (N×28×28) or backgrounds (N×32×32×3) to 32, then shrink to ``side``."""
    if images.ndim == 3:
        images = np.pad(images, ((0, 0), (2, 2), (2, 2)))
    if side != 32:
        images = np.stack([np.asarray(Image.fromarray(x).resize((side, side))) for x in images])
    return images if images.ndim == 4 else images[..., None]


def compose(digits: Any, backgrounds: Any, blend: str) -> Any:
    """uint8 arrays or tensors in, values from 0 to 1 out. A digit's intensity is its ink's alpha.

    The ink is white (``alpha``), or the negative of the background (``invert``).
    """
    alpha, behind = digits / 255, backgrounds / 255
    ink = 1 if blend == "alpha" else 1 - behind
    return behind + alpha * (ink - behind)


@dataclass(eq=False)
class Composed:
    """Each of ``digits`` over the picture of ``pool`` that ``behind`` names."""

    digits: Dataset
    pool: Dataset
    behind: np.ndarray
    blend: str
    native = 32

    @cached_property
    def keys(self) -> list[bytes]:
        pairs = zip(self.digits.keys, self.behind, strict=True)
        return [content_key(key + self.pool.keys[n] + self.blend.encode()) for key, n in pairs]

    def picture(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels(np.array([index]), 32)([0])[0])

    def pixels(self, rows: np.ndarray, image_size: int) -> ReadRows:
        digits, scenes = self.digits.pixels(28), self.pool.pixels(32)

        def read(positions: Any) -> np.ndarray:
            some = rows[np.asarray(positions)]
            front, back = to_side(digits(some)[..., 0], 32), scenes(self.behind[some])
            return (255 * compose(front, back, self.blend)).round().astype(np.uint8)

        return read
