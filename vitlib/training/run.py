"""Train one job, test it once, and store its record."""

import platform
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vitlib.data.baselines import no_pixel_accuracies
from vitlib.models.backbones import Head
from vitlib.runs.spec import Job
from vitlib.runs.store import CHECKPOINT, Store
from vitlib.training.device import clock, hardware, reusing_memory
from vitlib.training.loop import Diverged, Examples, History, Trainer
from vitlib.training.setup import Setup
from vitlib.training.setups import set_up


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


def train_job(job: Job, store: Store, device_name: str) -> str:
    """Returns a few words on the outcome. Divergence and lack of memory are recorded as failed."""
    device = torch.device(device_name)
    try:
        with reusing_memory(device):
            record, arrays = _train(job, store.folder(job.spec.run_id), device)
    except Diverged as error:
        cause = f"diverged: {error}"
    except (MemoryError, RuntimeError) as error:
        phrases = ("out of memory", "can't allocate memory", "not enough memory")
        if not isinstance(error, MemoryError) and not any(p in str(error) for p in phrases):
            raise
        cause = f"out of memory: {str(error)[:200]}"
    else:
        store.finish(job.header | record, arrays)
        return f"test accuracy {record['result']['test_accuracy']:.1%}"
    store.fail(job.header, cause)
    return f"FAILED, {cause}"


def fit(
    job: Job, setup: Setup, device: torch.device, checkpoint: Path
) -> tuple[History, Callable[[Examples], torch.Tensor]]:
    """Train ``setup.model``. Returns the curves, and a function from examples to their logits."""
    spec, model = job.spec, setup.model
    balanced = spec.options.get("class_weights") == "balanced"
    if spec.recipe.optimizer == "lbfgs":
        from vitlib.training.logistic import fit_logistic

        assert isinstance(model, Head) and job.dataset.groups is not None
        groups = job.dataset.groups[job.split.train]
        history = fit_logistic(model.to(device), setup.train, groups, balanced)
        return history, lambda some: model(some.inputs(torch.arange(len(some)))).detach()
    trainer = Trainer(model, spec.recipe, device, spec.bfloat16)
    watched = setup.tests["test"] if job.backgrounds else None
    with ExitStack() as training:
        if balanced:  # given the classes' shares for free, the model learns without them
            prior = setup.train.labels.bincount().log().to(device)
            training.enter_context(model.register_forward_hook(lambda _m, _x, out: out + prior))
        history = trainer.fit(
            setup.train, setup.val, spec.seed, checkpoint, hardware(device), watched
        )
    return history, trainer.logits


def _train(job: Job, folder: Path, device: torch.device) -> tuple[dict[str, Any], dict[str, Any]]:
    spec, software = job.spec, _software()
    setup = set_up(job, device)
    history, logits_of = fit(job, setup, device, folder / CHECKPOINT)

    labels = job.dataset.labels[job.split.test]
    arrays = {"index": job.split.test.astype(np.int32), "label": labels.astype(np.int16)}
    result: dict[str, Any] = {}
    start = clock(device)
    for name, examples in setup.tests.items():
        logits = logits_of(examples).cpu()
        confidence, predicted = logits.softmax(1).max(1)
        result[f"{name}_accuracy"] = float((predicted.numpy() == labels).mean())
        arrays["predicted" if name == "test" else f"predicted_{name}"] = predicted.short().numpy()
        if name == "test" and job.weights is not None:
            arrays["confidence"] = confidence.half().numpy()
        if spec.split == "folds":
            arrays["logits"] = logits.numpy()
    per_image = (clock(device) - start) / len(labels) / len(setup.tests)
    per_image += setup.feature_seconds / (len(setup.train) + len(setup.val))
    result |= no_pixel_accuracies(job.dataset, job.split)
    result |= {
        "n_train": len(setup.train),
        "n_val": len(setup.val),
        "n_test": len(labels),
        "parameters": setup.parameters,
        "epochs": len(history.val_loss),
        "best_epoch": history.best_epoch,
        "train_seconds": round(sum(history.seconds) + setup.feature_seconds, 3),
        "feature_seconds": round(setup.feature_seconds, 3),
        "seconds_per_image": round(per_image, 6),
    }
    curves = asdict(history)
    machines = " + ".join(dict.fromkeys(curves.pop("hardware")))
    provenance = {
        "hardware": machines + ("" if setup.same_hardware else ", features from elsewhere"),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        **software,
    }
    curves = {
        name: [float(f"{x:.6g}") for x in values] for name, values in curves.items() if values
    }
    record = {"result": result, "curves": curves, "provenance": provenance}
    return record, arrays | setup.arrays()
