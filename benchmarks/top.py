"""A training step of the arm `top`, against the whole model with its lower layers frozen."""

import sys

import torch
from common import timed

from vitlib.models.backbones import Backbone
from vitlib.models.cpu import reusing_memory
from vitlib.models.placement import place
from vitlib.models.top import Top
from vitlib.models.weights import resolve
from vitlib.training.device import hardware

CPU = torch.device("cpu")


def measure(name: str, batch: int) -> None:
    backbone = Backbone(resolve(name), 224).requires_grad_(False)
    place(backbone, CPU)
    top = Top(backbone).requires_grad_(True).train()
    images = torch.rand(batch, 224, 224, 3).permute(0, 3, 1, 2)
    cached = top.below(images)
    steps = (lambda: backbone(images).sum().backward(), lambda: top(cached).sum().backward())
    rounds = [[timed(step) / batch for step in steps] for _ in range(3)]
    plain, ours = map(min, zip(*rounds, strict=True))
    print(
        f"{name}: {1000 * plain:.0f} ms an image uncached, {1000 * ours:.0f} ms cached, "
        f"{plain / ours:.1f}×; {cached[0].nbytes / 1000:.0f} kB an image on disk"
    )


if __name__ == "__main__":
    print(hardware(CPU))
    with reusing_memory(CPU):
        for model in ("google/vit-base-patch16-224", "resnet50.a1_in1k"):
            measure(model, int(sys.argv[1]) if sys.argv[1:] else 32)
