"""Which runs a side of a comparison stands for: a dictionary, a task, an arm, or a search."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

import pandas as pd

from vitlib.analysis.metrics import validation
from vitlib.errors import VitlibError
from vitlib.observing import caching_traces
from vitlib.runs.arms import Best
from vitlib.runs.conditions import DEFAULTS, Condition
from vitlib.runs.finding import runs_of
from vitlib.runs.frame import select
from vitlib.runs.labels import SETTING
from vitlib.training.recipe import Recipe
from vitlib.values import Where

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


@caching_traces()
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
    return select(runs, where) if isinstance(side, Mapping) else runs_of(side, runs, where)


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


class Ambiguous(VitlibError):
    pass


def ambiguous(runs: pd.DataFrame) -> Ambiguous:
    """For runs that one side matches, and that are not one condition."""
    readable = (*(x for x in SETTING if x != "data_id"), "model", "mode", "lr", *DEFAULTS)
    told = (*readable, "data_id", "weights", "arm", "split_id", "recipe_id")
    one_seed = runs[runs["seed"] == runs["seed"].mode()[0]]
    column = next((x for x in told if x in runs and one_seed[x].nunique() > 1), "run_id")
    values = " and ".join(map(repr, one_seed[column].unique().tolist()))
    return Ambiguous(
        f"These runs differ in {column} ({values}), so it is not clear which are meant. Give the "
        f"task and the arms as values, such as Images and Network, or name the {column}."
    )
