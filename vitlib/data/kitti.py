"""KITTI's object benchmark, read as distance classification."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vitlib.data.dataset import Dataset, FileImages
from vitlib.data.images import SUFFIXES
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
