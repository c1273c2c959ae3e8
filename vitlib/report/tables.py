"""Tables of runs: accuracy, time and paired tests, under a heading for each setting."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from vitlib.analysis.contrasts import Contrast, contrasts, cut_short
from vitlib.analysis.metrics import baseline_runs, with_validation
from vitlib.analysis.quoted import Quoted
from vitlib.analysis.selection import columns
from vitlib.analysis.stats import holm, shapiro_p
from vitlib.report import words
from vitlib.report.blocks import Block, note, table
from vitlib.runs.frame import finished
from vitlib.runs.labels import setting_label

_SETTINGS_SHOWN = 3


def groups(runs: pd.DataFrame, *columns: str) -> Iterator[tuple[Any, pd.DataFrame]]:
    by = list(columns) if len(columns) > 1 else columns[0]
    return iter(runs.groupby(by, sort=False, dropna=False))


def arm_of(runs: pd.DataFrame) -> str:
    """What tells these runs from the others of their setting."""
    return str(runs["condition"].iloc[0]).removeprefix(f"{runs['setting'].iloc[0]}: ")


def folding(rows: Sequence[dict[str, Any]], caption: str, name: str) -> list[Block]:
    """The first few settings in a table, and the rest folded. The first's CSV holds them all."""
    later = list(dict.fromkeys(row["Setting"] for row in rows))[_SETTINGS_SHOWN:]
    shown, rest = ([x for x in rows if (x["Setting"] in later) == fold] for fold in (False, True))
    more = f"The same, in {len(later)} more setting{'s' * (len(later) > 1)}"
    return [
        table(shown, caption, "Setting", name=name, data=rows),
        table(rest, more, "Setting", True, name=f"{name}-more"),
    ]


def accuracy(
    runs: pd.DataFrame, quoted: Quoted | None = None, also: Mapping[str, str] | None = None
) -> list[Block]:
    """``also`` holds further accuracies: a heading, and the column to show under it."""
    # For video: what copying the nearest training frame's label scores on the same splits.
    blind = baseline_runs(runs, "Nearest frame").assign(condition="No pixels (nearest frame)")
    rows = []
    for setting, own in groups(pd.concat([runs, blind], ignore_index=True), "setting"):
        for _, tried in groups(own, "condition"):
            failed = len(tried) - len(done := finished(tried))
            seeds = words.Cell(f"{len(done)}" + f", {failed} failed" * bool(failed), len(done))
            row: dict[str, Any] = {"Setting": setting, "Arm": arm_of(tried), "Seeds": seeds}
            if len(done):
                first, cut = done.iloc[0], cut_short(done).mean() > 0.5
                row["Accuracy, %"] = words.accuracy_cell(done) + " †" * bool(cut)
                row |= {title: words.mean_sd(done[key]) for title, key in (also or {}).items()}
                row |= {"Quoted, %": quoted.of(first)} if quoted else {}
                row["Parameters"] = words.parameters(first["parameters"]) if first["mode"] else None
            rows.append(row)
    caption = "Test accuracy: the mean over seeds, with its 95% interval."
    caption += " ± gives the standard deviation." * bool(also)
    if any("†" in row.get("Accuracy, %", "") for row in rows):
        caption += " † The limit on epochs ended most of these runs."
    failures = [
        {"Run": f"{run.condition}, seed {run.seed}", "Cause": run.cause}
        for run in runs.drop(finished(runs).index).itertuples()
    ]
    told = "Failed runs. Tests pair only the seeds that both arms finished."
    return [*folding(rows, caption, "accuracy"), table(failures, told)]


def times(runs: pd.DataFrame) -> list[Block]:
    rows = [
        {
            "Setting": f"{setting}, on {hardware}",
            "Arm": arm_of(own),
            "Seeds": len(own),
            "Seconds": words.mean_sd(own["train_seconds"], 1),
            "Of which features": words.number(own["feature_seconds"].mean()),
            "Epochs": words.number(own["epochs"].mean()),
        }
        for (setting, hardware), same in groups(runs, "setting", "hardware")
        for _, own in groups(same, "condition")
    ]
    caption = (
        "Training time per run, mean ± SD. A frozen run is charged for extracting the features of "
        "all its images. Its seeds share that work, so their times vary too little."
    )
    return folding(rows, caption, "times")


def _family_pairs(runs: pd.DataFrame, metric: str) -> Iterator[Contrast]:
    """In each setting, every two arms of different families."""
    shared = ["setting", "backgrounds", *["hardware"] * (metric == "train_seconds")]
    for _, own in groups(runs, *shared):
        for (_, a), (_, b) in combinations(groups(own, "condition"), 2):
            if a["family"].iloc[0] != b["family"].iloc[0] and (pair := Contrast.of(a, b, metric)).n:
                yield pair


def tests(
    runs: pd.DataFrame,
    pairs: Sequence[tuple[Any, Any]] = (),
    metric: str = "test_accuracy",
    caption: str = "Test accuracy, in points",
) -> list[Block]:
    """Each pair of sides, in every setting that has both. ``caption`` says what is compared."""
    runs, rows, remarks = with_validation(runs).reset_index(drop=True), [], []
    found = [(pair, a, b) for a, b in pairs for pair in contrasts(runs, a, b, metric)]
    found = found if pairs else [(pair, {}, {}) for pair in _family_pairs(runs, metric)]
    families: dict[str, list[Contrast]] = {}
    for pair, one, other in sorted(found, key=lambda each: each[0].a.index[0]):
        side = columns(one)
        if pair.mismatch and "split" not in side | columns(other):
            remarks.append(pair.mismatch)
            continue
        first = pair.a.iloc[0]
        title = first["setting"] if pair.runs["setting"].nunique() == 1 else None
        place = f", on {first['hardware']}" * (metric == "train_seconds")
        families.setdefault((title or setting_label(first, side)) + place, []).append(pair)
    for setting, family in families.items():
        made = [pair.test() for pair in family]
        for pair, test, p in zip(family, made, holm([each.p for each in made]), strict=True):
            a, b = pair.values
            ps = {"Plain p": pair.test(corrected=False).p, "p": test.p, "Holm's p": p}
            row = {
                "Setting": setting,
                "Comparison": " − ".join(dict.fromkeys(map(arm_of, (pair.a, pair.b)))),
                "Seeds": test.n,
                "Difference": words.with_interval(test, words.scale_of(metric)),
            }
            ps["Shapiro's p"] = shapiro_p(a - b)
            rows.append(row | {key: words.p_value(each) for key, each in ps.items()})
            remarks += [test.note, "Shapiro–Wilk needs three seeds." * (test.n < 3)]
    blocks = folding(rows, f"{caption}: paired differences, with 95% intervals.", "tests")
    return [*blocks, *map(note, filter(None, dict.fromkeys(remarks)))]


def quoted_table(quoted: Quoted) -> Block:
    def cell(text: str) -> words.Cell:
        value, _, spread = text.partition("±")
        return words.Cell(text, float(value), spread=float(spread) if spread else None)

    rows = [
        {quoted.by.title(): name, **dict(zip(quoted.arms, map(cell, cells), strict=True))}
        for name, cells in quoted.rows.items()
    ]
    return table(rows, quoted.caption, name="quoted")
