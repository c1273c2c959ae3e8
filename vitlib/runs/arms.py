"""The models that an experiment compares. Each gives its torch module, and its recipe.

torch is imported only where a module is built, so that reading results stays quick.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, InstanceOf

from vitlib.errors import VitlibError, check_choice
from vitlib.models.weights import Readout
from vitlib.runs.modes import MODES
from vitlib.runs.recipes import COLLE, MONNE, RecipeName, recipe_columns, tuned
from vitlib.training.recipe import Recipe
from vitlib.values import Count, Positive, Side, Where, check, value

if TYPE_CHECKING:
    from torch import nn

    from vitlib.models.backbones import Encoder, Source
    from vitlib.models.classifier import Classifier

Precision = Literal["auto", "float32", "bfloat16", "float16"]
Name = Annotated[str, Field(min_length=1)]


def _refuse_probe(recipe: str | Recipe, head_only: bool = False) -> None:
    if isinstance(recipe, Recipe) and recipe.is_probe and not head_only:
        raise VitlibError("A probe needs fixed features: a Transfer in the mode 'frozen'.")


def _refuse_head_lr(recipe: str | Recipe, arm: str) -> None:
    if isinstance(recipe, Recipe) and recipe.head_lr:
        raise VitlibError(f"head_lr is unused by {arm}, which has one rate: the Recipe's lr.")


def kind_of(model: "Source", side: int = 224) -> str:
    """ViT for a backbone with attention layers, and CNN for any other."""
    from vitlib.models.backbones import private_backbone

    with private_backbone(model, side) as backbone:
        layers = [type(layer).__name__ for layer in backbone.modules()]
    return "ViT" if any("Attention" in name for name in layers) else "CNN"


def _with_any_head(function: Callable[[], Any], classes: int) -> "nn.Module":
    """Makes a network of a user's backbone, whatever the shape of its output, to be traced."""
    from torch import nn

    from vitlib.models.borrowed import require_module
    from vitlib.models.placement import AsBuilt

    net = require_module(function())
    return nn.Sequential(AsBuilt(net), nn.Flatten(), nn.LazyLinear(8), nn.Linear(8, classes))


