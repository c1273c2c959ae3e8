"""The models that an experiment compares. Each knows how it is built and fitted."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, InstanceOf

from vitlib.errors import VitlibError, check_choice
from vitlib.models.weights import Weights
from vitlib.runs.modes import MODES
from vitlib.runs.recipes import Recipe, RecipeName, digits_recipe, transfer_recipe
from vitlib.runs.spec import Learner, Where
from vitlib.values import Count, Positive, value

Precision = Literal["auto", "float32", "bfloat16", "float16"]
Find = Callable[[str, bool], Weights]  # a backbone's files, by its name and whether pretrained
Name = Annotated[str, Field(min_length=1)]


def _recipe_where(recipe: str | Recipe) -> Where:
    return recipe.where if isinstance(recipe, Recipe) else {"recipe": recipe}


def _refuse_probe(recipe: str | Recipe, head_only: bool = False) -> None:
    if isinstance(recipe, Recipe) and recipe.is_probe and not head_only:
        raise VitlibError("A probe needs fixed features: a Transfer in the mode 'frozen'.")


def _refuse_head_lr(recipe: str | Recipe, arm: str) -> None:
    if isinstance(recipe, Recipe) and recipe.head_lr:
        raise VitlibError(f"head_lr is unused by {arm}, which has one rate: the Recipe's lr.")


def _augment(recipe: str | Recipe) -> Callable[[Any], Any] | None:
    return recipe.augment if isinstance(recipe, Recipe) else None


def kind_of(weights: Weights, side: int = 224) -> str:
    """ViT for a backbone with attention layers, and CNN for any other."""
    import torch

    from vitlib.models.backbones import Backbone

    with torch.random.fork_rng([]):
        layers = Backbone(weights, side).modules()
    return "ViT" if any("Attention" in type(layer).__name__ for layer in layers) else "CNN"


@value
class Transfer:
    """A backbone under a new linear head. ``family`` is a name for readers, such as ViT or CNN.

    ``mode`` says what trains: the head alone (``frozen``), also the ``top`` quarter of the layers,
    everything (``regular``), or everything from ``scratch``. ``batch_norm="train"`` leaves a frozen
    backbone's BatchNorm in training mode. The ``auto`` precision is float32, except that on CUDA a
    backbone's own layers train in mixed precision, which makes another run.
    """

    model: str
    family: Name
    mode: str = "frozen"
    recipe: RecipeName | InstanceOf[Recipe] = "tuned"
    lr_scale: Positive = 1.0
    batch_norm: Literal["eval", "train"] = "eval"
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        check_choice("mode", self.mode, MODES)
        head_only = MODES[self.mode].head_only
        if self.batch_norm == "train" and not head_only:
            raise VitlibError(f"batch_norm is unused in mode {self.mode!r}; it is for 'frozen'.")
        _refuse_probe(self.recipe, head_only and self.batch_norm == "eval")
        if head_only:
            _refuse_head_lr(self.recipe, "a frozen backbone")

    @property
    def options(self) -> Where:
        return {"batch_norm": self.batch_norm, "precision": self.precision}

    @property
    def where(self) -> Where:
        folder = Path(self.model).expanduser()
        name = folder.resolve().name if folder.is_dir() else self.model.removeprefix("timm/")
        own = {"model": name, "family": self.family, "mode": self.mode, "lr_scale": self.lr_scale}
        return own | self.options | _recipe_where(self.recipe)

    def settled(self, mixed: Callable[[], str]) -> "Transfer":
        """With the precision that will run. ``mixed`` gives the devices' own for fine-tuning."""
        if self.precision != "auto":
            return self
        chosen: Any = "float32" if MODES[self.mode].head_only else mixed()
        return replace(self, precision=chosen)

    def learner(self, classes: int, side: int, epochs: int, find: Find) -> Learner:
        mode = MODES[self.mode]
        weights, kind = find(self.model, mode.pretrained).at(side), self.family
        weights.require_known()
        if self.recipe == "tuned" and kind not in mode.rates:
            kind = kind_of(weights, side)
        fitting = replace(transfer_recipe(self.recipe, kind, mode, epochs), lr_scale=self.lr_scale)
        names = (weights.name, self.family, weights.pretraining)
        parts = {"weights": weights, "augment": _augment(self.recipe)}
        return Learner(*names, self.mode, weights.revision, fitting, self.options, parts)


def _lenet(layer: str, side: int, options: Mapping[str, Any], classes: int) -> Any:
    from vitlib.models.lenet import lenet

    return lenet(layer, side, options, classes)


