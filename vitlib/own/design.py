"""A comparison as an ``Experiment``: its task is the folds, and its arms are ``Transfer``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError, listing
from vitlib.launch.experiment import Experiment
from vitlib.launch.options import items
from vitlib.models.weights import Weights, resolve
from vitlib.runs.arms import Transfer, kind_of
from vitlib.runs.conditions import Condition
from vitlib.runs.job import Job
from vitlib.runs.modes import MODES
from vitlib.runs.settings import Settings
from vitlib.runs.splits import Split, shrink
from vitlib.runs.tasks.task import Draw, Read, Task
from vitlib.training.recipe import Recipe

PROBE = Recipe("probe")


@dataclass(frozen=True, eq=False)
class Folds(Task):
    """Each seed is one of ``splits``."""

    data: Dataset
    splits: list[Split]
    image_size: int
    options: dict[str, Any] = field(default_factory=dict)
    tests: Mapping[str, Any] = field(default_factory=dict)

    def draws(self, read: Read, seeds: Sequence[int]) -> list[Draw]:
        data, share = self.data, round(1 / len(self.splits), 4)
        shared = (data.fingerprint, "folds", share, f"{len(data):,} images", self.image_size)
        return [
            Draw(
                data,
                split,
                *shared,
                options=self.options,
                probe_groups=data.groups,
                keeps_logits=True,
            )
            for split in self.splits
        ]


def choose_arms(
    modes: list[str], recipe: Any, backbones: Sequence[tuple[str, str]], keep: str | None
) -> list[Transfer]:
    """``backbones`` are names with their families; an empty family is looked up."""
    named = [(name, family or kind_of(name)) for name, family in backbones]
    arms = [
        Transfer(name, family, mode, PROBE if (mode, recipe) == ("frozen", "tuned") else recipe)
        for mode in modes
        for name, family in named
    ]
    found = [(arm, resolve(str(arm.model), MODES[arm.mode].pretrained)) for arm in arms]
    if keep and not any(answers_to(*each, keep) for each in found):
        raise VitlibError(
            f"--keep {keep} fits no model of this comparison. Give a family, a mode or a backbone, "
            f"or several with commas, as in cnn,frozen:{listing(label(*each) for each in found)}"
        )
    return list({(arm.family, arm.mode, weights.revision): arm for arm, weights in found}.values())


def label(arm: Transfer, weights: Weights) -> str:
    return f"{arm.family} {arm.mode} ({weights.name.rpartition('/')[2]})"


def answers_to(arm: Transfer, weights: Weights, keep: str) -> bool:
    """``keep`` is the arm's label, or any of its family, mode and backbone, with commas."""
    backbone = (weights.name, weights.name.rpartition("/")[2], str(arm.model))
    names = (label(arm, weights), arm.family, arm.mode, *backbone)
    return {part.casefold() for part in items("keep", keep)} <= {x.casefold() for x in names}


@dataclass(frozen=True)
class Design:
    folds: Folds
    arms: list[Transfer]
    settings: Settings
    shares: tuple[float, ...]  # of each fold's training images; several make a learning curve

    @cached_property
    def experiment(self) -> Experiment:
        conditions = [self._condition(arm, share) for arm in self.arms for share in self.shares]
        return Experiment("your_images", conditions, self.settings)

    @property
    def balanced(self) -> bool:
        return "class_weights" in self.folds.options

    @property
    def shares_of_classes(self) -> list[float] | None:
        """Where the heads took all classes for equally common, which a probability must not."""
        labels = self.folds.data.labels
        return (np.bincount(labels) / len(labels)).tolist() if self.balanced else None

    def _condition(self, arm: Transfer, share: float) -> Condition:
        folds, labels = self.folds, self.folds.data.labels
        splits = [shrink(_for(arm, split), labels, share) for split in folds.splits]
        options = {"train_share": share} | folds.options
        return Condition(replace(folds, splits=splits, options=options), arm)

    def jobs(self, arm: Transfer, share: float = 1.0) -> list[Job]:
        return self.experiment.planner.jobs(self._condition(arm, share))

    def final_job(self, arm: Transfer, data: Dataset | None = None) -> Job:
        """The first fold's test images validate, and all others train; or all of ``data`` does."""
        folds, first = self.folds, self.folds.splits[0]
        whole = Split(np.union1d(first.train, first.val), first.test, first.test[:0])
        if data is not None:
            folds, whole = replace(folds, data=data), Split(np.arange(len(data)), *[whole.test] * 2)
        task = replace(folds, splits=[_for(arm, whole)] * len(folds.splits))
        return self.experiment.planner.jobs(Condition(task, arm))[0]


def _for(arm: Transfer, split: Split) -> Split:
    """A probe cross-validates within its training images, so it learns from the others too."""
    if arm.recipe != PROBE:
        return split
    return Split(np.union1d(split.train, split.val), split.val[:0], split.test)
