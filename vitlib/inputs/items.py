"""A data set in torchvision's form, whose items are an image and its label."""

from typing import Any

import numpy as np
from PIL import Image

from vitlib.data.cache import content_key
from vitlib.data.dataset import ArrayImages, ReadRows, decoded_pixels
from vitlib.errors import VitlibError
from vitlib.progress import Progress

_LARGEST_HELD = 256  # squares of one side up to this stay in memory; others are read when needed
_CHANGES = "gives other pixels each time that an item is read. Leave out its random transforms."


def _as_picture(image: Any) -> Image.Image:
    """From a Pillow image, or from an array or a tensor of uint8 or of floats from 0 to 1."""
    if isinstance(image, Image.Image):
        return image.convert("RGB")
    array = np.asarray(image)
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = (255 * array).round().astype(np.uint8)
    if array.dtype != np.uint8 or array.ndim not in (2, 3):
        raise VitlibError(
            "An item's image must be a Pillow image, or hold uint8 or floats from 0 to 1. Leave "
            f"out Normalize, since each model scales its images itself. This is {image!r:.60}."
        )
    channels_first = array.ndim == 3 and array.shape[0] in (1, 3) and array.shape[2] > 4
    return Image.fromarray(
        (array.transpose(1, 2, 0) if channels_first else array).squeeze()
    ).convert("RGB")


def _key(picture: Image.Image) -> bytes:
    return content_key(repr(picture.size).encode() + picture.tobytes())


class _Items:
    native = None

    def __init__(self, items: Any, keys: list[bytes]) -> None:
        self.items, self.keys = items, keys

    def picture(self, index: int) -> Image.Image:
        if _key(picture := _as_picture(self.items[index][0])) != self.keys[index]:
            raise VitlibError(f"The data set {_CHANGES}")
        return picture

    def pixels(self, rows: np.ndarray, image_size: int) -> ReadRows:
        return decoded_pixels(self, rows, image_size, map)  # it may not be safe in threads


def read_items(items: Any) -> tuple[ArrayImages | _Items, list[Any]]:
    """Its images and its labels, from one pass."""
    if not isinstance(first := items[0], tuple | list) or len(first) != 2:
        raise VitlibError("Give labels too, or a data set whose items are an image and its label.")
    side, progress = _as_picture(first[0]).width, Progress("reading images", len(items))
    keys, labels, held = [], [], list[np.ndarray]()
    for index in range(len(items)):
        image, label = items[index]
        keys.append(_key(picture := _as_picture(image)))
        labels.append(label.tolist() if hasattr(label, "tolist") else label)
        if len(held) == index and picture.size == (side, side) and side <= _LARGEST_HELD:
            held.append(np.asarray(picture))
        progress.advance()
    if any(_key(_as_picture(items[index][0])) != key for index, key in enumerate(keys[:32])):
        raise VitlibError(f"The data set {_CHANGES}")
    return ArrayImages(np.stack(held)) if len(held) == len(keys) else _Items(items, keys), labels
