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

from vitlib.data.cache import chunks, in_threads
from vitlib.data.images import open_rgb, resized
from vitlib.errors import VitlibError
from vitlib.files import atomic
from vitlib.models.backbones import Backbone, Classifier, Head
from vitlib.models.weights import Weights
from vitlib.progress import Progress

FORMAT = 1
FILE = "model.safetensors"
Image = str | os.PathLike[str]


class SavedModel(Classifier):
    """A torch module from N×H×W×3 uint8 images to logits. ``predict`` takes files."""

    def __init__(self, about: dict[str, Any]) -> None:
        described = (about[key] for key in ("name", "library", "config", "mean", "std"))
        backbone = Backbone(Weights(*described, file=None, revision=""), about["image_size"])  # type: ignore[misc]
        super().__init__(backbone, Head(backbone.width, len(about["classes"])))
        self.classes: list[str] = about["classes"]

    @torch.no_grad()
    def probabilities(self, images: Sequence[Image]) -> np.ndarray:
        """Images × classes."""
        side, device = self.backbone.image_size, self.head.scale.device
        parts, progress = [torch.empty(0, len(self.classes))], Progress("predicting", len(images))
        for paths in chunks(images, 16):
            pixels = np.stack(in_threads(lambda path: resized(open_rgb(Path(path)), side), paths))
            parts.append(self(torch.from_numpy(pixels).to(device)).softmax(1).cpu())
            progress.advance(len(paths))
        return torch.cat(parts).numpy()

    def predict(self, images: Image | Sequence[Image]) -> pd.DataFrame:
        """One row per image: ``file``, the likeliest ``class``, and its ``probability``."""
        paths = [images] if isinstance(images, str | os.PathLike) else list(images)
        chances = self.probabilities(paths)
        return pd.DataFrame(
            {
                "file": pd.Series([str(path) for path in paths], dtype=object),
                "class": [self.classes[index] for index in chances.argmax(1)],
                "probability": chances.max(1).astype(float).round(4),
            }
        )


def save_model(
    path: Path, model: Classifier, weights: Weights, classes: list[str], run_id: str
) -> None:
    about = {key: getattr(weights, key) for key in ("name", "library", "config", "mean", "std")}
    about |= {"format": FORMAT, "classes": classes, "image_size": model.backbone.image_size}
    tensors = {name: value.cpu().contiguous().clone() for name, value in model.state_dict().items()}
    with atomic(path) as file:
        file.write(safetensors.torch.save(tensors, {"vitlib": json.dumps(about | {"id": run_id})}))


def read_about(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["vitlib"])
        version = int(about["format"])
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError) as error:
        raise VitlibError(
            f"{path} is damaged, or no vitlib model. Run `vitlib compare` again."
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
    model = SavedModel(read_about(path))
    model.load_state_dict(safetensors.torch.load_file(path))
    return model.eval()
