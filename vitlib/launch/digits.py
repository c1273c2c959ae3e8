"""Collé's design: LeNet with Conv2d or Mha2d, on digits over backgrounds."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from vitlib.data.backgrounds import BLENDS, MOST_PER_DIGIT, background_pool
from vitlib.data.dataset import Dataset
from vitlib.data.splits import Split, balanced_subset, stratified_order
from vitlib.errors import VitlibError, check_choice
from vitlib.files import digest
from vitlib.launch.base import Study
from vitlib.launch.options import items, whole
from vitlib.runs.labels import LENET
from vitlib.runs.profiles import DIGITS, digits_recipe
from vitlib.runs.spec import About, Job, RunSpec

LAYERS = ("Conv2d", "Mha2d")


class DigitsStudy(Study):
    profiles = DIGITS

    def __init__(self, experiment: str, parameters: Mapping[str, Any], **defaults: Any) -> None:
        super().__init__(experiment, ["mnist", "cifar10"], parameters, defaults)
        options = self.options
        if options["image_size"] == "native":
            options["image_size"] = 32
        check_choice("blend", options.setdefault("blend", "alpha"), BLENDS)
        projection = options.setdefault("projection", "direct")
        check_choice("projection", projection, ("direct", "embedded"))

    def numbers(self, name: str) -> list[int]:
        """A parameter that lists whole numbers, or is ``none``."""
        return [whole(name, value, 1) for value in self.chosen(name, None)]

    def chosen(self, name: str, choices: Any) -> list[str]:
        """A parameter that lists some of ``choices``, or is ``none``."""
        value = self.options[name]
        return [] if value == "none" else items(name, value, choices)

    @cached_property
    def digits(self) -> Dataset:
        """Training digits, and a test set that is the same for every seed."""
        data, count = self.dataset("mnist"), self.options["subset"]
        if count == "all":
            return data
        train, test = (np.flatnonzero(data.columns["test"] == side) for side in (False, True))
        counts = ((train, count), (test, max(400, count // 6)))
        kept = [rows[balanced_subset(data.labels[rows], n)] for rows, n in counts]
        return data.take(np.concatenate(kept))

    @cached_property
    def pool(self) -> Dataset:
        return background_pool(self.dataset("cifar10"))

    def add(self, layer: str, epochs: int | None = None, **changes: Any) -> None:
        """Add every seed of one model. ``changes`` are keys of ``runs.labels.LENET``."""
        if not self.trains:
            return
        options, data, pool = self.options, self.digits, self.pool
        model = LENET | {"blend": options["blend"], "embed": options["projection"] == "embedded"}
        model |= changes
        model["embed"] = model["embed"] and layer == "Mha2d"
        _check(model, options["image_size"])
        train, test = (np.flatnonzero(data.columns["test"] == side) for side in (False, True))
        about = About(
            experiment=self.experiment,
            profile=options["profile"],
            dataset="mnist",
            size=f"{len(train):,} digits",
            synthetic=data.synthetic or pool.synthetic,
            caveat="; ".join(filter(None, [data.caveat, pool.caveat])),
            classes=data.classes,
            model=f"LeNet-{layer}",
            family=layer,
            pretraining="none",
        )
        for seed in range(options["seeds"]):
            order = train[stratified_order(data.labels[train], seed)]
            held_out = min(2000, len(train) // 10)
            split = Split(np.sort(order[:-held_out]), np.sort(order[-held_out:]), test)
            spec = RunSpec(
                data_id=digest([data.fingerprint, pool.fingerprint]),
                task=data.task,
                split="fixed",
                test_share=round(len(test) / len(data), 4),
                split_id=split.fingerprint,
                seed=seed,
                mode="scratch",
                weights=about.model,
                image_size=options["image_size"],
                recipe=digits_recipe(epochs or options["epochs"]),
                options=model,
            )
            self.jobs.append(Job(spec, about, data, split, backgrounds=pool))


def _check(model: Mapping[str, Any], side: int) -> None:
    if model["backgrounds"] > MOST_PER_DIGIT:
        raise VitlibError(f"backgrounds goes up to {MOST_PER_DIGIT}, not {model['backgrounds']}.")
    if model["first_width"] % model["heads"]:
        raise VitlibError(f"heads must divide the width, 16, and {model['heads']} does not.")
    if side <= 2 * model["depth"]:
        raise VitlibError(
            f"{model['depth']} unpadded layers leave nothing of {side} px. "
            "Lower depths, or raise image_size."
        )
