"""Views of the transfer study."""

from collections.abc import Iterator

import pandas as pd

from vitlib.analysis.contrasts import Contrast, contrasts
from vitlib.analysis.transfer import GAINS, with_gain_columns
from vitlib.report import figures, words
from vitlib.report.blocks import Block, figure, table
from vitlib.report.tables import CAP_NOTE, arm_of, by_setting, cap_mark, curves, groups, test_tables
from vitlib.runs.labels import setting_label

BASELINES = {"neighbour_accuracy": "Nearest frame", "majority_accuracy": "Majority class"}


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
    """The thesis's six pairs, or as many as were run."""
    found = [
        Contrast.of(vit, cnn, metric)
        for _, own in groups(runs, "setting", *(["hardware"] if metric == "train_seconds" else []))
        for _, vit in groups(own[own["family"] == "ViT"], "arm")
        for _, cnn in groups(own[own["family"] == "CNN"], "arm")
    ]
    named = [(f"{_described(c.a)} − {_described(c.b)}", c) for c in found if c.n]
    unit = "seconds" if metric == "train_seconds" else "points of test accuracy"
    caption = f"Paired t-tests. Differences are in {unit}, with 95% interval."
    if metric == "train_seconds" and (runs["mode"] == "frozen").any():
        caption += " A frozen arm's seeds share one timing of its features, so vary too little."
    yield from test_tables(by_setting(named), caption)


def gains(runs: pd.DataFrame) -> Iterator[Block]:
    """Each pretrained arm against the same architecture from scratch."""
    rows = []
    measured = with_gain_columns(runs)
    for mode in ("regular", "frozen"):
        for pair in contrasts(measured, {"mode": mode}, {"mode": "scratch"}):
            tests = {name: Contrast(pair.a, pair.b, key).test() for name, key in GAINS.items()}
            cells = {name: words.with_interval(test) for name, test in tests.items()}
            cells["Asymptotic"] += cap_mark(pair.a) or cap_mark(pair.b)
            rows.append({"Setting": pair.a["setting"].iloc[0], "Arm": arm_of(pair.a), **cells})
    rows.sort(key=lambda row: list(runs["setting"].unique()).index(row["Setting"]))
    caption = "Gain over training from scratch, in points, with a 95% interval."
    yield table(rows, f"{caption} {CAP_NOTE}", "Setting")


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
    plot = figures.plot(views, "Training images", "Test accuracy (%)")
    caption = "Test accuracy against the size of the training set, with 95% intervals."
    return figure(plot, caption) if views else []


def leakage(runs: pd.DataFrame) -> Iterator[Block]:
    """Each arm and both baselines, under random and grouped splits of the same proportions."""
    rows, views = [], {}
    for view, own in groups(_across(runs, "split"), "view"):
        once = own.drop_duplicates("split_id")
        entries = [(name, once, key) for key, name in BASELINES.items() if key in once]
        entries += [(arm, seeds, "test_accuracy") for arm, seeds in groups(own, "arm")]
        points: dict[str, list[tuple[str, float, float]]] = {"random": [], "grouped": []}
        for name, seeds, metric in entries:
            sides = dict(groups(seeds.dropna(subset=metric), "split"))
            row = {"Setting": view, "Method": name, "Random, %": None, "Grouped, %": None}
            for split, side in sides.items():
                row[f"{split.title()}, %"] = words.accuracy_cell(side, metric)
                points[split].append((name.replace(" (", "\n("), *_with_error(side, metric)))
            if (
                len(sides) == 2
                and (gap := Contrast.of(sides["random"], sides["grouped"], metric)).n
            ):
                row["Random − grouped"] = words.with_interval(gap.test())
            if metric == "test_accuracy":
                first = seeds.iloc[0]
                row["Backbone"] = f"{words.parameters(first['parameters'])}, {first['pretraining']}"
            rows.append(row)
        views[view] = [
            _bars(f"{split} split", found, figures.PALETTE[index])
            for index, (split, found) in enumerate(points.items())
            if found
        ]
    plot = figures.plot(views, "Method", "Test accuracy (%)", yaxis_range=[0, 100])
    yield from figure(plot, "Test accuracy with 95% intervals. Two methods never see a pixel.")
    yield table(rows, "The same, with each method's gap in points.", "Setting")


def _bars(name: str, points: list[tuple[str, float, float]], colour: str) -> figures.Trace:
    labels, means, errors = zip(*points, strict=True)
    trace = figures.line(name, [figures.label(text) for text in labels], means, {}, errors)
    del trace["mode"], trace["line"]
    return trace | {"type": "bar", "marker": {"color": colour}}
