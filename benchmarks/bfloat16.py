"""bfloat16 against float32: speed here, and validation accuracy in the published runs.

Only a processor with bfloat16 instructions gains.
"""

from functools import partial
from pathlib import Path

import torch
from common import timed

from vitlib import load_runs
from vitlib.analysis.contrasts import contrasts
from vitlib.analysis.metrics import with_validation
from vitlib.models.backbones import Backbone
from vitlib.models.cpu import reusing_memory
from vitlib.models.placement import place
from vitlib.models.top import Top
from vitlib.models.weights import resolve
from vitlib.training.device import autocasting, hardware

CPU, BATCH = torch.device("cpu"), 16


def speed(name: str) -> None:
    backbone = Backbone(resolve(name), 224).requires_grad_(False)
    place(backbone, CPU)
    top = Top(backbone).requires_grad_(True)
    images = torch.rand(BATCH, 224, 224, 3).permute(0, 3, 1, 2)
    cached = top.below(images)

    def features(precision: str) -> None:
        with torch.no_grad(), autocasting(CPU, precision):
            backbone.eval()(images)

    def top_step(precision: str) -> None:
        with autocasting(CPU, precision):
            total = top.train()(cached).sum()
        total.backward()

    for work in (features, top_step):
        rounds = [
            [timed(partial(work, each)) for each in ("float32", "bfloat16")] for _ in range(3)
        ]
        full, half = (1000 * min(times) / BATCH for times in zip(*rounds, strict=True))
        print(f"{name}, {work.__name__}: {full:.0f} and {half:.0f} ms an image, {full / half:.1f}×")


def accuracy() -> None:
    runs = with_validation(load_runs(Path(__file__).parents[1] / "results"))
    for pair in contrasts(
        runs, {"precision": "bfloat16"}, {"precision": "float32"}, "chosen_accuracy"
    ):
        gaps = 100 * (pair.values[0] - pair.values[1])
        print(
            f"{pair.b['condition'].iloc[0]}: {gaps.mean():+.2f} points, "
            f"from {gaps.min():+.1f} to {gaps.max():+.1f} over {pair.n} seeds"
        )


if __name__ == "__main__":
    print(hardware(CPU))
    accuracy()
    with reusing_memory(CPU):
        for model in ("google/vit-base-patch16-224", "resnet50.a1_in1k"):
            speed(model)
