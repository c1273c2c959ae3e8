"""A user's own images: class folders, or any folder with a label sheet."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vitlib.data.dataset import Dataset, FileImages
from vitlib.errors import VitlibError, listing
from vitlib.own.scan import Scan, clean, natural, scan
from vitlib.own.sheet import Sheet, read_sheet

_PARTS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}


@dataclass(frozen=True)
class Folder:
    root: Path
    dataset: Dataset
    paths: list[Path]
    broken: list[Path]  # labelled, but no readable file: a dead link, say
    notes: list[str]  # every choice that was made in reading it
    left_out: list[str]  # those notes that report images without a label


def _some(root: Path, paths: Iterable[Path]) -> str:
    names = [clean(str(path.relative_to(root))) for path in paths]
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def read_folder(root: Path, sheet: Sheet | None = None) -> Folder:
    root = root.expanduser().resolve()
    if not root.is_dir():
        raise VitlibError(f"There is no folder {root}. Check the path.")
    found = scan(root)
    notes: list[str] = []
    candidates = [*found.images, *found.broken]
    if not found.images:
        held = f" It holds only {_some(root, found.others)}." if found.others else ""
        raise VitlibError(f"{root} holds no images in a format that vitlib reads.{held}")
    if sheet:
        labelled = read_sheet(sheet, root, candidates, notes)
    else:
        labelled = {path: (name, "") for path, name in _by_folder(root, found, notes).items()}
    left_out = []
    if unlabelled := [path for path in found.images if path not in labelled]:
        why = "are not in the sheet" if sheet else "are in no class folder"
        left_out.append(f"Left out, as they {why}: {_some(root, unlabelled)}.")
    if others := [path for path in found.others if not sheet or path != sheet.path.resolve()]:
        notes.append(f"Not images that vitlib reads, so ignored: {_some(root, others)}.")
    if found.loops:
        notes.append(f"Links that lead back up were not followed: {_some(root, found.loops)}.")

    paths = [path for path in found.images if path in labelled]
    classes = sorted({labelled[path][0] for path in paths}, key=natural)
    groups = [labelled[path][1] for path in paths]
    for kind, names in (("classes", classes), ("groups", sorted(set(groups)))):
        spellings = Counter(name.casefold() for name in names)
        if alike := [repr(name) for name in names if spellings[name.casefold()] > 1]:
            notes.append(
                f"These {kind} differ only in case, and were kept apart: {', '.join(alike)}."
            )
    number = {name: index for index, name in enumerate(classes)}
    dataset = Dataset(
        clean(root.name),
        FileImages(root, paths),
        np.arange(len(paths)),
        np.array([number[labelled[path][0]] for path in paths], np.int64),
        classes,
        groups=np.array(groups) if sheet and sheet.group else None,
        task=f"{len(classes)} classes",
    )
    broken = [path for path in found.broken if path in labelled]
    return Folder(root, dataset, paths, broken, notes + left_out, left_out)


def _by_folder(root: Path, found: Scan, notes: list[str]) -> dict[Path, str]:
    parts = {path: path.relative_to(root).parts for path in (*found.images, *found.broken)}
    tops = {names[0] for names in parts.values() if len(names) > 1}
    nested = {names[0] for names in parts.values() if len(names) > 2}
    pooled = sorted(top for top in nested if top.lower() in _PARTS)
    if pooled and (strays := sorted(top for top in tops if top.lower() not in _PARTS)):
        raise VitlibError(
            f"{root} is ambiguous: {', '.join(pooled)} look like splits that hold class folders, "
            f"but these do not:{listing(strays)}\nMove them, or give a label sheet with --labels."
        )
    if pooled:
        notes.append(
            f"The folders {', '.join(pooled)} were pooled: cross-validation draws its own splits."
        )
    level = 1 if pooled else 0
    classes = {path: clean(names[level]) for path, names in parts.items() if len(names) > level + 1}
    if not classes:
        raise VitlibError(
            f"The images in {root} have no labels. Put them in one folder per class, or give a "
            "label sheet with --labels."
        )
    if any(len(names) > level + 2 for names in parts.values()):
        notes.append("Images in deeper folders belong to the class folder above them.")
    names = set(classes.values())
    at_level = (path for path in found.folders if len(path.relative_to(root).parts) == level + 1)
    if empty := [path for path in at_level if clean(path.name) not in names]:
        notes.append(f"Folders without images are no classes: {_some(root, empty)}.")
    return classes
