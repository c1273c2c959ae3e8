"""What every reader returns: labels, groups, and pixels on demand."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from vitlib.data.cache import RowCache, content_key, file_key, file_keys, in_threads
from vitlib.data.depth import Scale
from vitlib.data.images import open_rgb, resized
from vitlib.errors import VitlibError, listing
from vitlib.files import digest

DECODING = 2  # raise when decoding or resizing changes, to retire caches
ReadRows = Callable[[Sequence[int] | np.ndarray], np.ndarray]  # from N positions to N arrays


def nested_subset(total: int, count: int) -> np.ndarray:
    """Positions of a fixed random subset, blind to labels; each lies within every larger one."""
    return np.sort(np.random.RandomState([0]).permutation(total)[:count])


def pixel_cache(side: int) -> RowCache:
    return RowCache(f"pixels-{DECODING}/{side}", (side, side, 3), np.uint8)


class Pictures(Protocol):
    """Where a data set's pixels come from."""

    @property
    def native(self) -> int | None:
        """Their side, if all are squares of one known size."""

    @property
    def keys(self) -> list[bytes]:
        """A hash of each image's content."""

    def picture(self, index: int) -> Image.Image: ...

    def pixels(self, rows: np.ndarray, image_size: int) -> ReadRows:
        """Images of a native size come at that size, and are never stored enlarged."""


def cached_pixels(
    keys: list[bytes], side: int, make: Callable[[int], np.ndarray], doing: str, each: Any
) -> ReadRows:
    """``make`` the image of each key that the cache lacks, by its position. ``each`` is a map."""
    cache = pixel_cache(side)
    cache.fill(keys, lambda chunk: np.stack([*each(make, chunk)]), doing)
    return lambda positions: cache.read([keys[i] for i in positions])


def decoded_pixels(
    images: Pictures, rows: np.ndarray, side: int, each: Any = in_threads
) -> ReadRows:
    def decode(position: int) -> np.ndarray:
        return resized(images.picture(rows[position]), side)

    return cached_pixels([images.keys[row] for row in rows], side, decode, "decoding images", each)


class FileImages:
    """Images in files; each is decoded once per size, into a cache on disk."""

    def __init__(self, root: Path, paths: Sequence[Path], native: int | None = None) -> None:
        self.root, self.paths, self.native = root, list(paths), native
        self.scale: Scale = {}
        self._hashed: list[bytes] = []  # the files, as they were when the keys were made

    @cached_property
    def keys(self) -> list[bytes]:
        self._hashed = file_keys(self.root, self.paths)
        return self._hashed

    def picture(self, index: int) -> Image.Image:
        """An edited file is refused, or caches would hold it under its old content's key."""
        path = self.paths[index]
        try:
            image = open_rgb(path, self.scale)
        except VitlibError as error:
            raise VitlibError(f"{error}. Replace it with an intact copy.") from error
        if self._hashed and file_key(path) != self._hashed[index]:
            raise VitlibError(f"{path} has changed since its data set was loaded. Load it again.")
        return image

    def under(self, scale: Scale, readings: Mapping[int, object]) -> "FileImages":
        """The same files on one scale. ``readings`` enter the keys of the images they alter."""
        images = FileImages(self.root, self.paths, self.native)
        images.scale, images.keys, images._hashed = scale, list(self.keys), self._hashed
        for index, reading in readings.items():
            images.keys[index] = content_key(self.keys[index] + repr(reading).encode())
        return images

    def pixels(self, rows: np.ndarray, image_size: int) -> ReadRows:
        return decoded_pixels(self, rows, self.native or image_size)


class ArrayImages:
    """Small square images that came as one N×H×W or N×H×W×3 uint8 array."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.native = array, array.shape[1]

    @cached_property
    def keys(self) -> list[bytes]:
        return [content_key(image.tobytes()) for image in self.array]

    def picture(self, index: int) -> Image.Image:
        return Image.fromarray(self.array[index]).convert("RGB")

    def pixels(self, rows: np.ndarray, image_size: int) -> ReadRows:
        def read(positions: Sequence[int] | np.ndarray) -> np.ndarray:
            batch = self.array[rows[np.asarray(positions)]]
            return batch if batch.ndim == 4 else np.repeat(batch[..., None], 3, axis=3)

        return read


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Labelled images. ``data[i]`` is a Pillow image and its label, as in torchvision."""

    name: str
    images: Pictures
    rows: np.ndarray  # which of ``images`` belong to this (sub)set
    labels: np.ndarray
    classes: list[str]
    groups: np.ndarray | None = None
    task: str = ""
    synthetic: bool = False
    caveat: str = ""  # how this copy differs from the publisher's; shown with every result
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # further facts per image
    built_in: bool = False  # split as it is asked to be, with no search for copies

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, position: int) -> tuple[Image.Image, int]:
        return self.picture(position), int(self.labels[position])

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {len(self):,} images, {len(self.classes)} classes>"

    def take(self, positions: np.ndarray) -> "Dataset":
        return replace(
            self,
            rows=self.rows[positions],
            labels=self.labels[positions],
            groups=None if self.groups is None else self.groups[positions],
            columns={name: values[positions] for name, values in self.columns.items()},
        )

    def labelled_as(self, classes: list[str], owner: str) -> "Dataset":
        """The same images, with their classes numbered as those of the data set ``owner``."""
        if unknown := [
            self.classes[n] for n in np.unique(self.labels) if self.classes[n] not in classes
        ]:
            raise VitlibError(
                f"The test images of {self.name} have classes that {owner} has not:"
                f"{listing(unknown)}"
            )
        number = {name: index for index, name in enumerate(classes)}
        renumbered = np.array([number.get(name, -1) for name in self.classes])
        return replace(self, labels=renumbered[self.labels], classes=classes)

    @cached_property
    def keys(self) -> list[bytes]:
        return [self.images.keys[row] for row in self.rows]

    @property
    def files(self) -> list[Path | None]:
        """Each image's file, or None for one in memory."""
        paths = getattr(self.images, "paths", None)
        return [paths[row] if paths else None for row in self.rows]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the images' content and their labels, and of no path."""
        content = b"".join(self.keys) + self.labels.astype("<i8").tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    @cached_property
    def test_id(self) -> str:
        """As a test set it is also known by its groups, which its runs store with their answers."""
        if self.groups is None:
            return self.fingerprint
        return digest([self.fingerprint, self.groups.astype(str).tolist()])

    def picture(self, position: int) -> Image.Image:
        return self.images.picture(int(self.rows[position]))

    def pixels(self, image_size: int) -> ReadRows:
        """Decode what is not cached, and return a reader of N×P×P×3 uint8 batches.

        P is the images' native side if they have one, and else ``image_size``, to which they are
        squashed whole.
        """
        return self.images.pixels(self.rows, image_size)
