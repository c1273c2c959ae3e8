"""What can be compared besides test accuracy, and what can be compared with besides an arm."""

import numpy as np
import pandas as pd

LEAST_SEEDS = 3  # for a verdict
MARGIN = 0.02  # a difference in accuracy that we would call none; fixed before any run
# After one epoch, the mean over the early epochs, and at the epoch that was tested.
ON_VALIDATION = ("first_accuracy", "early_accuracy", "chosen_accuracy", "val_accuracy")
UNCAPPED = ("train_seconds", "first_accuracy", "early_accuracy")  # no cap cuts these short
EARLY_EPOCHS = 8  # early stopping cannot end a run sooner, so all runs have that many
# Families that see no pixel, and the column that holds their score on each run's split.
BASELINES = {"Nearest frame": "neighbour_accuracy", "Majority class": "majority_accuracy"}


def at_best_epoch(runs: pd.DataFrame, curve: str) -> list[float]:
    chosen = zip(runs["curves"], runs["best_epoch"], strict=True)
    return [curves[curve][int(epoch) - 1] for curves, epoch in chosen]


def validation(runs: pd.DataFrame) -> np.ndarray:
    """Of the model that was tested. A probe's curves are from within its training images."""
    curves = np.array(at_best_epoch(runs, "val_accuracy"))
    return (
        np.where(runs["recipe"] == "probe", runs["val_accuracy"], curves)
        if "recipe" in runs
        else curves
    )


def with_validation(runs: pd.DataFrame) -> pd.DataFrame:
    curves = [curve["val_accuracy"] for curve in runs["curves"]]
    return runs.assign(
        first_accuracy=[curve[0] for curve in curves],
        early_accuracy=[float(np.mean(curve[:EARLY_EPOCHS])) for curve in curves],
        chosen_accuracy=validation(runs),
    )


def baseline_runs(runs: pd.DataFrame, family: str) -> pd.DataFrame:
    """One of ``BASELINES`` as if it were an arm: a row for each setting and seed."""
    scored = runs.reindex(columns=list({*runs.columns, BASELINES[family]}))
    once = scored.dropna(subset=BASELINES[family]).drop_duplicates(["setting", "seed"])
    names = dict.fromkeys(("family", "model", "arm", "weights", "recipe_id"), family)
    return once.assign(
        **names, test_accuracy=once[BASELINES[family]], mode="", patience=0, folder=""
    )
