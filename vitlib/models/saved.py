"""A trained classifier as one safetensors file, with its class names and preprocessing."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.torch
import torch
from PIL.Image import fromarray
from torch import Tensor

from vitlib.data.cache import chunks, in_threads
from vitlib.data.depth import Scale
from vitlib.data.images import open_rgb, resized
from vitlib.errors import VitlibError
from vitlib.files import atomic
from vitlib.models.backbones import Backbone, Classifier, Head
from vitlib.models.familiar import Familiar
from vitlib.models.weights import Weights
from vitlib.progress import Progress

FORMAT = 2
FILE = "model.safetensors"
Image = str | os.PathLike[str]
_DESCRIPTION = ("name", "library", "config", "mean", "std")


class SavedModel(Classifier):
    """A torch module from N×H×W×3 uint8 images to logits. ``predict`` takes files."""

    def __init__(
        self,
        trained: Classifier,
        classes: list[str],
        temperature: float,
        scale: Scale | None,
        familiar: Familiar | None,
    ) -> None:
        super().__init__(trained.backbone, trained.head)
        self.classes, self.temperature = classes, temperature
        self.scale, self.familiar = scale, familiar
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        side = self.backbone.image_size
        if images.dtype == torch.uint8 and images.shape[1:3] != (side, side):
            # Exactly as a file's pixels are resized, in training too.
            squares = [resized(fromarray(image), side) for image in images.cpu().numpy()]
            images = torch.from_numpy(np.stack(squares)).to(images.device)
        return super().forward(images) / self.temperature

    @torch.no_grad()
    def chances(self, features: Tensor) -> np.ndarray:
        logits = self.head(features.to(self.head.scale)) / self.temperature
        return logits.softmax(1).cpu().numpy()

    @torch.no_grad()
    def _features(self, images: Sequence[Image]) -> Tensor:
        def pixels(path: Image) -> np.ndarray:
            return resized(open_rgb(Path(path), self.scale), self.backbone.image_size)

        parts, progress = [torch.empty(0, self.backbone.width)], Progress("predicting", len(images))
        for paths in chunks(images, 16):
            batch = torch.from_numpy(np.stack(in_threads(pixels, paths)))
            parts.append(self.backbone(batch.to(self.head.scale.device)).cpu())
            progress.advance(len(paths))
        return torch.cat(parts)

    def probabilities(self, images: Image | Sequence[Image]) -> np.ndarray:
        """Images × classes."""
        return self.chances(self._features(_listed(images)))

    def predict(self, images: Image | Sequence[Image], min_probability: float = 0) -> pd.DataFrame:
        """One row per image: ``file``, the likeliest ``class``, and its ``probability``.

        Below ``min_probability`` the class is left empty. The last column, ``unfamiliar``, marks
        images unlike any in training; models of format 1 lack it.
        """
        if not 0 <= min_probability <= 1:
            raise VitlibError(f"min_probability must lie from 0 to 1, not {min_probability}.")
        paths = _listed(images)
        features = self._features(paths)
        chances = self.chances(features)
        table = pd.DataFrame(
            {
                "file": pd.Series([str(path) for path in paths], dtype=object),
                "class": [self.classes[index] for index in chances.argmax(1)],
                "probability": chances.max(1).astype(float).round(4),
            }
        )
        table["class"] = table["class"].where(table["probability"] >= min_probability)
        if self.familiar:
            table["unfamiliar"] = self.familiar.is_unfamiliar(features)
        return table


def _listed(images: Image | Sequence[Image]) -> list[Image]:
    return [images] if isinstance(images, str | os.PathLike) else list(images)


def save_model(path: Path, model: SavedModel, weights: Weights, run_id: str) -> None:
    assert model.familiar is not None
    about = {key: getattr(weights, key) for key in _DESCRIPTION} | {
        "format": FORMAT,
        "id": run_id,
        "classes": model.classes,
        "image_size": model.backbone.image_size,
        "scale": model.scale,
        "temperature": model.temperature,
        "unfamiliar_beyond": model.familiar.limit,
    }
    state = model.state_dict() | {"references": model.familiar.references}
    tensors = {name: value.cpu().contiguous().clone() for name, value in state.items()}
    with atomic(path) as file:
        file.write(safetensors.torch.save(tensors, {"vitlib": json.dumps(about)}))


def read_about(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["vitlib"])
        version = int(about["format"])
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError) as error:
        raise VitlibError(
            f"{path} is damaged, or no vitlib model. Move it away, and run `vitlib compare` again."
        ) from error
    if version > FORMAT:
        raise VitlibError(
            f"{path} has format {version}, and this vitlib reads up to {FORMAT}. Upgrade vitlib."
        )
    return about


def load_model(folder: str | os.PathLike[str]) -> SavedModel:
    """The model that ``vitlib compare`` saved in ``folder``. It needs no download."""
    path = Path(folder).expanduser()
    path = path if path.is_file() else path / FILE
    if not path.is_file():
        raise VitlibError(f"There is no {path}. Name the --out folder of `vitlib compare`.")
    about, tensors = read_about(path), safetensors.torch.load_file(path)
    weights = Weights(**{key: about[key] for key in _DESCRIPTION}, file=None, revision="")
    backbone = Backbone(weights, about["image_size"])
    trained = Classifier(backbone, Head(backbone.width, len(about["classes"])))
    references = tensors.pop("references", None)
    trained.load_state_dict(tensors)
    if references is None:  # format 1
        return SavedModel(trained, about["classes"], 1.0, None, None)
    familiar = Familiar(references, about["unfamiliar_beyond"])
    return SavedModel(trained, about["classes"], about["temperature"], about["scale"], familiar)
