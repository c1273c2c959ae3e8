"""A model with its examples, ready to train."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from torch import nn

from vitlib.models.backbones import Classifier
from vitlib.training.loop import Examples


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
