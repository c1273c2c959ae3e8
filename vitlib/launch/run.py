"""From a job to its record: build the module, `fit` it, test it, and store what is missing."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path

import pandas as pd
import torch
from torch import nn

from vitlib.errors import is_out_of_memory
from vitlib.launch import record
from vitlib.models.backbones import Backbone, Encoder, private_backbone
from vitlib.models.borrowed import borrowing
from vitlib.models.classifier import Classifier
from vitlib.models.cpu import reusing_memory
from vitlib.models.precision import full_float32
from vitlib.models.weights import Weights
from vitlib.runs.arms import LeNet, Network
from vitlib.runs.job import Job
from vitlib.runs.store import CHECKPOINT, MODEL, PREDICTIONS, Store, add_arrays, read_predictions
from vitlib.saved.files import restore, save_model
from vitlib.saved.model import Plain, SavedModel
from vitlib.seeding import seed_all
from vitlib.training.device import keeping_all_rng_states
from vitlib.training.fitting import fit
from vitlib.training.loop import Diverged
from vitlib.training.pipeline import Pipeline


class _Unfinished(Exception):
    """The record stands, but not all that was asked for could join it."""


@keeping_all_rng_states()
@full_float32()
def train_job(job: Job, store: Store, device_name: str) -> str:
    """Returns a few words on the outcome. Divergence and lack of memory are recorded as failed."""
    device = torch.device(device_name)
    try:
        with reusing_memory(device), built(job) as module:
            return _complete(job, Pipeline(module, device, job.precision), store)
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
def built(job: Job) -> Iterator[nn.Module]:
    """The job's module, untrained. What it borrows from a user's code is put back afterwards."""
    arm, side, classes = job.arm, job.draw.image_size, len(job.draw.data.classes)
    seed_all(job.seed)
    with ExitStack() as lent:
        if isinstance(arm, LeNet):
            yield arm.module(classes, side)
        elif isinstance(arm, Network):
            yield lent.enter_context(borrowing(arm.build, side))(classes)
        elif job.head_only and job.weights:
            yield arm.on(shared_backbone(job.weights, side, arm.readout), classes)
        else:
            shared_backbone.cache_clear()  # free the device
            source = job.weights or arm.model
            yield arm.on(lent.enter_context(private_backbone(source, side, arm.readout)), classes)


@lru_cache(maxsize=1)
def shared_backbone(weights: Weights, side: int, readout: str) -> Encoder:
    """A frozen arm's seeds follow one another, and need not each load it."""
    with private_backbone(weights, side, readout) as backbone:
        return backbone


def fit_job(job: Job, module: nn.Module, device: torch.device, checkpoint: Path) -> pd.DataFrame:
    """Call `fit` with the job's images and settings."""
    (train, val, test), tell = job.draw.datasets(), job.settings.on_epoch
    names = {"run_id": job.run_id, "label": job.label}
    return fit(
        module,
        train,
        val,
        job.scaled_recipe,
        job.epochs,
        job.seed,
        device,
        precision=job.precision,
        balanced=job.balanced,
        checkpoint=checkpoint,
        watched=test if job.draw.variants else None,
        on_epoch=(lambda now: tell(names | now)) if tell else None,
    )


def as_saved(job: Job, module: nn.Module) -> SavedModel:
    """The same weights, as a model of uint8 images. It is quick, and copies nothing."""
    draw, images = job.draw, job.draw.data.images
    is_named = isinstance(module, Classifier) and isinstance(module.backbone, Backbone)
    trained = (
        module if is_named and job.weights else Plain(module, job.about["model"], draw.image_size)
    )
    assert isinstance(trained, Classifier | Plain)
    scale = getattr(images, "scale", None)
    return SavedModel(trained, draw.data.classes, gray=draw.gray, side=images.native, scale=scale)


def _complete(job: Job, pipeline: Pipeline, store: Store) -> str:
    """A finished run keeps its record. It is fitted again only if its model was not kept.

    ``pipeline`` scores the module. `fit` feeds the same module through a pipeline of its own.
    """
    folder, module = store.folder(job.run_id), pipeline.module

    def keep() -> None:
        if job.settings.keep_models:
            save_model(
                folder / MODEL, as_saved(job, module), job.run_id, pipeline.trained_part, job.seed
            )

    if store.state(job.run_id) != "done":
        curves = fit_job(job, module, pipeline.device, folder / CHECKPOINT)
        keep()
        sections, arrays = record.of_run(job, pipeline, curves)
        store.finish(job.header | sections, arrays)  # first, so that a faulty test cannot cost it
        outcome = f"test accuracy {sections['result']['test_accuracy']:.1%}"
    elif (folder / MODEL).exists():
        restore(folder / MODEL, as_saved(job, module))
        _require_same(job, pipeline, folder)
        outcome = "its kept model is tested"
    else:
        fit_job(job, module, pipeline.device, folder / CHECKPOINT)
        _require_same(job, pipeline, folder)
        keep()
        outcome = "fitted again, as its model was not kept"
    if store.lacks_logits(job):
        logits = record.logits(job, pipeline, job.draw.datasets()[2].data)
        add_arrays(folder / PREDICTIONS, {"logits": logits})
    store.tidy(job.run_id, finished=True)
    faults = []
    for name in store.untested(job):
        try:
            store.add_tests(job.run_id, *record.of_test(job, pipeline, name))
        except Diverged:
            faults.append(f"on the test {name!r} the model's outputs are not finite")
    if faults:
        raise _Unfinished(f"{outcome}, but {'; '.join(faults)}")
    return outcome


def _require_same(job: Job, pipeline: Pipeline, folder: Path) -> None:
    """Another model's scores must not join the record. Rounding may turn one answer in 200."""
    stored = read_predictions(folder)["predicted"]
    now = record.predicted(job, pipeline, job.draw.data.take(job.draw.split.test))
    if (turned := int((now != stored).sum())) > len(stored) // 200:
        raise _Unfinished(
            f"its model now gives other answers than its record on {turned} of {len(stored)} "
            f"images, as it may on another device, so nothing was added. Move {folder} away to "
            "train it anew"
        )
