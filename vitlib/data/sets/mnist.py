"""MNIST's four IDX files."""

import gzip
import struct
from pathlib import Path

import numpy as np

from vitlib.data.binary import array_at, damaged, folder_with, read_bytes
from vitlib.data.dataset import ArrayImages, Dataset
from vitlib.data.samples import Random, sample_digits
from vitlib.data.source import Download, Remote, Source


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


def _digits(folder: Path, rng: Random) -> None:
    images, labels = sample_digits()
    for part, rows in (("train", slice(1400)), ("t10k", slice(1400, None))):
        for name, array in (("images", images[rows]), ("labels", labels[rows])):
            header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
            content = gzip.compress(header + array.tobytes(), 1, mtime=0)
            (folder / f"{part}-{name}-idx{array.ndim}-ubyte.gz").write_bytes(content)


SOURCE = Source(
    name="mnist",
    title="MNIST",
    tasks=("digit",),
    images=70_000,
    locate=locate,
    read=read,
    draw_standin=_digits,
    download=Download(
        "https://storage.googleapis.com/cvdf-datasets/mnist",
        "MNIST, by LeCun, Cortes and Burges. Licence: see their page, and cite them.",
        (
            Remote(
                "train-images-idx3-ubyte.gz",
                9912422,
                "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            ),
            Remote(
                "train-labels-idx1-ubyte.gz",
                28881,
                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            ),
            Remote(
                "t10k-images-idx3-ubyte.gz",
                1648877,
                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            ),
            Remote(
                "t10k-labels-idx1-ubyte.gz",
                4542,
                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
            ),
        ),
    ),
)
