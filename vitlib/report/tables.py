"""Tables that both theses share: accuracy, time, and paired tests."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pandas as pd

from vitlib.analysis import quoted
from vitlib.analysis.contrasts import Contrast, Where, contrasts, overlap, still_improving
from vitlib.analysis.stats import holm, shapiro_p
from vitlib.report import figures, words
from vitlib.report.blocks import Block, figure, note, table
from vitlib.report.chapter import finished
from vitlib.runs.labels import setting_label

CAP_NOTE = "† Most runs were still improving when they reached the epoch cap."
_SETTINGS_SHOWN = 4


def groups(runs: pd.DataFrame, *columns: str) -> Iterator[tuple[Any, pd.DataFrame]]:
    return iter(runs.groupby(list(columns) if len(columns) > 1 else columns[0], sort=False))


def seeds_cell(runs: pd.DataFrame) -> str:
    failed = int(runs["cause"].notna().sum())
    return f"{len(runs) - failed}" + (f", {failed} failed" if failed else "")


def cap_mark(runs: pd.DataFrame) -> str:
    return " †" if still_improving(runs).mean() > 0.5 else ""


def folding(rows: Sequence[dict[str, Any]], caption: str) -> Iterator[Block]:
    """The first few settings and the fullest one in a table, and the rest folded."""
    counts = Counter(row["Setting"] for row in rows)
    fullest = [setting for setting, _ in counts.most_common(1)]
    rest = [setting for setting in list(counts)[_SETTINGS_SHOWN:] if setting not in fullest]
    yield table([row for row in rows if row["Setting"] not in rest], caption, "Setting")
    more = f"{len(rest)} more setting{'s' * (len(rest) > 1)}"
    yield table([row for row in rows if row["Setting"] in rest], more, "Setting", folded=True)


def failures(runs: pd.DataFrame) -> Block:
    rows = [
        {"Run": f"{run.condition}, seed {run.seed}", "Cause": run.cause}
        for run in runs[runs["cause"].notna()].itertuples()
    ]
    return table(rows, "Failed runs. Tests pair only the seeds that both arms finished.")


def _accuracy_row(arm: str, attempts: pd.DataFrame) -> dict[str, Any]:
    row: dict[str, Any] = {"Arm": arm, "Seeds": seeds_cell(attempts)}
    if len(done := finished(attempts)):
        first = done.iloc[0]
        row |= {
            "Accuracy, %": words.accuracy_cell(done) + cap_mark(done),
            "SD": words.number(100 * done["test_accuracy"].std()) if len(done) > 1 else None,
            "Thesis, quoted": (quoted.counterpart(first) or "–").partition(" ")[0],
            "Parameters": words.parameters(first["parameters"]),
            "Pretraining": first["pretraining"],
        }
    return row


def _no_pixel_rows(runs: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """For video, what copying the nearest training frame's label scores on the same splits."""
    key = "neighbour_accuracy"
    if key in runs and len(once := runs.dropna(subset=key).drop_duplicates("seed")):
        yield {
            "Arm": "No pixels (nearest frame's label)",
            "Seeds": seeds_cell(once),
            "Accuracy, %": words.accuracy_cell(once, key),
            "SD": words.number(100 * once[key].std()) if len(once) > 1 else None,
        }


def accuracy(runs: pd.DataFrame) -> Iterator[Block]:
    rows = [
        {"Setting": setting, **row}
        for setting, own in groups(runs, "setting")
        for row in [*(_accuracy_row(*arm) for arm in groups(own, "arm")), *_no_pixel_rows(own)]
    ]
    caption = "Test accuracy: the mean over seeds, with a 95% interval corrected for overlap."
    yield from folding(rows, f"{caption} {CAP_NOTE}")
    yield failures(runs)


