"""A test set that came apart from its training set."""

from dataclasses import replace

import numpy as np
from PIL import Image

from vitlib.data.cache import content_key
from vitlib.data.dataset import Dataset, FileImages, ReadRows
from vitlib.data.images import resized
from vitlib.inputs.facts import on_one_scale


class _Joined:
    def __init__(self, first: Dataset, second: Dataset) -> None:
        self.parts, self.cut, self.keys = (first, second), len(first), first.keys + second.keys
        self.native = first.images.native if first.images.native == second.images.native else None
        self.scale, self.paths = getattr(first.images, "scale", {}), first.files + second.files

    def picture(self, index: int) -> Image.Image:
        later = int(index >= self.cut)
        return self.parts[later].picture(index - later * self.cut)

    def pixels(self, rows: np.ndarray, image_size: int) -> ReadRows:
        readers = [part.pixels(image_size) for part in self.parts]

        def read(index: int) -> np.ndarray:
            later = int(index >= self.cut)
            (image,) = readers[later]([index - later * self.cut])
            return resized(Image.fromarray(image), self.native or image_size)

        return lambda positions: np.stack([read(rows[i]) for i in positions])


class _Resized:
    def __init__(self, data: Dataset, native: int | None) -> None:
        self.data, self.native, self.paths = data, native, data.files
        self.keys = [content_key(key + b"resized as a file") for key in data.keys]

    def picture(self, index: int) -> Image.Image:
        return self.data.picture(index)

    def pixels(self, rows: np.ndarray, image_size: int) -> ReadRows:
        side = self.native or image_size
        read = self.data.take(rows).pixels(side)
        return lambda some: np.stack([resized(Image.fromarray(x), side) for x in read(some)])


def as_predicted(test: Dataset, train: Dataset, side: int) -> Dataset:
    """Resized as the saved model resizes a file: to the training images' size, if that is small."""
    native = train.images.native if (train.images.native or side) < side else None
    if test.images.native in (native, train.images.native or side):
        return test
    return replace(test, images=_Resized(test, native), rows=np.arange(len(test)))


def read_as(test: Dataset, train: Dataset) -> Dataset:
    """With the training set's class numbers, and its black and white for deep images."""
    images, scale = test.images, getattr(train.images, "scale", {})
    if isinstance(images, FileImages) and scale and scale != images.scale:
        images = on_one_scale(FileImages(images.root, images.paths, images.native), scale)
    return replace(test.labelled_as(train.classes, train.name), images=images)


def with_test_set(train: Dataset, test: Dataset) -> Dataset:
    """The column ``test`` marks the second's images. Only their groups matter, for intervals."""
    test, rows = read_as(test, train), np.arange(len(train) + len(test))
    groups = None if test.groups is None else np.r_[[""] * len(train), test.groups.astype(str)]
    return replace(
        train,
        images=_Joined(train, test),
        rows=rows,
        labels=np.r_[train.labels, test.labels],
        groups=groups,
        synthetic=train.synthetic or test.synthetic,
        caveat="; ".join(dict.fromkeys(filter(None, [train.caveat, test.caveat]))),
        columns={"test": rows >= len(train)},
        built_in=train.built_in and test.built_in,
    )
