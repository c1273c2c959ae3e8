"""Monné's design: pretrained ViT and CNN, fine-tuned, frozen or from scratch."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from vitlib.data.catalog import SOURCES
from vitlib.data.dataset import Dataset
from vitlib.data.splits import Split, balanced_subset, grouped_split, nested_subset, random_split
from vitlib.errors import VitlibError
from vitlib.launch.base import Study
from vitlib.launch.options import items
from vitlib.models.weights import Weights, resolve
from vitlib.runs.profiles import TRANSFER, transfer_recipe
from vitlib.runs.spec import About, Job, RunSpec

MODES = ("frozen", "regular", "scratch")
SIZES = {"small": 0.25, "medium": 0.5, "large": 1.0}
_STANDIN_SIZES = {"small": 0.5, "medium": 0.75, "large": 1.0}  # a quarter would be too few
_DEFAULTS = {"split": "random", "lr_scale": 1.0, "size": "small"}


class TransferStudy(Study):
    profiles = {name: _DEFAULTS | values for name, values in TRANSFER.items()}  # noqa: RUF012

    def __init__(
        self, experiment: str, dataset: str, parameters: Mapping[str, Any], **defaults: Any
    ) -> None:
        super().__init__(experiment, [dataset], parameters, defaults)
        self.name, tasks = dataset, SOURCES[dataset].tasks
        self.arms = _arms(self.options["arms"])
        self.sizes = items("size", self.options["size"], SIZES)
        self.tasks = items("task", self.options.get("task", tasks[0]), tasks)
        self._resolve = cache(resolve)
        self.subset = cache(self._subset)

    def _subset(self, task: str | None = None, size: str | None = None) -> Dataset:
        """The pool from which every seed draws its split."""
        data = self.dataset(self.name, task or self.tasks[0])
        if self.name == "kitti":
            share = (_STANDIN_SIZES if data.synthetic else SIZES)[size or self.sizes[0]]
            return data.take(nested_subset(len(data), math.ceil(share * len(data))))
        count = self.options["subset"]
        return data if count == "all" else data.take(balanced_subset(data.labels, count))

    def add(self, families: Sequence[str] = ("ViT", "CNN"), **changes: Any) -> None:
        """Add every arm and seed, for each task and size.

        ``changes`` override the parameters, and may also set ``gray`` and ``test_share``.
        """
        if not self.trains:
            return
        options = self.options | changes
        scheme = options["split"]
        test_share = options.get("test_share", 0.04 if scheme == "random" else 0.2)
        arms = [
            (family, mode, self._resolve(str(options[family.lower()]), mode != "scratch"))
            for family, mode in self.arms
            if family in families
        ]
        for task, size in ((task, size) for task in self.tasks for size in self.sizes):
            data = self.subset(task, size)
            splits = [_split(data, scheme, seed, test_share) for seed in range(options["seeds"])]
            shared = options | {"experiment": self.experiment, "test_share": test_share}
            shared["size"] = size if self.name == "kitti" else f"{len(data):,} images"
            self.jobs += [
                transfer_job(data, split, seed, *arm, shared)
                for arm in arms
                for seed, split in enumerate(splits)
            ]


def _arms(value: object) -> list[tuple[str, str]]:
    """Each listed mode for both backbones; ``thesis`` is Monné's five, without a scratch ViT."""
    modes = MODES if value == "thesis" else items("arms", value, MODES)
    arms = [(family, mode) for mode in MODES if mode in modes for family in ("ViT", "CNN")]
    return [arm for arm in arms if value != "thesis" or arm != ("ViT", "scratch")]


def _split(data: Dataset, scheme: str, seed: int, test_share: float) -> Split:
    if scheme == "random":
        return random_split(data.labels, seed, 0.16, test_share)
    if data.groups is None:
        remedy = "Add the devkit's mapping folder (`vitlib fetch kitti` does), or use"
        raise VitlibError(
            f"{SOURCES[data.name].title} has no groups here, which split=grouped needs. "
            f"{remedy if data.name == 'kitti' else 'Use'} split=random."
        )
    return grouped_split(data.labels, data.groups, seed, 0.16, test_share)


def transfer_job(
    data: Dataset,
    split: Split,
    seed: int,
    family: str,
    mode: str,
    weights: Weights,
    options: Mapping[str, Any],
) -> Job:
    size = options["image_size"]
    if size == "native" and (size := data.images.native) is None:
        raise VitlibError(
            f"image_size=native needs images of one square size, and {data.name}'s are not. "
            "Give a number of pixels."
        )
    spec = RunSpec(
        data_id=data.fingerprint,
        task=data.task,
        split=options["split"],
        test_share=options["test_share"],
        split_id=split.fingerprint,
        seed=seed,
        mode=mode,
        weights=weights.revision,
        image_size=size,
        recipe=transfer_recipe(
            options["recipe"], family, mode, options["epochs"], options.get("lr_scale", 1)
        ),
        gray=options.get("gray", False),
        options=options.get("extras", {}),
    )
    about = About(
        experiment=options["experiment"],
        profile=options["profile"],
        dataset=data.name,
        size=options["size"],
        synthetic=data.synthetic,
        caveat=data.caveat,
        classes=data.classes,
        model=weights.name,
        family=family,
        pretraining=weights.pretraining,
    )
    return Job(spec, about, data, split, weights)
