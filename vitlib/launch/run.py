"""Fit one job's model, test it, and store what is missing of its record, tests and weights."""

import platform
import subprocess
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vitlib.data.dataset import Dataset
from vitlib.data.splits import nested_subset
from vitlib.errors import is_out_of_memory
from vitlib.models.backbones import Head
from vitlib.models.cpu import reusing_memory
from vitlib.models.precision import faithfully
from vitlib.runs.baselines import no_pixel_accuracies
from vitlib.runs.borrowed import borrowing
from vitlib.runs.spec import Job
from vitlib.runs.store import CHECKPOINT, MODEL, Store, read_predictions
from vitlib.saved.model import keep_model, restore
from vitlib.training.chance import callers_chance
from vitlib.training.device import clock, hardware
from vitlib.training.feed import Examples
from vitlib.training.logistic import fit_logistic
from vitlib.training.loop import Diverged, History, Trainer
from vitlib.training.network import network_setup
from vitlib.training.setup import Setup
from vitlib.training.transfer import transfer_setup

Logits = Callable[[Examples], torch.Tensor]


class _Unfinished(Exception):
    """The record stands, but not all that was asked for could join it."""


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


@callers_chance()
@faithfully()
def train_job(job: Job, store: Store, device_name: str) -> str:
    """Returns a few words on the outcome. Divergence and lack of memory are recorded as failed."""
    device = torch.device(device_name)
    try:
        with reusing_memory(device), starting_fresh(job) as fresh:
            return _complete(fresh, store, device)
    except _Unfinished as error:
        cause = str(error)
    except Diverged as error:
        cause = f"diverged: {error}"
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cause = f"out of memory: {str(error)[:200]}"
    store.fail(job.header, cause)
    return f"FAILED, {cause}"


@contextmanager
def starting_fresh(job: Job) -> Iterator[Job]:
    """No run goes on from another's weights, though a user's ``build`` may reuse a module."""
    if job.build is None or "network" not in job.about.traces:
        yield job
        return
    with borrowing(job.build, job.spec.image_size) as build:
        yield replace(job, build=build)


def set_up(job: Job, device: torch.device) -> Setup:
    return (network_setup if job.weights is None else transfer_setup)(job, device)


def _logits_of(job: Job, setup: Setup, device: torch.device) -> Logits:
    if job.spec.recipe.optimizer != "lbfgs":
        return Trainer(setup.model, job.spec.recipe, device, job.spec.precision).logits
    head = setup.model.to(device)
    return lambda some: head(some.inputs(torch.arange(len(some)))).detach()


def fit(job: Job, setup: Setup, device: torch.device, checkpoint: Path) -> History:
    """Train ``setup.model``, and return its curves."""
    spec, model, (train, val) = job.spec, setup.model, setup.parts(job)
    balanced = spec.options.get("class_weights") == "balanced"
    if spec.recipe.optimizer == "lbfgs":
        assert isinstance(model, Head)
        groups = job.split.train if job.together is None else job.together[job.split.train]
        path = (spec.recipe.penalties, spec.recipe.stop_after)
        return fit_logistic(model.to(device), train, groups, balanced, *path)

    def tell(history: History) -> None:
        names = ("train_loss", "val_loss", "val_accuracy", "lr")
        run = {"run_id": spec.run_id, "label": job.label, "epoch": len(history.lr)}
        if job.on_epoch:
            job.on_epoch(run | {name: getattr(history, name)[-1] for name in names})

    trainer = Trainer(model, spec.recipe, device, spec.precision)
    watched = setup.examples(job.dataset.take(job.split.test)) if job.variants else None
    with ExitStack() as training:
        if balanced:  # given the classes' shares for free, the model learns without them
            prior = train.labels.bincount().log().to(device)
            training.enter_context(model.register_forward_hook(lambda _m, _x, out: out + prior))
        return trainer.fit(train, val, spec.seed, checkpoint, hardware(device), watched, tell)


def _complete(job: Job, store: Store, device: torch.device) -> str:
    """A finished run keeps its record. It is fitted again only if its model was not kept."""
    run_id, setup, history = job.spec.run_id, set_up(job, device), None
    folder, finished = store.folder(run_id), store.state(run_id) == "done"
    if finished and (folder / MODEL).exists():
        restore(folder / MODEL, setup.whole)
    else:
        history = fit(job, setup, device, folder / CHECKPOINT)
        if job.keep_model and not finished:
            _keep(job, setup, folder)
    logits_of = _logits_of(job, setup, device)
    if finished:
        _require_same(job, setup, logits_of, folder)
        if history and job.keep_model:
            _keep(job, setup, folder)
        store.tidy(run_id, finished=True)
        outcome = (
            "fitted again, as its model was not kept" if history else "its kept model is tested"
        )
    else:  # stored first, so that a faulty further test cannot cost it
        assert history is not None
        record, answers = _record(job, setup, history, logits_of, device)
        store.finish(job.header | record, answers | setup.arrays())
        outcome = f"test accuracy {record['result']['test_accuracy']:.1%}"
    faults = [
        fault
        for name in store.untested(job)
        if (fault := _test(job, name, setup, logits_of, store))
    ]
    if faults:
        raise _Unfinished(f"{outcome}, but {'; '.join(faults)}")
    return outcome


