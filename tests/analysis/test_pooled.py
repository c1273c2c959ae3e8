"""Shares, gaps and calibration, against SciPy and against simulation."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import balanced_accuracy_score

from vitlib.analysis.pooled import calibration_error, gap, share
from vitlib.training.calibration import temperature


@pytest.mark.parametrize("right, count", [(7, 20), (0, 9), (30, 30), (1, 1)])
def test_independent_images_get_wilsons_interval(right, count):
    found = share(np.arange(count) < right, np.arange(count))
    wanted = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert (found.value, found.low, found.high) == pytest.approx((right / count, *wanted))


def test_a_share_is_pooled_over_images_and_balanced_over_classes():
    rng = np.random.default_rng(0)
    labels, predicted = rng.choice(3, (2, 200), p=[0.8, 0.15, 0.05])
    right, groups = labels == predicted, np.r_[np.zeros(100), 1:101]
    assert share(right, groups).value == pytest.approx(right.mean())
    balanced = share(right, groups, labels).value
    assert balanced == pytest.approx(balanced_accuracy_score(labels, predicted))


def test_intervals_hold_where_images_of_a_group_go_together():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(12), 25)
    draws = [rng.random(300) < rng.beta(3, 1, 12)[groups] for _ in range(100)]
    for units, least, most in ((groups, 90, 100), (np.arange(300), 0, 75)):
        intervals = [share(right, units) for right in draws]
        assert least <= sum(each.low < 0.75 < each.high for each in intervals) <= most


def test_a_gap_is_a_paired_test_over_images():
    a, b = np.random.default_rng(0).random((2, 2000)) < [[0.8], [0.7]]
    found, wanted = gap(a, b, np.arange(2000)), stats.ttest_rel(a * 1.0, b * 1.0)
    assert (found.low, found.high) == pytest.approx(wanted.confidence_interval(), abs=1e-4)
    assert found.is_sure and found.more == 0
    assert gap(a, b, np.arange(2000), comparisons=6).low < found.low


def test_a_few_wins_prove_nothing_and_the_images_asked_for_would():
    a, images = np.ones(100, bool), np.arange(100)
    assert not gap(a, images >= 4, images).is_sure
    assert gap(a, a, images).more == np.inf

    a, b = images >= 10, (images < 10) | (images >= 25)  # 15 wins and 10 losses
    total = round(100 + gap(a, b, images).more)
    draws = np.random.default_rng(0).integers(0, 100, (100, total))
    assert 72 <= sum(gap(a[rows], b[rows], np.arange(total)).is_sure for rows in draws) <= 92


def test_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)  # drawn from their softmax
    assert temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)
    right = logits.argmax(1) == labels
    errors = [calibration_error(softmax(k * logits, 1).max(1), right) for k in (1, 3)]
    assert errors[0] < 0.02 and errors[1] > 0.15
    assert calibration_error(np.array([0.95, 0.95, 0.55]), np.array([1, 0, 1])) == pytest.approx(
        0.45
    )


def test_twenty_right_answers_do_not_make_a_model_certain():
    labels = np.arange(20) % 2
    logits = np.eye(2)[labels]
    assert softmax(logits / temperature(logits, labels), 1).max() == pytest.approx(
        41 / 42, abs=1e-3
    )
