"""What an experiment varies. A condition is data and a model; its runs differ only by seed."""

import math
from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, InstanceOf

from vitlib.data.backgrounds import MOST_PER_DIGIT
from vitlib.data.catalog import SOURCES
from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError, check_choice
from vitlib.values import Count, Positive, Side, value

Where = dict[str, Any]  # columns of `load_runs`, and their values
Subset = Annotated[int, Field(ge=20)]
Scheme = Literal["random", "grouped", "unused"]
RecipeName = Literal["thesis", "tuned"]
Mode = Literal["frozen", "top", "regular", "scratch"]
Precision = Literal["auto", "bfloat16"]


@value
class Images:
    """Labelled images, from which each seed draws its own split.

    ``source`` is a built-in name or a data set. ``size`` is a class-balanced number of images,
    ``all``, or one of the source's named sizes. 16% validate. A ``grouped`` split keeps each group
    on one side; ``unused`` trains as ``random`` does, and tests on every image outside ``size``.
    """

    source: str | InstanceOf[Dataset]
    task: str | None = None
    size: Subset | str = "all"
    split: Scheme = "random"
    test_share: Annotated[float, Field(gt=0, le=0.8)] = 0.2
    gray: bool = False
    image_size: Side | Literal["native"] = 224

    def __post_init__(self) -> None:
        sizes: list[str] = []
        if isinstance(self.source, str):
            check_choice("data set", self.source, SOURCES)
            source = SOURCES[self.source]
            sizes = list(source.sizes)
            check_choice(f"{source.title} task", self.task or source.tasks[0], source.tasks)
        elif self.task is not None:
            raise VitlibError("`task` applies to the built-in data sets. Leave it out.")
        if isinstance(self.size, str):
            check_choice("size", self.size, [*sizes, "all"])

    @property
    def where(self) -> Where:
        if isinstance(self.source, str):
            source = SOURCES[self.source]
            name, task = source.name, self.task or source.tasks[0]
        else:
            name, task = self.source.name, self.source.task
        named = isinstance(self.size, str) and self.size != "all"
        shared = {key: getattr(self, key) for key in ("split", "test_share", "gray", "image_size")}
        size = self.size if named else f"{self.count:,} images"
        return {"dataset": name, "task": task, "size": size, **shared}

    @property
    def total(self) -> int:
        """The source's images, in the publisher's copy."""
        return SOURCES[self.source].images if isinstance(self.source, str) else len(self.source)

    @property
    def count(self) -> int:
        if isinstance(self.size, int):
            return min(self.size, self.total)
        shares = SOURCES[self.source].sizes if isinstance(self.source, str) else {}
        return math.ceil(shares.get(self.size, 1) * self.total)


@value
class Digits:
    """MNIST over CIFAR-10 pictures, of which each class owns ``backgrounds``.

    ``size`` is a class-balanced number of training digits. The test is on unseen backgrounds.
    """

    backgrounds: Annotated[int, Field(ge=1, le=MOST_PER_DIGIT)] = 8
    blend: Literal["alpha", "invert"] = "alpha"
    size: Subset | Literal["all"] = "all"
    image_size: Side = 32

    @property
    def count(self) -> int:
        return 60_000 if isinstance(self.size, str) else min(self.size, 60_000)

    @property
    def options(self) -> Where:
        return {"backgrounds": self.backgrounds, "blend": self.blend}

    @property
    def where(self) -> Where:
        shared = {"dataset": "mnist", "split": "fixed", "size": f"{self.count:,} digits"}
        return {**shared, "image_size": self.image_size, **self.options}


