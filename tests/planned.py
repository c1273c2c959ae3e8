"""Runs that are planned for real, and stored with made-up scores."""

from functools import partial

import numpy as np
from torch import nn

from vitlib import (
    Condition,
    Experiment,
    Images,
    Network,
    Settings,
    gap,
    load_runs,
    make_dataset,
)
from vitlib.files import runs_dir
from vitlib.runs.store import Store


class Line(nn.Module):
    def __init__(self, classes, gain):
        super().__init__()
        self.line, self.gain = nn.Linear(3, classes), gain

    def forward(self, x):
        return self.line(x.mean((2, 3)) * self.gain)


def net(name="Mine", gain=1, **options):
    return Network(name, partial(Line, gain=gain), **options)


def task(name="noise", seed=0, flip=False, **options):
    pixels = np.random.default_rng(seed).integers(0, 255, (200, 16, 16, 3), np.uint8)
    data = make_dataset(name, pixels, (np.arange(200) + flip) % 2)
    return Images(data, **{"image_size": 16} | options)


def store(data, arm, test, val=0.8, loss=0.1, seeds=3):
    """``test`` and ``val`` are accuracies, for all seeds or for each."""
    experiment = Experiment("mine", [Condition(data, arm)], Settings(seeds=seeds, epochs=20))
    for job in experiment.jobs:
        seed, split = job.seed, job.draw.split
        labels, rng = job.draw.data.labels[split.test], np.random.default_rng(seed)
        right = rng.permutation(len(labels)) < round(np.resize(test, seeds)[seed] * len(labels))
        sizes = {f"n_{part}": len(getattr(split, part)) for part in ("train", "val", "test")}
        result = {"test_accuracy": right.mean(), "majority_accuracy": 0.5, "train_seconds": 1}
        result |= {"epochs": 8, "best_epoch": 1, "parameters": 8, **sizes}
        curves = {
            "train_loss": [loss],
            "val_loss": [0.5],
            "val_accuracy": [np.resize(val, seeds)[seed]],
        }
        record = {"result": result, "curves": curves, "provenance": {"hardware": ""}}
        arrays = {
            "index": split.test,
            "label": labels,
            "predicted": np.where(right, labels, 1 - labels),
        }
        Store(runs_dir()).finish(job.header | record, arrays)
    return experiment


def level(arm, where, **options):
    found = gap(load_runs(), arm, where=where, **options)
    return found and round(found.a, 3)
