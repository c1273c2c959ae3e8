"""KITTI's object benchmark, read as distance classification."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from vitlib.data.dataset import Dataset, FileImages
from vitlib.data.images import SUFFIXES
from vitlib.data.samples import Random, colour_between
from vitlib.data.source import Download, Remote, Source
from vitlib.errors import VitlibError, listing

FRAMES = 7481
TASKS = ("vehicle4", "distance10")
VEHICLES = ("Car", "Van", "Truck")
KINDS = (*VEHICLES, "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc", "DontCare")
REMEDY = "Restore it, or download the data set again with `vitlib fetch kitti`."


def locate(root: Path) -> Path | None:
    """The folder that holds ``training/``, in the publisher's layout or torchvision's."""
    for name in ("kitti", "KITTI", "Kitti"):
        for folder in (root / name, root / name / "raw"):
            if (folder / "training").is_dir():
                return folder
    return root if (root / "training" / "image_2").is_dir() else None


def read(folder: Path, task: str) -> Dataset:
    frames = _by_stem(folder / "training" / "image_2", SUFFIXES)
    notes = _by_stem(folder / "training" / "label_2", {".txt"})
    if lacking := sorted(frames.keys() - notes.keys()):
        names = (folder / "training" / "label_2" / f"{stem}.txt" for stem in lacking)
        raise VitlibError(f"KITTI label files are missing:{listing(names)}\n{REMEDY}")
    if lacking := sorted(notes.keys() - frames.keys()):
        names = (folder / "training" / "image_2" / f"{stem}.png" for stem in lacking)
        raise VitlibError(f"KITTI frames are missing:{listing(names)}\n{REMEDY}")
    stems = sorted(frames)
    labels, classes = _classify([_objects(notes[stem]) for stem in stems], task)
    images = FileImages(folder, [frames[stem] for stem in stems])
    drives, times = _drives(folder, stems)
    return Dataset(
        "kitti",
        images,
        np.arange(len(stems)),
        labels,
        classes,
        groups=drives,
        task=task,
        caveat=_caveat(images),
        columns={} if times is None else {"time": times},
    )


def _by_stem(folder: Path, suffixes: Iterable[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in suffixes and found.setdefault(path.stem, path) != path:
            raise VitlibError(f"{found[path.stem]} and {path.name} are one frame. Remove one.")
    if not found:
        raise VitlibError(f"KITTI's folder {folder} is missing or empty. {REMEDY}")
    return found


def _objects(path: Path) -> list[tuple[str, float]]:
    """The kind and depth z of each object. DontCare rows are no objects."""
    objects = []
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    rows = [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]
    if not rows:
        raise VitlibError(f"The KITTI label file {path} is empty. {REMEDY}")
    for number, fields in rows:
        try:
            values = [float(field) for field in fields[1:]]
        except ValueError:
            values = []
        if fields[0] not in KINDS or len(values) not in (14, 15) or not math.isfinite(sum(values)):
            raise VitlibError(
                f"{path}, line {number}, is malformed: expected a KITTI object type and 14 "
                f"numbers, found {' '.join(fields)[:80]!r}. {REMEDY}"
            )
        if fields[0] != "DontCare":
            objects.append((fields[0], values[12]))
    return objects


def _classify(frames: list[list[tuple[str, float]]], task: str) -> tuple[np.ndarray, list[str]]:
    kinds = VEHICLES if task == "vehicle4" else KINDS
    depth = np.array([min((z for k, z in f if k in kinds), default=np.inf) for f in frames])
    if task == "vehicle4":
        labels = np.where(np.isinf(depth), 3, np.searchsorted([8, 20], depth))
        return labels, ["within 8 m", "8 to 20 m", "beyond 20 m", "no vehicle"]
    edges = np.quantile(depth, np.arange(1, 10) / 10, method="inverted_cdf")
    names = [f"up to {edge:.2f} m" for edge in edges] + [f"beyond {edges[-1]:.2f} m"]
    return np.searchsorted(edges, depth), names


def _drives(folder: Path, stems: list[str]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Each frame's drive and its number within the drive, if the devkit's mapping is there."""
    places = (folder / sub / "mapping" for sub in ("", "devkit_object", "devkit", ".."))
    mapping = next((place for place in places if place.is_dir()), None)
    if mapping is None:
        return None, None
    try:
        order = (mapping / "train_rand.txt").read_text().replace(",", " ").split()
        lines = dict(enumerate((mapping / "train_mapping.txt").read_text().splitlines(), 1))
        rows = [lines[int(order[int(stem)])].split() for stem in stems]
        return np.array([row[1] for row in rows]), np.array([int(row[2]) for row in rows])
    except (OSError, ValueError, LookupError) as error:
        raise VitlibError(
            f"train_rand.txt and train_mapping.txt in {mapping} are damaged, or do not match "
            f"the frames ({error!r}). {REMEDY}"
        ) from error


