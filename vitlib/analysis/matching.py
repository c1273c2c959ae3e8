"""From a claim to the two sets of runs that it compares."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import pandas as pd

from vitlib.analysis.claims import Statement
from vitlib.analysis.contrasts import Contrast, contrasts
from vitlib.analysis.metrics import LEAST_SEEDS, ON_VALIDATION, baseline_runs, with_validation
from vitlib.analysis.selection import ambiguous, columns, find, is_task, pinned
from vitlib.errors import VitlibError
from vitlib.observing import caching_traces
from vitlib.runs.arms import Best
from vitlib.runs.frame import select
from vitlib.values import Where


@caching_traces()
def first_match(
    claim: Statement,
    runs: pd.DataFrame,
    settings: Sequence[Collection[str]] = (),
    change: Where | None = None,
) -> Contrast | None:
    """Given the run ids of each accepted setting, return the pair in the first that has one.

    Each setting is tried on the publisher's files, and then on any copy of them. One with too few
    seeds for a verdict yields to a later one. If no setting has the pair, all ``runs`` are tried.
    """
    runs, too_few = _narrowed(claim, runs, change or {}), None
    for ids in settings:
        own = runs[runs["run_id"].isin(ids)]
        for some in (own[own["caveat"] == ""], own):
            if (found := _only_match(claim, some, change or {})) and found.n >= LEAST_SEEDS:
                return found
            too_few = too_few or found
    return too_few or _only_match(claim, runs, change or {})


def _only_match(claim: Statement, runs: pd.DataFrame, change: Where) -> Contrast | None:
    """The one pair of conditions that the claim names among these runs. Several are refused."""
    if runs.empty:
        return None
    if blind := [baseline_runs(runs, name) for name in claim.baselines]:
        runs = pd.concat([runs, *blind], ignore_index=True)
    sides = [
        side | {"mode": ""} if columns(side).get("family") in claim.baselines else side
        for side in claim.compared
    ]
    a, b, loose = sides[0], sides[-1], pinned(claim.where) - {"dataset", "size", "task"}
    of_a, of_b = (_on_its_task(claim, side, runs, change) for side in (a, b))
    if not (found := contrasts(of_a, a, b, claim.metric, loose, of_b)):
        return None
    if claim.metric == "train_seconds":  # on the machine that ran most of its seeds
        machine = max(found, key=lambda each: each.n).a["hardware"].iloc[0]
        found = [each for each in found if each.a["hardware"].iloc[0] == machine]
    first, *others = found
    if others:
        differ = set(others[0].a["run_id"]) != set(first.a["run_id"])
        raise ambiguous(pd.concat([x.a if differ else x.b for x in (first, others[0])]))
    if claim.level is None and not claim.baselines and _is_one(first):
        raise VitlibError(f"Both sides of the claim {claim.key!r} are the same runs.")
    if not any(map(is_task, claim.compared)) and first.mismatch:
        raise VitlibError(first.mismatch)
    return replace(first, against=claim.level)


def _narrowed(claim: Statement, runs: pd.DataFrame, change: Where) -> pd.DataFrame:
    """By ``where`` with this change. What a side names overrides both."""
    named = {key for side in claim.compared for key in (*columns(side), *pinned(side))}
    changed = {key: each for key, each in change.items() if key not in named}
    runs = find(select(runs, changed) if changed else runs, claim.where, {*named, *change})
    return with_validation(runs) if claim.metric in ON_VALIDATION and len(runs) else runs


def _on_its_task(claim: Statement, side: Any, runs: pd.DataFrame, change: Where) -> pd.DataFrame:
    """Where only the other side is a task, this takes that of ``where``, or else the other's."""
    tasks = list(filter(is_task, claim.compared))
    if not tasks or "dataset" in columns(side):
        return runs
    free = {*columns(side), *pinned(side), *change}
    if "dataset" in columns(claim.where):
        return find(runs, claim.where, free)
    free |= {"test_share"} if "split" in free else set()  # each way to split has its own
    return find(runs, getattr(tasks[0], "data", tasks[0]), free)


def _is_one(contrast: Contrast) -> bool:
    """A search may well choose the very arm that it is compared with."""
    searched = "search" in contrast.a or "search" in contrast.b
    return not searched and set(contrast.a["run_id"]) == set(contrast.b["run_id"])


def why_not(claim: Statement, runs: pd.DataFrame) -> str:
    """Raises for a misspelling, which would otherwise pass for a claim that is not run."""
    written = [side for side in (claim.where, *claim.compared) if isinstance(side, Mapping)]
    spelt = [(key, x, set(runs[key])) for side in written for key, x in side.items()]
    stems = {name.removesuffix("_accuracy") for name in (*runs.columns, *ON_VALIDATION)}
    spelt.append(("metric", claim.metric.removesuffix("_accuracy"), stems))
    for column, wanted, known in spelt:
        if isinstance(wanted, str) and wanted not in known:
            folded = {str(each).casefold(): each for each in known}
            cutoff = 0.8 if wanted.isalpha() else 1  # resnet18 is no misspelt resnet50
            if near := get_close_matches(wanted.casefold(), folded, 1, cutoff):
                raise VitlibError(
                    f"In the claim {claim.key!r}, no run has the {column} {wanted!r}. "
                    f"Did you mean {folded[near[0]]!r}?"
                )
    runs = _narrowed(claim, runs, {})
    runs = pd.concat([runs, *(baseline_runs(runs, name) for name in claim.baselines)])
    sides = [find(runs, side) for side in claim.compared]
    for search in (side for side in claim.compared if isinstance(side, Best)):
        counts = [len(find(runs, arm)) for arm in search.arms]
        if min(counts) < max(counts) and find(runs, search).empty:
            return (
                f"A search needs all its arms, and arm {counts.index(min(counts)) + 1} lacks runs. "
                "If they diverged, leave that arm out."
            )
    lists = any(isinstance(each, list) for side in claim.sides for each in side.values())
    if lists or not all(map(len, sides)):
        return ""
    if any(claim.metric not in side or side[claim.metric].isna().all() for side in sides):
        return f"The runs have no {claim.metric}."
    return "Both sides have runs, but these differ in more than the claim names."
