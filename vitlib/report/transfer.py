"""Views of backbones under new heads."""

from collections.abc import Iterator

import pandas as pd

from vitlib.analysis.contrasts import Contrast, contrasts
from vitlib.analysis.metrics import BASELINES, baseline_runs, with_validation
from vitlib.analysis.quoted import Quoted
from vitlib.report import figures, tables, words
from vitlib.report.blocks import Block, table
from vitlib.report.forest import Estimate, forest
from vitlib.report.tables import arm_of, by_setting, cap_mark, curves, groups, test_tables
from vitlib.runs.labels import setting_label

# Lazaric's three gains of transfer: this metric for a pretrained arm, less the scratch arm's.
_GAINS = {
    "Jumpstart": "first_accuracy",
    "Learning speed": "early_accuracy",
    "Asymptotic": "test_accuracy",
}
_COLOURS = {"ViT": figures.PALETTE[0], "CNN": figures.PALETTE[1]}


def _across(runs: pd.DataFrame, *varied: str) -> pd.DataFrame:
    """Adds a ``view``: the setting less ``varied``. Two copies of a data set never share one."""
    runs = runs.assign(view=[setting_label(row, varied) for row in runs.to_dict("records")])
    mixed = runs.groupby("view")["caveat"].transform("nunique") > 1
    copy = runs["caveat"].replace("", "original files")
    return runs.assign(view=runs["view"].mask(mixed, runs["view"] + ", " + copy))


def _described(side: pd.DataFrame) -> str:
    first = side.iloc[0]
    start = "" if first["mode"] == "scratch" else f", {first['pretraining']}"
    return f"{first['family']} {first['mode']} ({words.parameters(first['parameters'])}{start})"


def vit_against_cnn(runs: pd.DataFrame, metric: str = "test_accuracy") -> Iterator[Block]:
    """Each ViT arm against each CNN arm."""
    found = [
        Contrast.of(vit, cnn, metric)
        for _, own in groups(runs, "setting", *(["hardware"] if metric == "train_seconds" else []))
        for _, vit in groups(own[own["family"] == "ViT"], "arm")
        for _, cnn in groups(own[own["family"] == "CNN"], "arm")
    ]
    named = [(f"{_described(c.a)} − {_described(c.b)}", c) for c in found if c.n]
    caption = tables.test_caption(metric)
    if metric == "train_seconds" and (runs["mode"] == "frozen").any():
        caption += " A frozen arm's seeds share one timing of its features, so vary too little."
    yield from test_tables(by_setting(named, runs), caption)


def gains(runs: pd.DataFrame) -> Iterator[Block]:
    """Each pretrained arm against the same architecture from scratch."""
    rows = []
    measured = with_validation(runs)
    for mode in ("regular", "frozen"):
        for pair in contrasts(measured, {"mode": mode}, {"mode": "scratch"}):
            tests = {name: Contrast(pair.a, pair.b, key).test() for name, key in _GAINS.items()}
            cells = {name: words.with_interval(test) for name, test in tests.items()}
            cells["Asymptotic"] += cap_mark(pair.a) or cap_mark(pair.b)
            rows.append({"Setting": pair.a["setting"].iloc[0], "Arm": arm_of(pair.a), **cells})
    rows.sort(key=lambda row: list(runs["setting"].unique()).index(row["Setting"]))
    caption = "Gain over training from scratch, in points, with a 95% interval."
    yield from tables.folding(rows, caption, "gains")


def curves_by_rate(runs: pd.DataFrame, curve: str) -> list[Block]:
    """Every learning rate of a setting in one figure."""
    runs = _across(runs, "lr_scale").sort_values("lr_scale", ascending=False, kind="stable")
    arms = runs["arm"] + runs["lr_scale"].map(", rate × {:g}".format)
    return curves(runs.assign(setting=runs["view"], arm=arms), curve)


def _with_error(runs: pd.DataFrame, metric: str = "test_accuracy") -> tuple[float, float]:
    mean, *ends = words.accuracy_interval(runs, metric)
    return mean, max((abs(end - mean) for end in ends), default=0)


def against_size(runs: pd.DataFrame) -> list[Block]:
    """Accuracy against the number of training images, where more than one was run."""
    views = {}
    for view, own in groups(_across(runs, "size", "train_share"), "view"):
        lines, traces = figures.styles(list(own["arm"].unique())), []
        for arm, sizes in groups(own, "arm"):
            points = sorted(
                (s["n_train"].mean(), *_with_error(s)) for _, s in groups(sizes, "setting")
            )
            x, y, error = zip(*points, strict=True)
            traces.append(figures.line(arm, [round(n) for n in x], y, lines[arm], error))
        if any(len(trace["x"]) > 1 for trace in traces):
            views[view] = traces
    caption = "Test accuracy against the size of the training set, with 95% intervals."
    return figures.chart(views, "Training images", "Test accuracy (%)", caption)


def levels(runs: pd.DataFrame, quoted: Quoted | None = None, by: str = "size") -> list[Block]:
    """Each arm's accuracy, under a heading for each value of ``by``, beside what is quoted."""
    estimates = [
        Estimate(
            arm,
            words.accuracy_interval(seeds),
            _COLOURS.get(seeds["family"].iloc[0], figures.PALETTE[2]),
            quoted.of(seeds.iloc[0]) if quoted else None,
            group=setting if by == "setting" else f"{by.title()}: {value}",
        )
        for (value, setting), own in groups(
            tables.with_nearest_frame(runs).assign(key=lambda x: x[by]), "key", "setting"
        )
        for arm, seeds in groups(own, "arm")
    ]
    shared = "" if by == "setting" else "; ".join(_across(runs, by, "test_share")["view"].unique())
    return [forest(estimates, "Test accuracy (%)", f"Accuracy of each arm. {shared}", zero=False)]


def against_rate(runs: pd.DataFrame) -> list[Block]:
    views = {}
    for view, own in groups(
        _across(runs, "lr_scale").sort_values("lr_scale", kind="stable"), "view"
    ):
        lines, traces = figures.styles(list(own["arm"].unique())), []
        for arm, rates in groups(own, "arm"):
            points = [(s["lr"].iloc[0], *_with_error(s)) for _, s in groups(rates, "setting")]
            x, y, error = zip(*points, strict=True)
            traces.append(figures.line(arm, x, y, lines[arm], error))
        if any(len(trace["x"]) > 1 for trace in traces):
            views[view] = traces
    caption = "Test accuracy against the learning rate, with 95% intervals."
    axis = {"type": "log", "dtick": 1, "exponentformat": "power"}
    return figures.chart(views, "Learning rate", "Test accuracy (%)", caption, axis)


def by_split(runs: pd.DataFrame) -> Iterator[Block]:
    """Each arm and both baselines, under random and grouped splits of the same proportions."""
    rows = []
    for view, own in groups(_across(runs, "split"), "view"):
        methods = pd.concat([*(baseline_runs(own, name) for name in BASELINES), own])
        for name, seeds in groups(methods, "arm"):
            sides = dict(groups(seeds, "split"))
            row = {"Setting": view, "Method": name, "Random, %": None, "Grouped, %": None}
            row |= {f"{key.title()}, %": words.accuracy_cell(side) for key, side in sides.items()}
            if len(sides) == 2 and (gap := Contrast.of(sides["random"], sides["grouped"])).n:
                row["Random − grouped"] = words.with_interval(gap.test())
            rows.append(row)
    caption = "Test accuracy under both splits, with 95% intervals. Two methods never see a pixel."
    yield table(rows, caption, "Setting", name="splits")
