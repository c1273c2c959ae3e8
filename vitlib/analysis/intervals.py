"""Intervals over seeds that also count the luck of the images. Pure functions of arrays.

The book's methods chapter explains them, and benchmarks/intervals.py shows that they hold.
"""

from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy.special import ndtri

from vitlib.analysis.pooled import Jackknife, wilson
from vitlib.analysis.stats import PairedTest, paired_test, t_test

_LEAST_POOL = 0.1  # a few seeds' scores are skewed, and t alone would be too sure
_GROUPS_POOL = 2.0  # seeds often validate on the same few groups, and no record says on which


@dataclass(frozen=True)
class Reuse:
    """How far the seeds of a design use the same images."""

    pool: float = 0.0  # the variance that all seeds share, as a multiple of that between them
    crossed: float = 0.0  # the share of other seeds' test images that a seed learns from
    fixed: int = 0  # the number of test images, if every seed has the same

    @classmethod
    def of(cls, pool: float, train: float, val: float, test: float, fixed: bool) -> "Reuse":
        """From numbers of images. Seeds draw from ``pool``, their tests too unless ``fixed``."""
        if fixed:
            return cls(train / (pool - train), fixed=round(test))
        return cls(test / (pool - test), min((train + val) / (pool - test), 1))

    @classmethod
    def of_validation(cls, pool: float, val: float, grouped: bool) -> "Reuse":
        return cls(_GROUPS_POOL if grouped else val / (pool - val))


@dataclass(frozen=True, eq=False)
class Scores:
    """One side of a comparison: a value for each seed and, where it is needed, for each image."""

    values: np.ndarray
    reuse: Reuse
    images: Jackknife | None = None

    @property
    def mean(self) -> float:
        return self.images.mean if self.images else float(self.values.mean())


def difference(a: Scores, b: Scores, confidence: float = 0.95) -> PairedTest:
    """Of two sides with the same seeds."""
    n, reuse = len(a.values), Reuse(*map(max, astuple(a.reuse), astuple(b.reuse)))
    if a.images and b.images and n > 1:
        return _by_image(a.images - b.images, reuse, confidence)
    if a.reuse.fixed and b.reuse.fixed and n > 1:
        return _unpaired(a.values - b.values, [a, b], reuse, confidence)
    overlap = (a.reuse.pool + b.reuse.pool) / 2  # Nadeau and Bengio's
    return paired_test(a.values, b.values, overlap=overlap, confidence=confidence)


def level(side: Scores, against: float = 0.0, confidence: float = 0.95) -> PairedTest:
    """Of an accuracy, less ``against``."""
    n, mean, reuse = len(side.values), side.mean, side.reuse
    if n < 2 or not (side.images or reuse.fixed):
        levels = np.full(n, against)
        return paired_test(side.values, levels, overlap=reuse.pool, confidence=confidence)
    if side.images:
        test = _by_image(replace(side.images, mean=mean - against), reuse, confidence)
    else:
        test = _unpaired(side.values - against, [side], reuse, confidence)
    if test.ci_low is None or test.ci_high is None:
        return test
    # Near 0 or 1 a share is less sure on one side, which Wilson's interval knows.
    reach = test.ci_high - test.mean_diff
    size = max(mean * (1 - mean), reach) * float(ndtri((1 + confidence) / 2) / reach) ** 2
    most = _worth(side.images, reuse) if side.images else reuse.fixed
    if side.images and not 0 < mean < 1:  # no spread shows how alike a group's images are
        most = min(most, side.images.count)
    ends = wilson(mean, min(size, most), confidence)
    low, high = max(min(ends.low, mean - reach), 0), min(max(ends.high, mean + reach), 1)
    return replace(test, ci_low=low - against, ci_high=high - against)


def _worth(found: Jackknife, reuse: Reuse) -> float:
    """How many images of equal weight were tested. In a balanced score, rare ones weigh more."""
    return min(reuse.fixed, found.size / len(found.shifts)) if reuse.fixed else found.size


def _by_image(found: Jackknife, reuse: Reuse, confidence: float) -> PairedTest:
    n, shifts = len(found.shifts), found.shifts
    if len(found.groups) < 2:
        return PairedTest(n, found.mean, note="Only one group of images was tested.")
    between = n * shifts.sum(1).var(ddof=1)  # the variance of the mean, by the seeds' spread
    explained = min(n * shifts.var(0, ddof=1).sum(), between)  # by the luck of single images
    seeds = (between - explained) * _widening(n, reuse) + (1 - reuse.crossed) * explained
    images = (1 + reuse.crossed) * found.variance + 1 / _worth(found, reuse) ** 2
    return _combined(n, found.mean, images, found.df, seeds, confidence)


def _unpaired(
    values: np.ndarray, sides: list[Scores], reuse: Reuse, confidence: float
) -> PairedTest:
    """A fixed test set, without the answers on each image: the sides count as independent."""
    n, count = len(values), min(side.reuse.fixed for side in sides)
    images = (sum(side.mean * (1 - side.mean) for side in sides) + 1 / count) / count
    seeds = values.var(ddof=1) / n * _widening(n, reuse)
    return _combined(n, float(values.mean()), images, count, seeds, confidence)


def _widening(n: int, reuse: Reuse) -> float:
    return 1 + n * max(reuse.pool, _LEAST_POOL)


def _combined(
    n: int, mean: float, images: float, df: float, seeds: float, confidence: float
) -> PairedTest:
    """Two variances, each of which brings its degrees of freedom in proportion to its size."""
    variance = images + seeds
    return t_test(n, mean, variance, variance / (images / df + seeds / (n - 1)), confidence)
