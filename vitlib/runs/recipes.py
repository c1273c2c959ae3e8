"""The recipes that have names, and the form in which a record holds any recipe."""

from dataclasses import replace
from typing import Any, Literal

from vitlib.files import digest
from vitlib.runs.modes import Mode
from vitlib.training.recipe import PENALTIES, PLATEAU, Recipe

RecipeName = Literal["thesis", "tuned"]
MONNE = Recipe("sgd")  # `thesis`, for a backbone
COLLE = Recipe("adam", schedule="constant", batch_size=64)  # `thesis`, for LeNet
_AUGMENTED = "augmented"  # stands for any transform


def tuned(mode: Mode, kind: str) -> Recipe:
    """AdamW, at the rate that suits a ViT or a CNN in this mode."""
    recipe = Recipe(lr=mode.rates[kind])
    return recipe if mode.head_only else replace(recipe, head_lr=0.001, clip=1.0)


def name_of(recipe: str | Recipe) -> str:
    return recipe if isinstance(recipe, str) else "probe" if recipe.is_probe else "custom"


def as_stored(recipe: Recipe, name: str, epochs: int, augment: str = _AUGMENTED) -> dict[str, Any]:
    """What a run's id hashes of its recipe. ``augment`` is the id of the transform's trace."""
    stepped = not recipe.is_probe  # in a probe, a step along the penalties stands for an epoch
    always = {
        "name": name,
        "optimizer": recipe.optimizer if stepped else "lbfgs",
        "lr": recipe.lr,
        "epochs": epochs if stepped else len(PENALTIES),
        "batch_size": recipe.batch_size,
        "head_lr": recipe.head_lr,
        "lr_scale": 1.0,  # a Transfer may change this, and the two settings of its head
        "clip": recipe.clip,
        "zero_head": False,
        "standardise": False,
        "halve_after": PLATEAU if stepped and recipe.schedule == "plateau" else None,
        "stop_after": recipe.patience if stepped else None,
    }
    if_set = {
        "weight_decay": recipe.weight_decay,
        "cosine": recipe.schedule == "cosine" or None,
        "augment": None if recipe.augment is None else augment,
        "penalties": None if stepped else PENALTIES,
    }
    return always | {key: each for key, each in if_set.items() if each is not None}


def recipe_key(stored: dict[str, Any]) -> str:
    """A hash of what a ``Recipe`` decides, without what the arm and the experiment add."""
    stored = stored | ({"augment": _AUGMENTED} if "augment" in stored else {})
    added = ("epochs", "lr_scale", "zero_head", "standardise")
    return digest({key: each for key, each in stored.items() if key not in added})


def recipe_columns(recipe: str | Recipe) -> dict[str, Any]:
    """By which the runs of this recipe are found."""
    if isinstance(recipe, str):
        return {"recipe": recipe}
    stored = as_stored(recipe, name_of(recipe), 1)
    steps = {"max_epochs": stored["epochs"]} if recipe.is_probe else {}
    columns = {"recipe": stored["name"], "batch_size": recipe.batch_size, **steps}
    return columns | {"recipe_key": recipe_key(stored)}
