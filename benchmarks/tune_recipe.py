"""Choose the tuned recipe's learning rates, on validation images alone.

Uses 640 gray CIFAR-10 images that are in no subset of up to 50,000, and never runs a test.
"""

from dataclasses import replace

import numpy as np
import torch

from vitlib import Transfer, fit, load_dataset
from vitlib.data.tensors import ImageTensors
from vitlib.runs.profiles import TRANSFER
from vitlib.runs.splits import balanced_subset, random_split

GRID = {
    ("ViT", "frozen"): (0.01, 0.03, 0.1, 0.3, 1),
    ("CNN", "frozen"): (0.01, 0.03, 0.1, 0.3, 1),
    ("ViT", "regular"): (3e-6, 1e-5, 3e-5),
    ("CNN", "regular"): (1.5e-4, 5e-4, 1.5e-3),
    ("CNN", "scratch"): (1e-4, 3e-4, 1e-3, 3e-3),
    ("ViT", "scratch"): (3e-5, 1e-4),
}


def main() -> None:
    quick, side = TRANSFER["quick"], TRANSFER["quick"]["image_size"]
    cifar = load_dataset("cifar10", data="real")
    rest = cifar.take(np.setdiff1d(np.arange(len(cifar)), balanced_subset(cifar.labels, 50_000)))
    data = rest.take(balanced_subset(rest.labels, 640))
    split = random_split(data.labels, 0, val=0.4, test=0)
    train, val = (ImageTensors(data.take(x), side, gray=True) for x in (split.train, split.val))
    for (family, mode), rates in GRID.items():
        arm = Transfer(quick[family.lower()], family, mode)
        for rate in rates:
            torch.manual_seed(0)
            module, recipe = arm.module(10, side), replace(arm.recipe_for(None, side), lr=rate)
            curves = fit(module, train, val, recipe, quick["epochs"], device="cpu")
            best = curves.iloc[curves["val_loss"].argmin()]
            print(
                f"{family} {mode}, rate {rate:g}: validation loss {best['val_loss']:.3f}, "
                f"accuracy {best['val_accuracy']:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
