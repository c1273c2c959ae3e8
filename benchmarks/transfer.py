"""ResNet-18 at 224 px: vitlib from a cold cache, against the usual ways. Needs KITTI.

    python benchmarks/transfer.py [FOLDER OF FULL-SIZE PNG FRAMES]

Frozen arms use KITTI small. Fine-tuning uses 192 distinct frames, made by shifting full-size ones.
"""

import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from common import cold, timed
from PIL import Image, ImageChops
from sklearn.linear_model import LogisticRegression
from torch.utils.data import DataLoader
from torchvision import transforms

from vitlib import Condition, Experiment, Images, Settings, Transfer, load_dataset
from vitlib.data.dataset import FileImages
from vitlib.files import runs_dir
from vitlib.launch.experiment import prepare
from vitlib.launch.local import run_locally
from vitlib.runs.job import Job
from vitlib.runs.store import Store

MODEL = "resnet18.a1_in1k"
PREPARE = transforms.Compose(
    [
        transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
)


class Frames(torch.utils.data.Dataset):
    def __init__(self, job: Job, rows: np.ndarray) -> None:
        assert isinstance(job.draw.data.images, FileImages)
        self.paths = [job.draw.data.images.paths[row] for row in job.draw.data.rows[rows]]
        self.labels = job.draw.data.labels[rows]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return PREPARE(Image.open(self.paths[index]).convert("RGB")), self.labels[index]


def plain_loop(job: Job, epochs: int) -> None:
    frozen = job.arm.mode == "frozen"
    model = timm.create_model(MODEL, pretrained=True, num_classes=4).requires_grad_(not frozen)
    model.fc.requires_grad_(True)
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], 0.001, 0.9)
    for _ in range(epochs):
        model.train(not frozen)
        for images, labels in DataLoader(Frames(job, job.draw.split.train), 32, shuffle=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        with torch.no_grad():
            for images, _ in DataLoader(Frames(job, job.draw.split.val), 32):
                model.eval()(images)


def features_and_regression(jobs: list[Job]) -> None:
    model, labels = (
        timm.create_model(MODEL, pretrained=True, num_classes=0).eval(),
        jobs[0].draw.data.labels,
    )
    with torch.no_grad():
        batches = DataLoader(Frames(jobs[0], np.arange(len(labels))), 32)
        features = torch.cat([model(images) for images, _ in batches]).numpy()
    for job in jobs:
        train, test = job.draw.split.train, job.draw.split.test
        LogisticRegression(max_iter=1000).fit(features[train], labels[train]).predict(
            features[test]
        )


def with_vitlib(mode: str, size: str, seeds: int, epochs: int) -> tuple[float, list[Job]]:
    """Seconds from parameters to stored records, with every epoch run."""
    with cold():
        images = Images("kitti", size=size, test_share=0.04)
        condition = Condition(images, Transfer(MODEL, "CNN", mode, "thesis"))
        study = Experiment("benchmark", [condition], Settings(seeds, epochs, "real", "cpu"))
        seconds = timed(lambda: study.jobs)
        jobs = [replace(job, recipe=replace(job.recipe, patience=None)) for job in study.jobs]
        seconds += timed(lambda: prepare(jobs))
        return seconds + timed(lambda: run_locally(jobs, Store(runs_dir()), ["cpu"])), jobs


def frozen_arm() -> None:
    ours, jobs = with_vitlib("frozen", "small", seeds=5, epochs=20)
    regression, epoch = (
        timed(lambda: features_and_regression(jobs)),
        timed(lambda: plain_loop(jobs[0], 1)),
    )
    print(f"Frozen, 5 seeds of 20 epochs: {ours:.0f} s")
    print(f"  {100 * epoch / ours:.0f}× a plain loop (one epoch timed, {epoch:.0f} s, times 100)")
    print(f"  {regression / ours:.2f}× timm features with logistic regression ({regression:.0f} s)")


def fine_tuning(originals: list[Path]) -> None:
    if Image.open(originals[0]).width < 1200:
        sys.exit("These frames are not full-size. Name a folder of KITTI's own PNG frames.")
    with cold() as root:
        for sub in ("image_2", "label_2"):
            (root / "training" / sub).mkdir(parents=True)
        for index in range(192):
            frame = ImageChops.offset(Image.open(originals[index % len(originals)]), index, 0)
            frame.save(root / f"training/image_2/{index:06d}.png")
            label = f"Car 0 0 0 0 0 0 0 0 0 0 0 0 {index % 30} 0\n"
            (root / f"training/label_2/{index:06d}.txt").write_text(label)
        os.environ["VITLIB_DATA"] = str(root)
        # In the order A B B A, so that neither gains from a warm or a drifting machine.
        tune = partial(with_vitlib, "regular", "large", seeds=1, epochs=3)
        first, jobs = tune()
        plain = sum(timed(lambda: plain_loop(jobs[0], 3)) for _ in range(2)) / 2
        ours = (first + tune()[0]) / 2
    print(f"Fine-tuning, 3 epochs: {ours:.0f} s, {plain / ours:.2f}× a plain loop ({plain:.0f} s)")


if __name__ == "__main__":
    kitti = load_dataset("kitti", data="real").images
    assert isinstance(kitti, FileImages)
    timm.create_model(MODEL, pretrained=True)  # downloaded before any clock starts
    frozen_arm()
    fine_tuning(sorted(Path(sys.argv[1]).glob("*.png")) if sys.argv[1:] else kitti.paths[:192])