@value
class Transfer:
    """A backbone under a new linear head.

    ``mode`` says what trains: the head alone (``frozen``), also the ``top`` quarter of the layers,
    everything (``regular``), or everything from ``scratch``. ``batch_norm="train"`` leaves a frozen
    backbone's BatchNorm in training mode. The ``auto`` precision is float32, and mixed on CUDA;
    ``bfloat16`` is mixed on any device.
    """

    model: str
    family: Literal["ViT", "CNN"]
    mode: Mode = "frozen"
    recipe: RecipeName = "tuned"
    lr_scale: Positive = 1.0
    batch_norm: Literal["eval", "train"] = "eval"
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        if self.batch_norm == "train" and self.mode != "frozen":
            raise VitlibError(f"batch_norm is unused in mode {self.mode!r}; it is for 'frozen'.")

    @property
    def options(self) -> Where:
        return {"batch_norm": self.batch_norm, "precision": self.precision}

    @property
    def where(self) -> Where:
        folder = Path(self.model).expanduser()
        name = folder.resolve().name if folder.is_dir() else self.model.removeprefix("timm/")
        return asdict(self) | {"model": name}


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

    def __post_init__(self) -> None:
        for key in ("embed", "heads", "pos_encoding", "residual"):
            if self.layer == "Conv2d" and getattr(self, key) != DEFAULTS[key]:
                raise VitlibError(f"{key} is unused by Conv2d; it is a setting of Mha2d.")
        if self.depth and self.first_width != DEFAULTS["first_width"]:
            raise VitlibError("first_width is unused with a depth, whose layers are all 16 wide.")
        if uneven := [w for w in (16, 16 if self.depth else self.first_width) if w % self.heads]:
            raise VitlibError(
                f"heads must divide the width, {uneven[0]}, and {self.heads} does not."
            )

    @property
    def options(self) -> Where:
        return {key: each for key, each in asdict(self).items() if key != "layer"}

    @property
    def where(self) -> Where:
        return {"family": self.layer, "model": f"LeNet-{self.layer}", **self.options}


@value
class Network:
    """A ``torch.nn.Module`` of your own, trained from scratch.

    ``build(classes)`` returns it. It maps N×3×S×S floats from 0 to 1 to N×classes logits.
    """

    name: str
    build: Callable[[int], Any]
    recipe: RecipeName = "tuned"
    lr: Positive = 0.001

    @property
    def where(self) -> Where:
        shared = {"mode": "scratch", "recipe": self.recipe}
        return {"family": self.name, "model": self.name, **shared}


# Every option that a record may hold, with the value that its absence means.
DEFAULTS: Where = {
    **Digits().options,
    **{field.name: field.default for field in fields(LeNet)[1:]},
    **Transfer("", "CNN").options,
}
# Format 1 wrote these out even at their defaults, and run ids hash them.
_ALWAYS_STORED = (
    *("backgrounds", "blend", "embed", "heads", "pos_encoding", "layer_norm", "residual"),
    *("pooling", "depth", "first_width"),
)


def stored(options: Where) -> Where:
    """What enters a run's id. A newer option does so only where it is not at its default."""
    return {k: v for k, v in options.items() if k in _ALWAYS_STORED or v != DEFAULTS[k]}


@value
class Condition:
    """``epochs``, if given, replaces the experiment's cap."""

    data: InstanceOf[Images] | InstanceOf[Digits]
    model: InstanceOf[Transfer] | InstanceOf[LeNet] | InstanceOf[Network]
    epochs: Count | None = None

    def __post_init__(self) -> None:
        if isinstance(self.data, Digits) != isinstance(self.model, LeNet):
            raise VitlibError("Digits go with LeNet, and Images with Transfer or Network.")
        if isinstance(self.data, Digits) and isinstance(self.model, LeNet):
            depth, side = self.model.depth, self.data.image_size
            if side <= 2 * depth:
                raise VitlibError(
                    f"{depth} unpadded layers leave nothing of {side} px. "
                    "Lower the depth, or raise image_size."
                )

    @property
    def where(self) -> Where:
        """How its runs are found among others."""
        epochs = {"max_epochs": self.epochs} if self.epochs else {}
        return {**self.data.where, **self.model.where, **epochs}
