"""Views that suit any runs: accuracy, time, curves and paired tests."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pandas as pd

from vitlib.analysis.contrasts import Contrast, Where, contrasts, cut_short, overlap
from vitlib.analysis.metrics import baseline_runs
from vitlib.analysis.quoted import Quoted
from vitlib.analysis.stats import holm, shapiro_p
from vitlib.report import figures, words
from vitlib.report.blocks import Block, note, table
from vitlib.runs.frame import finished
from vitlib.runs.labels import setting_label

CAP_NOTE = "† The epoch cap cut most of these runs short."
_SETTINGS_SHOWN = 3
Named = Sequence[tuple[str, Contrast]]


def groups(runs: pd.DataFrame, *columns: str) -> Iterator[tuple[Any, pd.DataFrame]]:
    return iter(
        runs.groupby(list(columns) if len(columns) > 1 else columns[0], sort=False, dropna=False)
    )


def seeds_cell(runs: pd.DataFrame) -> words.Cell:
    done = len(finished(runs))
    failed = len(runs) - done
    return words.Cell(
        f"{done}" + (f", {failed} failed" if failed else ""), done, failed=failed or None
    )


def cap_mark(runs: pd.DataFrame) -> str:
    return " †" if cut_short(runs).mean() > 0.5 else ""


def folding(rows: Sequence[dict[str, Any]], caption: str, name: str) -> Iterator[Block]:
    """The first few settings in a table, and the rest folded. The first's CSV holds them all."""
    rest = list(dict.fromkeys(row["Setting"] for row in rows))[_SETTINGS_SHOWN:]
    caption += f" {CAP_NOTE}" * any("†" in str(cell) for row in rows for cell in row.values())
    shown = [row for row in rows if row["Setting"] not in rest]
    yield table(shown, caption, "Setting", name=name, data=rows)
    more = f"{len(rest)} more setting{'s' * (len(rest) > 1)}"
    yield table(
        [r for r in rows if r["Setting"] in rest], more, "Setting", True, name=f"{name}-more"
    )


def failures(runs: pd.DataFrame) -> Block:
    rows = [
        {"Run": f"{run.condition}, seed {run.seed}", "Cause": run.cause}
        for run in runs[runs["cause"].notna()].itertuples()
    ]
    return table(rows, "Failed runs. Tests pair only the seeds that both arms finished.")


def _accuracy_row(arm: str, attempts: pd.DataFrame, quoted: Quoted | None) -> dict[str, Any]:
    row: dict[str, Any] = {"Arm": arm, "Seeds": seeds_cell(attempts)}
    if len(done := finished(attempts)):
        first = done.iloc[0]
        row["Accuracy, %"] = words.accuracy_cell(done) + cap_mark(done)
        row["SD"] = words.number(100 * done["test_accuracy"].std()) if len(done) > 1 else None
        row |= {"Quoted, %": quoted.of(first)} if quoted else {}
        if first["mode"]:
            row["Parameters"] = words.parameters(first["parameters"])
            row["Pretraining"] = first["pretraining"]
    return row


def with_nearest_frame(runs: pd.DataFrame) -> pd.DataFrame:
    """For video, adds what copying the nearest training frame's label scores on the same splits."""
    baseline = baseline_runs(runs, "Nearest frame").assign(arm="No pixels (nearest frame's label)")
    return pd.concat([runs, baseline], ignore_index=True)


def accuracy(runs: pd.DataFrame, quoted: Quoted | None = None) -> Iterator[Block]:
    rows = [
        {"Setting": setting, **_accuracy_row(arm, seeds, quoted)}
        for setting, own in groups(with_nearest_frame(runs), "setting")
        for arm, seeds in groups(own, "arm")
    ]
    caption = "Test accuracy: the mean over seeds, with its 95% interval."
    yield from folding(rows, caption, "accuracy")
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
    yield from folding(rows, caption, "times")


def _reading(p: float | None, difference: float) -> str:
    if p is None:
        return "no test"
    return (
        "could be chance"
        if p >= 0.05
        else "first is higher"
        if difference > 0
        else "first is lower"
    )


