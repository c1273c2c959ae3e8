"""Whether the host can feed a GPU, for which a wait of 10 ms a step stands in.

The weights are random and the images noise, since neither changes the speed.
"""

import ctypes
import multiprocessing
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from common import cold, timed
from torchvision.transforms import v2

from vitlib import Condition, Experiment, Images, Recipe, Settings, Transfer, make_dataset
from vitlib.data.dataset import Dataset
from vitlib.data.tensors import ImageTensors
from vitlib.launch.local import own_first, work
from vitlib.models.backbones import Backbone
from vitlib.models.cpu import reusing_memory
from vitlib.models.weights import resolve
from vitlib.runs.job import Job
from vitlib.runs.store import Store
from vitlib.training.device import hardware
from vitlib.training.features import Extractor
from vitlib.training.feed import Augmented, Examples, FromHost

CPU, NOWHERE = torch.device("cpu"), torch.device("meta")  # an upload costs the host nothing
M_ARENA_MAX = -8
STEP, BATCH, CORES = 0.01, 32, torch.get_num_threads()


def noise(count: int, side: int) -> Dataset:
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (count, side, side, 3), np.uint8)
    return make_dataset("noise", pixels, rng.integers(0, 4, count))


def together(tasks: Sequence[Callable[[], object]]) -> float:
    """The seconds until all have ended, each in a process of its own."""
    workers = [multiprocessing.get_context("fork").Process(target=task) for task in tasks]

    def run() -> None:
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
            assert worker.exitcode == 0

    return timed(run)


def report(name: str, examples: Examples, bare: Callable[[np.ndarray], object]) -> None:
    """``bare`` is the least work that a batch takes. What the cores allow is the slower of the
    waits alone, and of that work alone on every core at once."""
    batches = [torch.randperm(len(examples))[:BATCH] for _ in range(200)]

    def steps(inputs: Iterable[object]) -> None:
        for _ in inputs:
            time.sleep(STEP)

    def alone() -> None:
        for batch in batches:
            bare(batch.numpy())

    def once() -> tuple[float, float, float]:
        fed = timed(lambda: steps(examples.batches(batches)))
        return fed, timed(lambda: steps(batches)), together([alone] * CORES) / CORES

    rounds = zip(*(once() for _ in range(3)), strict=True)
    ours, waits, host = (1000 * min(times) / len(batches) for times in rounds)
    share = f"{max(waits, host) / ours:.0%}"
    print(f"{name}: a step takes {ours:.1f} ms, waits {waits:.1f}, the work {host:.1f}: {share}")


def batches() -> None:
    photos = noise(256, 224)
    cached = Extractor(Backbone(resolve("resnet50", False), 224), CPU, top=True).cached(
        ImageTensors(photos, 224)
    )
    torch.set_num_threads(1)
    examples = FromHost(photos.labels, cached.read, lambda x: x, NOWHERE)
    report("A ResNet-50's top quarter", examples, cached.values.__getitem__)
    read, crop = (
        photos.pixels(224),
        v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]),
    )
    for name, change in (("Crop and flip", crop), ("RandAugment", v2.RandAugment())):

        def bare(rows: np.ndarray, change: Callable[..., torch.Tensor] = change) -> object:
            return torch.stack(
                [change(x) for x in torch.from_numpy(read(rows)).permute(0, 3, 1, 2)]
            )

        changed = Augmented(photos.labels, read, change, lambda x: x, NOWHERE, BATCH, CORES)
        report(name, changed, bare)


def extraction(jobs: Sequence[Job], devices: int) -> float:
    """As ``run_locally`` shares the runs, but in forked workers, which take no time to start."""

    def wait(self: Extractor, images: torch.Tensor) -> torch.Tensor:
        time.sleep(STEP * len(images) / BATCH)
        return torch.zeros(len(images), self.backbone.width)

    with cold() as folder, patch.object(Extractor, "_rows", wait):
        shares = (own_first(jobs, rank, devices) for rank in range(devices))
        return together([partial(work, own, Store(folder / "runs"), "cpu", 0) for own in shares])


def backbones() -> None:
    images, recipe = Images(noise(20_000, 32), image_size=32), Recipe(batch_size=4096)
    names = ("test_resnet", "test_convnext", "test_byobnet", "test_efficientnet")
    conditions = [Condition(images, Transfer(name, name, "scratch", recipe)) for name in names]
    jobs = Experiment("benchmark", conditions, Settings(2, 1)).jobs
    jobs = [
        replace(
            job, arm=Transfer(job.arm.name, job.arm.family, "frozen", recipe, precision="float32")
        )
        for job in jobs
    ]
    one, four = extraction(jobs, 1), extraction(jobs, 4)
    print(f"Four backbones: {one:.1f} s on one device, {four:.1f} s on four: {one / four:.1f}×")


if __name__ == "__main__":
    print(hardware(CPU))
    # PyTorch reuses the pinned memory of a GPU's batches. Have glibc do so, in every thread.
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    with cold(), reusing_memory(CPU):
        batches()
    backbones()
