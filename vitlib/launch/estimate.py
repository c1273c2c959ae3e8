"""What is done, and how long the rest would take, from a few measured steps."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from vitlib.data.splits import Split
from vitlib.errors import is_out_of_memory
from vitlib.files import digest
from vitlib.launch.run import set_up, starting_fresh
from vitlib.models.precision import faithfully
from vitlib.progress import duration, say
from vitlib.runs.spec import Job
from vitlib.runs.store import CHECKPOINT, MODEL, Store
from vitlib.training.chance import callers_chance
from vitlib.training.device import clock, hardware
from vitlib.training.features import extractor
from vitlib.training.loop import Diverged, Trainer, epochs_done
from vitlib.training.transfer import cached_layers


def _timed(action: Callable[[], object], device: torch.device) -> float:
    """The mean of at least two calls, and of as many as fit in a twentieth of a second."""
    for _ in range(3 if device.type == "cuda" else 1):  # these compile, allocate and record
        action()
    start, calls = clock(device), 0
    while calls < 2 or clock(device) - start < 0.05:
        action()
        calls += 1
    return (clock(device) - start) / calls


@faithfully()
def per_image(job: Job, device: torch.device) -> tuple[float, float]:
    """Seconds to train on one image and to evaluate one, measured on one batch."""
    rows = job.split.train[: job.spec.recipe.batch_size]
    own = np.arange(len(rows))
    job = replace(job, dataset=job.dataset.take(rows), split=Split(own, own, own))
    setup = set_up(job, device)
    trainer = Trainer(setup.model, job.spec.recipe, device, job.spec.precision)
    batch = setup.parts(job)[0]
    trainer.model.train()
    inputs = partial(batch.inputs, torch.tensor(own, device=batch.labels.device))
    train = _timed(lambda: trainer.step(inputs(), batch.labels.to(device)).item(), device)
    return train / len(rows), _timed(lambda: trainer.logits(batch), device) / len(rows)


def _estimates(
    jobs: Sequence[Job], store: Store, device: torch.device
) -> Iterator[tuple[Job, str, float]]:
    """Each run's state, and the most seconds that it still needs. The store is not written to."""
    speeds: dict[str, tuple[float, float]] = {}
    counted: dict[str, set[bytes]] = {}  # images whose features an earlier job pays for
    for job in {job.spec.run_id: job for job in jobs}.values():
        spec, split = job.spec, job.split
        state = store.state(spec.run_id)
        finished = state == "done"
        state = "partial" if finished and not store.is_done(job) else state
        if state == "done":
            yield job, state, 0
            continue
        shape = {k: v for k, v in spec.options.items() if k not in ("backgrounds", "train_share")}
        kind = digest(
            [spec.weights, spec.mode, spec.image_size, spec.gray, shape, spec.recipe.augment]
        )
        if kind not in speeds:
            with starting_fresh(job) as fresh:
                speeds[kind] = per_image(fresh, device)
        train, evaluate = speeds[kind]
        folder = store.folder(spec.run_id)
        kept = finished and (folder / MODEL).exists()  # it lacks a test
        epochs = 0 if kept else spec.recipe.epochs - epochs_done(folder / CHECKPOINT)
        seconds = epochs * (train * len(split.train) + evaluate * len(split.val))
        seconds += evaluate * (
            len(split.test) + sum(map(len, {**job.variants, **job.tests}.values()))
        )
        if extract := cached_layers(job, device):
            used = job.dataset.take(np.r_[split.train, split.val, split.test])
            images = (used, *job.variants.values(), *job.tests.values())
            new = {key for some in images for key in extract.missing(some)}
            new -= counted.setdefault(kind, set())
            counted[kind] |= new
            sample = job.dataset.take(split.train[: spec.recipe.batch_size])
            seconds += len(new) * float(np.median(extract(sample).seconds))
        yield job, state, seconds


@callers_chance()
def announce(jobs: Sequence[Job], store: Store, devices: Sequence[str]) -> None:
    """Before a long job, say how long."""
    say("Timing a few steps, to estimate the whole.")
    device = torch.device(devices[0])
    try:
        total = sum(seconds for *_, seconds in _estimates(jobs, store, device))
    except (MemoryError, RuntimeError) as error:  # such a run will fail alone, and say why
        if not (is_out_of_memory(error) or isinstance(error, Diverged)):
            raise
    else:
        each = duration(total / min(len(devices), len(jobs)))
        say(f"This takes up to {each} on {hardware(device)}; less where runs stop early.")
    extractor.cache_clear()  # workers may need the device
    torch.cuda.empty_cache()


@callers_chance()
def dry_run(jobs: Sequence[Job], store: Store, device_name: str) -> float:
    """List each run's state, and return the estimated seconds."""
    device, total = torch.device(device_name), 0.0
    states: Counter[str] = Counter()
    for job, state, seconds in _estimates(jobs, store, device):
        states[state] += 1
        total += seconds
        say(f"{state:8} {job.label}" + f": up to {duration(seconds)}" * (state != "done"))
    others = "".join(f", {states[s]} {s}" for s in ("failed", "damaged") if states[s])
    say(
        f"Dry run: {states['done']} done, {states['partial']} partial, {states['missing']} missing"
        f"{others}. Up to {duration(total)} on {hardware(device)}; less where runs stop early."
    )
    return total
