"""Users' code is known by what it does to fixed images, since its source leaves much unsaid."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar

import numpy as np
from PIL import Image

T = TypeVar("T")
_seen: ContextVar[dict[object, Any] | None] = ContextVar("seen", default=None)


def fixed_images(count: int, side: int) -> np.ndarray:
    """N×S×S×3 uint8 patches of colour under fine noise, from dark images to light ones."""
    rng, images = np.random.RandomState(0), []
    for number in range(count):
        patches = Image.fromarray(rng.randint(0, 256, (3 + number, 4, 3)).astype(np.uint8))
        pixels = np.asarray(patches.resize((side, side), Image.Resampling.NEAREST)).astype(int)
        pixels += rng.randint(-30, 31, pixels.shape) + 50 * (number % 3 - 1)
        images.append(pixels.clip(0, 255).astype(np.uint8))
    return np.stack(images)


@contextmanager
def caching_traces() -> Iterator[None]:
    """Within it, a user's function is traced only once. Outside, the user may have edited it."""
    token = _seen.set({} if _seen.get() is None else _seen.get())
    try:
        yield
    finally:
        _seen.reset(token)


def observed(observe: Callable[..., T]) -> Callable[..., T]:
    """For a function whose first argument is the user's, and whose others can be hashed."""

    @wraps(observe)
    def remembered(code: object, *arguments: Any) -> T:
        seen, key = _seen.get(), (observe, id(code), arguments)
        if seen is None:
            return observe(code, *arguments)
        if key not in seen:
            seen[key] = code, observe(code, *arguments)  # holding it keeps its id its own
        return seen[key][1]

    return remembered
