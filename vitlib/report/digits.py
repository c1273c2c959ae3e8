"""Views of LeNet on digits over backgrounds."""

from collections.abc import Iterator, Sequence

import pandas as pd

from vitlib.report import figures, words
from vitlib.report.blocks import Block
from vitlib.report.tables import cap_mark, failures, folding, groups, seeds_cell
from vitlib.runs.frame import finished, select
from vitlib.runs.labels import LENET, arm_label

TESTS = {"test_accuracy": "unseen", "seen_accuracy": "same", "swapped_accuracy": "swapped"}
_AXES = {"backgrounds": "Backgrounds per digit", "heads": "Heads", "depth": "Layers"}


def accuracy(runs: pd.DataFrame) -> Iterator[Block]:
    rows = []
    for (setting, arm, count), attempts in groups(runs, "setting", "arm", "backgrounds"):
        row = {"Setting": setting, "Model": arm, "n": int(count), "Seeds": seeds_cell(attempts)}
        if len(done := finished(attempts)):
            row |= {f"{name.title()}, %": words.mean_sd(done[key]) for key, name in TESTS.items()}
            row["Unseen, %"] += cap_mark(done)
            row["Parameters"] = words.parameters(done["parameters"].iloc[0])
        rows.append(row)
    caption = (
        "Accuracy on new digits over unseen backgrounds, over the same n as in training, and over "
        "another digit's: mean ± SD."
    )
    yield from folding(rows, caption, "accuracy")
    yield failures(runs)


def against(runs: pd.DataFrame, column: str) -> list[Block]:
    """Accuracy in and out of distribution against backgrounds, heads or depth.

    The figure opens on the setting with the longest training, and of those on the fullest.
    """

    def rank(group: tuple[str, pd.DataFrame]) -> tuple[int, int]:
        return -group[1]["max_epochs"].max(), -group[1][column].nunique()

    neutral = {"pooling": True} if column == "depth" else {}
    names = [arm_label(row | {column: LENET[column]} | neutral) for row in runs.to_dict("records")]
    views, settings = {}, groups(runs.assign(name=names), "setting")
    for setting, own in sorted(settings, key=rank):
        varied = own[own.groupby("name")[column].transform("nunique") > 1]
        lines, traces = figures.styles(list(varied["name"].unique())), []
        for name, model in groups(varied, "name"):
            for metric, dash in (("test_accuracy", "solid"), ("seen_accuracy", "dot")):
                values = 100 * model.groupby(column)[metric].agg(["mean", "std"]).fillna(0)
                style, text = lines[name] | {"dash": dash}, f"{name}: {TESTS[metric]} backgrounds"
                traces.append(
                    figures.line(text, values.index, values["mean"], style, values["std"])
                )
        if traces:
            views[setting] = traces
    caption = "Accuracy on new digits: mean and SD over seeds. Chance is 10%."
    axes = figures.doubling_axis(runs[column]), {"range": [0, 103]}
    return figures.chart(views, _AXES[column], "Accuracy (%)", caption, *axes)


def components(runs: pd.DataFrame, parts: Sequence[str]) -> Iterator[Block]:
    """Models that differ from the baseline in ``parts`` alone, wherever one of them was varied."""
    fixed = {
        key: value for key, value in LENET.items() if key not in (*parts, "backgrounds", "blend")
    }
    own = select(runs, fixed)
    varied = own.drop(select(own, {part: LENET[part] for part in parts}).index)
    cells = set(zip(varied["setting"], varied["backgrounds"], strict=True))
    own = own.loc[[cell in cells for cell in zip(own["setting"], own["backgrounds"], strict=True)]]
    if len(done := finished(own)):
        yield from against(done, "backgrounds")
    yield from accuracy(own)
