"""A job is a condition and a seed, with all that planning found out about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from vitlib.files import digest
from vitlib.models.weights import Weights
from vitlib.runs.arms import Arm, Transfer
from vitlib.runs.conditions import stored_options
from vitlib.runs.labels import job_label
from vitlib.runs.modes import MODES
from vitlib.runs.pretraining import pretraining_of
from vitlib.runs.recipes import as_stored, name_of
from vitlib.runs.settings import Settings
from vitlib.runs.tasks.task import Draw
from vitlib.training.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Job:
    """``hashed`` decides its result and is its id. ``about`` only describes it to readers."""

    draw: Draw  # the images of its seed
    arm: Arm
    seed: int
    recipe: Recipe  # before a Transfer's `lr_scale`, as it is hashed; see `scaled_recipe`
    epochs: int  # at most
    weights: Weights | None = None  # of a backbone that has a name
    traces: dict[str, Any] = field(default_factory=dict)  # of a user's `network` and `augment`
    test_hashes: Mapping[str, str] = field(default_factory=dict)  # by each further test's name
    experiment: str = ""
    settings: Settings = field(default_factory=Settings)

    @cached_property
    def hashed(self) -> dict[str, Any]:
        """It holds no path, and no name that a path could change."""
        draw, arm, ids = self.draw, self.arm, {k: x["id"] for k, x in self.traces.items()}
        name = name_of(arm.recipe) + "-balanced" * self.balanced
        recipe = as_stored(self.recipe, name, self.epochs, ids.get("augment", ""))
        if isinstance(arm, Transfer):
            recipe |= {"lr_scale": arm.lr_scale, **arm.head_setup}
        return {
            "data_id": draw.data_id,
            "task": draw.data.task,
            "split": draw.scheme,
            "test_share": draw.test_share,
            "split_id": draw.split.fingerprint,
            "seed": self.seed,
            "mode": arm.mode,
            "weights": self.weights.revision if self.weights else ids.get("network", arm.name),
            "image_size": draw.image_size,
            "recipe": recipe,
            "gray": draw.gray,
            "options": stored_options(draw.options | arm.options),
        }

    @cached_property
    def run_id(self) -> str:
        return digest(self.hashed)

    @property
    def about(self) -> dict[str, Any]:
        data, model = self.draw.data, self.weights or self.arm
        return {
            "experiment": self.experiment,
            "profile": self.settings.profile,
            "dataset": data.name,
            "size": self.draw.size,
            "synthetic": data.synthetic,
            "caveat": data.caveat,
            "classes": data.classes,
            "model": model.name,
            "family": self.arm.family,
            "pretraining": pretraining_of(self.weights) if self.weights else self.arm.pretraining,
            "traces": self.traces,
        }

    @property
    def header(self) -> dict[str, Any]:
        """How its record, or its failure, begins. A record's ``settings`` are ``hashed``."""
        return {"run_id": self.run_id, "about": self.about, "settings": self.hashed}

    @property
    def label(self) -> str:
        return job_label(self.hashed, self.about)

    @property
    def scaled_recipe(self) -> Recipe:
        """The recipe that `fit` gets."""
        recipe, scale = self.recipe, self.arm.lr_scale if isinstance(self.arm, Transfer) else 1
        head_lr = recipe.head_lr and recipe.head_lr * scale
        return replace(recipe, lr=recipe.lr * scale, head_lr=head_lr)

    @cached_property
    def speed_key(self) -> str:
        """Jobs that share it take the same time for one image."""
        alike = [self.hashed[key] for key in ("weights", "mode", "image_size", "gray")]
        return digest([*alike, self.arm.options, self.hashed["recipe"].get("augment")])

    @property
    def precision(self) -> str:
        return self.arm.options.get("precision", "float32")

    @property
    def balanced(self) -> bool:
        return self.draw.options.get("class_weights") == "balanced"

    @property
    def head_only(self) -> bool:
        """Such jobs share their features, and take no time once those are cached."""
        return MODES[self.arm.mode].head_only and self.arm.options["batch_norm"] == "eval"
