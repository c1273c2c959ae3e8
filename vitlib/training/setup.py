"""A model with its examples, ready to train."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from vitlib.models.backbones import Classifier
from vitlib.runs.spec import Job
from vitlib.training.loop import Examples

Part = Callable[[np.ndarray], Examples]  # the examples at some rows of the data set


@dataclass
class Setup:
    model: nn.Module
    train: Examples
    val: Examples
    tests: dict[str, Examples]  # "test" decides test_accuracy
    parameters: int
    feature_seconds: float = 0
    same_hardware: bool = True
    classifier: Classifier | None = None  # the whole model, from pixels, for saving
    arrays: Callable[[], dict[str, np.ndarray]] = field(default=dict)  # stored after training


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def from_host(job: Job, read: Callable[[np.ndarray], np.ndarray], device: torch.device) -> Part:
    return lambda rows: Examples(
        lambda batch: torch.from_numpy(read(rows[batch.numpy()])).to(device),
        torch.tensor(job.dataset.labels[rows], dtype=torch.long),
    )
