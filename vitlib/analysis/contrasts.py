"""Pair runs that differ in one respect, seed by seed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vitlib.analysis.metrics import ON_VALIDATION
from vitlib.analysis.stats import PairedTest, paired_test
from vitlib.runs.conditions import DEFAULTS
from vitlib.runs.frame import select
from vitlib.runs.labels import SETTING

# Columns and their values. A list of values means the mean over all of them, within each seed.
Where = Mapping[str, Any]

_FOLLOWS = {"size": {"data_id"}, "family": {"model", "embed"}}


def overlap(runs: pd.DataFrame, metric: str = "test_accuracy") -> float:
    """Nadeau and Bengio's ratio; zero for times, and for a fixed test set."""
    fixed = metric not in ON_VALIDATION and runs["split"].isin(["fixed", "unused"]).all()
    if metric == "train_seconds" or fixed:
        return 0.0
    scored = runs["n_val" if metric in ON_VALIDATION else "n_test"]
    return float((scored / (runs["n_train"] + runs["n_val"] + runs["n_test"] - scored)).mean())


def cut_short(runs: pd.DataFrame) -> pd.Series:
    """The cap ended the run before the stopping rule would have."""
    return runs["epochs"] - runs["best_epoch"] < runs["patience"]


@dataclass(frozen=True, eq=False)
class Contrast:
    """Two sets of runs with the same seeds."""

    a: pd.DataFrame
    b: pd.DataFrame
    metric: str = "test_accuracy"

    @classmethod
    def of(cls, a: pd.DataFrame, b: pd.DataFrame, metric: str = "test_accuracy") -> "Contrast":
        """Keeps the seeds that both sides finished, so that a gap never shifts the pairs."""
        seeds = list(set(a["seed"]) & set(b["seed"]))
        return cls(a[a["seed"].isin(seeds)], b[b["seed"].isin(seeds)], metric)

    @property
    def n(self) -> int:
        return int(self.a["seed"].nunique())

    @property
    def runs(self) -> pd.DataFrame:
        return pd.concat([self.a, self.b])

    @property
    def values(self) -> list[np.ndarray]:
        return [side.groupby("seed")[self.metric].mean().to_numpy() for side in (self.a, self.b)]

    def test(self, corrected: bool = True, confidence: float = 0.95) -> PairedTest:
        ratio = overlap(self.runs, self.metric) if corrected else 0.0
        return paired_test(*self.values, overlap=ratio, confidence=confidence)


def _sides(runs: pd.DataFrame, where: Where) -> list[pd.DataFrame]:
    """One frame per backbone, holding the seeds that have a run for every listed value."""
    cells = int(np.prod([len(value) for value in where.values() if isinstance(value, list)]))
    groups = select(runs, where).groupby(["weights", "embed", "recipe_id"], dropna=False)
    return [side[side.groupby("seed")["seed"].transform("size") == cells] for _, side in groups]


def contrasts(
    runs: pd.DataFrame, a: Where, b: Where, metric: str = "test_accuracy"
) -> list[Contrast]:
    """Every pair of conditions that match ``a`` and ``b`` and agree in all else."""
    if runs.empty:
        return []
    free = {key for key in {*a, *b} if a.get(key) != b.get(key) or isinstance(a.get(key), list)}
    free |= {other for key in free for other in _FOLLOWS.get(key, ())}
    keys = [key for key in (*SETTING, *DEFAULTS, "family", "mode", "model") if key not in free]
    keys += ["hardware"] if metric == "train_seconds" else []
    relevant = runs[runs.index.isin(select(runs, a).index.union(select(runs, b).index))]
    found = [
        Contrast.of(first, second, metric)
        for _, group in relevant.groupby(list(dict.fromkeys(keys)), dropna=False, sort=False)
        for first in _sides(group, a)
        for second in _sides(group, b)
    ]
    return [contrast for contrast in found if contrast.n]