def _keep(job: Job, setup: Setup, folder: Path) -> None:
    reading = (getattr(job.dataset.images, "scale", None), job.dataset.images.native)
    spec, classes = job.spec, job.dataset.classes
    keep_model(folder, setup.whole, setup.model, spec.run_id, classes, *reading, spec.seed)


def _require_same(job: Job, setup: Setup, logits_of: Logits, folder: Path) -> None:
    """Another model's scores must not join the record. Rounding may turn one answer in 200."""
    stored = read_predictions(folder)["predicted"]
    now = logits_of(setup.examples(job.dataset.take(job.split.test))).argmax(1).cpu().numpy()
    if (turned := int((now != stored).sum())) > len(stored) // 200:
        raise _Unfinished(
            f"its model now gives other answers than its record on {turned} of {len(stored)} "
            f"images, as it may on another device, so nothing was added. Move {folder} away to "
            "train it anew"
        )


def _test(job: Job, name: str, setup: Setup, logits_of: Logits, store: Store) -> str:
    """Store a further test's scores, or say what is wrong with it."""
    test = job.tests[name]
    try:
        predicted = logits_of(setup.examples(test)).argmax(1).cpu().numpy()
    except Diverged:
        return f"on the test {name!r} the model's outputs are not finite"
    index = test.columns.get("position", np.arange(len(test)))
    scores = {"id": test.fingerprint, "asked": job.asked[name], **_accuracies(predicted, test, job)}
    arrays = {f"{key}_{name}": x for key, x in _answers(test, index, predicted).items()}
    store.add_tests(job.spec.run_id, {name: scores}, arrays)
    return ""


def _accuracies(predicted: np.ndarray, test: Dataset, job: Job) -> dict[str, float | None]:
    """A test that lacks one of the task's classes has no balanced accuracy."""
    right, classes = predicted == test.labels, np.unique(test.labels)
    balanced = float(np.mean([right[test.labels == label].mean() for label in classes]))
    whole = len(classes) == len(np.unique(job.dataset.labels))
    return {"accuracy": float(right.mean()), "balanced_accuracy": balanced if whole else None}


def _answers(test: Dataset, index: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {"index": index.astype(np.int32)}
    arrays["label"] = test.labels.astype(np.int16)
    if test.groups is not None:  # the same number in every run, whatever the group is called
        arrays["group"] = np.array([zlib.crc32(str(g).encode()) for g in test.groups], np.uint32)
    return arrays | {"predicted": predicted.astype(np.int16)}


def _record(
    job: Job, setup: Setup, history: History, logits_of: Logits, device: torch.device
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    data, split, test = job.dataset, job.split, job.dataset.take(job.split.test)
    examples, start = setup.examples(test), clock(device)
    logits = logits_of(examples).cpu()
    per_image = (clock(device) - start) / len(test)
    per_image += setup.feature_seconds / (len(split.train) + len(split.val))
    confidence, predicted = logits.softmax(1).max(1)
    arrays, scores = (
        _answers(test, split.test, predicted.numpy()),
        _accuracies(predicted.numpy(), test, job),
    )
    result: dict[str, Any] = {"test_accuracy": scores.pop("accuracy"), **scores}
    if job.weights is not None:
        arrays["confidence"] = confidence.half().numpy()
    if job.keep_logits:
        arrays["logits"] = logits.numpy()
    fitted = {"train": data.take(split.train[nested_subset(len(split.train), 1000)])}
    if job.spec.recipe.penalties:  # its curves are from within the training images
        fitted["val"] = data.take(split.val)
    for name, other in {**job.variants, **fitted}.items():
        answers = logits_of(setup.examples(other)).argmax(1).short().cpu().numpy()
        result[f"{name}_accuracy"] = float((answers == other.labels).mean())
        arrays |= {f"predicted_{name}": answers} if name in job.variants else {}
    result |= no_pixel_accuracies(job.dataset, job.split)
    result |= {
        "n_train": len(split.train),
        "n_val": len(split.val),
        "n_test": len(test),
        "parameters": sum(p.numel() for p in setup.whole.parameters()),
        "trained_parameters": sum(p.numel() for p in setup.model.parameters() if p.requires_grad),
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
        "precision": job.spec.precision,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        **_software(),
    }
    curves = {
        name: [float(f"{x:.6g}") for x in values] for name, values in curves.items() if values
    }
    record = {"result": result, "curves": curves, "provenance": provenance}
    return record, arrays
