"""MNIST's four IDX files."""

import struct
from pathlib import Path

import numpy as np

from vitlib.data.binary import array_at, damaged, folder_with, read_bytes
from vitlib.data.dataset import ArrayImages, Dataset


def locate(root: Path) -> Path | None:
    return folder_with(root, ("mnist", "MNIST", "MNIST/raw"), "t*idx?-ubyte*")


def _idx(folder: Path, name: str, dimensions: int) -> tuple[Path, np.ndarray]:
    path, content = read_bytes(folder, f"{name}-idx{dimensions}-ubyte", "mnist")
    offset = 4 + 4 * dimensions
    if len(content) < offset or content[:4] != bytes([0, 0, 8, dimensions]):
        raise damaged(path, "it has no IDX header", "mnist")
    shape = struct.unpack_from(f">{dimensions}I", content, 4)
    return path, array_at(content, offset, "u1", shape, path, "mnist")


def read(folder: Path, task: str) -> Dataset:
    images, labels = [], []
    for part in ("train", "t10k"):
        image_path, pixels = _idx(folder, f"{part}-images", 3)
        label_path, digits = _idx(folder, f"{part}-labels", 1)
        if pixels.shape[1:] != (28, 28):
            raise damaged(image_path, "its images are not 28×28", "mnist")
        if len(digits) != len(pixels) or digits.max() > 9:
            raise damaged(label_path, f"it is not one digit per image of {image_path}", "mnist")
        images.append(pixels)
        labels.append(digits.astype(np.int64))
    is_test = np.repeat([False, True], [len(part) for part in labels])
    return Dataset(
        "mnist",
        ArrayImages(np.concatenate(images)),
        np.arange(len(is_test)),
        np.concatenate(labels),
        list("0123456789"),
        task=task,
        columns={"test": is_test},
    )
