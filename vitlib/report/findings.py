"""Findings in words, for the front page and the discussion. All follow from the records."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pandas as pd

from vitlib.analysis.claims import CLAIMS, duels
from vitlib.analysis.contrasts import Contrast, at_best_epoch, select
from vitlib.analysis.verdicts import Claim, judge
from vitlib.report import words
from vitlib.report.blocks import Block, note, stylesheet, table
from vitlib.report.chapter import caveats
from vitlib.report.claims import estimate, tally, weaker

_VERBS = {"supported": "supports", "contradicted": "contradicts", "inconclusive": "does not settle"}

# How a claim's text starts, and how its two accuracies are told.
_KITTI, _CIFAR = "KITTI large: the frozen ViT", "Gray CIFAR-10: the frozen"
_FINE_TUNING = {
    "KITTI small: the fine-tuned ViT": "On KITTI small, a fine-tuned ViT scores {} and a "
    "fine-tuned CNN {}",
    "Gray CIFAR-10: the fine-tuned ViT beats the fine": "On gray CIFAR-10, a fine-tuned ViT scores "
    "{} and a fine-tuned CNN {}",
    "KITTI small: the frozen ViT beats even": "On KITTI small, the ViT scores {} frozen and {} "
    "fine-tuned",
    "KITTI small: the CNN from scratch": "On KITTI small, the CNN scores {} from scratch and {} "
    "fine-tuned",
}
_TOLD = {
    _KITTI: "On all of KITTI, a frozen ViT scores {} and a frozen CNN {}",
    _CIFAR: "On gray CIFAR-10, a frozen ViT scores {} and a frozen CNN {}",
    **_FINE_TUNING,
    "H1": "After training on 1 to 8 backgrounds a digit, attention scores {} on unseen ones, and "
    "convolution {}",
    "With 64": "With 64 backgrounds, convolution scores {} and attention {}",
}


def _models(contrast: Contrast) -> str:
    sides = [side.iloc[0] for side in (contrast.a, contrast.b)]
    models = " and ".join(dict.fromkeys(side["model"].rpartition("/")[2] for side in sides))
    return f"{models}, {sides[0]['image_size']} px"


def _scores(told: str, contrast: Contrast) -> str:
    scores = (f"{words.number(100 * side.mean())}%" for side in contrast.values)
    return f"{told.format(*scores)} ({_models(contrast)})"


def _sentences(start: str, runs: pd.DataFrame) -> str:
    verdict = judge(_claim(start), runs)
    if verdict.contrast is None:
        return ""
    return (
        f"{_scores(_TOLD[start], verdict.contrast)}. The difference, {estimate(verdict)}, "
        f"{_VERBS[verdict.word]} the claim. {verdict.reason} "
    )


def _transfer(runs: pd.DataFrame) -> str:
    return _sentences(_KITTI, runs) + _sentences(_CIFAR, runs)


def _leakage(runs: pd.DataFrame) -> str:
    own = select(runs, {"dataset": "kitti", "size": "large", "split": "random", "task": "vehicle4"})
    own = own[own["test_share"] == own["test_share"].min()].drop_duplicates("split_id")
    if own.empty or "neighbour_accuracy" not in own or own["neighbour_accuracy"].isna().any():
        return ""
    return (
        "The thesis's random split of KITTI leaks: copying the label of the nearest training frame "
        f"in time, without seeing a pixel, scores {100 * own['neighbour_accuracy'].mean():.1f}%. "
    ) + _on_new_drives(runs)


def _on_new_drives(runs: pd.DataFrame) -> str:
    claim = _claim(_KITTI)
    grouped = {**claim.where, "split": "grouped", "test_share": 0.2}
    verdict = judge(replace(claim, where=grouped), runs)
    if verdict.contrast is None:
        return ""
    told = "With whole drives held out, a frozen ViT scores {} and a frozen CNN {}"
    return f"{_scores(told, verdict.contrast)}, a difference of {estimate(verdict)}."


def _claim(start: str) -> Claim:
    return next(c for claims in CLAIMS.values() for c in claims if c.text.startswith(start))


def findings(runs: pd.DataFrame) -> Iterator[Block]:
    verdicts = {name: [judge(claim, runs) for claim in claims] for name, claims in CLAIMS.items()}
    yield stylesheet()
    yield note(_transfer(runs) + tally("Monné's", verdicts["Monné"]), "lead", title="Transfer.")
    yield note(_sentences("H1", runs) + tally("Collé's", verdicts["Collé"]), "lead", title="Shift.")
    if leak := _leakage(runs):
        yield note(leak, "lead", title="Leakage.")
    judged = [verdict for each in verdicts.values() for verdict in each if verdict.test]
    if count := sum(any("our task" not in d for d in v.differences) for v in judged):
        share = "All" if count == len(judged) else f"{count} of the"
        yield note(
            f"{share} {len(judged)} claims that were run rest on smaller models, inputs or "
            "training than the thesis's, or on a lossy copy of the data. They are weaker evidence, "
            "and the table says how each differs.",
            "banner",
        )


def _lead(text: str, title: str = "") -> list[Block]:
    return [stylesheet(), note(text.strip() or "Not run.", "lead", title=title)]


def on_leakage(runs: pd.DataFrame) -> list[Block]:
    return [*_lead(_leakage(runs)), *caveats(select(runs, {"dataset": "kitti"}))]


def on_recipes(runs: pd.DataFrame) -> Iterator[Block]:
    for recipe in ("thesis", "tuned"):
        yield from _lead(_transfer(select(runs, {"recipe": recipe})), f"The {recipe} recipe.")
    yield from caveats(runs)


def _each(starts: Iterable[str], runs: pd.DataFrame) -> list[Block]:
    """A paragraph on each claim that was run, with its departures from the thesis beneath."""
    blocks = []
    for start in starts:
        if text := _sentences(start, runs):
            blocks += [*_lead(text), note(weaker(judge(_claim(start), runs)), "caption")]
    return blocks or _lead("")


def on_fine_tuning(runs: pd.DataFrame) -> list[Block]:
    return _each(_FINE_TUNING, runs)


def on_validation(runs: pd.DataFrame) -> list[Block]:
    """Each transfer duel again, on validation images. The digits' validation has no shift."""
    rows, runs = [], runs[runs["split"] != "fixed"]
    for verdict in (judge(claim, runs) for claim in duels()):
        if (found := verdict.contrast) and verdict.test:
            a, b = (
                side.assign(chosen_accuracy=at_best_epoch(side, "val_accuracy"))
                for side in (found.a, found.b)
            )
            rows.append(
                {
                    "Claim": f"{verdict.claim.text} ({_models(found)})",
                    "On test": words.with_interval(verdict.test),
                    "Test images": round(a["n_test"].mean()),
                    "On validation": words.with_interval(Contrast(a, b, "chosen_accuracy").test()),
                    "Validation images": round(a["n_val"].mean()),
                }
            )
    return [
        table(rows, "The ViT less the CNN, in points, with 95% intervals.", "Claim"),
        *caveats(runs),
    ]


def on_digits(runs: pd.DataFrame) -> list[Block]:
    return _each(("H1", "With 64"), runs)
