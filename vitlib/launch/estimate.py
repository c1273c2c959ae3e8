"""What is done, and how long the rest would take, from a few measured steps."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from vitlib.data.tensors import ImageTensors
from vitlib.errors import is_out_of_memory
from vitlib.launch.run import built, shared_backbone
from vitlib.models.precision import full_float32
from vitlib.progress import duration, say
from vitlib.runs.job import Job
from vitlib.runs.modes import MODES
from vitlib.runs.store import CHECKPOINT, MODEL, Store
from vitlib.training.device import clock, hardware, keeping_all_rng_states
from vitlib.training.loop import Diverged, Trainer, epochs_done
from vitlib.training.pipeline import Pipeline
from vitlib.training.recipe import Recipe


def _timed(action: Callable[[], object], device: torch.device) -> float:
    """The mean of at least two calls, and of as many as fit in a twentieth of a second."""
    for _ in range(3 if device.type == "cuda" else 1):  # these compile, allocate and record
        action()
    start, calls = clock(device), 0
    while calls < 2 or clock(device) - start < 0.05:
        action()
        calls += 1
    return (clock(device) - start) / calls


@full_float32()
def per_image(job: Job, pipeline: Pipeline) -> tuple[float, float]:
    """Seconds to train on one image and to evaluate one, measured on one batch."""
    images, device = _sample(job), pipeline.device
    trainer = Trainer(pipeline.trained_part, _stepped(job.recipe), device, job.precision)
    batch, order = pipeline.feed(images, job.recipe), torch.arange(len(images))
    trainer.model.train()
    train = _timed(
        lambda: [trainer.step(*x).item() for x in batch.labelled(order, [], device, 0)], device
    )
    plain = pipeline.feed(images)
    return train / len(images), _timed(lambda: pipeline.logits(plain), device) / len(images)


def _sample(job: Job) -> ImageTensors:
    draw = job.draw
    return draw.tensors(draw.data.take(draw.split.train[: job.recipe.batch_size]))


def _stepped(recipe: Recipe) -> Recipe:
    """A probe's steps along its penalties cost about as much as a head's epochs."""
    return Recipe() if recipe.is_probe else recipe


def _estimates(
    jobs: Sequence[Job], store: Store, device: torch.device
) -> Iterator[tuple[Job, str, float]]:
    """Each run's state, and the most seconds that it still needs. The store is not written to."""
    speeds: dict[str, tuple[float, float]] = {}
    counted: dict[str, set[bytes]] = {}  # images whose features an earlier job pays for
    for job in {job.run_id: job for job in jobs}.values():
        draw, split, folder = job.draw, job.draw.split, store.folder(job.run_id)
        state = store.state(job.run_id)
        finished = state == "done"
        state = "partial" if finished and not store.is_done(job) else state
        if state == "done":
            yield job, state, 0
            continue
        kind = job.speed_key
        others, seconds = [*draw.variants.values(), *draw.tests.values()], 0.0
        if kind not in speeds or MODES[job.arm.mode].cached != "none":
            with built(job) as module:
                pipeline = Pipeline(module, device, job.precision)
                if extract := pipeline.extractor:
                    parts = (*draw.datasets(), *map(draw.tensors, others))
                    new = {key for part in parts for key in extract.missing(part)}
                    new -= counted.setdefault(kind, set())
                    counted[kind] |= new
                    seconds = len(new) * float(np.median(extract.cached(_sample(job)).seconds))
                speeds[kind] = speeds.get(kind) or per_image(job, pipeline)
        train, evaluate = speeds[kind]
        kept = finished and (folder / MODEL).exists()  # it lacks a test
        epochs = 0 if kept else job.hashed["recipe"]["epochs"] - epochs_done(folder / CHECKPOINT)
        seconds += epochs * (train * len(split.train) + evaluate * len(split.val))
        yield job, state, seconds + evaluate * (len(split.test) + sum(map(len, others)))


@keeping_all_rng_states()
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
    shared_backbone.cache_clear()  # workers may need the device
    torch.cuda.empty_cache()


@keeping_all_rng_states()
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
