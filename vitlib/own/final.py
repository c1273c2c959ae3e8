"""Train the model that a comparison leaves behind, and try it on the hold-out."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from vitlib.data.cache import chunks
from vitlib.data.dataset import Dataset
from vitlib.data.depth import Scale
from vitlib.data.splits import stratified_order
from vitlib.errors import VitlibError
from vitlib.files import atomic
from vitlib.launch.run import fit, set_up
from vitlib.models.backbones import Classifier
from vitlib.own.compared import Compared
from vitlib.own.holdout import Holdout, Tested, score_holdout
from vitlib.progress import Progress
from vitlib.runs.spec import Job
from vitlib.saved.familiar import MOST_REFERENCES, Familiar
from vitlib.saved.model import FILE, SavedModel, load_model, read_about
from vitlib.training.loop import Diverged
from vitlib.training.transfer import cached_layers

SCRATCH, _ANSWERS = ".final", ".holdout"


def train_whole(job: Job, out: Path, device: torch.device) -> Classifier:
    """It has no test images, so it is no run of the store."""
    setup = set_up(job, device)
    try:
        fit(job, setup, device, out / SCRATCH / f"{job.spec.run_id}.pt")
    except Diverged as error:
        raise VitlibError(f"The final model diverged: {error}. Try other arms.") from error
    assert isinstance(setup.whole, Classifier)
    return setup.whole.to(device).eval()


def train_final(
    job: Job,
    out: Path,
    device: torch.device,
    temperature: float,
    scale: Scale,
    shares: list[float] | None,
) -> SavedModel:
    """Weights that were trained in epochs, and are already in ``out``, are taken from there."""
    data, split = job.dataset, job.split
    is_there = len(split.val) > 0 and _holds(out / FILE, job)
    trained = load_model(out).to(device) if is_there else train_whole(job, out, device)

    def sample(rows: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        some = data.take(np.sort(rows[stratified_order(data.labels[rows], 0)[:MOST_REFERENCES]]))
        assert some.groups is not None
        return _features(job, trained, some), some.groups

    # A backbone that was trained draws its own training images closer than it would new ones.
    probes = split.val if job.spec.mode != "frozen" else split.train
    familiar = Familiar.fit(*sample(split.train), *sample(probes))
    return SavedModel(trained, data.classes, temperature, scale, familiar, shares=shares)


def _holds(path: Path, job: Job) -> bool:
    with suppress(FileNotFoundError, VitlibError):
        return read_about(path)["id"] == job.spec.run_id
    return False


@torch.no_grad()
def _features(job: Job, model: Classifier, data: Dataset) -> torch.Tensor:
    device = model.head.scale.device
    if job.spec.mode == "frozen" and (extract := cached_layers(job, device)):
        return torch.tensor(extract(data).values)
    pixels, progress = data.pixels(job.spec.image_size), Progress("predicting", len(data))
    parts = []
    for rows in chunks(range(len(data)), 16):
        parts.append(model.backbone(torch.from_numpy(pixels(rows)).to(device)).cpu())
        progress.advance(len(rows))
    return torch.cat(parts)


def try_on(holdout: Holdout, compared: Compared, model: SavedModel, out: Path) -> Tested:
    assert model.familiar is not None
    design, images, device = compared.design, holdout.found.dataset, model.head.scale.device

    def answers(job: Job) -> np.ndarray:
        """Of an arm that is not saved. They are kept, so that a repeat need not train it."""
        path = out / _ANSWERS / f"{job.spec.run_id}-{images.fingerprint}.npy"
        if not path.exists():
            rival = SavedModel(train_whole(job, out, device), job.dataset.classes)
            with atomic(path) as file:
                np.save(file, rival.answers(_features(job, rival, images))[0])
        return np.load(path)

    features = _features(design.final_job(compared.kept.arm), model, images)
    rivals = (each for each in compared.arms if each is not compared.kept)
    others = {each.name: answers(design.final_job(each.arm)) for each in rivals}
    unfamiliar = model.familiar.is_unfamiliar(features)
    return score_holdout(holdout, *model.answers(features), unfamiliar, others)
