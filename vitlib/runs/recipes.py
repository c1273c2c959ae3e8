"""How a model is fitted: the open recipe, and the named ones."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from vitlib.errors import VitlibError
from vitlib.files import digest
from vitlib.runs.modes import Mode
from vitlib.runs.spec import Fitting
from vitlib.values import Count, Positive, value

RecipeName = Literal["thesis", "tuned"]
_AUGMENTED = "augmented"  # until the transform's trace gives it an id
_PENALTIES = [10.0**power for power in range(-2, 6)]


@value
class Recipe:
    """An optimiser and its settings; or ``Recipe("probe")``, a converged logistic regression.

    ``plateau`` halves the rate after five epochs without a lower validation loss, and ``patience``
    such epochs end the run. ``augment`` maps one 3×H×W uint8 tensor to another; another
    ``version`` has it trained again, after a change that its trace misses.
    """

    optimizer: Literal["adamw", "adam", "sgd", "probe"] = "adamw"
    lr: Positive = 0.001
    schedule: Literal["plateau", "constant", "cosine"] = "plateau"
    batch_size: Annotated[int, Field(ge=2)] = 32
    weight_decay: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    augment: Callable[[Any], Any] | None = None
    head_lr: Positive | None = None  # for a backbone's new head
    patience: Count | None = 7
    version: str = ""

    def __post_init__(self) -> None:
        for field in fields(self)[1:] if self.is_probe else ():
            if getattr(self, field.name) != field.default:
                raise VitlibError(f"{field.name} is unused by a probe, which is solved exactly.")
        if self.version and self.augment is None:
            raise VitlibError("version is unused by a Recipe without augment.")

    @property
    def is_probe(self) -> bool:
        return self.optimizer == "probe"

    @property
    def where(self) -> dict[str, Any]:
        fitting = self.fitting(1)
        steps = {"max_epochs": fitting.epochs} if self.is_probe else {}
        own = {"recipe": fitting.name, "batch_size": self.batch_size, **steps}
        return own | {"recipe_key": recipe_key(fitting.stored)}

    def fitting(self, epochs: int) -> Fitting:
        if self.is_probe:  # a step along the penalties stands where an epoch would
            probe = Fitting("probe", "lbfgs", self.lr, len(_PENALTIES), self.batch_size)
            return replace(probe, halve_after=None, stop_after=None, penalties=tuple(_PENALTIES))
        return Fitting(
            "custom",
            self.optimizer,
            self.lr,
            epochs,
            self.batch_size,
            self.head_lr,
            halve_after=5 if self.schedule == "plateau" else None,
            stop_after=self.patience,
            weight_decay=self.weight_decay,
            cosine=self.schedule == "cosine" or None,
            augment=None if self.augment is None else _AUGMENTED,
        )


def recipe_key(stored: dict[str, Any]) -> str:
    """A hash of what a ``Recipe`` decides, without what the arm and the experiment add."""
    stored = stored | ({"augment": _AUGMENTED} if "augment" in stored else {})
    added = ("epochs", "lr_scale", "zero_head", "standardise")
    return digest({key: each for key, each in stored.items() if key not in added})


def transfer_recipe(recipe: str | Recipe, kind: str, mode: Mode, epochs: int) -> Fitting:
    """``kind`` is ViT or CNN, for the tuned rate."""
    thesis = Fitting("thesis", "sgd", 0.001, epochs, batch_size=32)
    if isinstance(recipe, Recipe):
        return replace(recipe.fitting(epochs), zero_head=True, standardise=mode.head_only)
    if recipe == "thesis":
        return thesis
    tuned = replace(thesis, name="tuned", optimizer="adamw", lr=mode.rates[kind], zero_head=True)
    if mode.head_only:
        return replace(tuned, standardise=True)
    return replace(tuned, head_lr=0.001, clip=1.0)


def digits_recipe(epochs: int) -> Fitting:
    return Fitting("thesis", "adam", 0.001, epochs, batch_size=64, halve_after=None)
