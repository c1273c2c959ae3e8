"""What a record says of a fitted model: its answers, scores, curves, cost and provenance."""

import platform
import subprocess
import zlib
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vitlib.analysis.stats import balanced_accuracy
from vitlib.data.backgrounds import Composed
from vitlib.data.dataset import Dataset, nested_subset
from vitlib.launch.attention_maps import attention_maps
from vitlib.models.lenet import Layers
from vitlib.runs.arms import Transfer
from vitlib.runs.baselines import no_pixel_accuracies
from vitlib.runs.job import Job
from vitlib.training.device import clock
from vitlib.training.pipeline import Pipeline

Arrays = dict[str, np.ndarray]
_TRAIN_SCORED = 1000  # `train_accuracy` is of at most so many training images


def logits(job: Job, pipeline: Pipeline, data: Dataset) -> np.ndarray:
    """N×classes."""
    examples = pipeline.feed(job.draw.tensors(data))
    return pipeline.logits(examples, job.recipe.batch_size).cpu().numpy()


def predicted(job: Job, pipeline: Pipeline, data: Dataset) -> np.ndarray:
    return logits(job, pipeline, data).argmax(1).astype(np.int16)


def of_run(job: Job, pipeline: Pipeline, curves: pd.DataFrame) -> tuple[dict[str, Any], Arrays]:
    """The sections of ``record.json``, and the arrays of ``predictions.npz``."""
    draw, module, (train, val, test) = job.draw, pipeline.module, job.draw.datasets()
    examples, start = pipeline.feed(test), clock(pipeline.device)
    outputs = pipeline.logits(examples, job.recipe.batch_size).cpu()
    test_seconds = clock(pipeline.device) - start
    confidence, answers = outputs.softmax(1).max(1)
    arrays = _answers(test.data, draw.split.test, answers.numpy())
    if isinstance(job.arm, Transfer):
        arrays["confidence"] = confidence.half().numpy()
    if draw.keeps_logits:
        arrays["logits"] = outputs.numpy()
    if job.seed == 0 and isinstance(module, Layers) and isinstance(draw.data.images, Composed):
        arrays |= attention_maps(module, draw.image_size, draw.data.images.blend, pipeline.device)

    scores = _accuracies(answers.numpy(), test.data, job)
    result: dict[str, Any] = {"test_accuracy": scores.pop("accuracy"), **scores}
    others = {**draw.variants, "train": train.data.take(nested_subset(len(train), _TRAIN_SCORED))}
    if job.recipe.is_probe and len(val):  # its curves are from within the training images
        others["val"] = val.data
    for name, data in others.items():
        own = predicted(job, pipeline, data)
        result[f"{name}_accuracy"] = float((own == data.labels).mean())
        arrays |= {f"predicted_{name}": own} if name in draw.variants else {}

    cached = (
        [pipeline.extractor.cached(part) for part in (train, val)] if pipeline.extractor else []
    )
    # Each run is charged for its features, whichever run put them into the cache.
    feature_seconds = float(sum(part.seconds.sum() for part in cached))
    per_image = test_seconds / len(test) + feature_seconds / (len(train) + len(val))
    result |= no_pixel_accuracies(draw.data, draw.split) | {
        "n_train": len(train),
        "n_val": len(val),
        "n_test": len(test),
        "parameters": sum(x.numel() for x in module.parameters()),
        "trained_parameters": sum(x.numel() for x in module.parameters() if x.requires_grad),
        "epochs": len(curves),
        "best_epoch": int(curves["val_loss"].argmin()) + 1,
        "train_seconds": round(float(curves["seconds"].sum()) + feature_seconds, 3),
        "feature_seconds": round(feature_seconds, 3),
        "seconds_per_image": round(per_image, 6),
    }
    elsewhere = not all(part.same_hardware for part in cached)
    provenance = {
        "hardware": " + ".join(curves["hardware"].unique())
        + ", features from elsewhere" * elsewhere,
        "precision": job.precision,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        **_software(),
    }
    numbers = curves.drop(columns=["epoch", "hardware"]).to_dict("list")
    rounded = {name: [float(f"{x:.6g}") for x in values] for name, values in numbers.items()}
    return {"result": result, "curves": rounded, "provenance": provenance}, arrays


def of_test(job: Job, pipeline: Pipeline, name: str) -> tuple[dict[str, Any], Arrays]:
    """A further test's entry in ``tests.json``, and its arrays in ``tests.npz``."""
    test = job.draw.tests[name]
    answers = predicted(job, pipeline, test)
    index = test.columns.get("position", np.arange(len(test)))
    scores = {
        "id": test.fingerprint,
        "asked": job.test_hashes[name],
        **_accuracies(answers, test, job),
    }
    return {name: scores}, {f"{k}_{name}": x for k, x in _answers(test, index, answers).items()}


def _accuracies(predicted: np.ndarray, test: Dataset, job: Job) -> dict[str, float | None]:
    """A test that lacks one of the task's classes has no balanced accuracy."""
    whole = len(np.unique(test.labels)) == len(np.unique(job.draw.data.labels))
    return {
        "accuracy": float((predicted == test.labels).mean()),
        "balanced_accuracy": balanced_accuracy(test.labels, predicted) if whole else None,
    }


def _answers(test: Dataset, index: np.ndarray, predicted: np.ndarray) -> Arrays:
    arrays: Arrays = {"index": index.astype(np.int32)}
    arrays["label"] = test.labels.astype(np.int16)
    if test.groups is not None:  # the same number in every run, whatever the group is called
        arrays["group"] = np.array([zlib.crc32(str(g).encode()) for g in test.groups], np.uint32)
    return arrays | {"predicted": predicted.astype(np.int16)}


@cache
def _software() -> dict[str, Any]:
    packages = ("vitlib", "torch", "timm", "transformers", "numpy", "numba", "pillow")
    source, commit = Path(__file__).resolve().parents[2], None
    if (source / ".git").exists():
        command = ["git", "-C", str(source), "describe", "--always", "--dirty", "--abbrev=12"]
        try:
            commit = subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
        except OSError:
            commit = None
    versions = {"python": platform.python_version()} | {name: version(name) for name in packages}
    return {"versions": versions, "commit": commit}
