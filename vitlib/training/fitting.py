"""Train any module on any torch ``Dataset``."""

import os
from collections.abc import Callable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import torch
from PIL import Image
from pydantic import Field
from torch import nn
from torch.utils.data import Dataset

from vitlib.data.tensors import ImageTensors
from vitlib.errors import VitlibError
from vitlib.models.classifier import Classifier
from vitlib.models.cpu import reusing_memory
from vitlib.training.device import keeping_all_rng_states, one_device
from vitlib.training.logistic import fit_logistic
from vitlib.training.loop import History, Trainer
from vitlib.training.pipeline import Pipeline
from vitlib.training.recipe import Recipe
from vitlib.values import Count, check

_RECIPE = Recipe()


@keeping_all_rng_states()
def fit(
    module: nn.Module,
    train: Dataset[Any],
    val: Dataset[Any],
    recipe: Recipe = _RECIPE,
    epochs: int = 30,
    seed: int = 0,
    device: str | torch.device = "auto",
    *,
    precision: str = "float32",
    balanced: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    watched: Dataset[Any] | None = None,
    on_epoch: Callable[[dict[str, float]], object] | None = None,
) -> pd.DataFrame:
    """Minimise the cross-entropy on ``train``, and keep the epoch with the least loss on ``val``.

    The module is left at that epoch, in evaluation mode, on the device where it was.

    Args:
        module: Maps a batch of inputs to N×classes logits.
        train, val: Each item is an input and its class number.
        seed: Decides the order of the examples, dropout and augmentation.
        precision: ``bfloat16`` and ``float16`` compute products in 16 bits.
        balanced: Fit as if all classes were equally common. The log of each class's count is added
            to the logits during the fit, so the curves score those, and not the module's own.
        checkpoint: A file in which to save the state now and then, and from which to resume.
            One of another recipe, seed or number of examples is refused.
        watched: A test set to score after each epoch. It decides nothing.
        on_epoch: Is called with each epoch's number, losses, accuracy and rate.

    Returns:
        A row for each epoch, with ``epoch``, ``train_loss``, ``val_loss``, ``val_accuracy``,
        ``lr``, ``seconds``, ``hardware`` and, if one is watched, ``test_accuracy``. A probe has a
        row for each penalty instead.
    """
    for name, given, kind in (("module", module, nn.Module), ("recipe", recipe, Recipe)):
        if not isinstance(given, kind):
            raise VitlibError(f"{name} should be a {kind.__name__}; it is {given!r:.80}.")
    check("precision", Literal["float32", "bfloat16", "float16"], precision)
    epochs, seed = check("epochs", Count, epochs), check("seed", Annotated[int, Field(ge=0)], seed)
    _require_examples("train", train)
    _require_suitable(module, train, recipe)
    if not recipe.is_probe:
        _require_examples("val", val)
    with _restoring_device(module, device := one_device(device)), ExitStack() as hooks:
        pipeline = Pipeline(module, device, precision)
        if recipe.is_probe:
            return _as_frame(_fit_probe(pipeline, train, balanced))
        # A head that has been standardised keeps its shift and scale, which its weights rest on.
        if isinstance(module, Classifier) and module.head.needs_standardising:
            module.head.standardise(pipeline.head_inputs(train)[0])
        if balanced:
            prior = _labels(train).bincount().clamp(min=1).log().to(device)

            def add_prior(_module: nn.Module, _inputs: Any, logits: torch.Tensor) -> torch.Tensor:
                return logits + nn.functional.pad(prior, (0, logits.shape[1] - len(prior)))

            hooks.enter_context(pipeline.trained_part.register_forward_hook(add_prior))
        history = Trainer(pipeline.trained_part, recipe, device, precision).fit(
            pipeline.feed(train, recipe),
            pipeline.feed(val),
            epochs,
            seed,
            None if checkpoint is None else Path(checkpoint),
            None if watched is None else pipeline.feed(watched),
            on_epoch,
        )
        return _as_frame(history)


def _fit_probe(pipeline: Pipeline, train: Any, balanced: bool) -> History:
    head: Any = pipeline.trained_part
    features, labels = pipeline.head_inputs(train)
    head.standardise(features)
    groups = train.groups if isinstance(train, ImageTensors) else None
    groups = np.arange(len(labels)) if groups is None else groups
    device = pipeline.device
    return fit_logistic(head, features.to(device), labels.to(device), groups, balanced)


@contextmanager
def _restoring_device(module: nn.Module, device: torch.device) -> Iterator[None]:
    home = next(module.parameters()).device
    try:
        with reusing_memory(device):
            yield
    finally:
        module.to(home).eval()


def _labels(data: Any) -> torch.Tensor:
    if isinstance(data, ImageTensors):
        return torch.tensor(data.labels)
    return torch.tensor([int(data[index][1]) for index in range(len(data))])


def _as_frame(history: History) -> pd.DataFrame:
    curves = {name: values for name, values in asdict(history).items() if values}
    return pd.DataFrame({"epoch": np.arange(1, len(history.val_loss) + 1), **curves})


def _require_examples(name: str, data: Any) -> None:
    if not (isinstance(data, Sized) and hasattr(data, "__getitem__")):
        raise VitlibError(f"{name} must be a Dataset with a length, not a {type(data).__name__}.")
    if not len(data):
        raise VitlibError(f"{name} is empty.")
    if isinstance(data, ImageTensors):
        return
    if not isinstance(item := data[0], tuple | list) or len(item) < 2:  # type: ignore[index]
        raise VitlibError(f"Each item of {name} must be an input and its class number.")
    if isinstance(item[0], Image.Image):
        raise VitlibError(
            f"{name} gives Pillow images, and fit needs tensors. Use Images(data).datasets(seed), "
            "or give it a transform."
        )
    label = item[1].tolist() if isinstance(item[1], torch.Tensor) else item[1]
    if not isinstance(label, Integral):
        raise VitlibError(f"A label is a class number, and {name} gives {label!r:.60}.")


def _require_suitable(module: nn.Module, train: object, recipe: Recipe) -> None:
    head_only = isinstance(module, Classifier) and module.trained_part() is module.head
    if not any(weight.requires_grad for weight in module.parameters()):
        raise VitlibError("No parameter of the module requires a gradient, so none would train.")
    if recipe.is_probe and not head_only:
        raise VitlibError("A probe needs fixed features: the module of a frozen Transfer.")
    if recipe.head_lr and (head_only or not isinstance(getattr(module, "head", 0), nn.Module)):
        raise VitlibError("head_lr is unused, unless a submodule `head` and other layers train.")
    if recipe.augment and not isinstance(train, ImageTensors):
        raise VitlibError("augment is for the images of .datasets(). Give yours a transform.")
