"""A model, and a way to feed it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from vitlib.data.dataset import Dataset
from vitlib.models.backbones import Classifier, Plain
from vitlib.runs.spec import Job
from vitlib.training.feed import Augmented, Examples, workers_for


@dataclass
class Setup:
    model: nn.Module  # what trains
    whole: Classifier | Plain  # from uint8 images to logits, for saving
    examples: Callable[[Dataset], Examples]  # the inputs of `model` for any images
    from_pixels: Callable[[Tensor], Tensor]  # the same for a batch of uint8 images, past any cache
    device: torch.device
    feature_seconds: float = 0
    same_hardware: bool = True
    arrays: Callable[[], dict[str, np.ndarray]] = field(default=dict)  # stored after training

    def parts(self, job: Job) -> tuple[Examples, Examples]:
        """The examples to train and to validate on."""
        train, val = (job.dataset.take(rows) for rows in (job.split.train, job.split.val))
        if job.augment is None:
            return self.examples(train), self.examples(val)
        source = train.labels, train.pixels(job.spec.image_size), job.augment
        sizes = job.spec.recipe.batch_size, workers_for(self.device)
        return Augmented(*source, self.from_pixels, self.device, *sizes), self.examples(val)
