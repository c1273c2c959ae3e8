"""Which images must not lie on both sides of a split: those of one group, and copies."""

import numpy as np

from vitlib.data.dataset import Dataset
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
