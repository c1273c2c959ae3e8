"""From a condition to its jobs: read the data, draw each seed's split, find the weights."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from vitlib.data.backgrounds import background_pool
from vitlib.data.catalog import SOURCES, built_in
from vitlib.data.dataset import Dataset
from vitlib.data.splits import (
    Split,
    balanced_subset,
    grouped_split,
    nested_subset,
    random_split,
    stratified_order,
)
from vitlib.errors import VitlibError
from vitlib.files import digest
from vitlib.launch.transfer import image_job, transfer_job
from vitlib.models.weights import resolve
from vitlib.progress import say
from vitlib.runs.conditions import Condition, Digits, Images, LeNet, Network, Transfer, stored
from vitlib.runs.profiles import digits_recipe, transfer_recipe
from vitlib.runs.settings import Settings
from vitlib.runs.spec import About, Job, RunSpec

_VALIDATION = 0.16


class Planner:
    """Conditions that share data or weights get the same objects, read once."""

    def __init__(self, experiment: str, settings: Settings) -> None:
        self.experiment, self.settings = experiment, settings
        self._told: set[str] = set()
        self._source, self._resolve = cache(self._read), cache(resolve)
        self._splits, self.digits = cache(self._draw), cache(self._digits)
        self.backgrounds = cache(lambda: background_pool(self._source("cifar10", None)))

    def jobs(self, condition: Condition) -> list[Job]:
        data, model, epochs = condition.data, condition.model, condition.epochs
        if isinstance(data, Digits) and isinstance(model, LeNet):
            return self._digit_jobs(data, model, epochs or self.settings.epochs)
        assert isinstance(data, Images) and not isinstance(model, LeNet)
        return self._image_jobs(data, model, epochs or self.settings.epochs)

    def _read(self, name: str, task: str | None) -> Dataset:
        data = built_in(name, task, self.settings.data)
        if self.settings.train and data.caveat and name not in self._told:
            self._told.add(name)
            fetch = f" `vitlib fetch {name}` gets the real one." if data.synthetic else ""
            say(f"Data: {data.caveat}.{fetch}")
        return data

    def _subset(self, images: Images) -> tuple[Dataset, np.ndarray]:
        """The whole data set, and the positions from which every seed draws its split."""
        source, size = images.source, images.size
        whole = self._source(source, images.task) if isinstance(source, str) else source
        if isinstance(size, int):
            return whole, balanced_subset(whole.labels, size)
        if size == "all":
            return whole, np.arange(len(whole))
        described = SOURCES[whole.name]
        share = (described.standin_sizes if whole.synthetic else described.sizes)[size]
        return whole, nested_subset(len(whole), math.ceil(share * len(whole)))

    def pool(self, images: Images) -> Dataset:
        whole, rows = self._subset(images)
        return whole.take(rows)

    def _draw(self, images: Images) -> tuple[Dataset, list[Split]]:
        (whole, rows), data = self._subset(images), self.pool(images)
        seeds, shares = range(self.settings.seeds), (_VALIDATION, images.test_share)
        if images.split == "grouped":
            if data.groups is None:
                where = isinstance(images.source, str) and SOURCES[images.source].groups_from
                raise VitlibError(
                    f"{data.name} has no groups here, which split=grouped needs. "
                    f"{f'Add {where}, or use' if where else 'Use'} split=random."
                )
            return data, [grouped_split(data.labels, data.groups, seed, *shares) for seed in seeds]
        splits = [random_split(data.labels, seed, *shares) for seed in seeds]
        if images.split == "random":
            return data, splits
        if not len(rest := np.setdiff1d(np.arange(len(whole)), rows)):
            raise VitlibError("This size leaves no image for split=unused. Use a smaller one.")
        return whole, [Split(rows[split.train], rows[split.val], rest) for split in splits]

    def _image_jobs(self, images: Images, model: Transfer | Network, epochs: int) -> list[Job]:
        data, splits = self._splits(images)
        options = images.where | {"experiment": self.experiment, "profile": self.settings.profile}
        if isinstance(images.size, int) or images.size == "all":  # this copy may have fewer
            options["size"] = f"{len(self._subset(images)[1]):,} images"
        if isinstance(model, Network):
            from vitlib.training.network import identity

            recipe = transfer_recipe(model.recipe, "CNN", "scratch", epochs)
            recipe = replace(recipe, lr=model.lr, head_lr=None, zero_head=False)
            side = data.images.native if images.image_size == "native" else images.image_size
            weights = identity(model.build, len(data.classes), side)
            names = {"model": model.name, "family": model.name, "pretraining": "none"}
            jobs = (
                image_job(data, split, seed, "scratch", weights, recipe, options | names)
                for seed, split in enumerate(splits)
            )
            return [replace(job, build=model.build) for job in jobs]
        found = self._resolve(model.model, model.mode != "scratch")
        options |= {"recipe": model.recipe, "lr_scale": model.lr_scale, "epochs": epochs}
        options["extras"] = stored(model.options)
        return [
            transfer_job(data, split, seed, model.family, model.mode, found, options)
            for seed, split in enumerate(splits)
        ]

    def _digits(self, size: int | str) -> Dataset:
        """Training digits, and a test set that is the same for every seed."""
        data = self._source("mnist", None)
        if isinstance(size, str):
            return data
        counts = zip(_sides(data), (size, max(400, size // 6)), strict=True)
        kept = [rows[balanced_subset(data.labels[rows], n)] for rows, n in counts]
        return data.take(np.concatenate(kept))

    def _digit_jobs(self, digits: Digits, model: LeNet, epochs: int) -> list[Job]:
        data, pool = self.digits(digits.size), self.backgrounds()
        train, test = _sides(data)
        about = About(
            experiment=self.experiment,
            profile=self.settings.profile,
            dataset="mnist",
            size=f"{len(train):,} digits",
            synthetic=data.synthetic or pool.synthetic,
            caveat="; ".join(filter(None, [data.caveat, pool.caveat])),
            classes=data.classes,
            model=model.where["model"],
            family=model.layer,
            pretraining="none",
        )
        jobs = []
        for seed in range(self.settings.seeds):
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
                image_size=digits.image_size,
                recipe=digits_recipe(epochs),
                options=stored(digits.options | model.options),
            )
            jobs.append(Job(spec, about, data, split, backgrounds=pool))
        return jobs


def _sides(data: Dataset) -> list[np.ndarray]:
    """The publisher's training and test images."""
    return [np.flatnonzero(data.columns["test"] == side) for side in (False, True)]