def times(runs: pd.DataFrame) -> Iterator[Block]:
    rows = [
        {
            "Setting": f"{setting}, on {hardware}",
            "Arm": arm,
            "Seeds": len(own),
            "Seconds": words.mean_sd(own["train_seconds"], 1),
            "Of which features": words.number(own["feature_seconds"].mean()),
            "Epochs": words.number(own["epochs"].mean()),
        }
        for (setting, hardware), same in groups(runs, "setting", "hardware")
        for arm, own in groups(same, "arm")
    ]
    caption = (
        "Training time per run, mean ± SD. A frozen run is charged for extracting the features of "
        "all its training and validation images, although its seeds share that work."
    )
    yield from folding(rows, caption)


def test_rows(named: Sequence[tuple[str, Contrast]]) -> tuple[list[dict[str, Any]], list[str]]:
    """One family of tests, and sentences on those that could not be made."""
    tests = [contrast.test() for _, contrast in named]
    rows, remarks = [], [test.note for test in tests]
    for (name, contrast), test, p in zip(named, tests, holm([t.p for t in tests]), strict=True):
        a, b = contrast.values
        overlaps = overlap(contrast.runs, contrast.metric) > 0
        row = {
            "Comparison": name,
            "Folds" if contrast.a["split"].iloc[0] == "folds" else "Seeds": test.n,
            "Difference": words.with_interval(test, words.scale_of(contrast.metric)),
            "Raw p": words.p_value(contrast.test(corrected=False).p),
            **({"p, overlap": words.p_value(test.p)} if overlaps else {}),
            "p, with Holm": words.p_value(p),
            "Shapiro–Wilk p": words.p_value(shapiro_p(a - b)),
        }
        rows.append(row)
        remarks.append("Shapiro–Wilk needs three seeds." if test.n == 2 else "")
    return rows, [remark for remark in dict.fromkeys(remarks) if remark]


def test_tables(families: dict[str, list[tuple[str, Contrast]]], caption: str) -> Iterator[Block]:
    rows, remarks = [], []
    for setting, named in families.items():
        own, sentences = test_rows(named)
        rows += [{"Setting": setting, **row} for row in own]
        remarks += sentences
    yield from folding(rows, caption)
    if remarks:
        yield note(" ".join(dict.fromkeys(remarks)))


def by_setting(
    found: Sequence[tuple[str, Contrast]], omit: Collection[str] = ()
) -> dict[str, list[tuple[str, Contrast]]]:
    families: dict[str, list[tuple[str, Contrast]]] = {}
    for name, contrast in found:
        first = contrast.a.iloc[0]
        label = setting_label(first, omit) if omit else first["setting"]
        label += f", on {first['hardware']}" if contrast.metric == "train_seconds" else ""
        families.setdefault(label, []).append((name, contrast))
    return families


def arm_of(side: pd.DataFrame) -> str:
    return str(side["arm"].iloc[0])


def effect(runs: pd.DataFrame, a: Where, b: Where, caption: str) -> Iterator[Block]:
    """What changing one setting from ``b`` to ``a`` does to each arm."""
    found = [(arm_of(contrast.a), contrast) for contrast in contrasts(runs, a, b)]
    yield from test_tables(by_setting(found, omit=a), f"{caption}, in points, with 95% interval.")


def curves(runs: pd.DataFrame, curve: str) -> list[Block]:
    views = {}
    for setting, own in groups(runs, "setting"):
        lines = figures.styles(list(own["arm"].unique()))
        views[setting] = [
            trace
            for arm, seeds in groups(own, "arm")
            for trace in figures.curve_traces(arm, seeds, curve, lines[arm])
        ]
    title = figures.CURVES[curve]
    caption = (
        f"{title} by epoch: mean and standard error. A seed that stopped early counts with its "
        "last value."
    )
    return figure(figures.plot(views, "Epoch", title), caption)


def thesis_table(*names: str, minutes: bool = False) -> Block:
    source = quoted.MINUTES if minutes else quoted.ACCURACY
    caption = (
        "Quoted from Monné: training time in minutes, on his GPUs."
        if minutes
        else "Quoted from Monné, as printed: test accuracy in %. The ± appear to be fractions."
    )
    return table([{"Data": name, **source[name]} for name in names], caption)
