from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vitlib import load_dataset
from vitlib.data.backgrounds import assign, background_pool, compose
from vitlib.data.dataset import Dataset, nested_subset
from vitlib.runs import splits
from vitlib.runs.baselines import no_pixel_accuracies

cases = given(st.integers(0, 10**6), st.integers(150, 600), st.integers(2, 8))


def draw(seed, n, classes):
    rng = np.random.default_rng(seed)
    return rng.integers(0, classes, n), rng.integers(0, 40, n)


def parts(split):
    return split.train, split.val, split.test


def assert_partition(split, n, groups=None):
    assert sorted(np.concatenate(parts(split))) == list(range(n))
    for a, b in combinations(parts(split), 2) if groups is not None else ():
        assert not set(groups[a]) & set(groups[b])


@cases
def test_random_split_is_stratified(seed, n, classes):
    labels, _ = draw(seed, n, classes)
    split = splits.random_split(labels, seed, 0.16, 0.04)
    assert_partition(split, n)
    for part, share in zip(parts(split), (0.8, 0.16, 0.04), strict=True):
        assert abs(len(part) - share * n) <= 1
        assert (
            np.abs(np.bincount(labels[part], minlength=classes) - share * np.bincount(labels)).max()
            < 2.5
        )
    assert split.fingerprint != splits.random_split(labels, seed + 1, 0.16, 0.04).fingerprint


@cases
def test_grouped_split_keeps_groups_whole(seed, n, classes):
    labels, groups = draw(seed, n, classes)
    split = splits.grouped_split(labels, groups, seed, 0.16, 0.2)
    assert_partition(split, n, groups)
    assert set(labels[split.train]) == set(labels)
    assert abs(len(split.test) / n - 0.2) < 0.06


@cases
def test_folds_test_every_image_once(seed, n, classes):
    labels, groups = draw(seed, n, classes)
    folds = splits.folds(labels, groups, 5)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(n))
    for fold in folds:
        assert_partition(fold, n, groups)
        assert set(labels[fold.train]) == set(labels) and len(fold.val)


def test_folds_spread_a_rare_class():
    labels = np.repeat([0, 1], [95, 5])
    for fold in splits.folds(labels, np.arange(100), 5):
        assert np.bincount(labels[fold.test]).tolist() == [19, 1]


def test_subsets_are_balanced_and_nested():
    labels = np.arange(1000) % 10
    small, large = splits.balanced_subset(labels, 55), splits.balanced_subset(labels, 200)
    assert set(np.bincount(labels[small])) == {5, 6} and set(small) < set(large)
    assert set(nested_subset(100, 25)) < set(nested_subset(100, 50))


def test_too_few_groups_are_refused():
    with pytest.raises(ValueError, match="2 groups cannot be split"):
        splits.grouped_split(np.arange(20) % 2, np.arange(20) // 10, 0, 0.16, 0.2)


def test_nearest_frame_baseline_by_hand():
    data = Dataset(
        "",
        None,
        np.arange(6),
        labels=np.array([0, 0, 1, 1, 1, 1]),
        classes=[],
        groups=np.array(list("aaaaab")),
        columns={"time": np.array([0, 1, 9, 2, 8, 9])},
    )
    split = splits.Split(np.array([0, 1, 2]), np.array([], int), np.array([3, 4, 5]))
    # Time 2 copies time 1 (wrong), 8 copies 9 (right), and drive b gets the majority (wrong).
    assert no_pixel_accuracies(data, split) == {"majority_accuracy": 0, "neighbour_accuracy": 1 / 3}


def test_real_kitti_leaks_and_its_grouped_splits_differ(real_data):
    real_data("kitti")
    data = load_dataset("kitti")
    scores = [
        no_pixel_accuracies(data, splits.random_split(data.labels, s, 0.16, 0.04)) for s in range(5)
    ]
    assert np.mean([score["neighbour_accuracy"] for score in scores]) == pytest.approx(
        0.878, abs=0.025
    )
    tests = [
        set(splits.grouped_split(data.labels, data.groups, s, 0.16, 0.2).test) for s in range(5)
    ]
    assert np.mean([len(a & b) / len(a) for a, b in combinations(tests, 2)]) < 0.35


@pytest.mark.parametrize("count", [1, 8, 64])
def test_background_pools_are_disjoint(count):
    pool = background_pool(load_dataset("cifar10"))
    labels = np.arange(20_000) % 10
    chosen = assign(labels, pool.columns["test"], count, seed=3)
    owned = [{pool.keys[i] for i in chosen.own[labels == digit]} for digit in range(10)]
    everyones = set().union(*owned)
    assert [len(own) for own in owned] == [count] * 10 and len(everyones) == 10 * count
    assert not everyones & {pool.keys[i] for i in chosen.unseen}
    for digit, own in enumerate(owned):
        assert {pool.keys[i] for i in chosen.swapped[labels == digit]} <= everyones - own


def test_blending_by_hand():
    digit, behind = np.array([0, 51, 255], np.uint8), np.array([102] * 3, np.uint8)
    assert compose(digit, behind, "alpha") == pytest.approx([0.4, 0.52, 1])
    assert compose(digit, behind, "invert") == pytest.approx([0.4, 0.44, 0.6])
