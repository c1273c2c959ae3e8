"""Train the model that a comparison leaves behind."""

from contextlib import suppress
from pathlib import Path

import torch
from filelock import FileLock

from vitlib.errors import VitlibError
from vitlib.models.saved import FILE, read_about, save_model
from vitlib.runs.spec import Job
from vitlib.training.loop import Diverged, Trainer
from vitlib.training.setups import set_up


def train_final(job: Job, out: Path, device_name: str) -> None:
    """It has no test images, so it is no run of the store."""
    run_id, scratch = job.spec.run_id, out / ".final"
    scratch.mkdir(exist_ok=True)
    with FileLock(out / ".final.lock"):
        if not _is_current(out / FILE, job):
            device = torch.device(device_name)
            setup = set_up(job, device)
            trainer = Trainer(setup.model, job.spec.recipe, device)
            try:
                trainer.fit(setup.train, setup.val, job.spec.seed, scratch / f"{run_id}.pt")
            except Diverged as error:
                raise VitlibError(f"The final model diverged: {error}. Try other arms.") from error
            assert setup.classifier is not None and job.weights is not None
            save_model(out / FILE, setup.classifier, job.weights, job.dataset.classes, run_id)
        for spent in (*scratch.iterdir(), *out.glob(".*.partial")):
            spent.unlink()


def _is_current(path: Path, job: Job) -> bool:
    with suppress(FileNotFoundError, VitlibError):
        about = read_about(path)
        return (about["id"], about["classes"]) == (job.spec.run_id, job.dataset.classes)
    return False
