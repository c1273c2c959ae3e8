"""Which images must not lie on both sides of a split: those of one group, and copies."""

from collections.abc import Mapping

import numpy as np

from vitlib.data.dataset import Dataset
from vitlib.data.splits import Split
from vitlib.errors import VitlibError
from vitlib.inputs import duplicates


def copies(*parts: Dataset, near: bool = True) -> np.ndarray:
    """A number for each image of these data sets in turn, which its copies share."""
    groups = duplicates.identical([key for part in parts for key in part.keys])
    if not near or all(part.built_in for part in parts):
        return groups
    names = [file.name if file else "" for part in parts for file in part.files]
    classes = [part.classes[label] for part in parts for label in part.labels]
    signatures = np.concatenate([duplicates.signatures_of(part) for part in parts])
    return duplicates.merge(groups, duplicates.alike(signatures, names, classes))


def ties(data: Dataset) -> np.ndarray | None:
    """Its groups, joined where they hold copies of one image. None if every image stands alone."""
    groups = copies(data)
    if data.groups is not None:
        joined = duplicates.merge(data.groups, groups)
        groups = data.groups if joined.max() + 1 == len(np.unique(data.groups)) else joined
    return groups if len(np.unique(groups)) < len(data) else None


def in_groups_of(ours: np.ndarray | None, theirs: np.ndarray | None) -> np.ndarray | bool:
    """Whether each of our groups is also theirs. A name that begins with / is of a lone image."""
    if ours is None or theirs is None:
        return False
    names = ours.astype(str)
    return np.isin(names, theirs.astype(str)) & ~np.char.startswith(names, "/")


def overlapping(train: Dataset, test: Dataset) -> np.ndarray:
    """Whether each image of ``train`` has a copy in ``test``, or its group."""
    ours, theirs = np.split(copies(train, test), [len(train)])
    by_group = not (train.built_in and test.built_in) and in_groups_of(train.groups, test.groups)
    return np.isin(ours, theirs) | by_group


def apart_from(
    tests: Mapping[str, Dataset], data: Dataset, places: np.ndarray, splits: list[Split]
) -> tuple[list[Split], str]:
    """The splits, which hold ``data`` at ``places``, less what overlaps a test; and a note."""
    notes = []
    for name, test in tests.items():
        if not len(seen := places[overlapping(data, test)]):
            continue
        told = f"{len(seen):,} images have a copy or their group in the test {name!r}"
        splits = [
            Split(np.setdiff1d(x.train, seen), np.setdiff1d(x.val, seen), x.test) for x in splits
        ]
        trained = (set(data.labels[np.isin(places, x.train)]) for x in splits)
        if any(own != set(data.labels) for own in trained) or not all(len(x.val) for x in splits):
            raise VitlibError(
                f"{told}, which leaves too few to train on. Changed copies of the test images are "
                "made by a Corruption. If the overlap is meant, give shuffle=True."
            )
        notes.append(f"{told}, and are left out of training.")
    return splits, " ".join(notes)
