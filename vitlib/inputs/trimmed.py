"""Find copies whose edges were trimmed, from the same 12×12 frequencies that find other copies.

Trimming shifts and stretches an image. That mixes each frequency with its neighbours, by a matrix
for each axis: the copy's spectrum is about A · S · Bᵀ, where S is the original's. The lowest
frequencies change least, so they name each image's likeliest original. Then A and B are searched.
"""

import numpy as np
from numpy.random import RandomState

from vitlib.inputs.patterns import BAND, WEIGHTS, alike_tints, posed, poses, windows

DEEPEST = 0.05  # of the side, from each edge
_KNOWN = 9  # the copy's higher frequencies also draw on some that the original's 12 leave out
_LOW, _ROUNDS, _CANDIDATE = 7, 24, 0.6


def _operator(start: float, end: float) -> np.ndarray:
    """From the cosines of a line to those of what is left once ``start`` and ``end`` are cut."""
    places, frequencies = (np.arange(32) + 0.5) / 32, np.arange(BAND)[:, None]
    scale = np.sqrt(np.where(frequencies, 2, 1) / 32)
    inner = start + places * (1 - start - end)
    return (
        scale
        * np.cos(np.pi * frequencies * places)
        @ (scale * np.cos(np.pi * frequencies * inner)).T
    )


_CUTS = np.linspace(0, DEEPEST, 6)
_OPERATORS = np.array([_operator(start, end) for start in _CUTS for end in _CUTS], np.float32)


def _low(patterns: np.ndarray, band: int = _LOW) -> np.ndarray:
    low = patterns.reshape(*patterns.shape[:-1], BAND, BAND)[..., :band, :band]
    low = low.reshape(*patterns.shape[:-1], -1)
    return low / np.linalg.norm(low, axis=-1, keepdims=True).clip(1e-6)


def _nearest(signatures: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Pairs of an image and the likest one of another group, among its neighbours in any round."""
    patterns, tints = signatures[:, :-2], signatures[:, -2:]
    best, partner = np.full(len(groups), _CANDIDATE), np.full(len(groups), -1)
    rng = RandomState(1)  # its stream never changes, and run ids depend on the groups
    for _ in range(_ROUNDS):
        low = _low(posed(patterns, rng, _LOW))
        for rows in windows(low, rng):
            likeness = low[rows] @ low[rows].T * (groups[rows, None] != groups[rows])
            others, score = rows[likeness.argmax(1)], likeness.max(1)
            better = (score > best[rows]) & alike_tints(tints[rows], tints[others])
            best[rows[better]], partner[rows[better]] = score[better], others[better]
    found = np.flatnonzero(partner >= 0)
    return np.unique(np.sort([found, partner[found]], axis=0), axis=1)


def _best_fit(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
    """For N pairs of 12×12 patterns: the highest cosine that a trim of the first gives."""
    spectra, rows = whole / WEIGHTS.clip(1), np.arange(len(whole))
    trimmed_across, part = (
        spectra,
        _low(part.reshape(len(part), -1), _KNOWN).reshape(-1, _KNOWN, _KNOWN),
    )
    for _ in range(4):  # the two axes take turns
        tried = _OPERATORS[:, :_KNOWN] @ trimmed_across[:, None, :, :_KNOWN]  # N × trims × 9 × 9
        tried *= WEIGHTS[:_KNOWN, :_KNOWN]
        lengths = np.sqrt(np.einsum("ntij,ntij->nt", tried, tried)).clip(1e-6)
        cosines = np.einsum("ntij,nij->nt", tried, part) / lengths
        trimmed_across = (_OPERATORS[cosines.argmax(1)] @ spectra).swapaxes(1, 2)
        spectra, part = spectra.swapaxes(1, 2), part.swapaxes(1, 2)
    return cosines[rows, cosines.argmax(1)]


def trimmed_pairs(signatures: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """2 × N positions of images in different groups, and their cosines once one is trimmed."""
    pairs, cosines = _nearest(signatures, groups), [np.zeros(0)]
    for start in range(0, pairs.shape[1], 256):
        first, second = signatures[pairs[:, start : start + 256], :-2]
        turned = poses(second.reshape(-1, BAND, BAND))
        pose = (_low(turned.reshape(8, len(first), -1)) * _low(first)).sum(2).argmax(0)
        a, b = first.reshape(-1, BAND, BAND), turned[pose, np.arange(len(first))]
        cosines.append(np.maximum(_best_fit(a, b), _best_fit(b, a)))
    return pairs, np.concatenate(cosines)
