"""A backbone under a linear head."""

from collections import OrderedDict
from contextlib import suppress
from typing import Self

import torch
from torch import Tensor, nn

from vitlib.errors import VitlibError
from vitlib.models.backbones import Encoder
from vitlib.models.top import Top


class Head(nn.Module):
    """A linear classifier of N×width features, after a fixed shift and scale.

    Args:
        needs_standardising: Whether ``fit`` is yet to set them from its training images.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int, classes: int, needs_standardising: bool = False) -> None:
        super().__init__()
        self.linear, self.needs_standardising = nn.Linear(width, classes), needs_standardising
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(()))

    def standardise(self, features: Tensor) -> None:
        """Give these features zero mean and unit mean length, so one rate suits any backbone."""
        centre = features.mean(0)
        self.centre.copy_(centre)
        self.scale.copy_(1 / (features - centre).norm(dim=1).mean().clamp_min(1e-6))
        self.needs_standardising = False

    def forward(self, features: Tensor) -> Tensor:
        return self.linear((features - self.centre) * self.scale)


class Classifier(nn.Module):
    """N×3×H×W floats from 0 to 1 to N×classes logits.

    Frozen layers stay in evaluation mode, so that their BatchNorm and dropout are frozen too,
    unless ``trains_batch_norm``.
    """

    def __init__(self, backbone: Encoder, head: Head, trains_batch_norm: bool = False) -> None:
        super().__init__()
        self.backbone, self.head, self.trains_batch_norm = backbone, head, trains_batch_norm

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images))

    def trained_part(self) -> nn.Module:
        """By what requires a gradient: the head, the backbone's top and the head, or everything."""
        trained = {weight for weight in self.backbone.parameters() if weight.requires_grad}
        if self.trains_batch_norm:
            return self
        if not trained:
            return self.head
        with suppress(VitlibError):  # not every backbone can be cut
            if trained <= set((top := Top(self.backbone)).parameters()):
                return nn.Sequential(OrderedDict(top=top, head=self.head))
        return self

    def train(self, mode: bool = True) -> Self:
        part = self.trained_part()
        super().train(mode and part is self)
        self.training = mode
        if part is not self:
            part.train(mode)
        return self
