"""Pictures that belong to no data set: what stand-ins are drawn from."""

from functools import cache

import numpy as np
from PIL import Image

Random = np.random.RandomState


def colour_between(rng: Random, low: int = 0, high: int = 256) -> tuple[int, ...]:
    return tuple(int(value) for value in rng.randint(low, high, 3))


@cache
def _photographs() -> list[Image.Image]:
    from sklearn.datasets import load_sample_images

    return [Image.fromarray(photo) for photo in load_sample_images().images]


def crop(rng: Random, side: int) -> Image.Image:
    photo, span = _photographs()[rng.randint(2)], rng.randint(80, 300)
    left, top = rng.randint(photo.width - span), rng.randint(photo.height - span)
    return photo.resize((side, side), box=(left, top, left + span, top + span))


@cache
def sample_digits() -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's 1,797 small digits, enlarged and framed like MNIST's."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    small = (digits.images * (255 / 16)).astype(np.uint8)
    large = np.stack([np.asarray(Image.fromarray(image).resize((20, 20))) for image in small])
    return np.pad(large, ((0, 0), (4, 4), (4, 4))), digits.target.astype(np.uint8)