@value
class Transfer:
    """A backbone under a new linear head.

    Args:
        model: A timm name, a Hugging Face repository, a folder, or a function without arguments
            that returns a module from N×3×S×S floats to features.
        family: Its label in tables. ``ViT`` or ``CNN`` also selects the tuned recipe's rate. Under
            any other name, that rate follows from whether the backbone has attention.
        mode: What trains: the head alone (``frozen``), also the ``top`` quarter of the layers,
            everything (``regular``), or everything from ``scratch``.
        recipe: ``thesis`` puts a random head on raw features. With ``tuned`` or a ``Recipe``, the
            head starts at zero, and a frozen backbone's features are standardised.
        lr_scale: Multiplies the recipe's learning rates.
        batch_norm: ``train`` leaves a frozen backbone's BatchNorm in training mode.
        precision: ``auto`` is float32, except that on CUDA a backbone's own layers train in mixed
            precision, which makes another run.
        readout: What the head reads: the class ``token``, the ``mean`` over the positions, or the
            means of a 2×2 ``grid``. By default, the backbone's own pooled features.
        version: Give a function another, after a change that its trace cannot show.
    """

    model: str | Callable[[], Any]
    family: Name
    mode: str = "frozen"
    recipe: RecipeName | InstanceOf[Recipe] = "tuned"
    lr_scale: Positive = 1.0
    batch_norm: Literal["eval", "train"] = "eval"
    precision: Precision = "auto"
    readout: Readout = "default"
    version: str = ""
    pretraining: ClassVar[str] = "not stated"  # of a function; named weights know their own

    def __post_init__(self) -> None:
        check_choice("mode", self.mode, MODES)
        mode, is_function = MODES[self.mode], callable(self.model)
        if self.batch_norm == "train" and not mode.head_only:
            raise VitlibError(f"batch_norm is unused in mode {self.mode!r}; it is for 'frozen'.")
        _refuse_probe(self.recipe, mode.head_only and self.batch_norm == "eval")
        if isinstance(self.recipe, Recipe) and self.recipe.is_probe and self.lr_scale != 1:
            raise VitlibError("lr_scale is unused by a probe, which is solved exactly.")
        if mode.head_only:
            _refuse_head_lr(self.recipe, "a frozen backbone")
        if mode.cached == "below the top" and (is_function or self.readout != "default"):
            raise VitlibError("The mode 'top' takes a backbone by name, with its default readout.")
        if is_function and not mode.pretrained:
            raise VitlibError("To train a module of your own from scratch, give it as a Network.")
        if hasattr(self.model, "state_dict") and not isinstance(self.model, type):
            raise VitlibError("Give a function that returns the module, such as `lambda: net`.")
        if self.version and not is_function:
            raise VitlibError("version is unused by a named backbone, which is known by its files.")

    def module(self, classes: int, image_size: int = 224) -> "Classifier":
        """From N×3×S×S floats from 0 to 1 to logits. What ``mode`` freezes needs no gradient."""
        from vitlib.models.backbones import load_backbone

        side, pretrained = check("image_size", Side, image_size), MODES[self.mode].pretrained
        return self.on(load_backbone(self.model, side, self.readout, pretrained), classes)

    def on(self, backbone: "Encoder", classes: int) -> "Classifier":
        """The same from a backbone that is loaded already."""
        from vitlib.models.classifier import Classifier, Head
        from vitlib.models.top import Top

        mode, setup = MODES[self.mode], self.head_setup
        head = Head(backbone.width, check("classes", Count, classes), setup["standardise"])
        top = set(Top(backbone).parameters()) if mode.cached == "below the top" else set()
        for name, weight in backbone.named_parameters():
            trains = (mode.cached == "none" or weight in top) and mode.trains(name)
            weight.requires_grad_(trains and (weight.requires_grad or not callable(self.model)))
        if setup["zero_head"]:
            for weight in head.parameters():
                weight.detach().zero_()
        return Classifier(backbone, head, trains_batch_norm=self.batch_norm == "train")

    @cached_property
    def build(self) -> Callable[[int], Any] | None:
        """The user's code, as a network that can be traced."""
        return partial(_with_any_head, self.model) if callable(self.model) else None

    def recipe_for(self, source: "Source | None", side: int) -> Recipe:
        """Before ``lr_scale``. ``source`` is the weights, if they have been found."""
        if self.recipe != "tuned":
            return self.recipe if isinstance(self.recipe, Recipe) else MONNE
        mode, kind = MODES[self.mode], self.family
        return tuned(mode, kind if kind in mode.rates else kind_of(source or self.model, side))

    @property
    def head_setup(self) -> dict[str, bool]:
        """Whether the head starts at zero, and whether its features are standardised."""
        zero_head = self.recipe != "thesis"
        return {"zero_head": zero_head, "standardise": zero_head and MODES[self.mode].head_only}

    @property
    def options(self) -> Where:
        return {"batch_norm": self.batch_norm, "precision": self.precision, "readout": self.readout}

    @property
    def name(self) -> str:
        if callable(self.model):
            name = getattr(getattr(self.model, "func", self.model), "__name__", "")
            return name if name.isidentifier() else "unnamed"
        folder = Path(self.model).expanduser()
        return folder.resolve().name if folder.is_dir() else self.model.removeprefix("timm/")

    @property
    def where(self) -> Where:
        names = {"model": self.name, "family": self.family, "mode": self.mode}
        return names | {"lr_scale": self.lr_scale} | self.options | recipe_columns(self.recipe)

    def settled(self, mixed: Callable[[], str]) -> "Transfer":
        """With the precision that will run. ``mixed`` gives the devices' own for fine-tuning."""
        if self.precision != "auto":
            return self
        chosen: Any = "float32" if MODES[self.mode].head_only else mixed()
        return replace(self, precision=chosen)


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
    mode: ClassVar[str] = "scratch"
    pretraining: ClassVar[str] = "none"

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
        names = {"family": self.family, "model": self.name}
        return names | self.options | recipe_columns(self.recipe)

    @property
    def family(self) -> str:
        return self.layer

    @property
    def name(self) -> str:
        return f"LeNet-{self.layer}"

    def check_side(self, side: int) -> None:
        left = side
        for _ in range(self.depth or 2):
            left = (left - (2 if self.depth else 4)) // (2 if self.pooling else 1)
        if left < 1:
            raise VitlibError(
                f"{self.depth} unpadded layers leave nothing of {side} px. "
                "Lower the depth, leave out the pooling, or raise image_size."
            )

    def module(self, classes: int = 10, image_size: int = 32) -> "nn.Module":
        """From N×3×S×S floats from 0 to 1 to N×classes logits."""
        from vitlib.models.lenet import lenet

        self.check_side(side := check("image_size", Side, image_size))
        return lenet(self.layer, side, self.options, check("classes", Count, classes))

    def recipe_for(self, source: object, side: int) -> Recipe:
        return self.recipe if isinstance(self.recipe, Recipe) else COLLE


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
    def family(self) -> str:
        return self.name

    @property
    def options(self) -> Where:
        return {}

    @property
    def where(self) -> Where:
        names = {"family": self.name, "model": self.name, "mode": self.mode}
        rate = {} if isinstance(self.recipe, Recipe) else {"lr": self.lr}
        return names | rate | recipe_columns(self.recipe)

    def recipe_for(self, source: object, side: int) -> Recipe:
        if isinstance(self.recipe, Recipe):
            return self.recipe
        named = MONNE if self.recipe == "thesis" else tuned(MODES["scratch"], "CNN")
        return replace(named, lr=self.lr, head_lr=None)


Arm = InstanceOf[Transfer] | InstanceOf[LeNet] | InstanceOf[Network]


@value
class Best:
    """A search: all of ``arms`` are trained, and for each seed the best on validation counts."""

    arms: tuple[Arm, ...]

    def __post_init__(self) -> None:
        if len(self.arms) < 2:
            raise VitlibError("A search needs at least two arms.")
