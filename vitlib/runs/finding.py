"""The stored runs of a task or an arm. A user's images and code go by content, not by name."""

import re
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vitlib.data.catalog import built_in, is_present
from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError
from vitlib.models.weights import resolve
from vitlib.runs.arms import Network, Transfer
from vitlib.runs.conditions import DEFAULTS
from vitlib.runs.frame import select
from vitlib.runs.labels import SETTING
from vitlib.runs.modes import MODES
from vitlib.runs.tasks import Images, Task
from vitlib.runs.traces import agree, network_shape, network_trace, transform_trace
from vitlib.training.recipe import Recipe
from vitlib.values import Where

_DRAWN = ("size", "split", "test_share", "shots")  # with the data set, these decide a split's id


def runs_of(value: Any, runs: pd.DataFrame, where: Where) -> pd.DataFrame:
    """Given a task or an arm, and those of its columns that must match, return its runs."""
    if isinstance(value, Task):
        found = _of_images(runs, value, where) if isinstance(value, Images) else select(runs, where)
        return with_its_tests(found, {name: [each] for name, each in value.test_hashes.items()})
    if isinstance(value, Network | Transfer) and {"model", "family"} <= set(where):
        found = select(runs, {k: x for k, x in where.items() if k not in ("model", "family")})
        if isinstance(value, Transfer) and value.recipe == "tuned":  # the family decides its rate
            found = found[found["family"] != {"ViT": "CNN", "CNN": "ViT"}.get(value.family)]
        found = (_of_code if value.build else _of_backbone)(found, value)
    else:
        found = select(runs, where)
    augments = "recipe_key" in where and getattr(value.recipe, "augment", None)
    return _of_transform(found, value.recipe) if augments else found


def _of_images(runs: pd.DataFrame, images: Images, where: Where) -> pd.DataFrame:
    """A built-in data set goes by its name, since its images may be absent."""
    source = images.source
    if where.get("image_size") == "native" and len(runs):
        data = built_in(source, images.task, "auto") if isinstance(source, str) else source
        where["image_size"] = data.images.native
    if (isinstance(source, str) and images.test is None) or not {"dataset", "task"} <= set(where):
        return select(runs, where)
    name, opened = where.pop("dataset"), [key for key in _DRAWN if key not in where]
    where.pop("size", None)
    if (runs := select(runs, where)).empty:
        return runs
    seeds = int(runs["seed"].max()) + 1
    own = [
        (run["data_id"], run["split_id"]) in _drawn(images, seeds, *((k, run[k]) for k in opened))
        for run in runs[["data_id", "split_id", *opened]].to_dict("records")
    ]
    return runs[own].assign(dataset=name)  # whatever they were called when they were trained


def _is_at_hand(test: Any) -> bool:
    source = test.source if isinstance(test, Images) else test
    return is_present(source) if isinstance(source, str) else isinstance(source, Dataset)


@lru_cache(maxsize=32)
def _drawn(images: Images, seeds: int, *changes: tuple[str, Any]) -> set[tuple[str, str]]:
    """The ids of its images and splits. ``changes`` are columns that a claim's sides decide."""
    other: Where = {key: each or None for key, each in changes}
    if count := re.fullmatch(r"([\d,]+) images", other.get("size") or ""):
        other["size"] = int(count[1].replace(",", ""))
    other |= {"shuffle": False} if "split" in other else {}
    # Images that overlap a test do not train. An absent test cannot say which those are.
    tests = {name: test for name, test in images.tests.items() if _is_at_hand(test)}
    try:
        asked = replace(images, tests=tests, **other)
        if "split" in other and asked.where["split"] != other["split"]:
            asked = replace(asked, shuffle=True)  # the only way to that split, for these images
        draws = asked.draws(built_in, range(seeds))
    except VitlibError:
        if not changes:
            raise
        return set()  # those runs are of other images, which can be drawn in that way
    return {(draw.data_id, draw.split.fingerprint) for draw in draws}


def with_its_tests(runs: pd.DataFrame, asked: Mapping[str, Collection[str]]) -> pd.DataFrame:
    """Without the scores of any test that is not what is ``asked`` under its name."""
    for name, wanted in asked.items():
        if f"{name}_asked" in runs and (other := ~runs[f"{name}_asked"].isin(wanted)).any():
            scores = (f"{name}_accuracy", f"{name}_balanced_accuracy", f"{name}_asked")
            runs = runs.assign(**{column: runs[column].mask(other) for column in scores})
    return runs


def _of_code(runs: pd.DataFrame, network: Any) -> pd.DataFrame:
    """Another name's runs are traced only if the shapes agree: their images may be far larger."""
    named = (runs["model"] == network.name).to_numpy()
    own = np.zeros(len(runs), bool)
    for row, run in enumerate(runs[["traces", "classes", "image_size"]].itertuples()):
        if not (stored := run.traces.get("network")):
            continue
        asked = (network.build, len(run.classes), run.image_size, network.version)
        try:
            own[row] = network_shape(*asked) == stored["shape"] and agree(
                network_trace(*asked), stored
            )
        except (OSError, ImportError) as error:  # as where runs were copied from another machine
            told = f"{network.name} cannot be built here, so its runs go by its name: {error}"
            warnings.warn(told, stacklevel=2)
            return runs[named]
        except Exception:  # it cannot take those images, whose runs are then another's
            continue
    return _as_one(runs[own], "weights")


def _of_transform(runs: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    def is_own(traces: Where) -> bool:
        with suppress(VitlibError):
            if stored := traces.get("augment"):
                return agree(
                    transform_trace(recipe.augment, stored["side"], recipe.version), stored
                )
        return False

    return _as_one(runs[np.array([*map(is_own, runs["traces"])], bool)], "recipe_id")


def _as_one(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    """Two machines may have given one trace two ids. Of runs that differ only so, one counts."""
    if runs[column].nunique() < 2:
        return runs
    others = {"weights", "recipe_id"} - {column}
    alike = [*dict.fromkeys([*SETTING, *DEFAULTS, "mode", "recipe_key", *others])]
    runs = runs.reset_index(drop=True)
    first = runs.groupby(alike, dropna=False)[column].transform("min")
    once = runs.sort_values(column, kind="stable").drop_duplicates([*alike, "split_id", "seed"])
    return once.assign(**{column: first}).sort_index()


def _of_backbone(runs: pd.DataFrame, arm: Any) -> pd.DataFrame:
    """A full name goes by itself, since its weights may be absent."""
    name, pretrained = arm.name, MODES[arm.mode].pretrained
    kin = {x for x in runs["model"] if x != name and x.partition(".")[0] == name.partition(".")[0]}
    if Path(arm.model).expanduser().is_dir() or (kin and ("." not in name or not pretrained)):
        weights = resolve(arm.model, pretrained)
        wanted = runs["image_size"].map(lambda side: weights.at(side).revision)
        return runs[runs["weights"] == wanted]
    return runs[runs["model"] == name]
