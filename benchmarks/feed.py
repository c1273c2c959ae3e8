"""Whether the host can feed a GPU, for which a wait of 10 ms a step stands in.

The weights are random and the images noise, since neither changes the speed.
"""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch
from common import cold, timed
from torchvision.transforms import v2

from vitlib import Condition, Experiment, Images, Recipe, Settings, Transfer, make_dataset
from vitlib.data.dataset import Dataset
from vitlib.launch.local import own_first, work
from vitlib.models.weights import resolve
from vitlib.runs.spec import Job
from vitlib.runs.store import Store
from vitlib.training.device import hardware
from vitlib.training.features import Extractor
from vitlib.training.feed import Augmented, Examples, FromHost, workers_for

CPU, GPU = torch.device("cpu"), torch.device("cuda")
STEP, BATCH, CORES = 0.01, 32, torch.get_num_threads()


def noise(count: int, side: int) -> Dataset:
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (count, side, side, 3), np.uint8)
    return make_dataset("noise", pixels, rng.integers(0, 4, count))


def report(name: str, examples: Examples, bare: Callable[[np.ndarray], object]) -> None:
    """``bare`` is the least work that a batch takes, which the cores could share perfectly."""
    batches = [torch.randperm(len(examples))[:BATCH] for _ in range(200)]

    def steps() -> None:
        for _ in examples.batches(batches):
            time.sleep(STEP)

    def alone() -> None:
        for batch in batches[:50]:
            bare(batch.numpy())

    ours, host = map(
        min, zip(*((timed(steps) / 200, timed(alone) / 50) for _ in range(3)), strict=True)
    )
    share = f"{max(STEP, host / CORES) / ours:.0%} of what the cores allow"
    print(f"{name}: {1000 * host:.1f} ms of a core; a step every {1000 * ours:.1f} ms, {share}")


def batches() -> None:
    photos = noise(256, 224)
    cached = Extractor(resolve("resnet50", False), 224, False, CPU, top=True)(photos)
    torch.set_num_threads(1)
    examples = FromHost(photos.labels, cached.read, torch.Tensor.contiguous, GPU)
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

        with patch("torch.get_num_threads", lambda: CORES):
            workers = workers_for(GPU, BATCH * read([0]).nbytes)
        pinned = torch.Tensor.clone  # the copy that pinning makes
        report(name, Augmented(photos.labels, read, change, pinned, workers), bare)


def extraction(jobs: Sequence[Job], devices: int) -> float:
    """As ``run_locally`` shares the runs, but in forked workers, which take no time to start."""

    def wait(self: Extractor, images: torch.Tensor) -> torch.Tensor:
        time.sleep(STEP * len(images) / BATCH)
        return torch.zeros(len(images), self.backbone.width)

    with cold() as folder, patch.object(Extractor, "on_device", wait):
        store, fork = Store(folder / "runs"), multiprocessing.get_context("fork")
        workers = [
            fork.Process(target=work, args=(own_first(jobs, rank, devices), store, "cpu", 0))
            for rank in range(devices)
        ]

        def together() -> None:
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
                assert worker.exitcode == 0

        return timed(together)


def backbones() -> None:
    images, recipe = Images(noise(20_000, 16), image_size=16), Recipe(batch_size=4096)
    names = ("test_resnet", "test_convnext", "test_byobnet", "test_efficientnet")
    conditions = [Condition(images, Transfer(name, name, "scratch", recipe)) for name in names]
    jobs = Experiment("benchmark", conditions, Settings(2, 1)).jobs
    jobs = [replace(job, spec=replace(job.spec, mode="frozen")) for job in jobs]
    one, four = extraction(jobs, 1), extraction(jobs, 4)
    print(f"Four backbones: {one:.1f} s on one device, {four:.1f} s on four: {one / four:.1f}×")


if __name__ == "__main__":
    print(hardware(CPU))
    with cold():
        batches()
    backbones()