@value
class LeNet:
    """LeNet with either layer. ``depth`` 0 is its two 5×5 layers; otherwise that many of 3×3."""

    layer: Literal["Conv2d", "Mha2d"]
    embed: bool = False  # embed the patch, and map Q, K and V from that
    heads: Count = 1
    pos_encoding: bool = False
    layer_norm: bool = False
    residual: bool = False
    pooling: bool = True
    depth: Annotated[int, Field(ge=0)] = 0
    first_width: Count = 6
    window: Annotated[int, Field(ge=0)] = 0  # attend this many positions across; 0 is everywhere
    uniform: bool = False  # a control: every position gets the same weight
    recipe: Literal["thesis"] | InstanceOf[Recipe] = "thesis"

    def __post_init__(self) -> None:
        _refuse_probe(self.recipe)
        _refuse_head_lr(self.recipe, "LeNet")
        changed = [f.name for f in fields(self)[1:] if getattr(self, f.name) != f.default]
        for key in ("embed", "heads", "pos_encoding", "residual", "window", "uniform"):
            if self.layer == "Conv2d" and key in changed:
                raise VitlibError(f"{key} is unused by Conv2d; it is a setting of Mha2d.")
        if self.depth and "first_width" in changed:
            raise VitlibError("first_width is unused with a depth, whose layers are all 16 wide.")
        if self.window and self.window % 2 == 0:
            raise VitlibError(f"window must be odd, and {self.window} is not.")
        if uneven := [w for w in (16, 16 if self.depth else self.first_width) if w % self.heads]:
            raise VitlibError(
                f"heads must divide the width, {uneven[0]}, and {self.heads} does not."
            )

    @property
    def options(self) -> Where:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:-1]}

    @property
    def where(self) -> Where:
        names = {"family": self.layer, "model": f"LeNet-{self.layer}"}
        return names | self.options | _recipe_where(self.recipe)

    def check_side(self, side: int) -> None:
        left = side
        for _ in range(self.depth or 2):
            left = (left - (2 if self.depth else 4)) // (2 if self.pooling else 1)
        if left < 1:
            raise VitlibError(
                f"{self.depth} unpadded layers leave nothing of {side} px. "
                "Lower the depth, leave out the pooling, or raise image_size."
            )

    def learner(self, classes: int, side: int, epochs: int, find: Find) -> Learner:
        self.check_side(side)
        recipe, name = self.recipe, self.where["model"]
        fitting = recipe.fitting(epochs) if isinstance(recipe, Recipe) else digits_recipe(epochs)
        build = partial(_lenet, self.layer, side, self.options)
        parts = {"build": build, "augment": _augment(recipe)}
        return Learner(name, self.layer, "none", "scratch", name, fitting, self.options, parts)


@value
class Network:
    """A ``torch.nn.Module`` of your own. Its parameters that require a gradient are trained.

    ``build(classes)`` returns it. It maps N×3×S×S floats from 0 to 1 to N×classes logits.
    ``pretraining`` names what it has learnt from before, if anything. Another ``version`` has it
    trained again, after a change that its first steps do not show.
    """

    name: str
    build: Callable[[int], Any]
    recipe: RecipeName | InstanceOf[Recipe] = "tuned"
    lr: Positive = 0.001
    pretraining: Name = "none"
    version: str = ""

    def __post_init__(self) -> None:
        _refuse_probe(self.recipe)
        _refuse_head_lr(self.recipe, "a Network")
        if isinstance(self.recipe, Recipe) and self.lr != 0.001:
            raise VitlibError("With a Recipe, a Network has one rate: the Recipe's lr.")

    @property
    def mode(self) -> str:
        return "scratch" if self.pretraining == "none" else "regular"

    @property
    def where(self) -> Where:
        own = {"family": self.name, "model": self.name, "mode": self.mode}
        rate = {} if isinstance(self.recipe, Recipe) else {"lr": self.lr}
        return own | rate | _recipe_where(self.recipe)

    def learner(self, classes: int, side: int, epochs: int, find: Find) -> Learner:
        fitting = transfer_recipe(self.recipe, "CNN", MODES["scratch"], epochs)
        rate = fitting.lr if isinstance(self.recipe, Recipe) else self.lr
        fitting = replace(fitting, lr=rate, head_lr=None, zero_head=False)
        names = (self.name, self.name, self.pretraining)
        parts = {"build": self.build, "augment": _augment(self.recipe)}
        return Learner(*names, self.mode, "", fitting, {}, parts)  # its trace will identify it


Arm = InstanceOf[Transfer] | InstanceOf[LeNet] | InstanceOf[Network]


@value
class Best:
    """A search: all of ``arms`` are trained, and for each seed the best on validation counts."""

    arms: tuple[Arm, ...]

    def __post_init__(self) -> None:
        if len(self.arms) < 2:
            raise VitlibError("A search needs at least two arms.")
