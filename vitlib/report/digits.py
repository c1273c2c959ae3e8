"""Views of the study of digits on backgrounds."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from PIL import Image

from vitlib.analysis.contrasts import Where, contrasts, select
from vitlib.report import figures, words
from vitlib.report.blocks import Block, figure, note, pictures, table
from vitlib.report.chapter import finished, how_to_run
from vitlib.report.tables import (
    CAP_NOTE,
    arm_of,
    by_setting,
    cap_mark,
    failures,
    groups,
    seeds_cell,
    test_tables,
)
from vitlib.runs.labels import LENET, arm_label
from vitlib.runs.store import read_predictions

TESTS = {"test_accuracy": "unseen", "seen_accuracy": "same", "swapped_accuracy": "swapped"}
BASELINE = (
    "dataset == 'mnist' and pooling == True and first_width == 6 and pos_encoding == False "
    "and layer_norm == False and residual == False"
)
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
        f"another digit's: mean ± SD. {CAP_NOTE}"
    )
    yield table(rows, caption, "Setting")
    yield failures(runs)


def against(runs: pd.DataFrame, column: str) -> list[Block]:
    """Accuracy in and out of distribution against backgrounds, heads or depth; fullest first."""
    neutral = {"pooling": True} if column == "depth" else {}
    names = [arm_label(row | {column: LENET[column]} | neutral) for row in runs.to_dict("records")]
    views, settings = {}, groups(runs.assign(name=names), "setting")
    for setting, own in sorted(settings, key=lambda group: -group[1][column].nunique()):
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
    if not views:
        return []
    axes = {"xaxis": figures.doubling_axis(runs[column]), "yaxis_range": [0, 103]}
    caption = "Accuracy on new digits: mean and SD over seeds. Chance is 10%."
    return figure(figures.plot(views, _AXES[column], "Accuracy (%)", **axes), caption)


def missing_depths(runs: pd.DataFrame) -> Iterator[Block]:
    if absent := ",".join(str(d) for d in (1, 2, 4, 8) if d not in set(runs["depth"])):
        command = "papermill notebooks/exp6_architecture.ipynb -p profile laptop -p depths "
        yield note(f"Not run: depth {absent}. To run it:", "note", command + absent)
        how, command = how_to_run("exp6_architecture.ipynb", runs)
        yield note(f"This chapter's full protocol includes it. {how}:", "note", command)


def tests(
    runs: pd.DataFrame, pairs: Sequence[tuple[Where, Where]], metric: str = "test_accuracy"
) -> Iterator[Block]:
    named = [
        (f"{arm_of(c.a)} − {arm_of(c.b)}, n = {int(c.a['backgrounds'].iloc[0])}", c)
        for a, b in pairs
        for c in contrasts(runs, a, b, metric)
    ]
    unit = "seconds of training" if metric == "train_seconds" else "points on unseen backgrounds"
    caption = f"Paired t-tests. Differences are in {unit}, with 95% interval."
    yield from test_tables(by_setting(named), caption)


def attention_maps(runs: pd.DataFrame) -> Iterator[Block]:
    """For the fewest and the most backgrounds of the setting that has the most maps."""
    mapped = select(runs, {"family": "Mha2d", "seed": 0})
    for setting, own in sorted(groups(mapped, "setting"), key=lambda group: -len(group[1])):
        items: list[tuple[Image.Image, str]] = []
        for run in own.sort_values("backgrounds").iloc[sorted({0, len(own) - 1})].itertuples():
            arrays = read_predictions(run.folder)
            scenes = [Image.fromarray(picture) for picture in arrays["attention_pictures"][:2]]
            items = items or [(scene, "input") for scene in scenes]
            for weights in arrays["attention"][:2].astype(np.float32):
                peak = (
                    f"n = {int(run.backgrounds)}, peak {weights.max() / weights.mean():.0f}× even"
                )
                items.append((Image.fromarray(np.uint8(255 * weights / weights.max())), peak))
        yield pictures(
            items,
            "The attention that each position receives in the first layer, averaged over queries; "
            f"white is each map's peak. The inputs are stand-in pictures. Seed 0 of {setting}.",
        )
        return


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
