"""Train the model that a comparison leaves behind, and try it on the hold-out."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError
from vitlib.files import atomic
from vitlib.launch.run import as_saved, built, fit_job
from vitlib.own.compared import Compared
from vitlib.own.holdout import Holdout, Tested, score_holdout
from vitlib.runs.job import Job
from vitlib.runs.splits import stratified_order
from vitlib.saved.familiar import MOST_REFERENCES, Familiar
from vitlib.saved.files import FILE, load_model, read_about
from vitlib.saved.model import SavedModel
from vitlib.training.device import one_device
from vitlib.training.features import Extractor
from vitlib.training.loop import Diverged

SCRATCH, _ANSWERS = ".final", ".holdout"


def train_whole(job: Job, out: Path) -> SavedModel:
    """It has no test images, so it is no run of the store."""
    device = one_device(job.settings.device)
    with built(job) as module:
        try:
            fit_job(job, module.to(device), device, out / SCRATCH / f"{job.run_id}.pt")
        except Diverged as error:
            raise VitlibError(f"The final model diverged: {error}. Try other arms.") from error
        return as_saved(job, module)


def train_final(job: Job, compared: Compared, out: Path) -> SavedModel:
    """A backbone that was trained, and is already in ``out``, is taken from there."""
    data, split = job.draw.data, job.draw.split
    is_there = not job.head_only and _holds(out / FILE, job)
    model = (
        load_model(out).to(one_device(job.settings.device)) if is_there else train_whole(job, out)
    )

    def sample(rows: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        some = data.take(np.sort(rows[stratified_order(data.labels[rows], 0)[:MOST_REFERENCES]]))
        assert some.groups is not None
        return _features(job, model, some), some.groups

    # A backbone that was trained draws its own training images closer than it would new ones.
    probes = split.train if job.head_only else split.val
    model.familiar = Familiar.fit(*sample(split.train), *sample(probes))
    model.temperature, model.shares = compared.kept.temperature, compared.design.shares_of_classes
    return model


def _holds(path: Path, job: Job) -> bool:
    with suppress(FileNotFoundError, VitlibError):
        return read_about(path)["id"] == job.run_id
    return False


def _features(job: Job, model: SavedModel, data: Dataset) -> torch.Tensor:
    images = job.draw.tensors(data)
    if job.head_only:
        return torch.tensor(
            Extractor(model.backbone, model.head.scale.device).cached(images).values
        )
    return model.features(len(images), images.pixels)


def try_on(holdout: Holdout, compared: Compared, model: SavedModel, out: Path) -> Tested:
    assert model.familiar is not None
    design, images = compared.design, holdout.found.dataset

    def answers(job: Job) -> np.ndarray:
        """Of an arm that is not saved. They are kept, so that a repeat need not train it."""
        path = out / _ANSWERS / f"{job.run_id}-{images.fingerprint}.npy"
        if not path.exists():
            rival = train_whole(job, out)
            with atomic(path) as file:
                np.save(file, rival.answers(_features(job, rival, images))[0])
        return np.load(path)

    features = _features(design.final_job(compared.kept.arm), model, images)
    rivals = (each for each in compared.arms if each is not compared.kept)
    others = {each.name: answers(design.final_job(each.arm)) for each in rivals}
    unfamiliar = model.familiar.is_unfamiliar(features)
    return score_holdout(holdout, *model.answers(features), unfamiliar, others)
