"""Which runs a side of a comparison stands for. A value finds them by identity, not by name."""

import re
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vitlib.analysis.metrics import validation
from vitlib.data.catalog import built_in, is_present
from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError
from vitlib.models.weights import resolve
from vitlib.observing import one_look
from vitlib.runs.arms import Best, Network, Transfer
from vitlib.runs.conditions import DEFAULTS, Condition
from vitlib.runs.frame import select
from vitlib.runs.labels import SETTING
from vitlib.runs.modes import MODES
from vitlib.runs.recipes import Recipe
from vitlib.runs.spec import Where
from vitlib.runs.tasks import Images, Task
from vitlib.runs.traces import agree, network_shape, network_trace, transform_trace

_DRAWN = ("size", "split", "test_share", "shots")  # with the data set, these decide a split's id
_OF_TASK = [x for x in SETTING if x not in ("recipe", "lr_scale", "max_epochs", "batch_size")]


def _wheres(side: Any) -> list[Where]:
    if isinstance(side, Mapping):
        return [dict(side)]
    if isinstance(side, Best):
        return [arm.where for arm in side.arms]
    return [each.where for each in (side.each if isinstance(side, Condition) else [side])]


def columns(side: Any) -> Where:
    """How a side is described to readers. Of a search, what all its arms have in common."""
    first, *others = _wheres(side)
    return {key: x for key, x in first.items() if all(each.get(key) == x for each in others)}


def pinned(side: Any) -> set[str]:
    """The columns that a value decides. A dictionary is no value."""
    return set() if isinstance(side, Mapping) else {key for x in _wheres(side) for key in x}


def is_task(side: Any) -> bool:
    """Whether it gives its own task as a value. The other side's may then differ at will."""
    return "split" in pinned(side)


@one_look()
def find(runs: pd.DataFrame, side: Any, without: Collection[str] = ()) -> pd.DataFrame:
    """The runs of a value or a dictionary, whatever they hold in the columns ``without``."""
    if isinstance(side, Best):
        return _best(runs, side, without)
    if isinstance(side, Condition):
        cap = {"max_epochs": side.epochs} if side.epochs else {}
        if cap and "max_epochs" not in without:
            runs = runs[(runs["max_epochs"] == side.epochs) | (runs["recipe"] == "probe")]
        return find(find(runs, side.data, without), side.model, without)
    where = {key: each for key, each in columns(side).items() if key not in without}
    if isinstance(side, Task):
        found = _of_images(runs, side, where) if isinstance(side, Images) else select(runs, where)
        return with_its_tests(found, {name: [each] for name, each in side.asked.items()})
    if isinstance(side, Network | Transfer) and {"model", "family"} <= set(where):
        del where["model"], where["family"]
        found = select(runs, where)
        found = _of_network(found, side) if isinstance(side, Network) else _of_backbone(found, side)
    else:
        found = select(runs, where)
    augments = "recipe_key" in where and getattr(getattr(side, "recipe", None), "augment", None)
    return _of_transform(found, side.recipe) if augments else found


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
        draws = asked.draws(built_in, seeds)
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


def _of_network(runs: pd.DataFrame, network: Network) -> pd.DataFrame:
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


def _of_backbone(runs: pd.DataFrame, arm: Transfer) -> pd.DataFrame:
    """A full name goes by itself, since its weights may be absent."""
    name, pretrained = arm.where["model"], MODES[arm.mode].pretrained
    if arm.recipe == "tuned":  # whose rate depends on the family
        runs = runs[runs["family"] != {"ViT": "CNN", "CNN": "ViT"}.get(arm.family)]
    kin = {x for x in runs["model"] if x != name and x.partition(".")[0] == name.partition(".")[0]}
    if Path(arm.model).expanduser().is_dir() or (kin and ("." not in name or not pretrained)):
        weights = resolve(arm.model, pretrained)
        wanted = runs["image_size"].map(lambda side: weights.at(side).revision)
        return runs[runs["weights"] == wanted]
    return runs[runs["model"] == name]


def keys(runs: pd.DataFrame, names: Collection[str]) -> list[tuple[str, ...]]:
    """For grouping by many columns, some of which hold NaN."""
    return [tuple(map(str, row)) for row in runs[list(names)].to_numpy(object)]


def _best(runs: pd.DataFrame, search: Best, without: Collection[str]) -> pd.DataFrame:
    """For each task and seed that all its arms have finished, the best run on validation."""
    parts = (find(runs, arm, without).assign(member=n) for n, arm in enumerate(search.arms))
    runs = pd.concat(parts, ignore_index=True)
    if runs.empty:
        return runs
    losses = [x["val_loss"][int(n) - 1] for x, n in runs[["curves", "best_epoch"]].to_numpy()]
    runs = runs.assign(score=validation(runs), loss=losses, search="", edge="")
    runs = runs.sort_values(["score", "loss", "member"], ascending=[False, True, True])
    probes, chosen = runs["recipe"] == "probe", []
    for cap in sorted(set(runs.loc[~probes, "max_epochs"])) or [0]:
        rivals = runs[probes | (runs["max_epochs"] == cap)].assign(search=f"within {cap}")
        alike = [*_OF_TASK, "backgrounds", "seed", *(x for x in without if x in runs)]
        for _, group in rivals.groupby(list(dict.fromkeys(alike)), dropna=False):
            if group["member"].duplicated().any():
                raise ambiguous(group[group["member"].duplicated(keep=False)])
            if len(group) == len(search.arms):
                chosen.append(group.iloc[:1])
    best = pd.concat(chosen, ignore_index=True) if chosen else runs.iloc[:0]
    return best.assign(edge=best["member"].map(dict(enumerate(_edges(search)))))


def _edges(search: Best) -> list[str]:
    """For each arm, the number in which it is at an end of the grid. Nothing lies below zero."""

    def numbers(value: Any) -> dict[str, float]:
        own = {field.name: getattr(value, field.name) for field in fields(value)}
        own |= getattr(own.get("build"), "keywords", {})  # of a functools.partial
        stepped = isinstance(own.get("recipe"), Recipe) and not own["recipe"].is_probe
        inner = numbers(own["recipe"]) if stepped else {}
        return {key: x for key, x in own.items() if type(x) in (int, float)} | inner

    grid = [numbers(arm) for arm in search.arms]
    tried = {key: {each[key] for each in grid if key in each} for own in grid for key in own}
    ends = {key: {min(xs), max(xs)} - {0} for key, xs in tried.items() if len(xs) > 1}
    return [
        next((f"{k} = {x:g}" for k, x in own.items() if x in ends.get(k, ())), "") for own in grid
    ]


def ambiguous(runs: pd.DataFrame) -> VitlibError:
    """For runs that one side matches equally well, and that are not one condition."""
    told = (*SETTING, "model", "mode", "lr", "precision", "weights", "arm", "split_id", "recipe_id")
    one_seed = runs[runs["seed"] == runs["seed"].mode()[0]]
    column = next((x for x in told if one_seed[x].nunique() > 1), "run_id")
    values = " and ".join(map(repr, one_seed[column].unique().tolist()))
    return VitlibError(
        f"These runs differ in {column} ({values}), so it is not clear which are meant. Give the "
        f"task and the arms as values, such as Images and Network, or name the {column}."
    )
