"""smallNORB's six binary matrix files. The left camera's image is used, and toys are groups."""

import struct
from pathlib import Path

import numpy as np

from vitlib.data.binary import array_at, damaged, folder_with, read_bytes
from vitlib.data.dataset import ArrayImages, Dataset

PARTS = ("smallnorb-5x46789x9x18x6x2x96x96-training", "smallnorb-5x01235x9x18x6x2x96x96-testing")
CLASSES = {
    "category": ["animal", "human", "airplane", "truck", "car"],
    "azimuth": [f"{degrees}°" for degrees in range(0, 360, 20)],
    "elevation": [f"{degrees}°" for degrees in range(30, 75, 5)],
}
_TYPES = {0x1E3D4C55: "|u1", 0x1E3D4C54: "<i4"}


def locate(root: Path) -> Path | None:
    return folder_with(root, ("smallnorb", "smallNORB", "smallnorb/raw"), "smallnorb-*.mat*")


def matrix_bytes(array: np.ndarray) -> bytes:
    """The publisher's format, whose header holds at least three dimensions."""
    magic = next(magic for magic, dtype in _TYPES.items() if dtype == array.dtype.str)
    shape = array.shape + (1,) * (3 - array.ndim)
    return struct.pack(f"<{2 + len(shape)}i", magic, array.ndim, *shape) + array.tobytes()


def _matrix(folder: Path, name: str, row: tuple[int, ...]) -> tuple[Path, np.ndarray]:
    path, content = read_bytes(folder, f"{name}.mat", "smallnorb")
    offset = 8 + 4 * max(3, 1 + len(row))
    if len(content) < offset:
        raise damaged(path, "it is shorter than its header", "smallnorb")
    magic, rank, count, *rest = struct.unpack_from(f"<{offset // 4}i", content)
    if magic not in _TYPES or rank != 1 + len(row) or tuple(rest[: len(row)]) != row:
        raise damaged(path, f"its header does not describe rows of shape {row}", "smallnorb")
    return path, array_at(content, offset, _TYPES[magic], (count, *row), path, "smallnorb")


def read(folder: Path, task: str) -> Dataset:
    images, facts = [], []
    for part in PARTS:
        dat_path, pairs = _matrix(folder, f"{part}-dat", (2, 96, 96))
        cat_path, category = _matrix(folder, f"{part}-cat", ())
        info_path, info = _matrix(folder, f"{part}-info", (4,))
        for path, values, highest in ((cat_path, category, 4), (info_path, info, (9, 8, 34, 5))):
            if len(values) != len(pairs):
                cause = f"it has {len(values):,} rows, and {dat_path.name} has {len(pairs):,}"
                raise damaged(path, cause, "smallnorb")
            if (values < 0).any() or (values > highest).any():
                raise damaged(path, "it holds labels out of range", "smallnorb")
        if (info[:, 2] % 2).any():
            raise damaged(info_path, "azimuths must be 0, 2, …, 34", "smallnorb")
        images.append(pairs[:, 0].copy())
        facts.append(np.column_stack([category, info]).astype(np.int64))
    category, instance, elevation, azimuth, _ = np.concatenate(facts).T
    return Dataset(
        "smallnorb",
        ArrayImages(np.concatenate(images)),
        np.arange(len(category)),
        {"category": category, "azimuth": azimuth // 2, "elevation": elevation}[task],
        CLASSES[task],
        groups=10 * category + instance,
        task=task,
    )
