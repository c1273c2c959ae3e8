"""Pair runs that differ in one respect, seed by seed."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from vitlib.analysis.intervals import Scores, difference, level
from vitlib.analysis.metrics import BASELINES
from vitlib.analysis.scores import scores, tested, with_balanced
from vitlib.analysis.selection import ambiguous, columns, find, keys, pinned
from vitlib.analysis.stats import PairedTest, paired_test
from vitlib.runs.conditions import DEFAULTS
from vitlib.runs.labels import SETTING

_FOLLOWS = {
    **{name: {"data_id"} for name in ("dataset", "size", "task")},
    **{name: {"recipe_id"} for name in ("recipe", "lr", "lr_scale", "max_epochs")},
    "family": {"model", "embed", "weights"},
    "model": {"weights"},
}


def cut_short(runs: pd.DataFrame) -> pd.Series:
    """The cap ended the run before the stopping rule would have. A probe has no cap."""
    return (runs["epochs"] - runs["best_epoch"] < runs["patience"]) & (
        runs.get("recipe") != "probe"
    )


@dataclass(frozen=True, eq=False)
class Contrast:
    """Two sets of runs with the same seeds; or one set twice, and the level it is held against."""

    a: pd.DataFrame
    b: pd.DataFrame
    metric: str = "test_accuracy"
    against: float | None = None

    @classmethod
    def of(cls, a: pd.DataFrame, b: pd.DataFrame, metric: str = "test_accuracy") -> "Contrast":
        """Keeps the seeds that both sides finished, so that a gap never shifts the pairs."""
        seeds = set(a["seed"]) & set(b["seed"])
        a, b = (x if seeds == set(x["seed"]) else x[x["seed"].isin(seeds)] for x in (a, b))
        return cls(a, b, metric)

    @property
    def n(self) -> int:
        return int(self.a["seed"].nunique())

    @cached_property
    def runs(self) -> pd.DataFrame:
        return pd.concat([self.a, self.b])

    @cached_property
    def mismatch(self) -> str:
        """Why these runs are no pairs: on one data set, they differ in a split or in the test."""
        runs, name = self.runs, tested(self.metric)[0]
        own = runs[runs["profile"] != "compare"]  # whose probes also learn from validation images
        drawn = ["data_id", "size", "split", "test_share", "shots", "train_share", "seed"]
        if (own.groupby(drawn)["split_id"].nunique() > 1).any():
            return (
                "These runs differ in split_id, as after a change of the groups, so they cannot be "
                "paired. Give the task as a value, such as Images, and run every arm on it."
            )
        if (key := f"{name}_asked") in runs and (runs.groupby("data_id")[key].nunique() > 1).any():
            return (
                f"These runs were scored on different tests that are all called {name!r}. Run "
                "every arm again with the one that you mean."
            )
        return ""

    @cached_property
    def scores(self) -> tuple[Scores, Scores]:
        first = scores(self.a, self.metric, paired=self.against is None)
        if self.against is not None:
            return first, Scores(np.full(self.n, self.against), first.reuse)
        second = scores(self.b, self.metric)
        if first.images and second.images:
            return first, second
        return replace(first, images=None), replace(second, images=None)

    @property
    def values(self) -> list[np.ndarray]:
        return [side.values for side in self.scores]

    def test(self, corrected: bool = True, confidence: float = 0.95) -> PairedTest:
        """Uncorrected, it counts only the seeds' noise, as the theses did."""
        if not corrected:
            return paired_test(*self.values, confidence=confidence)
        if self.against is not None:
            return level(self.scores[0], self.against, confidence)
        return difference(*self.scores, confidence)


def _with_followers(names: Collection[str]) -> set[str]:
    return {*names, *(other for name in names for other in _FOLLOWS.get(name, ()))}


def _conditions(
    runs: pd.DataFrame, side: Any, shared: list[str], metric: str
) -> dict[tuple[str, ...], list[pd.DataFrame]]:
    """By ``shared``, a frame for each condition, with the seeds that have every listed value."""
    runs = find(runs, side)
    runs = with_balanced(runs, metric) if tested(metric)[1] else runs
    if metric not in runs:
        return {}
    runs = runs[runs[metric].notna()]
    lists = {key: each for key, each in columns(side).items() if isinstance(each, list)}
    own = ["search"] if "search" in runs else ["weights", "recipe_id", "mode", *DEFAULTS]
    if columns(side).get("family") in [*BASELINES]:  # every arm's runs repeat its score
        runs, own = runs.drop_duplicates([*shared, *lists, "data_id", "split_id", "seed"]), []
    own = [x for x in (*own, "data_id") if x not in _with_followers(lists)]
    rows, found = defaultdict(list), defaultdict(list)
    for row, key in enumerate(keys(runs, [*shared, *own])):
        rows[key].append(row)
    cells = prod(len(each) for key, each in lists.items() if key != "seed")
    for key, members in rows.items():
        group = runs.iloc[members]
        counts = group["seed"].map(group["seed"].value_counts())
        if counts.max() > cells:
            raise ambiguous(group)
        found[key[: len(shared)]].append(group if counts.min() == cells else group[counts == cells])
    return found


def _computed_alike(a: pd.DataFrame, b: pd.DataFrame) -> bool:
    """In one precision, or each in its default: on CUDA, frozen and fine-tuned arms differ."""
    same = set(a["precision"]) == set(b["precision"])
    return same or bool(a["auto_precision"].all() and b["auto_precision"].all())


def contrasts(
    runs: pd.DataFrame,
    a: Any,
    b: Any,
    metric: str = "test_accuracy",
    loose: Collection[str] = (),
    of_b: pd.DataFrame | None = None,  # where to look for ``b``, if not in ``runs``
) -> list[Contrast]:
    """Every pair of conditions that match ``a`` and ``b``, and agree in all else but ``loose``."""
    if runs.empty:
        return []
    one, other = columns(a), columns(b)
    free = {x for x in {*one, *other} if one.get(x) != other.get(x) or isinstance(one.get(x), list)}
    if "recipe" in free and "probe" in (one.get("recipe"), other.get("recipe")):
        free |= {"max_epochs", "batch_size"}
    if "model" in pinned(a) & pinned(b):  # each arm settles these, though it may not name them
        free |= {"batch_size", "batch_norm", "precision", "readout"}
    free = _with_followers({*free, *loose, *pinned(a), *pinned(b)})
    others = (*SETTING, *DEFAULTS, "family", "mode", "model")
    shared = [key for key in others if key not in {*free, "precision"}]
    shared += ["hardware"] if metric == "train_seconds" else []
    firsts = _conditions(runs, a, shared, metric)
    if a is b:
        return [Contrast(x, x, metric) for alike in firsts.values() for x in alike if len(x)]
    seconds = _conditions(runs if of_b is None else of_b, b, shared, metric)
    pairs = ((x, y) for key, alike in firsts.items() for x in alike for y in seconds.get(key, ()))
    pairs = (pair for pair in pairs if "precision" in free or _computed_alike(*pair))
    return [found for pair in pairs if (found := Contrast.of(*pair, metric)).n]
