"""The runs of a comparison: its arms, and each arm's jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vitlib.data.dataset import Dataset
from vitlib.data.splits import Split, shrink
from vitlib.errors import VitlibError, listing
from vitlib.launch.options import items
from vitlib.models.weights import Weights, resolve
from vitlib.runs.arms import Transfer, kind_of
from vitlib.runs.conditions import make_job
from vitlib.runs.modes import MODES
from vitlib.runs.spec import Draw, Job
from vitlib.runs.store import Store


@dataclass(frozen=True)
class Candidate:
    family: str
    mode: str
    weights: Weights
    given: str  # the backbone, as the user named it

    @property
    def backbone(self) -> str:
        return self.weights.name.rpartition("/")[2]

    @property
    def label(self) -> str:
        return f"{self.family} {self.mode} ({self.backbone})"

    def answers_to(self, keep: str) -> bool:
        """``keep`` is the arm's label, or any of its family, mode and backbone, with commas."""
        names = (self.label, self.family, self.mode, self.backbone, self.weights.name, self.given)
        known = {name.casefold() for name in names}
        return all(part.casefold() in known for part in items("keep", keep))


def choose_arms(
    modes: list[str], vit: str, cnn: str, models: str | Sequence[str], keep: str | None
) -> list[Candidate]:
    backbones = [("ViT", vit), ("CNN", cnn)]
    backbones += [
        (kind_of(resolve(name)), name) for name in (items("models", models) if models else ())
    ]
    arms = [
        Candidate(family, mode, resolve(name, MODES[mode].pretrained), name)
        for mode in modes
        for family, name in backbones
    ]
    if keep and not any(arm.answers_to(keep) for arm in arms):
        raise VitlibError(
            f"--keep {keep} fits no model of this comparison. Give a family, a mode or a backbone, "
            f"or several with commas, as in cnn,frozen:{listing(arm.label for arm in arms)}"
        )
    return list({(arm.family, arm.mode, arm.weights.revision): arm for arm in arms}.values())


@dataclass(frozen=True)
class Design:
    data: Dataset
    folds: list[Split]
    options: Mapping[str, Any]
    balanced: bool
    logistic: bool  # frozen arms get a logistic regression, and not a head trained in epochs
    learning_curve: bool
    mixed: str = "float32"  # the precision in which the devices fine-tune

    @property
    def shares(self) -> tuple[float, ...]:
        return (1.0, 0.125, 0.25, 0.5) if self.learning_curve else (1.0,)

    @property
    def shares_of_classes(self) -> list[float] | None:
        """Where the heads took all classes for equally common, which a probability must not."""
        return (np.bincount(self.data.labels) / len(self.data)).tolist() if self.balanced else None

    def continuing(self, arms: list[Candidate], store: Store) -> "Design":
        """Where the store holds these frozen arms with heads trained in epochs, keep to those."""
        stepped = replace(self, logistic=False)
        jobs = (job for arm in arms if self.is_logistic(arm) for job in stepped.jobs(arm))
        return stepped if any(store.state(job.spec.run_id) == "done" for job in jobs) else self

    def is_logistic(self, arm: Candidate) -> bool:
        return self.logistic and MODES[arm.mode].head_only

    def jobs(self, arm: Candidate, share: float = 1.0) -> list[Job]:
        """One per fold, on ``share`` of its training images."""
        folds = [_merged(fold) if self.is_logistic(arm) else fold for fold in self.folds]
        return [
            self._job(arm, shrink(fold, self.data.labels, share), index, {"train_share": share})
            for index, fold in enumerate(folds)
        ]

    def final_job(self, arm: Candidate) -> Job:
        """The first fold's test images validate, and all others train."""
        first = _merged(self.folds[0])
        whole = Split(first.train, first.test, first.val)
        return self._job(arm, _merged(whole) if self.is_logistic(arm) else whole, 0, {})

    def _job(self, arm: Candidate, split: Split, seed: int, extras: dict[str, Any]) -> Job:
        options, data = self.options, self.data
        if self.balanced:
            extras = extras | {"class_weights": "balanced"}
        side = options["image_size"]
        shared = ("folds", round(1 / options["folds"], 4), f"{len(data):,} images", side)
        draw = Draw(data, split, data.fingerprint, *shared, options=extras, together=data.groups)
        model = Transfer(arm.given, arm.family, arm.mode, options["recipe"])
        learner = model.settled(lambda: self.mixed).learner(
            len(data.classes), side, options["epochs"], lambda *_: arm.weights
        )
        recipe = learner.fitting
        if self.is_logistic(arm):  # a step along the path of penalties stands where an epoch would
            recipe = replace(recipe, optimizer="lbfgs", halve_after=None, stop_after=2)
        if self.balanced:  # so that readers of the store can tell these runs from the others
            recipe = replace(recipe, name=f"{recipe.name}-balanced")
        job = make_job(draw, replace(learner, fitting=recipe), seed, "your_images", "compare")
        return replace(job, keep_logits=True)


def _merged(split: Split) -> Split:
    """A logistic head cross-validates within its training images, and then learns from all."""
    return Split(np.union1d(split.train, split.val), split.val[:0], split.test)
