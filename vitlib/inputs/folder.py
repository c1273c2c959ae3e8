"""A user's own images: class folders, or any folder with label sheets."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vitlib.data.dataset import Dataset, FileImages
from vitlib.errors import VitlibError
from vitlib.inputs.layout import by_path, pooling, subfolders
from vitlib.inputs.masks import find_masks
from vitlib.inputs.matching import Finder
from vitlib.inputs.naming import FOLDER, read_paths
from vitlib.inputs.scan import clean, name_in, natural, scan, some, some_paths
from vitlib.inputs.sheet import Entry, Labelling, read_sheets

_UNKNOWN = {"na", "n/a", "#n/a", "<na>", "nan", "null", "unlabeled", "unlabelled"}


@dataclass(frozen=True)
class Folder:
    root: Path
    dataset: Dataset
    images: FileImages  # those of ``dataset``
    broken: list[Path]  # labelled, but no readable file: a dead link, say
    notes: list[str]  # every choice that was made in reading it
    doubts: list[str]  # those notes that a program's user should see too


def read_folder(
    root: Path, labelling: Labelling | None = None, without: Path | Collection[Path] = ()
) -> Folder:
    """``without`` is a hold-out, as its folder or its files, which may lie inside ``root``."""
    root, labelling = root.expanduser().resolve(), labelling or Labelling()
    if not root.is_dir():
        raise VitlibError(f"There is no folder {root}. Check the path.")
    found = scan(root)
    if not found.images:
        held = f" It holds only {some_paths(root, found.others)}." if found.others else ""
        raise VitlibError(f"{root} holds no images in a format that vitlib reads.{held}")
    notes: list[str] = []
    masks = find_masks(root, found.images)
    apart = _held_out(root, found.images + found.broken, without)
    if labelling.sheets:
        labelled = read_sheets(labelling, Finder(root, found.images + found.broken, masks), notes)
    else:
        kept = [path for path in found.images if path not in masks and path not in apart]
        by_name = by_path(root, replace(found, images=kept or found.images), labelling.rule, notes)
        labelled = {path: Entry(name) for path, name in by_name.items()}
    if not (paths := [path for path in found.images if path in labelled and path not in apart]):
        raise VitlibError(f"{root} holds no labelled image that can be used for training.")

    names = [name_in(root, path) for path in paths]
    labels, groups = ([labelled[path][field] for path in paths] for field in (0, 1))
    if labelling.group and not any(groups):
        rule = "folder:1" if labelling.group == FOLDER else labelling.group
        groups = read_paths("--group", rule, names, subfolders(names, labels))
    classes = sorted(set(labels), key=natural)
    notes += pooling(names, labels) + found.ignored(root, {p.resolve() for p in labelling.sheets})

    rest = [path for path in found.images if path not in labelled and path not in apart]
    why = "are not in the sheet" if labelling.sheets else "are in no class folder"
    why = f"do not fit {labelling.rule}" if labelling.rule else why
    alone = [p for p, group in zip(paths, groups, strict=True) if labelling.group and not group]
    cases = {
        f"Left out, as they {why}": [path for path in rest if path not in masks],
        "Left out, as they are masks of other images": [path for path in rest if path in masks],
        "These are in no group, so each stands alone": alone,
    }
    doubts = [f"{case}: {some_paths(root, own)}." for case, own in cases.items() if own]
    doubts += _spelt_alike("classes", classes) + _spelt_alike("groups", set(groups))
    doubts += _joined(classes)
    notes += _unknown("class", classes) + _unknown("group", set(groups))

    number = {name: index for index, name in enumerate(classes)}
    groups = [group or f"/{name}" for group, name in zip(groups, names, strict=True)]
    dataset = Dataset(
        clean(root.name),
        images := FileImages(root, paths),
        np.arange(len(paths)),
        np.array([number[label] for label in labels], np.int64),
        classes,
        groups=np.array(groups) if labelling.group else None,
        task=f"{len(classes)} classes",
    )
    broken = [path for path in found.broken if path in labelled and path not in apart]
    return Folder(root, dataset, images, broken, notes + doubts, doubts)


def _held_out(root: Path, paths: Sequence[Path], without: Path | Collection[Path]) -> set[Path]:
    if not isinstance(without, Path):
        return set(without)
    folder = without.expanduser().resolve()
    inside = folder != root and folder.is_relative_to(root)
    return {path for path in paths if inside and path.is_relative_to(folder)}


def _spelt_alike(kind: str, names: Iterable[str]) -> list[str]:
    spellings = defaultdict(list)
    for name in sorted(names):
        plain = re.sub(r"^(\d+)\.0+$", r"\1", "".join(name.casefold().split()))
        spellings[plain].append(repr(name))
    alike = [" and ".join(own) for own in spellings.values() if len(own) > 1]
    note = f"These {kind} differ only in case, spaces or a final .0, and were kept apart"
    return [f"{note}: {some(alike, 20)}."] if alike else []


def _joined(classes: Collection[str]) -> list[str]:
    """Classes that are lists of other classes, such as "mildew spot"."""
    words = {name: re.findall(r"""[^\s,;|+/&\[\]'"]+""", name) for name in classes}
    single = {own[0] for own in words.values() if len(own) == 1}
    joined = [repr(name) for name, own in words.items() if len(own) > 1 and set(own) <= single]
    note = (
        "These look like several labels, but an image has one class, so each is a class of its own"
    )
    return [f"{note}: {some(joined, 20)}."] if joined else []


def _unknown(kind: str, names: Iterable[str]) -> list[str]:
    return [
        f"{name!r} was taken as a {kind}. If it means that none is known, correct or remove those."
        for name in sorted(names)
        if name.casefold() in _UNKNOWN
    ]
