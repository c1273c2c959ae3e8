"""An image's lowest spatial frequencies, and how to bring alike ones side by side."""

import numpy as np
from numpy.random import RandomState
from PIL import Image
from scipy import fft

BAND = 12  # the lowest 12×12 spatial frequencies
SIGNATURE = BAND**2 + 2
WINDOW = 256  # how many images are compared with each other at a time
# By frequency, or a shared sky or backdrop would outweigh all detail.
WEIGHTS = np.hypot(*np.indices((BAND, BAND))).astype(np.float32)
_TINT = 12  # how far mean colours may differ, out of 255
# A flip negates the odd frequencies along one axis, and a quarter turn also swaps the axes.
_SIGNS = np.array([[1], [-1]]) ** np.arange(BAND)
_FLIPS = np.array([np.outer(down, across) for down in _SIGNS for across in _SIGNS], np.float32)


def signature(image: Image.Image) -> np.ndarray:
    """A unit vector for the image's pattern, then its mean red and blue less green."""
    small = np.asarray(
        image.resize((32, 32), Image.Resampling.BILINEAR, reducing_gap=4), np.float32
    )
    spectrum = fft.dctn(small.mean(2), norm="ortho")[:BAND, :BAND]
    pattern = (spectrum * np.hypot(*np.indices(spectrum.shape))).ravel()
    length = np.linalg.norm(pattern)
    red, green, blue = small.mean((0, 1))
    return np.r_[pattern / length if length > 1 else 0 * pattern, red - green, blue - green]


def alike_tints(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (np.abs(a - b) < _TINT).all(-1)


def poses(spectra: np.ndarray) -> np.ndarray:
    """N spectra in all eight poses, as 8×N×12×12."""
    flipped = _FLIPS[:, None] * spectra
    return np.concatenate([flipped, flipped.swapaxes(2, 3)])


def posed(patterns: np.ndarray, rng: RandomState, band: int = BAND) -> np.ndarray:
    """Each pattern flipped and turned to best fit a random one, which mostly aligns its copies."""
    target = rng.standard_normal((1, BAND, BAND)).astype(np.float32)
    target[:, band:] = target[:, :, band:] = 0
    pose = (patterns @ poses(target).reshape(8, -1).T).argmax(1)
    turned = patterns.reshape(-1, BAND, BAND).copy()
    turned[pose >= 4] = turned[pose >= 4].transpose(0, 2, 1)
    turned *= _FLIPS[pose % 4]
    return turned.reshape(patterns.shape)


def windows(patterns: np.ndarray, rng: RandomState) -> list[np.ndarray]:
    """Runs of neighbours in the order of a random hash."""
    sides = patterns @ rng.standard_normal((patterns.shape[1], 64)).astype(np.float32)
    # Planes through the middle of the images also part those that all resemble each other.
    order = np.argsort(np.packbits(sides > sides.mean(0), 1).view(">u8")[:, 0], kind="stable")
    return np.split(order, range(WINDOW, len(order), WINDOW))
