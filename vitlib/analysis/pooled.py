"""Shares of images, and gaps between them, where images of one group are not independent.

Each function takes one value per image. With ``classes``, every class weighs the same, which makes
an accuracy a balanced one.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Gap(Estimate):
    more: float  # further images that would show a true gap of this size four times in five

    @property
    def is_sure(self) -> bool:
        return self.low > 0 or self.high < 0


def _jackknife(
    values: np.ndarray, groups: np.ndarray, classes: np.ndarray | None
) -> tuple[float, float, float, int]:
    """The mean, its variance as each group is left out, Kish's effective size, and the groups."""
    kind = np.unique(np.zeros(len(values)) if classes is None else classes, return_inverse=True)[1]
    member, sizes = np.unique(groups, return_inverse=True)[1], np.bincount(kind)
    means = np.bincount(kind, values) / sizes
    _, cell, alike = np.unique(member * len(sizes) + kind, return_inverse=True, return_counts=True)
    rest = np.maximum(sizes[kind] - alike[cell], 1)  # of an image's class, without its group
    shifts = np.bincount(member, (values - means[kind]) / rest) / len(sizes)
    variance, size = (len(shifts) - 1) * shifts.var(), len(sizes) ** 2 / (1 / sizes).sum()
    return float(means.mean()), float(variance), float(size), len(shifts)


def share(right: np.ndarray, groups: np.ndarray, classes: np.ndarray | None = None) -> Estimate:
    """With Wilson's 95% interval, for as many independent images as the groups are worth."""
    from statsmodels.stats.proportion import proportion_confint

    mean, variance, size, count = _jackknife(right, groups, classes)
    if count < 2 or not 0 < mean < 1:
        size = min(size, count)
    else:
        if variance > 0:
            size = min(size, mean * (1 - mean) / variance * count / (count - 1))
        size *= (stats.t.ppf(0.975, len(right) - 1) / stats.t.ppf(0.975, count - 1)) ** 2
    low, high = proportion_confint(mean * size, size, method="wilson")
    return Estimate(mean, float(low), float(high))


def gap(
    a: np.ndarray,
    b: np.ndarray,
    groups: np.ndarray,
    classes: np.ndarray | None = None,
    comparisons: int = 1,
) -> Gap:
    """How much more often ``a`` is right than ``b``, on the same images.

    The intervals of all ``comparisons`` hold together 95 times in 100.
    """
    mean, variance, size, count = _jackknife(a.astype(float) - b, groups, classes)
    error = np.sqrt(variance + 1 / size**2)  # one more disagreement, or three wins would be proof
    level = stats.t.ppf(1 - 0.025 / comparisons, count - 1)
    growth = ((level + stats.norm.ppf(0.8)) * error / mean) ** 2 if abs(mean) > 1e-12 else np.inf
    low, high = np.clip([mean - level * error, mean + level * error], -1, 1).tolist()
    return Gap(mean, low, high, float(len(a) * max(growth - 1, 0)))


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """The expected gap between probability and accuracy, over bins of equal width."""
    place = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(place, confidence - right)).sum() / len(right))
