"""A notebook's parameters, completed from a profile, and the typed values that they make."""

import shlex
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import fields
from pathlib import Path
from typing import Any

from vitlib.data.catalog import SOURCES, is_present
from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError, check_choice
from vitlib.files import data_dir
from vitlib.inputs.loading import load_dataset
from vitlib.launch.options import (
    IMPLIED,
    checked,
    items,
    modes,
    notebook_defaults,
    notebook_parameters,
)
from vitlib.progress import say
from vitlib.runs.arms import LeNet, Transfer
from vitlib.runs.profiles import DIGITS, TRANSFER
from vitlib.runs.settings import Settings
from vitlib.runs.tasks import Digits, Images
from vitlib.values import Count, check

_SETTINGS = {field.name: field.default for field in fields(Settings)}
_FALLBACKS = {"split": "random", "blend": "alpha", "projection": "direct", "precision": "auto"}
_FALLBACKS |= dict.fromkeys(("folder", "labels", "group"), "")


class Parameters:
    """Pass ``globals()``, and the name of the built-in data that the notebook needs, or ``digits``.

    Each parameter is then an attribute. One left at None takes its profile's value, and the
    keywords ``paper``, ``laptop`` and ``quick`` say what this notebook changes in each.
    """

    def __init__(
        self, namespace: Mapping[str, Any], data: str = "", **profiles: Mapping[str, Any]
    ) -> None:
        if data:
            check_choice("data set", data, [*SOURCES, "digits"])
        self._data, self._defaults, self._changes = data, notebook_defaults(namespace), profiles
        self._folder: Dataset | None = None
        self._profiles = DIGITS if data == "digits" else TRANSFER
        for profile, changes in profiles.items():
            check_choice("profile", profile, self._profiles)
            for name in changes:
                check_choice(
                    "parameter", name, [*self._defaults, *IMPLIED, *self._profiles[profile]]
                )
        reason = self._complete(notebook_parameters(namespace, IMPLIED))
        if self.train:
            say(f"Profile {self.profile}: {reason}.")

    def under(self, **flags: Any) -> "Parameters":
        """What the notebook would get from these papermill flags alone. It trains nothing."""
        return self._variant(self._defaults, flags)

    def protocol(self, profile: str = "paper", **flags: Any) -> "Parameters":
        """A constant: the profile and these flags, whatever the parameter cell says."""
        return self._variant({}, {"profile": profile} | flags)

    def _variant(self, defaults: Mapping[str, Any], flags: Mapping[str, Any]) -> "Parameters":
        for name in flags:
            check_choice("parameter", name, dict.fromkeys([*self._defaults, *IMPLIED]))
        other = copy(self)
        text = shlex.join(part for name in flags for part in ("-p", name, str(flags[name])))
        other._complete({**defaults, **flags, "train": False, "flags": text})
        return other

    def _complete(self, given: Mapping[str, Any]) -> str:
        self.given = checked(given)
        self._values = dict.fromkeys(given) | _SETTINGS | _FALLBACKS | self.given
        profile, reason = self._choose_profile()
        if not self.folder and (self.labels or self.group):
            raise VitlibError("labels and group describe a folder of your own. Give folder too.")
        self._values |= self._profiles[profile] | dict(self._changes.get(profile, {}))
        self._values |= self.given | {"profile": profile}
        return reason

    def _choose_profile(self) -> tuple[str, str]:
        if self.given.get("profile", "auto") != "auto":
            return self.given["profile"], "as asked"
        if not self.train:
            return "quick", ""
        if self.data == "synthetic" and not self.folder:
            return "quick", "stand-in data was asked for"
        needs = {"digits": ["mnist", "cifar10"], "": []}.get(self._data, [self._data])
        if not self.folder and (
            absent := [SOURCES[name].title for name in needs if not is_present(name)]
        ):
            return "quick", f"{' and '.join(absent)} not found under {data_dir()}"
        if self.executor == "slurm" and self.slurm_gpus:
            return "paper", "Slurm gives each run a GPU, and the real data is present"
        from vitlib.training.device import choose_devices

        if choose_devices(self.device)[0].startswith("cuda"):
            return "paper", "CUDA and the real data are present"
        return "quick", "no CUDA device is in use"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._defaults and name not in self._values:
            raise VitlibError(f"The protocol leaves {name} open. State it: protocol({name}=...).")
        check_choice("parameter", name, self._values)
        return self._values[name]

    @property
    def settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in _SETTINGS})

    def several(self, name: str, choices: Collection[str] | None = None) -> list[str]:
        """A parameter that lists some of ``choices``, or is ``all`` or ``none``."""
        value = getattr(self, name)
        return [] if value == "none" else items(name, value, choices)

    def numbers(self, name: str, kind: Any = Count) -> list[Any]:
        return [check(name, kind, part) for part in self.several(name)]

    def images(self, **changes: Any) -> Images:
        """A random split tests on 4% of the images, as in Monné's thesis, and any other on 20%.

        A ``folder`` takes the place of the built-in data set, and of its tasks and named sizes.
        """
        split = changes.get("split", self.split)
        if self.folder:
            own = {"split": split, "size": self.given.get("subset", "all")}
            own |= {k: x for k, x in changes.items() if k not in ("task", "size")}
            self._folder = self._folder or load_dataset(
                Path(self.folder), labels=self.labels or None, group=self.group or None
            )
            return Images(self._folder, **{"image_size": self.image_size} | own)
        own = {"split": split, "test_share": 0.04 if split in ("random", "unused") else 0.2}
        own |= {"size": self.subset, "image_size": self.image_size}
        return Images(self._data, **own | changes)

    def backbones(self, *families: str, **changes: Any) -> list[Transfer]:
        """Each mode of ``arms`` for each family; ``thesis`` is five arms, without a scratch ViT."""
        arms = changes.pop("mode", self.arms)
        five = arms == "thesis"
        own = {"recipe": self.recipe, "precision": self.precision} | changes
        return [
            Transfer(getattr(self, family.lower()), family, mode, **own)
            for mode in modes("all" if five else arms)
            for family in families or ("ViT", "CNN")
            if not five or (family, mode) != ("ViT", "scratch")
        ]

    def digits(self, backgrounds: int = 8, **changes: Any) -> Digits:
        side = 32 if self.image_size == "native" else self.image_size
        own = {"blend": self.blend, "size": self.subset, "image_size": side}
        return Digits(backgrounds, **own | changes)

    def lenet(self, layer: Any, **changes: Any) -> LeNet:
        embed = changes.pop("embed", self.projection == "embedded") and layer == "Mha2d"
        return LeNet(layer, embed, **changes)