def test_tables(families: dict[str, Any], caption: str, name: str = "tests") -> Iterator[Block]:
    """Each setting's tests are one family. The p-values behind each reading are folded."""
    rows, details, remarks = [], [], []
    for setting, named in families.items():
        tests = [contrast.test() for _, contrast in named]
        for (text, contrast), test, p in zip(named, tests, holm([t.p for t in tests]), strict=True):
            (a, b), row = contrast.values, {"Setting": setting, "Comparison": text}
            difference = words.with_interval(test, words.scale_of(contrast.metric))
            reading = _reading(p, test.mean_diff)
            rows.append(row | {"Seeds": test.n, "Difference": difference, "In words": reading})
            overlaps = overlap(contrast.runs, contrast.metric) > 0
            ps = {
                "Raw p": contrast.test(corrected=False).p,
                **({"p, overlap": test.p} if overlaps else {}),
                "p, with Holm": p,
                "Shapiro–Wilk p": shapiro_p(a - b),
            }
            details.append(row | {key: words.p_value(each) for key, each in ps.items()})
            remarks += [test.note, "Shapiro–Wilk needs three seeds." * (test.n == 2)]
    caption += " The last column allows for making several tests in one setting."
    yield from folding(rows, caption, name)
    yield table(details, "The p-values of these tests", "Setting", True, name=f"{name}-p")
    if text := " ".join(filter(None, dict.fromkeys(remarks))):
        yield note(text)


def tests(
    runs: pd.DataFrame, pairs: Sequence[tuple[Where, Where]], metric: str = "test_accuracy"
) -> Iterator[Block]:
    """Each pair of sides, in every setting that has both."""
    named = [
        (f"{arm_of(c.a)} − {arm_of(c.b)}{_backgrounds(c.a)}", c)
        for a, b in pairs
        for c in contrasts(runs, a, b, metric)
    ]
    yield from test_tables(by_setting(named, runs), test_caption(metric))


def test_caption(metric: str) -> str:
    unit = "seconds of training" if metric == "train_seconds" else "points of test accuracy"
    return f"Paired t-tests. Differences are in {unit}, with 95% intervals."


def _backgrounds(runs: pd.DataFrame) -> str:
    return "" if pd.isna(count := runs["backgrounds"].iloc[0]) else f", n = {count:g}"


def by_setting(
    found: Named, runs: pd.DataFrame, omit: Collection[str] = ()
) -> dict[str, list[tuple[str, Contrast]]]:
    families: dict[str, list[tuple[str, Contrast]]] = {}
    order = list(runs["setting"].unique())
    for name, contrast in sorted(found, key=lambda x: order.index(x[1].a["setting"].iloc[0])):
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
    yield from test_tables(
        by_setting(found, runs, a), f"{caption}, in points, with 95% intervals.", "effect"
    )


def curves(runs: pd.DataFrame, curve: str = "val_accuracy") -> list[Block]:
    views = {}
    for setting, own in groups(runs[[curve in each for each in runs["curves"]]], "setting"):
        arms = {
            arm + _backgrounds(seeds): seeds
            for (arm, _), seeds in groups(own, "arm", "backgrounds")
        }
        lines = figures.styles(list(arms))
        views[setting] = [
            trace
            for arm, seeds in arms.items()
            for trace in figures.curve_traces(arm, seeds, curve, lines[arm])
        ]
    title = figures.CURVES[curve]
    caption = (
        f"{title} by epoch: mean and standard error. A seed that stopped early counts with its "
        "last value."
    )
    return figures.chart(views, "Epoch", title, caption)


def quoted_table(quoted: Quoted) -> Block:
    def cell(text: str) -> words.Cell:
        value, _, spread = text.partition("±")
        return words.Cell(text, float(value), spread=float(spread) if spread else None)

    rows = [
        {quoted.by.title(): name, **dict(zip(quoted.arms, map(cell, cells), strict=True))}
        for name, cells in quoted.rows.items()
    ]
    return table(rows, quoted.caption, name="quoted")
