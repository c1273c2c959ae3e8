"""Generated stand-ins, written in each data set's real format so that the real reader runs."""

import gzip
import shutil
import struct
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image, ImageDraw

from vitlib.data import cifar, smallnorb
from vitlib.files import cache_dir

VERSION = 1
Random = np.random.RandomState


def standin(name: str) -> Path:
    """A data root that holds the stand-in for ``name``, drawn on first use."""
    root = cache_dir() / f"standins-{VERSION}"
    if not (root / name).exists():
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f".{name}.lock"):
            if not (root / name).exists():
                partial = root / f".{name}.partial"
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                writers = {
                    "kitti": _roads,
                    "cifar10": _shapes,
                    "smallnorb": _toys,
                    "mnist": _digits,
                }
                writers[name](partial, Random(0))
                partial.rename(root / name)
    return root


def _colour(rng: Random, low: int = 0, high: int = 256) -> tuple[int, ...]:
    return tuple(int(value) for value in rng.randint(low, high, 3))


def _roads(folder: Path, rng: Random, drives: int = 32, length: int = 20) -> None:
    """Drives whose scenery stays and whose traffic moves, so that neighbours look alike."""
    for sub in ("training/image_2", "training/label_2", "mapping"):
        (folder / sub).mkdir(parents=True)
    frame_of_line = rng.permutation(drives * length)
    lines: list[str] = []
    for drive in range(drives):
        palette = [_colour(rng, 150), _colour(rng, 50, 150), (rng.randint(70, 130),) * 3]
        houses = [(rng.randint(414), rng.randint(10, 45), _colour(rng, 60, 200)) for _ in range(8)]
        for time in range(length):
            if time % 5 == 0:  # traffic changes every few frames
                near, far = ((4, 8), (9, 19), (22, 36), (0, 0))[
                    rng.choice(4, p=[0.28] * 3 + [0.16])
                ]
                depth, offset, paint = rng.uniform(near, far), rng.uniform(-2, 2), _colour(rng)
            objects = [("Pedestrian", rng.choice([-6, 6]), rng.uniform(10, 30), _colour(rng))]
            if far:
                depth *= rng.uniform(0.95, 1.05)
                objects.append(("Car", offset + rng.uniform(-0.3, 0.3), depth, paint))
            image, rows = _road(palette, houses, objects)
            stem = f"{frame_of_line[len(lines)]:06d}"
            image.save(folder / "training/image_2" / f"{stem}.png", compress_level=1)
            (folder / "training/label_2" / f"{stem}.txt").write_text(rows)
            lines.append(f"standin standin_drive_{drive:04d} {time:010d}\n")
    (folder / "mapping/train_mapping.txt").write_text("".join(lines))
    order = np.argsort(frame_of_line) + 1
    (folder / "mapping/train_rand.txt").write_text(",".join(map(str, order)))


def _road(palette: list, houses: list, objects: list) -> tuple[Image.Image, str]:
    horizon, focal = 50, 330
    image = Image.new("RGB", (414, 125), palette[0])
    draw = ImageDraw.Draw(image)
    for x, height, colour in houses:
        draw.rectangle((x - 14, horizon - height, x + 14, horizon), colour)
    draw.rectangle((0, horizon, 414, 125), palette[1])
    draw.polygon([(200, horizon), (214, horizon), (414, 125), (0, 125)], palette[2])
    rows = []
    for kind, x, z, colour in sorted(objects, key=lambda thing: -thing[2]):
        width, height = (2.4, 1.6) if kind == "Car" else (0.5, 1.7)
        w, h = focal * width / z, focal * height / z
        left, bottom = 207 + focal * x / z - w / 2, horizon + focal * 1.1 / z
        top, right = bottom - h, left + w
        draw.rounded_rectangle((left, top, right, bottom - 0.1 * h), w / 6, colour, "black")
        if kind == "Car":
            draw.rectangle(
                (left + 0.15 * w, top + 0.1 * h, right - 0.15 * w, top + 0.4 * h), "#234"
            )
            for side in (left + 0.05 * w, right - 0.25 * w):
                draw.rectangle((side, top + 0.5 * h, side + 0.2 * w, top + 0.62 * h), "red")
                draw.rectangle((side, bottom - 0.2 * h, side + 0.2 * w, bottom), "black")
        numbers = (0, left, top, right, bottom, height, width, 4, x, 1.1, z, 0)
        rows.append(f"{kind} 0.00 0 " + " ".join(f"{number:.2f}" for number in numbers) + "\n")
    return image, "".join(rows)


