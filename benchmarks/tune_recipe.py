"""Choose the tuned recipe's learning rates, on validation images alone.

Uses 640 gray CIFAR-10 images that are in no subset of up to 50,000, and never runs a test.
"""

from dataclasses import replace

import numpy as np
import torch

from vitlib import load_dataset
from vitlib.data.splits import balanced_subset, random_split
from vitlib.launch.run import set_up
from vitlib.models.weights import resolve
from vitlib.runs.modes import MODES
from vitlib.runs.profiles import TRANSFER
from vitlib.runs.recipes import transfer_recipe
from vitlib.runs.spec import About, Job, RunSpec
from vitlib.training.loop import Trainer

GRID = {
    ("ViT", "frozen"): (0.01, 0.03, 0.1, 0.3, 1),
    ("CNN", "frozen"): (0.01, 0.03, 0.1, 0.3, 1),
    ("ViT", "regular"): (3e-6, 1e-5, 3e-5),
    ("CNN", "regular"): (1.5e-4, 5e-4, 1.5e-3),
    ("CNN", "scratch"): (1e-4, 3e-4, 1e-3, 3e-3),
    ("ViT", "scratch"): (3e-5, 1e-4),
}


def main() -> None:
    quick, device = TRANSFER["quick"], torch.device("cpu")
    cifar = load_dataset("cifar10", data="real")
    rest = cifar.take(np.setdiff1d(np.arange(len(cifar)), balanced_subset(cifar.labels, 50_000)))
    data = rest.take(balanced_subset(rest.labels, 640))
    split = random_split(data.labels, 0, val=0.4, test=0)
    for (family, mode), rates in GRID.items():
        weights = resolve(quick[family.lower()], mode != "scratch")
        about = About("", "", "", "", False, "", data.classes, weights.name, family, "")
        for rate in rates:
            recipe = replace(
                transfer_recipe("tuned", family, MODES[mode], quick["epochs"]), lr=rate
            )
            spec = RunSpec("", "", "", 0, "", 0, mode, "", quick["image_size"], recipe, gray=True)
            setup = set_up(job := Job(spec, about, data, split, weights), device)
            history = Trainer(setup.model, recipe, device).fit(*setup.parts(job), 0)
            best = history.best_epoch - 1
            print(
                f"{family} {mode}, rate {rate:g}: validation loss {history.val_loss[best]:.3f}, "
                f"accuracy {history.val_accuracy[best]:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
