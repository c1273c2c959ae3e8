"""A trained classifier with its class names and preprocessing, for new images."""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL.Image import fromarray
from torch import Tensor, nn

from vitlib.data.cache import chunks, in_threads
from vitlib.data.depth import Scale
from vitlib.data.images import open_rgb, resized
from vitlib.data.tensors import as_floats
from vitlib.errors import VitlibError
from vitlib.models.backbones import Backbone
from vitlib.models.classifier import Classifier
from vitlib.models.cpu import products, reusing_memory
from vitlib.models.frozen import frozen
from vitlib.models.placement import logits_in
from vitlib.models.precision import full_float32
from vitlib.progress import Progress
from vitlib.saved.familiar import Familiar
from vitlib.saved.graph import Graph

Image = str | os.PathLike[str]


class Plain(nn.Module):
    """A network that ends in its own head, in the place of a backbone."""

    def __init__(self, net: nn.Module, name: str, image_size: int) -> None:
        super().__init__()
        self.net, self.name, self.image_size = net, name, image_size

    def forward(self, images: Tensor) -> Tensor:
        return logits_in(self.net(images.contiguous()))


class SavedModel(nn.Module):
    """A torch module from N×H×W×3 uint8 images to logits. ``predict`` takes files.

    Args:
        side: Of the training images, if they were small squares. New images take the same way.
        scale: Black and white, for images deeper than 8 bits.
        temperature: What the logits are divided by.
        shares: Of the classes in training, where the logits take them for equally common.
    """

    def __init__(
        self,
        trained: Classifier | Plain | Graph,
        classes: list[str],
        *,
        gray: bool = False,
        side: int | None = None,
        scale: Scale | None = None,
        temperature: float = 1.0,
        shares: list[float] | None = None,
        familiar: Familiar | None = None,
    ) -> None:
        super().__init__()
        self.backbone: Any = getattr(trained, "backbone", trained)
        self.head: Any = getattr(trained, "head", nn.Identity())
        self.classes, self.gray, self.scale = classes, gray, scale
        self.temperature, self.shares, self.familiar = temperature, shares, familiar
        image_size: Any = self.backbone.image_size
        self.side: int = min(side or image_size, image_size)
        self.eval()

    def _inputs(self, pixels: Tensor) -> Tensor:
        """What the backbone takes. A graph holds this step, and an ``Encoder`` its resizing."""
        if isinstance(self.backbone, Graph):
            return pixels
        side = self.backbone.image_size if isinstance(self.backbone, Plain) else None
        return as_floats(pixels, side, self.gray)

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[3] not in (1, 3):
            raise VitlibError(f"The model takes N×H×W×3 uint8 images, not {tuple(images.shape)}.")
        if images.dtype != torch.uint8:
            # Scaled to 1 or standardised, an image has no value above about 3.
            peak = float(images.detach().float().abs().max())
            if 0 < peak < 4 or peak > 300:
                warnings.warn(
                    f"The model takes uint8 pixels, from 0 to 255, but these reach {peak:.3g}, so "
                    "its answers will be wrong. Read images with vitlib.read_image.",
                    stacklevel=4,
                )
        elif images.shape[1:3] != (self.side, self.side):
            # Exactly as a file's pixels are resized, in training too.
            squares = [resized(fromarray(image), self.side) for image in images.cpu().numpy()]
            images = torch.from_numpy(np.stack(squares)).to(images.device)
        return self.head(self.backbone(self._inputs(images))) / self.temperature

    @property
    def _like(self) -> Tensor:
        """A tensor of the model's type, on its device."""
        return next(self.parameters(), torch.zeros(()))

    @torch.no_grad()
    @full_float32()
    def answers(self, features: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Each image's class, and its probability of every class."""
        logits = (self.head(features.to(self._like)) / self.temperature).cpu()
        prior = logits.new_tensor(self.shares or 1).log()
        return logits.argmax(1).numpy(), (logits + prior).softmax(1).numpy()

    @torch.no_grad()
    @full_float32()
    def features(self, count: int, read: Callable[[list[int]], np.ndarray]) -> Tensor:
        """Of ``count`` images, which ``read`` gives as N×S×S×3 uint8 batches."""
        repays_folding = count >= 32 and isinstance(self.backbone, Backbone)
        layers = frozen(self.backbone) if repays_folding else self.backbone
        device = self._like.device
        parts = [torch.empty(0, getattr(self.backbone, "width", len(self.classes)))]
        progress = Progress("predicting", count)
        with reusing_memory(device), products(device):
            for positions in chunks(range(count), 16):
                pixels = torch.from_numpy(read(positions)).to(device)
                parts.append(layers(self._inputs(pixels)).cpu())
                progress.advance(len(positions))
        return torch.cat(parts)

    def _features(self, images: Sequence[Image]) -> Tensor:
        def pixels(position: int) -> np.ndarray:
            return resized(open_rgb(Path(images[position]), self.scale), self.side)

        return self.features(len(images), lambda some: np.stack(in_threads(pixels, some)))

    def probabilities(self, images: Image | Sequence[Image]) -> np.ndarray:
        """Images × classes."""
        return self.answers(self._features(_listed(images)))[1]

    def predict(self, images: Image | Sequence[Image], min_probability: float = 0) -> pd.DataFrame:
        """One row per image: ``file``, its ``class``, and the ``probability`` of that.

        Below ``min_probability`` the class is left empty. The last column, ``unfamiliar``, marks
        images unlike any in training; models of format 1 and of experiments lack it.
        """
        if not 0 <= min_probability <= 1:
            raise VitlibError(f"min_probability must lie from 0 to 1, not {min_probability}.")
        paths = _listed(images)
        features = self._features(paths)
        chosen, chances = self.answers(features)
        table = pd.DataFrame(
            {
                "file": pd.Series([str(path) for path in paths], dtype=object),
                "class": [self.classes[index] for index in chosen],
                "probability": chances[np.arange(len(paths)), chosen].astype(float).round(4),
            }
        )
        table["class"] = table["class"].where(table["probability"] >= min_probability)
        if self.familiar:
            table["unfamiliar"] = self.familiar.is_unfamiliar(features)
        return table


def _listed(images: Image | Sequence[Image]) -> list[Image]:
    return [images] if isinstance(images, str | os.PathLike) else list(images)