@cache
def _photographs() -> list[Image.Image]:
    from sklearn.datasets import load_sample_images

    return [Image.fromarray(photo) for photo in load_sample_images().images]


def _crop(rng: Random, side: int) -> Image.Image:
    photo, span = _photographs()[rng.randint(2)], rng.randint(80, 300)
    left, top = rng.randint(photo.width - span), rng.randint(photo.height - span)
    return photo.resize((side, side), box=(left, top, left + span, top + span))


def _shapes(folder: Path, rng: Random) -> None:
    """Five shapes, filled or outlined, on crops of scikit-learn's two sample photographs."""
    batches = folder / "cifar-10-batches-bin"
    batches.mkdir()
    for name in cifar.BATCHES:
        records = []
        for label in np.arange(140) % 10:
            image = _crop(rng, 96).point(lambda value: value * 0.7)
            corners, dent = ((3, 1), (4, 1), (24, 1), (10, 0.45), (8, 0.35))[label // 2]
            angles = np.arange(corners) * 2 * np.pi / corners + rng.uniform(0, 2 * np.pi)
            radii = rng.uniform(28, 42) * np.where(np.arange(corners) % 2, dent, 1)
            points = np.c_[radii * np.cos(angles), radii * np.sin(angles)] + rng.uniform(40, 56, 2)
            colour = _colour(rng, 110)
            fill = colour if label % 2 else None
            ImageDraw.Draw(image).polygon(points.ravel().tolist(), fill, colour, width=4)
            planes = np.asarray(image.reduce(3)).transpose(2, 0, 1)
            records.append(bytes([label]) + planes.tobytes())
        (batches / f"{name}.bin").write_bytes(b"".join(records))


def _toys(folder: Path, rng: Random, views: int = 12) -> None:
    """Clusters of balls, one plan per category and a variation per toy, seen from a given pose."""
    plans = rng.uniform(-24, 24, (5, 9, 3)) * rng.uniform(0.3, 1.1, (5, 1, 3))
    radii = rng.uniform(3, 9, (5, 9)) * np.linspace(0.7, 1.4, 5)[:, None]
    for part, instances in zip(smallnorb.PARTS, ((4, 6, 7, 8, 9), (0, 1, 2, 3, 5)), strict=True):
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
            content = smallnorb.matrix_bytes(np.array(values, dtype))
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


@cache
def sample_digits() -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's 1,797 small digits, enlarged and framed like MNIST's."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    small = (digits.images * (255 / 16)).astype(np.uint8)
    large = np.stack([np.asarray(Image.fromarray(image).resize((20, 20))) for image in small])
    return np.pad(large, ((0, 0), (4, 4), (4, 4))), digits.target.astype(np.uint8)


def _digits(folder: Path, rng: Random) -> None:
    images, labels = sample_digits()
    for part, rows in (("train", slice(1400)), ("t10k", slice(1400, None))):
        for name, array in (("images", images[rows]), ("labels", labels[rows])):
            header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
            content = gzip.compress(header + array.tobytes(), 1, mtime=0)
            (folder / f"{part}-{name}-idx{array.ndim}-ubyte.gz").write_bytes(content)


def sample_scenes(count: int = 4) -> tuple[np.ndarray, np.ndarray]:
    """A few digits and backgrounds that belong to no data set, and so may be published."""
    rng = Random(1)
    backgrounds = [np.asarray(_crop(rng, 32)) * 0.7 for _ in range(count)]
    return sample_digits()[0][2 : 2 + count], np.array(backgrounds, np.uint8)
