"""From records to a verdict on a claim, by the rule that the book's methods chapter states."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from vitlib.analysis.contrasts import Contrast, Where, contrasts, select, still_improving
from vitlib.analysis.stats import PairedTest
from vitlib.runs.profiles import DIGITS, TRANSFER

MARGIN = 0.02  # a difference in accuracy that we would call none; fixed before any run
LEAST_SEEDS = 3
Kind = Literal["greater", "same", "no better"]
_FULL_SIZE = {"cifar10": 60_000, "smallnorb": 48_600, "mnist": 70_000}


@dataclass(frozen=True)
class Claim:
    """That ``a`` is greater than, the same as or no better than ``b``, among runs like ``where``.

    A number for ``b`` compares ``a`` with that level.
    """

    text: str
    reported: str
    chapter: str
    where: Where
    a: Where
    b: Where | float
    kind: Kind = "greater"
    metric: str = "test_accuracy"
    reverse: bool = False  # the claim is about b - a


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    word: str  # supported, contradicted, inconclusive or not run
    test: PairedTest | None = None
    reason: str = ""
    differences: list[str] = field(default_factory=list)
    contrast: Contrast | None = None


def decide(kind: Kind, wide: PairedTest, narrow: PairedTest, margin: float = MARGIN) -> str:
    """``wide`` holds the 95% interval, and ``narrow`` the 90% one of two one-sided tests."""
    if wide.ci_low is None or wide.ci_high is None:
        return "inconclusive"
    assert narrow.ci_low is not None and narrow.ci_high is not None
    supported, contradicted = {
        "greater": (wide.ci_low > 0, wide.ci_high < 0),
        "same": (
            -margin < narrow.ci_low and narrow.ci_high < margin,
            wide.ci_low > margin or wide.ci_high < -margin,
        ),
        "no better": (narrow.ci_high < margin, wide.ci_low > margin),
    }[kind]
    return "supported" if supported else "contradicted" if contradicted else "inconclusive"


def differences(runs: pd.DataFrame) -> list[str]:
    """How these runs differ from the ``paper`` profile on the publisher's data."""
    rows = runs.drop_duplicates("condition").to_dict("records")
    models = dict.fromkeys(
        run["model"].rpartition("/")[2]
        for run in rows
        if run["dataset"] != "mnist" and run["model"] != TRANSFER["paper"][run["family"].lower()]
    )
    found = [f"other model{'s' * (len(models) > 1)} ({', '.join(models)})"] if models else []
    return found + list(dict.fromkeys(text for run in rows for text in _differences(run)))


def _paper(dataset: str) -> dict[str, Any]:
    return (DIGITS if dataset == "mnist" else TRANSFER)["paper"]


def _differences(run: Mapping[str, Any]) -> list[str]:
    paper = _paper(run["dataset"])
    images = run["n_train"] + run["n_val"] + run["n_test"]
    notes = {
        f"{run['image_size']} px": run["image_size"] != paper["image_size"],
        f"{run['recipe']} recipe": run["recipe"] != "thesis",
        f"epochs capped at {run['max_epochs']}": run["max_epochs"] < paper["epochs"],
        run["size"]: images < _FULL_SIZE.get(run["dataset"], 0),
        run["caveat"]: bool(run["caveat"]),
    }
    return [text for text, applies in notes.items() if applies]


def _closeness(contrast: Contrast) -> tuple[Any, ...]:
    """Ranks settings by nearness to the thesis. It never looks at an outcome."""
    runs = contrast.runs
    sizes = runs[["image_size", "parameters", "n_train", "max_epochs"]].min()
    default_task = not (runs["task"] == "distance10").any()
    return (contrast.n >= LEAST_SEEDS, -len(differences(runs)), default_task, *sizes, contrast.n)


def _candidates(claim: Claim, runs: pd.DataFrame) -> list[Contrast]:
    if not isinstance(claim.b, float):
        return contrasts(runs, claim.a, claim.b, claim.metric)
    sides = (side for _, side in select(runs, claim.a).groupby("condition"))
    return [Contrast(side, side.assign(**{claim.metric: claim.b}), claim.metric) for side in sides]


def _untrained(runs: pd.DataFrame) -> bool:
    """Validation accuracy never rose 5 points above guessing."""
    best = runs["curves"].map(lambda curves: max(curves["val_accuracy"]))
    return bool(best.mean() < runs["majority_accuracy"].mean() + 0.05)


def judge(claim: Claim, runs: pd.DataFrame) -> Verdict:
    """Stand-in runs never count."""
    found = _candidates(claim, select(runs, {**claim.where, "synthetic": False}))
    if not found:
        return Verdict(claim, "not run")
    contrast = max(found, key=_closeness)
    if claim.reverse:
        contrast = Contrast(contrast.b, contrast.a, contrast.metric)
    test = contrast.test()
    word, reason = decide(claim.kind, test, contrast.test(confidence=0.9)), test.note
    accuracy = claim.metric == "test_accuracy"
    compares = accuracy and not isinstance(claim.b, float)
    if contrast.n < LEAST_SEEDS:
        word, reason = "inconclusive", f"Fewer than {LEAST_SEEDS} seeds."
    elif compares and _untrained(contrast.a) and _untrained(contrast.b):
        word, reason = "inconclusive", "Neither side learnt its training task."
    elif accuracy and any(still_improving(s).mean() > 0.5 for s in (contrast.a, contrast.b)):
        reason = f"{reason} Within {contrast.runs['max_epochs'].max()} epochs.".strip()
    if claim.metric == "train_seconds":
        reason = f"{reason} Timed on {contrast.a['hardware'].iloc[0]}.".strip()
    notes = differences(contrast.runs)
    planned = _paper(contrast.a["dataset"].iloc[0])["seeds"]
    if contrast.n < planned:
        notes.append(f"{contrast.n} of the thesis's {planned} seeds")
    if (contrast.runs["dataset"] == "kitti").all():
        notes.append(f"our task {contrast.a['task'].iloc[0]}, as the thesis defines none")
    return Verdict(claim, word, test, reason, notes, contrast)
