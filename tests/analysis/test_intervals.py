"""Against SciPy where only the images or only the seeds vary, and against simulation."""

import runpy

import numpy as np
import pytest
from scipy import stats

from helpers import ROOT
from vitlib.analysis.intervals import Reuse, Scores, difference, level
from vitlib.analysis.pooled import Jackknife, gap


def shared(right):
    """Seeds × images, with the same images for every seed."""
    seeds, images = np.indices(right.shape).reshape(2, -1)
    found = Jackknife.of(right.ravel(), images, seeds=seeds)
    return Scores(right.mean(1), Reuse(fixed=right.shape[1]), found)


def test_seeds_that_agree_leave_the_luck_of_the_images():
    a, b = np.random.default_rng(0).random((2, 2000)) < [[0.8], [0.7]]
    sides = [shared(np.tile(right, (5, 1))) for right in (a, b)]
    found, wanted = difference(*sides), stats.ttest_rel(a * 1.0, b * 1.0).confidence_interval()
    assert (found.ci_low, found.ci_high) == pytest.approx(wanted, abs=1e-4)
    found, wanted = level(sides[0]), stats.binomtest(a.sum(), 2000).proportion_ci(method="wilson")
    assert (found.ci_low, found.ci_high) == pytest.approx(wanted, abs=1e-3)


def test_endless_test_images_leave_the_seeds_and_their_pool():
    reuse = Reuse.of(pool=100, train=80, val=20, test=1e12, fixed=True)
    found = difference(Scores(np.arange(1, 6) / 10, reuse), Scores(np.zeros(5), reuse))
    # Variance 0.025, times 1/5 + 80/20; t(4) is 2.776.
    assert found.ci_high == pytest.approx(0.3 + 2.776 * 0.105**0.5, abs=1e-3)


def test_a_perfect_score_is_not_certain():
    assert 0.9 < level(shared(np.ones((5, 100), bool))).ci_low < 0.975


def test_a_perfect_score_is_as_sure_as_its_rarest_class_or_its_groups_allow():
    seeds, images = np.indices((3, 200)).reshape(2, -1)
    # Halves of 2 and 198 images are worth 4 / (1/2 + 1/198) = 7.92; Wilson's end is n / (n + z²).
    for groups, classes, worth in ((images, images < 2, 7.92), (images % 8, None, 8)):
        found = Jackknife.of(np.ones(600), groups, classes, seeds)
        low = level(Scores(np.ones(3), Reuse(fixed=200), found)).ci_low
        assert low <= worth / (worth + 1.96**2) + 1e-4


def test_one_large_group_leaves_few_degrees_of_freedom():
    groups = np.r_[np.zeros(100), 1:101]
    a, b = np.random.default_rng(0).random((2, 200)) < 0.7
    found, error = gap(a, b, groups), (Jackknife.of(a * 1.0 - b, groups).variance + 200**-2) ** 0.5
    assert (found.high - found.value) / error == pytest.approx(
        stats.t.ppf(0.975, 200**2 / 10100 - 1)
    )


@pytest.mark.slow
def test_the_simulation_holds_where_the_seeds_alone_failed():
    simulation = runpy.run_path(str(ROOT / "benchmarks/intervals.py"))
    case = simulation["Case"]
    for each in (
        case("unused", 100, others=300, features=1),
        case("compare", 100, features=40),
        case("grouped folds", 1000, "many", validation=True, signal=1.5),
    ):
        decisive, *covered, found = simulation["simulate"](each, 200)
        assert decisive <= 0.07 and min(covered) >= 0.92 and found > 0.1
