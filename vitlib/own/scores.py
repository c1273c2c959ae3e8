"""What each arm said of every image, in the fold that tested it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from vitlib.analysis.pooled import Estimate, Gap, calibration_error, gap, share
from vitlib.analysis.stats import balanced_accuracy
from vitlib.models.weights import Weights
from vitlib.own.design import Design
from vitlib.runs.arms import Transfer
from vitlib.runs.frame import finished
from vitlib.runs.store import read_predictions
from vitlib.training.calibration import temperature

_RESULTS = (
    "arm model mode fold n_train n_test test_accuracy balanced_accuracy majority_accuracy "
    "seconds_per_image train_seconds hardware run_id"
)


@dataclass(frozen=True, eq=False)
class Guesses:
    """One value per image. Every share is pooled over images, whatever the folds' sizes."""

    labels: np.ndarray
    predicted: np.ndarray
    groups: np.ndarray
    folds: ClassVar[bool] = True  # the images trained each other's models

    @property
    def right(self) -> np.ndarray:
        return self.labels == self.predicted

    def accuracy(self, balanced: bool = False) -> Estimate:
        return share(self.right, self.groups, self.labels if balanced else None, self.folds)

    def among(self, chosen: np.ndarray) -> Estimate | None:
        """The accuracy on some of the images: recall, precision, or that of sure answers."""
        right, groups = self.right[chosen], self.groups[chosen]
        return share(right, groups, folds=self.folds) if chosen.any() else None

    def lead_over(self, other: "Guesses", balanced: bool, comparisons: int = 1) -> Gap:
        classes = self.labels if balanced else None
        return gap(self.right, other.right, self.groups, classes, comparisons, self.folds)


@dataclass(frozen=True, eq=False)
class Predictions(Guesses):
    probabilities: np.ndarray

    @cached_property
    def confidence(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self.labels)), self.predicted]

    @cached_property
    def label_probability(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self.labels)), self.labels]

    def answering(self, least: float) -> tuple[float, Estimate | None]:
        """The percentage of images whose answer has that probability, and their accuracy."""
        return 100 * (self.confidence >= least).mean(), self.among(self.confidence >= least)

    @cached_property
    def by_doubt(self) -> np.ndarray:
        return np.argsort(self.label_probability, kind="stable")

    @cached_property
    def errors(self) -> np.ndarray:
        return self.by_doubt[~self.right[self.by_doubt]]

    @property
    def confusions(self) -> Counter[tuple[int, int]]:
        return Counter(zip(self.labels[self.errors], self.predicted[self.errors], strict=True))

    @property
    def points_off(self) -> int:
        return round(100 * calibration_error(self.confidence, self.right))


@dataclass(frozen=True, eq=False)
class Scored(Predictions):
    arm: Transfer
    weights: Weights
    runs: pd.DataFrame  # one per fold
    temperature: float

    @property
    def name(self) -> str:
        return str(self.runs["arm"].iloc[0])

    @cached_property
    def aucs(self) -> np.ndarray:
        """Of each class against the rest."""
        from sklearn.metrics import roc_auc_score

        columns = enumerate(self.probabilities.T)
        return np.array([roc_auc_score(self.labels == k, column) for k, column in columns])


def score(
    design: Design, arm: Transfer, runs: pd.DataFrame, train_share: float = 1.0
) -> Scored | None:
    """None unless every fold has finished."""
    jobs = design.jobs(arm, train_share)
    runs = finished(runs[runs["run_id"].isin([job.run_id for job in jobs])])
    parts = [read_predictions(folder) for folder in runs["folder"]]
    if sum("logits" in part for part in parts) < len(jobs):
        return None
    order = np.argsort(np.concatenate([part["index"] for part in parts]))

    def joined(name: str) -> np.ndarray:
        return np.concatenate([part[name] for part in parts])[order]

    data, logits = design.folds.data, joined("logits").astype(float)
    prior = np.log(design.shares_of_classes or 1)
    divisor = temperature(logits, data.labels, prior=prior)
    probabilities = softmax(logits / divisor + prior, axis=1)
    balanced = [balanced_accuracy(part["label"], part["predicted"]) for part in parts]
    runs = runs.assign(balanced_accuracy=balanced, fold=runs["seed"] + 1)
    assert data.groups is not None and jobs[0].weights is not None
    guesses = (data.labels, joined("predicted"), data.groups, probabilities)
    return Scored(*guesses, arm, jobs[0].weights, runs, divisor)


def ranked(scored: list[Scored], balanced: bool) -> list[Scored]:
    """Best first; of two that are level, the one that gives the labels more probability."""
    return sorted(
        scored,
        key=lambda arm: (-round(arm.accuracy(balanced).value, 9), -arm.label_probability.mean()),
    )


def majority_baseline(design: Design, arm: Scored) -> Guesses:
    """Each fold guesses the commonest class of the images that ``arm`` trained on."""
    predicted = np.empty_like(arm.labels)
    for job in design.jobs(arm.arm):
        split = job.draw.split
        predicted[split.test] = np.bincount(arm.labels[split.train]).argmax()
    return Guesses(arm.labels, predicted, arm.groups)


def results_table(arms: list[Scored]) -> pd.DataFrame:
    return pd.concat([arm.runs for arm in arms], ignore_index=True)[_RESULTS.split()]


def review_table(arm: Scored, names: list[str], classes: list[str]) -> pd.DataFrame:
    spelt = np.array(classes, object)
    columns = {
        "file": names,
        "label": spelt[arm.labels],
        "predicted": spelt[arm.predicted],
        "label_probability": arm.label_probability.round(6),
    }
    return pd.DataFrame(columns).iloc[arm.by_doubt]
