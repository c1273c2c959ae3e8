"""Find copies of an image that were re-saved, resized, flipped, turned, trimmed or edited."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.random import RandomState
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from vitlib.data.cache import RowCache, in_threads
from vitlib.data.dataset import DECODING, Dataset
from vitlib.data.images import open_rgb
from vitlib.errors import VitlibError
from vitlib.inputs.patterns import (
    BAND,
    SIGNATURE,
    WINDOW,
    alike_tints,
    posed,
    poses,
    signature,
    windows,
)
from vitlib.inputs.trimmed import trimmed_pairs

LIKENESS = 0.97  # the cosine between two patterns, in a folder of varied images
# From the usual cosine between a folder's images to the one that a copy must exceed. Set on
# solar cells and brain scans; benchmarks/copies.py counts both errors, on other sets too.
_STRICTNESS = {0.3: LIKENESS, 0.5: 0.998, 0.98: 0.999, 1.0: 0.9999}
# The same once a trim has been fitted, which brings any look-alikes close.
_TRIMMED = {0.2: 0.985, 0.3: 0.998, 0.5: 1.0}
_QUIET_ROUNDS, _MOST_ROUNDS = 24, 96

_EXPORTED = re.compile(
    r"(.+)\.rf\.[0-9a-zA-Z]{20,}"  # Roboflow
    r"|.+?_original_(.+)\.\w+_[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # Augmentor
)
_EDIT = r"(?:aug(?:mented)?|[hv]?flip(?:ped|lr|tb)?|mirror(?:ed)?|rotated?|rot(?=_?\d)|\d+deg)"
_EDITED = re.compile(rf"(.+?)[_ -]{_EDIT}(?![a-z]).*|{_EDIT}(?:[_-]?\d+)?[_ -](.+)", re.IGNORECASE)


def signatures_of(data: Dataset) -> np.ndarray:
    def compute(chunk: list[int]) -> np.ndarray:
        return np.stack(in_threads(lambda index: signature(data.picture(index)), chunk))

    cache = RowCache(f"signatures-{DECODING}", (SIGNATURE,), np.float32)
    cache.fill(data.keys, compute, "looking for copies")
    return cache.read(data.keys)


def copy_groups(data: Dataset) -> np.ndarray:
    """A group number per image, shared by copies. It depends on the images and their order.

    Trimmed copies are not sought in a built-in set, since that would change its runs' ids.
    """
    return merge(identical(data.keys), near_groups(signatures_of(data), not data.built_in))


def alike(signatures: np.ndarray, names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """The same, by the images' patterns and by their files' names."""
    return merge(near_groups(signatures), name_groups(names, classes))


def identical(keys: Sequence[bytes]) -> np.ndarray:
    return np.unique([key.hex() for key in keys], return_inverse=True)[1]


def files_alike(first: Path, second: Path) -> bool:
    """Whether one could be a resized copy of the other. The audit reports what is unreadable."""
    try:
        a, b = (signature(open_rgb(path))[:-2] for path in (first, second))
    except VitlibError:
        return True
    return bool(a @ b > LIKENESS) or not (a.any() or b.any())


def merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two groupings of the same items, joined wherever they share an item."""
    a, b = (np.unique(groups, return_inverse=True)[1] for groups in (first, second))
    return _components(a, a.max() + 1 + b, a.max() + b.max() + 2)[a]


def _components(left: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    links = sparse.coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def name_groups(names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """A group number per image, shared within a class where names say that one is augmented."""
    stems = [PurePosixPath(name).stem for name in names]
    # Equal names alone mean nothing: many folders count from 1.
    originals = {
        (stem, label): i for i, (stem, label) in enumerate(zip(stems, classes, strict=True))
    }
    groups = np.arange(len(names))
    for index, (stem, label) in enumerate(zip(stems, classes, strict=True)):
        if match := _EXPORTED.fullmatch(stem):
            groups[index] = originals.setdefault((match[1] or match[2], label), index)
        elif match := _EDITED.fullmatch(stem):
            groups[index] = originals.get((match[1] or match[2], label), index)
    return _components(np.arange(len(names)), groups, len(names))


def usual_likeness(patterns: np.ndarray) -> float:
    """The median cosine between two images of a sample, in the pose in which they agree best."""
    sample = RandomState(0).permutation(np.flatnonzero(patterns.any(1)))[:WINDOW]
    if len(sample) < 8:  # so few may all be copies
        return 0.0
    turned = poses(patterns[sample].reshape(-1, BAND, BAND)).reshape(8, len(sample), -1)
    return float(np.median((turned @ patterns[sample].T).max(0)))


def near_groups(signatures: np.ndarray, trimmed: bool = True) -> np.ndarray:
    """A group number per image, in time that grows with their number and not its square.

    Each round brings alike images side by side in another random order, and compares neighbours.
    The search ends when many rounds in a row have found nothing new.
    """
    patterns, tints = signatures[:, :-2], signatures[:, -2:]
    usual = usual_likeness(patterns)
    least, fitted = (float(np.interp(usual, [*x], [*x.values()])) for x in (_STRICTNESS, _TRIMMED))
    groups, quiet = np.arange(len(signatures)), 0
    rng = RandomState(0)  # its stream never changes, and run ids depend on the groups
    for _ in range(_MOST_ROUNDS):
        links = list(_links(posed(patterns, rng), tints, groups, least, rng))
        if links:
            left, right = np.hstack(links)
            groups = _components(left, right, len(groups))[groups]
        if (quiet := 0 if links else quiet + 1) == _QUIET_ROUNDS:
            break
    if trimmed and fitted < 1:
        pairs, cosines = trimmed_pairs(signatures, groups)
        left, right = groups[pairs[:, cosines > fitted]]
        groups = _components(left, right, len(groups))[groups] if len(left) else groups
    return groups


def _links(
    patterns: np.ndarray, tints: np.ndarray, groups: np.ndarray, least: float, rng: RandomState
) -> Iterator[np.ndarray]:
    """Pairs of groups that hold alike images, among neighbours in the order of a random hash."""
    for window in windows(patterns, rng):
        block, own = patterns[window], groups[window]
        close = block @ block.T > least
        close &= own[:, None] < own
        if close.any():
            close &= alike_tints(tints[window, None], tints[window])
            # One link an image is enough for now, and bounds the memory that a round takes.
            if len(rows := np.flatnonzero(close.any(1))):
                yield np.stack([own[rows], own[close[rows].argmax(1)]])
