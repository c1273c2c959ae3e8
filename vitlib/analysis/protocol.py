"""Runs against a plan: how they fall short of it, and what the rest of it would cost."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from vitlib.analysis.contrasts import cut_short
from vitlib.analysis.metrics import BASELINES, EARLY_EPOCHS
from vitlib.runs.arms import LeNet
from vitlib.runs.conditions import Condition
from vitlib.runs.frame import select
from vitlib.runs.labels import arm_label
from vitlib.runs.modes import MODES
from vitlib.runs.profiles import DIGITS, TRANSFER
from vitlib.values import Where

_OF_A_THESIS = re.compile(r"exp\d_\w+|frozen_gap|leakage|windows")  # the notebooks that repeat one


def departures(runs: pd.DataFrame, protocol: Sequence[Where]) -> list[str]:
    """How these runs differ from the protocol's conditions on the publisher's data."""
    rows = runs.drop_duplicates(["setting", "arm"]).to_dict("records")
    caveats = [run["precision"] for run in rows if run["precision"] != "float32"]
    caveats += [run["caveat"] for run in rows if run["caveat"]]
    if not protocol:
        return list(dict.fromkeys(caveats))

    def planned(column: str) -> set[Any]:
        return {where[column] for where in protocol if column in where}

    def other(column: str) -> list[Any]:
        known = {*planned(column), *BASELINES}
        return [run[column] for run in rows if planned(column) and run[column] not in known]

    models = dict.fromkeys(name.rpartition("/")[2] for name in other("model"))
    caps = {run["max_epochs"] for run in rows if run["max_epochs"] < min(planned("max_epochs"))}
    found = [
        *([f"other model{'s' * (len(models) > 1)} ({', '.join(models)})"] if models else []),
        *(f"{side} px" for side in other("image_size")),
        *(f"{name} recipe" for name in other("recipe")),
        *(f"epochs capped at {cap}" for cap in sorted(caps)),
        *other("size"),
        *(f"{count:g} backgrounds" for count in other("backgrounds")),
    ]
    return list(dict.fromkeys([*found, *caveats]))


def far_short(
    runs: pd.DataFrame, cut_at: int | None, protocol: Sequence[Where], named: Collection[str] = ()
) -> list[str]:
    """What makes these runs a pilot: a quarter of the protocol's epochs, or half its image side.

    ``cut_at`` is the epoch cap, if it ended training. A setting that a claim has ``named`` is what
    the claim is about, and no shortfall.
    """
    found = []
    for column, ours, share, words in (
        ("max_epochs", cut_at, 1 / 4, "training stopped after {} of {} epochs"),
        ("image_size", runs["image_size"].min(), 1 / 2, "the images had {} px in place of {}"),
    ):
        planned = [where[column] for where in protocol if isinstance(where.get(column), int)]
        if ours and planned and column not in named and ours <= share * min(planned):
            found.append(words.format(ours, min(planned)))
    return found


def as_pilot(runs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The same for one condition's runs where no chapter gives a protocol, as in the browser."""
    if not runs or runs[0]["synthetic"] or not _OF_A_THESIS.fullmatch(runs[0]["experiment"]):
        return []
    if runs[0]["dataset"] not in ("kitti", "cifar10", "smallnorb", "mnist"):
        return []
    frame = pd.DataFrame(runs)
    paper = (DIGITS if runs[0]["dataset"] == "mnist" else TRANSFER)["paper"]
    cut_at = runs[0]["max_epochs"] if cut_short(frame).mean() > 0.5 else None
    return far_short(frame, cut_at, [paper | {"max_epochs": paper["epochs"]}])


def stored_seeds(where: Where, runs: pd.DataFrame) -> int:
    return int(select(runs, where)["seed"].nunique())


def network(condition: Condition) -> str:
    """The name under which its speed is stored."""
    where = condition.where
    return arm_label(where) if isinstance(condition.model, LeNet) else where["model"]


def _seconds(condition: Condition, rates: Mapping[str, float]) -> tuple[float, float]:
    """What a condition costs once, and what each epoch of each run costs."""
    where, evaluate = condition.where, rates["evaluate_image"]
    (train, val, seen), mode = condition.data.workload, MODES[where.get("mode", "scratch")]
    if where.get("batch_norm") == "train":
        return 0, (train + val) * evaluate
    if mode.head_only:
        return seen * evaluate, train * rates["train_head_image"]
    if mode.cached != "none":
        return 0.75 * seen * evaluate, train * rates["train_top_image"] + val * evaluate / 4
    return 0, train * rates["train_image"] + val * evaluate


def cost(
    planned: Iterable[tuple[Condition, Where]], runs: pd.DataFrame, speed: Mapping[str, Any]
) -> tuple[float, float] | None:
    """Seconds for the missing runs, if all stop as early as they can and if none stops early.

    None where ``speed``, the content of a ``speed.json``, lacks one of their networks.
    """
    least = most = 0.0
    cached: dict[tuple[Any, ...], float] = {}  # what a backbone saw serves its other conditions
    for condition, where in planned:
        if missing := len(where["seed"]) - stored_seeds(where, runs):
            try:
                once, epoch = _seconds(condition, speed["seconds"][network(condition)])
            except KeyError:
                return None
            key = tuple(
                where.get(key) for key in ("dataset", "model", "mode", "gray", "backgrounds")
            )
            cached[key] = max(once, cached.get(key, 0))
            least += missing * epoch * min(EARLY_EPOCHS, where["max_epochs"])
            most += missing * epoch * where["max_epochs"]
    return least + sum(cached.values()), most + sum(cached.values())
