"""How a module is fitted."""

from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import Field

from vitlib.errors import VitlibError
from vitlib.values import Count, Positive, value

PLATEAU = 5  # epochs without a lower validation loss, after which that schedule halves the rate
PENALTIES = tuple(10.0**power for power in range(-2, 6))  # a probe's, as scikit-learn's C


@value
class Recipe:
    """An optimiser and its settings; or ``Recipe("probe")``, a converged logistic regression.

    Args:
        optimizer: ``sgd`` has a momentum of 0.9.
        weight_decay: None is PyTorch's default.
        augment: Maps one 3×H×W uint8 tensor to another.
        head_lr: The rate of the submodule ``head``, where the rest trains too.
        patience: Training ends after so many epochs without a lower validation loss.
        version: Give another to train again after a change to ``augment`` that vitlib misses.
        clip: The largest norm of the gradient.
    """

    optimizer: Literal["adamw", "adam", "sgd", "probe"] = "adamw"
    lr: Positive = 0.001
    schedule: Literal["plateau", "constant", "cosine"] = "plateau"
    batch_size: Annotated[int, Field(ge=2)] = 32
    weight_decay: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    augment: Callable[[Any], Any] | None = None
    head_lr: Positive | None = None
    patience: Count | None = 7
    version: str = ""
    clip: Positive | None = None

    def __post_init__(self) -> None:
        for field in fields(self)[1:] if self.is_probe else ():
            if getattr(self, field.name) != field.default:
                raise VitlibError(f"{field.name} is unused by a probe, which is solved exactly.")
        if self.version and self.augment is None:
            raise VitlibError("version is unused by a Recipe without augment.")

    @property
    def is_probe(self) -> bool:
        return self.optimizer == "probe"
