"""From one side's records to the arrays that its intervals need."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from vitlib.analysis.intervals import Reuse, Scores
from vitlib.analysis.metrics import ON_VALIDATION
from vitlib.analysis.pooled import Jackknife
from vitlib.analysis.stats import balanced_accuracy
from vitlib.errors import VitlibError
from vitlib.runs.predictions import answers_to
from vitlib.runs.store import PREDICTIONS, TEST_PREDICTIONS, DamagedRecord, read_predictions
from vitlib.runs.tasks import scheme_of


def tested(metric: str) -> tuple[str, bool]:
    """The name of the test that a column scores, and whether its accuracy is the balanced one."""
    name, balanced = re.subn("(^|_)balanced$", "", metric.removesuffix("_accuracy"))
    return name or "test", bool(balanced)


def scores(runs: pd.DataFrame, metric: str = "test_accuracy", paired: bool = True) -> Scores:
    """``paired`` is False for a level, which needs no answers where the images are made anew."""
    seeds = np.unique(runs["seed"], return_inverse=True)[1]
    values = np.bincount(seeds, runs[metric].to_numpy(float)) / np.bincount(seeds)
    if metric == "train_seconds":
        return Scores(values, Reuse())
    scheme, (pool, train, val, test) = scheme_of(runs["split"].iloc[0]), _sizes(runs)
    if metric in ON_VALIDATION:
        return Scores(values, Reuse.of_validation(pool, val, scheme.grouped))
    name, balanced = tested(metric)
    by_image = scheme.same_test or scheme.grouped or scheme.folds
    read = name != "test" or (by_image and (paired or not scheme.made_anew))
    answers = _answers(runs, name, metric) if read else []
    same = bool(answers) and all(np.array_equal(x["index"], answers[0]["index"]) for x in answers)
    fixed = scheme.same_test or (same and name != "test")
    test = len(answers[0]["index"]) if same and fixed else test
    # What a seed makes anew, such as the backgrounds, matters far more than what seeds share.
    reuse = (
        Reuse(fixed=round(test)) if scheme.made_anew else Reuse.of(pool, train, val, test, fixed)
    )
    grouped = scheme.grouped and answers and "group" in answers[0]
    if not answers or not (fixed or grouped or scheme.folds):
        return Scores(values, reuse)
    keys = set.intersection(*map(set, answers))
    every = {key: np.concatenate([each[key] for each in answers]) for key in keys}
    index, first = every["index"], answers[0]
    groups = every.get("group", index)
    if "group" in keys and (np.isin(groups, first["group"]) > np.isin(index, first["index"])).any():
        groups = index  # the split divides them, so its estimate is about these very groups
    right, classes = every["predicted"] == every["label"], every["label"] if balanced else None
    of_image = np.repeat(seeds, [len(each["index"]) for each in answers])
    return Scores(values, reuse, Jackknife.of(right, groups, classes, of_image))


def _sizes(runs: pd.DataFrame) -> tuple[float, float, float, float]:
    """The images from which each seed draws; and those that it trains, validates and tests on."""
    train, val, test = (float(runs[f"n_{x}"].to_numpy().mean()) for x in ("train", "val", "test"))
    first = {name: runs[name].iat[0] for name in ("split", "test_share", "size", "shots")}
    scheme, share, size = scheme_of(first["split"]), float(first["test_share"]), first["size"]
    drawn = 0 if scheme.same_test else test
    # A test on images outside the pool leaves the pool's own test share unused.
    pool = (train + val + drawn) / (1 - share * (scheme.same_test and not scheme.given_test))
    if first["shots"]:
        named = int(re.sub(r"\D", "", size) or 0) - test * scheme.given_test
        pool = max(pool, named or drawn / share)
    return pool, train, val, test


def _answers(runs: pd.DataFrame, name: str, metric: str) -> list[dict[str, np.ndarray]]:
    """Of each run on the test ``name``; none for a baseline, or a score that keeps no answers.

    Without them the interval would be another, so damaged or changed ones are refused.
    """
    found = []
    for folder, score in zip(runs["folder"], runs[metric], strict=True):
        if not (own := answers_to(name, stored_answers(folder))):
            return []
        labels, predicted = own["label"], own["predicted"]
        now = (
            balanced_accuracy(labels, predicted)
            if tested(metric)[1]
            else (labels == predicted).mean()
        )
        if abs(now - score) > 1e-6:
            raise VitlibError(
                f"The answers in {folder} do not give the {metric} of this table, as after a "
                "change of the test. Load the runs again."
            )
        found.append(own)
    return found


def with_balanced(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Older records lack this score, as does a fold without some class. Intervals pool folds."""
    name = tested(metric)[0]

    def filled(folder: str, plain: float, stored: float) -> float:
        own = (
            answers_to(name, stored_answers(folder)) if pd.isna(stored) and pd.notna(plain) else {}
        )
        return balanced_accuracy(own["label"], own["predicted"]) if own else stored

    rows = runs.reindex(columns=["folder", f"{name}_accuracy", metric]).to_numpy(object)
    return runs.assign(**{metric: [filled(*row) for row in rows]})


def stored_answers(folder: str) -> dict[str, np.ndarray]:
    """A run's arrays, without its logits. Nothing for a baseline, which has no folder."""
    if not folder:
        return {}
    files = (Path(folder, name) for name in (PREDICTIONS, TEST_PREDICTIONS))
    try:
        return _read(folder, *(path.exists() and path.stat().st_ctime_ns for path in files))
    except DamagedRecord as error:
        raise VitlibError(f"There is no interval: {error}") from error


@lru_cache(maxsize=4096)
def _read(folder: str, *changed: int) -> dict[str, np.ndarray]:
    return {key: x for key, x in read_predictions(folder).items() if x.ndim == 1}