def _caveat(images: FileImages) -> str:
    notes = []
    width, height = images.picture(0).size
    if width < 1200 or any(path.suffix.lower() != ".png" for path in images.paths):
        kind = images.paths[0].suffix[1:].upper()
        notes.append(f"lossy copy of KITTI's frames ({width}×{height} {kind})")
    if len(images.paths) != FRAMES:
        notes.append(f"{len(images.paths):,} of KITTI's {FRAMES:,} frames")
    return "; ".join(notes)


def _roads(folder: Path, rng: Random, drives: int = 32, length: int = 20) -> None:
    """Drives whose scenery stays and whose traffic moves, so that neighbours look alike."""
    for sub in ("training/image_2", "training/label_2", "mapping"):
        (folder / sub).mkdir(parents=True)
    frame_of_line = rng.permutation(drives * length)
    lines: list[str] = []
    for drive in range(drives):
        palette = [
            colour_between(rng, 150),
            colour_between(rng, 50, 150),
            (rng.randint(70, 130),) * 3,
        ]
        houses = [
            (rng.randint(414), rng.randint(10, 45), colour_between(rng, 60, 200)) for _ in range(8)
        ]
        for time in range(length):
            if time % 5 == 0:  # traffic changes every few frames
                near, far = ((4, 8), (9, 19), (22, 36), (0, 0))[
                    rng.choice(4, p=[0.28] * 3 + [0.16])
                ]
                depth, offset, paint = (
                    rng.uniform(near, far),
                    rng.uniform(-2, 2),
                    colour_between(rng),
                )
            objects = [
                ("Pedestrian", rng.choice([-6, 6]), rng.uniform(10, 30), colour_between(rng))
            ]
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


SOURCE = Source(
    name="kitti",
    title="KITTI",
    tasks=TASKS,
    images=FRAMES,
    locate=locate,
    read=read,
    draw_standin=_roads,
    sizes={"small": 0.25, "medium": 0.5, "large": 1.0},
    standin_sizes={"small": 0.5, "medium": 0.75, "large": 1.0},  # a quarter would be too few
    groups_from="the devkit's mapping folder (`vitlib fetch kitti` adds it)",
    download=Download(
        "https://s3.eu-central-1.amazonaws.com/avg-kitti",
        "KITTI, by Geiger, Lenz and Urtasun. Licence: CC BY-NC-SA 3.0, so no commercial use.",
        (
            Remote(
                "data_object_label_2.zip",
                5601213,
                "4efc76220d867e1c31bb980bbf8cbc02599f02a9cb4350effa98dbb04aaed880",
                "training/label_2",
            ),
            Remote(
                "devkit_object.zip",
                63794,
                "ce0b76b69c0c5f89690a0d65b7302bbbdb962a0c7e8aba6efc7050d1b04b4cf1",
                "mapping",
            ),
            Remote(
                "data_object_image_2.zip",
                12569945557,
                "351c5a2aa0cd9238b50174a3a62b846bc5855da256b82a196431d60ff8d43617",
                "training/image_2",
            ),
        ),
    ),
)
