"""CIFAR-10: the publisher's binary or Python archive, packed or not, or a class-folder copy."""

import io
import pickle
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import ImageDraw

from vitlib.data.binary import damaged
from vitlib.data.dataset import ArrayImages, Dataset, FileImages
from vitlib.data.images import SUFFIXES
from vitlib.data.samples import Random, colour_between, crop
from vitlib.data.source import Download, Remote, Source
from vitlib.errors import VitlibError

CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
BATCHES = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
_FORMS = (
    "cifar-10-batches-bin",
    "cifar-10-batches-py",
    "cifar-10-binary.tar.gz",
    "cifar-10-python.tar.gz",
)


def locate(root: Path) -> Path | None:
    homes = [root / name for name in ("cifar10", "CIFAR10", "cifar-10")]
    packed = [home / form for home in (*homes, root) for form in _FORMS]
    copies = [home for home in homes if (home / "train").is_dir() or (home / "test").is_dir()]
    return next((path for path in (*packed, *copies) if path.exists()), None)


def read(place: Path, task: str) -> Dataset:
    if place.name not in _FORMS:
        return _class_folders(place, task)
    contents = _contents(place)
    batches = []
    for name in BATCHES:
        if name not in contents:
            raise damaged(place, f"it lacks {name}", "cifar10")
        batches.append(_batch(*contents.pop(name)))
    pixels, labels = (np.concatenate(part) for part in zip(*batches, strict=True))
    images = np.ascontiguousarray(pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
    rows = np.arange(len(labels))
    is_test = rows >= len(rows) - len(batches[-1][1])
    return Dataset(
        "cifar10", ArrayImages(images), rows, labels, CLASSES, task=task, columns={"test": is_test}
    )


def _contents(place: Path) -> dict[str, tuple[Path, bytes]]:
    if place.is_dir():
        return {p.stem: (p, p.read_bytes()) for p in place.iterdir() if p.stem in BATCHES}
    found = {}
    try:
        with tarfile.open(place) as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                if name.stem in BATCHES and (file := archive.extractfile(member)):
                    found[name.stem] = (place / name.name, file.read())
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise damaged(place, error, "cifar10") from error
    return found


class _Inert:
    """Stands in for NumPy's constructors: keeps the pickled state, and runs nothing."""

    def __init__(self, *args: object) -> None:
        self.state: Any = args

    def __setstate__(self, state: object) -> None:
        self.state = state


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in protocol 2
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _batch(path: Path, content: bytes) -> tuple[np.ndarray, np.ndarray]:
    try:
        if path.suffix == ".bin":
            records = np.frombuffer(content, np.uint8).reshape(-1, 3073)
            pixels, labels = records[:, 1:], records[:, 0].astype(np.int64)
        else:
            batch = _ArraysOnly(io.BytesIO(content), encoding="bytes").load()
            labels = np.array(batch[b"labels"], np.int64)
            pixels = np.frombuffer(batch[b"data"].state[-1], np.uint8).reshape(len(labels), 3072)
        if labels.min() < 0 or labels.max() > 9:
            raise ValueError("it holds labels out of range")
    except Exception as error:  # a broken pickle raises every kind
        raise damaged(path, error, "cifar10") from error
    return pixels, labels


def _class_folders(home: Path, task: str) -> Dataset:
    paths, labels, is_test = [], [], []
    for part in ("train", "test"):
        for label, name in enumerate(CLASSES):
            folder = home / part / name
            found = [p for p in folder.glob("[!.]*") if p.suffix.lower() in SUFFIXES]
            if not found:
                raise VitlibError(f"{folder} holds no images. Run `vitlib fetch cifar10`.")
            paths += sorted(found, key=lambda path: path.name)
            labels += [label] * len(found)
            is_test += [part == "test"] * len(found)
    notes = []
    if any(path.suffix.lower() not in (".png", ".bmp") for path in paths):
        notes.append(f"lossy {paths[0].suffix[1:].upper()} copy of CIFAR-10")
    if len(paths) != 60_000:
        notes.append(f"{len(paths):,} of CIFAR-10's 60,000 images")
    return Dataset(
        "cifar10",
        FileImages(home, paths, native=32),
        np.arange(len(paths)),
        np.array(labels),
        CLASSES,
        task=task,
        caveat="; ".join(notes),
        columns={"test": np.array(is_test)},
    )


def _shapes(folder: Path, rng: Random) -> None:
    """Five shapes, filled or outlined, on crops of scikit-learn's two sample photographs."""
    batches = folder / "cifar-10-batches-bin"
    batches.mkdir()
    for name in BATCHES:
        records = []
        for label in np.arange(140) % 10:
            image = crop(rng, 96).point(lambda value: value * 0.7)
            corners, dent = ((3, 1), (4, 1), (24, 1), (10, 0.45), (8, 0.35))[label // 2]
            angles = np.arange(corners) * 2 * np.pi / corners + rng.uniform(0, 2 * np.pi)
            radii = rng.uniform(28, 42) * np.where(np.arange(corners) % 2, dent, 1)
            points = np.c_[radii * np.cos(angles), radii * np.sin(angles)] + rng.uniform(40, 56, 2)
            colour = colour_between(rng, 110)
            fill = colour if label % 2 else None
            ImageDraw.Draw(image).polygon(points.ravel().tolist(), fill, colour, width=4)
            planes = np.asarray(image.reduce(3)).transpose(2, 0, 1)
            records.append(bytes([label]) + planes.tobytes())
        (batches / f"{name}.bin").write_bytes(b"".join(records))


SOURCE = Source(
    name="cifar10",
    title="CIFAR-10",
    tasks=("category",),
    images=60_000,
    locate=locate,
    read=read,
    draw_standin=_shapes,
    download=Download(
        "https://www.cs.toronto.edu/~kriz",
        "CIFAR-10, by Krizhevsky, Nair and Hinton. Licence: see their page, and cite them.",
        (
            Remote(
                "cifar-10-binary.tar.gz",
                170052171,
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
            ),
        ),
    ),
)
