"""Train one job, test it once, and store its record."""

import platform
import subprocess
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vitlib.data.baselines import no_pixel_accuracies
from vitlib.runs.spec import Job
from vitlib.runs.store import CHECKPOINT, Store
from vitlib.training.device import clock, hardware, reusing_memory
from vitlib.training.loop import Diverged, Trainer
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


def _train(job: Job, folder: Path, device: torch.device) -> tuple[dict[str, Any], dict[str, Any]]:
    spec, software = job.spec, _software()
    setup = set_up(job, device)
    trainer = Trainer(setup.model, spec.recipe, device)
    watched = setup.tests["test"] if job.backgrounds else None
    history = trainer.fit(
        setup.train, setup.val, spec.seed, folder / CHECKPOINT, hardware(device), watched
    )

    labels = job.dataset.labels[job.split.test]
    arrays = {"index": job.split.test.astype(np.int32), "label": labels.astype(np.int16)}
    result: dict[str, Any] = {}
    start = clock(device)
    for name, examples in setup.tests.items():
        confidence, predicted = trainer.logits(examples).softmax(1).cpu().max(1)
        result[f"{name}_accuracy"] = float((predicted.numpy() == labels).mean())
        arrays["predicted" if name == "test" else f"predicted_{name}"] = predicted.short().numpy()
        if name == "test" and job.weights is not None:
            arrays["confidence"] = confidence.half().numpy()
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
