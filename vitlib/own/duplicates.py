"""Find copies of an image that were re-saved, resized or lightly edited."""

import numpy as np
from PIL import Image
from scipy import fft, sparse
from scipy.sparse.csgraph import connected_components

_BAND = 12  # the lowest 12×12 spatial frequencies
SIGNATURE = _BAND**2 + 2
LIKENESS = 0.97  # the cosine between two patterns
_TINT = 12  # how far mean colours may differ, out of 255


def signature(image: Image.Image) -> np.ndarray:
    """A unit vector for the image's pattern, then its mean red and blue less green."""
    small = np.asarray(
        image.resize((32, 32), Image.Resampling.BILINEAR, reducing_gap=4), np.float32
    )
    spectrum = fft.dctn(small.mean(2), norm="ortho")[:_BAND, :_BAND]
    # Weighted by frequency, or a shared sky or backdrop would outweigh all detail.
    pattern = (spectrum * np.hypot(*np.indices(spectrum.shape))).ravel()
    length = np.linalg.norm(pattern)
    red, green, blue = small.mean((0, 1))
    return np.r_[pattern / length if length > 1 else 0 * pattern, red - green, blue - green]


def merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two groupings of the same items, joined wherever they share an item."""
    a, b = (np.unique(groups, return_inverse=True)[1] for groups in (first, second))
    return _components(a, a.max() + 1 + b, a.max() + b.max() + 2)[a]


def _components(left: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    links = sparse.coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def near_groups(signatures: np.ndarray) -> np.ndarray:
    """A group number per image. All pairs are compared, a block of rows at a time."""
    count = len(signatures)
    patterns, tints = np.ascontiguousarray(signatures[:, :-2]), signatures[:, -2:]
    groups = np.arange(count)
    for start in range(0, count, 256):
        stop = min(start + 256, count)
        hits = np.flatnonzero(patterns[start:stop] @ patterns[:stop].T > LIKENESS)
        new, old = start + hits // stop, hits % stop
        apart = groups[new] != groups[old]
        new, old = new[apart], old[apart]
        close = np.abs(tints[new] - tints[old]).max(1) < _TINT
        if close.any():
            groups = _components(groups[new[close]], groups[old[close]], count)[groups]
    return groups
