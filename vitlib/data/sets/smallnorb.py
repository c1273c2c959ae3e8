"""smallNORB's six binary matrix files. The left camera's image is used, and toys are groups."""

import gzip
import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from vitlib.data.binary import array_at, damaged, folder_with, read_bytes
from vitlib.data.dataset import ArrayImages, Dataset
from vitlib.data.samples import Random
from vitlib.data.source import Download, Remote, Source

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


def _toys(folder: Path, rng: Random, views: int = 12) -> None:
    """Clusters of balls, one plan per category and a variation per toy, seen from a given pose."""
    plans = rng.uniform(-24, 24, (5, 9, 3)) * rng.uniform(0.3, 1.1, (5, 1, 3))
    radii = rng.uniform(3, 9, (5, 9)) * np.linspace(0.7, 1.4, 5)[:, None]
    for part, instances in zip(PARTS, ((4, 6, 7, 8, 9), (0, 1, 2, 3, 5)), strict=True):
        pairs, categories, infos = [], [], []
        for instance, category in ((i, c) for i in instances for c in range(5)):
            toy = plans[category] + rng.normal(0, 2, (9, 3))
            for _ in range(views):
                elevation, azimuth, light = rng.randint(9), 2 * rng.randint(18), rng.randint(6)
                tilt = np.radians(30 + 5 * elevation)
                turns = np.radians([10 * azimuth, 10 * azimuth + 4])
                pairs.append([_toy(toy, radii[category], turn, tilt, light) for turn in turns])
                categories.append(category)
                infos.append((instance, elevation, azimuth, light))
        arrays = {"dat": (pairs, "u1"), "cat": (categories, "<i4"), "info": (infos, "<i4")}
        for kind, (values, dtype) in arrays.items():
            content = matrix_bytes(np.array(values, dtype))
            (folder / f"{part}-{kind}.mat.gz").write_bytes(gzip.compress(content, 1, mtime=0))


def _toy(balls: np.ndarray, radii: np.ndarray, turn: float, tilt: float, light: int) -> np.ndarray:
    image = Image.new("L", (96, 96), 170 + 10 * light)
    draw = ImageDraw.Draw(image)
    draw.ellipse((8, 48 - 40 * np.sin(tilt), 88, 48 + 40 * np.sin(tilt)), 150 + 10 * light)
    ground = (balls[:, 0] + 1j * balls[:, 1]) * np.exp(1j * turn)
    seen = (ground.imag + 1j * balls[:, 2]) * np.exp(1j * tilt)
    for i in np.argsort(-seen.real):
        draw.circle((48 + ground[i].real, 48 - seen[i].imag), radii[i], int(20 + 12 * i), 0)
    return np.asarray(image)


SOURCE = Source(
    name="smallnorb",
    title="smallNORB",
    tasks=tuple(CLASSES),
    images=48_600,
    locate=locate,
    read=read,
    draw_standin=_toys,
    download=Download(
        "https://cs.nyu.edu/~ylclab/data/norb-v1.0-small",
        "smallNORB, by LeCun, Huang and Bottou. Licence: for research; see the publisher's page.",
        (
            Remote(
                f"{PARTS[0]}-cat.mat.gz",
                348,
                "2784e542c1922060691090952b6cd6278879a216c90f81476f0f00256d42cdaa",
            ),
            Remote(
                f"{PARTS[0]}-info.mat.gz",
                71052,
                "de7eb932ebe7a4ee16217fead60660d0eb3d23632c2f4d1c51f88c501c17bf32",
            ),
            Remote(
                f"{PARTS[0]}-dat.mat.gz",
                131896188,
                "5ffd6272a07d32695ee1082a26a41a93a37aab8c28da047f8c34ed348d214873",
            ),
            Remote(
                f"{PARTS[1]}-cat.mat.gz",
                347,
                "ecaf6d5bb8c3bc5eab9cf0258f6d2198dd474e016e374836fc097f2e5ff509ff",
            ),
            Remote(
                f"{PARTS[1]}-info.mat.gz",
                10428,
                "16adf314226327ee006d1a44db8cfef52773c06c829951d5653a9f6f310248a2",
            ),
            Remote(
                f"{PARTS[1]}-dat.mat.gz",
                130799817,
                "cf7104eed3e51174d2f65b66d1e5878b9da233b886f161b0d88f4510ba2c7474",
            ),
        ),
    ),
)
