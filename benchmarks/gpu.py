"""On a GPU: an epoch of vitlib beside bare PyTorch steps on a batch that is already there.

The weights are random and the images noise, since neither changes the speed.
"""

import copy
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from common import cold
from torch import nn
from torchvision.transforms import v2

from vitlib import (
    Condition,
    Digits,
    Experiment,
    Images,
    LeNet,
    Recipe,
    Settings,
    Transfer,
    make_dataset,
)
from vitlib.launch.run import built
from vitlib.models.precision import full_float32
from vitlib.progress import Progress
from vitlib.training.device import autocasting, hardware
from vitlib.training.feed import Examples
from vitlib.training.loop import Trainer
from vitlib.training.pipeline import Pipeline

GPU = torch.device("cuda:0")


def seconds(action: Callable[[], object]) -> float:
    """The quicker of two calls, after one to warm up."""
    times = []
    for _ in range(3):
        torch.cuda.synchronize()
        start = time.perf_counter()
        action()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def epoch(name: str, condition: Condition, mode: str = "scratch") -> None:
    (job,) = Experiment("benchmark", [condition], Settings(1, 1, data="synthetic")).jobs
    if isinstance(job.arm, Transfer):
        job = replace(job, arm=replace(job.arm, mode=mode))
    recipe, precision = job.recipe, job.precision
    with built(job) as module:
        pipeline = Pipeline(module, GPU, precision)
    train, trainer = (
        pipeline.feed(job.draw.datasets()[0], recipe),
        Trainer(pipeline.trained_part, recipe, GPU, precision),
    )
    assert isinstance(train, Examples)
    size, bare = recipe.batch_size, copy.deepcopy(pipeline.trained_part).train()
    inputs = next(train.batches([torch.arange(size, device=train.labels.device)]))
    labels = train.labels[:size].to(GPU)
    optimizer = (
        torch.optim.SGD(bare.parameters(), 0.001, 0.9)
        if recipe.optimizer == "sgd"
        else torch.optim.Adam(bare.parameters(), fused=True)
    )

    def steps() -> None:
        for _ in range(len(train) // size):
            with autocasting(GPU, precision):
                loss = nn.functional.cross_entropy(bare(inputs), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    ours = len(train) / seconds(lambda: trainer._train(train, 0, 1, 1, Progress("", 10**9)))
    theirs = len(train) // size * size / seconds(steps)
    rates = f"{ours:,.0f} images a second, bare {theirs:,.0f}"
    print(f"{name}, {precision}: {rates}: {ours / theirs:.2f}×", flush=True)


@full_float32()
def main() -> None:
    print(hardware(GPU), torch.__version__, f"{torch.get_num_threads()} cores")
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (2000, 224, 224, 3), np.uint8)
    photos = Images(make_dataset("noise", pixels, rng.integers(0, 4, 2000)))
    crop = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
    with cold():
        for arm in (LeNet("Conv2d"), LeNet("Mha2d")):
            epoch(f"LeNet, {arm.layer}", Condition(Digits(), arm))
        vit = Transfer("vit_base_patch16_224", "ViT", "scratch", "thesis")
        cnn = Transfer("resnet50", "CNN", "scratch", "thesis")
        epoch("ViT-B/16", Condition(photos, vit))
        epoch("ResNet-50", Condition(photos, cnn))
        deit = replace(vit, model="deit_small_patch16_224")
        epoch("DeiT-S", Condition(photos, deit))
        for name, backbone in (("DeiT-S", deit), ("ResNet-50", cnn)):
            epoch(f"{name} at 128 px", Condition(replace(photos, image_size=128), backbone))
        epoch("ResNet-50, top quarter", Condition(photos, cnn), "top")
        for name, augment in (("crop and flip", crop), ("RandAugment", v2.RandAugment())):
            changed = replace(cnn, recipe=Recipe("sgd", augment=augment))
            epoch(f"ResNet-50, {name}", Condition(photos, changed))


if __name__ == "__main__":
    main()
