"""What a notebook draws with: `from vitlib import views`.

A *value* is a number, a tuple of a mean and its interval's ends, or the result of `interval`.
A row whose value is None is left out.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from vitlib.analysis.stats import PairedTest
from vitlib.analysis.verdicts import Verdict
from vitlib.data.catalog import built_in, is_present
from vitlib.errors import VitlibError, check_choice
from vitlib.files import book_page, write_text
from vitlib.report import figures, words
from vitlib.report.blocks import Block, image_uri, note, pictures, table
from vitlib.report.forest import Dot, forest, forests
from vitlib.report.outcomes import withdrawn
from vitlib.report.tables import accuracy, groups, tests, times
from vitlib.runs.labels import name_copies, setting_label
from vitlib.runs.store import read_predictions

__all__ = ["accuracy", "against", "chart", "curves", "gaps", "hand", "interval", "pictures"]
__all__ += ["samples", "sentence", "table", "tests", "times"]
Records = Iterable[Mapping[str, Any]]


def interval(found: Any, metric: str = "test_accuracy") -> words.Cell | None:
    """In points, with its 95% interval: a verdict's difference, a `gap`, or some runs' accuracy.

    None where nothing was run. Times are in seconds.
    """
    if isinstance(found, pd.DataFrame):
        if found["seed"].duplicated().any():
            raise VitlibError("An interval needs one run for each seed. Select one condition.")
        if not metric.endswith("_accuracy"):
            raise VitlibError(f"Of runs, this gives an accuracy. For {metric}, give it a `gap`.")
        return words.accuracy_cell(found, metric) if len(found) else None
    if isinstance(found, Verdict):
        found, metric = found.test, found.claim.metric
    return words.with_interval(found, words.scale_of(metric)) if found else None


def _checked(rows: Records, *keys: str) -> list[dict[str, Any]]:
    """With each value as a list: the mean, and the interval's ends if it has them."""
    found = []
    for row in rows:
        for key in row:
            check_choice("key", key, ["value", "series", *keys])
        if (value := row["value"]) is None:
            continue
        ends = value.numbers.values() if isinstance(value, words.Cell) else np.ravel(value)
        found.append({"series": "", **row, "value": [float(x) for x in ends if x is not None]})
    return found


def gaps(rows: Records, axis: str, caption: str, zero: bool = True) -> Block:
    """A dot and a bar for each row, which has a ``label`` and a ``value``.

    It may have a ``series`` (its colour), a ``group`` (a heading), a ``panel`` (a column of the
    figure), a ``quoted`` number and a small ``picture``. Rows with a ``view``, such as
    ``{"Data set": "Flowers"}``, get a menu for each of its keys. Without ``zero`` the axis need
    not reach 0.
    """
    found = _checked(rows, "label", "group", "panel", "quoted", "picture", "view")
    lines = figures.styles([row["series"] for row in found])
    menus = list(found[0].get("view", ())) if found else []
    dots: dict[tuple[str, ...], list[Dot]] = {}
    for row in found:
        if set(view := row.pop("view", {})) != set(menus):
            raise VitlibError(f"Every row's view needs the same keys: {menus}, not {[*view]}.")
        row["picture"] = image_uri(row["picture"]) if "picture" in row else ""
        dot = Dot(ends=row.pop("value"), colour=lines[row["series"]]["color"], **row)
        dots.setdefault(tuple(str(view[menu]) for menu in menus), []).append(dot)
    if menus:
        return forests(menus, dots, axis, caption, zero)
    return forest(dots.get((), []), axis, caption, zero)


def chart(rows: Records, x: str, y: str, caption: str, log: bool = False) -> Block:
    """A line for each ``series``, through rows with an ``x`` and a ``value``.

    Where rows differ in their ``view``, a menu chooses one. ``x`` and ``y`` name the axes.
    """
    found = pd.DataFrame({"view": "", **row} for row in _checked(rows, "x", "view"))
    if found.empty:
        return Block("")
    scale = {}
    if log:  # drawn on a linear axis, the only kind on which plotly sets bars side by side
        if min(ticks := sorted(set(found["x"]))) <= 0:
            raise VitlibError(f"On a logarithmic axis, every x must be above 0, not {ticks[0]}.")
        found["x"] = np.log(found["x"])
        texts = [f"{x:,.0f}" if x >= 1000 else f"{x:g}" for x in ticks]
        scale = {"tickvals": np.log(ticks).tolist(), "ticktext": texts}
    lines, views = figures.styles(list(found["series"])), {}
    for view, own in groups(found, "view"):
        views[view] = [
            figures.line(name, points["x"], points["value"], lines[name])
            for name, points in groups(own.sort_values("x", kind="stable"), "series")
        ]
    return figures.chart(views, x, y, caption, scale)


def curves(lines: Mapping[str, pd.DataFrame], caption: str, curve: str = "val_accuracy") -> Block:
    """A learning curve for the runs under each name."""
    check_choice("curve", curve, figures.CURVES)
    return figures.named_curves({"": lines}, curve, caption)


def against(runs: pd.DataFrame, column: str, x: str, varied: Sequence[str] = ()) -> Block:
    """Each arm's accuracy against a column, in each setting less the parts that are ``varied``."""
    records = runs.to_dict("records")
    for row in records:
        row["setting"] = setting_label(row, [*varied, "which_copy"])
    name_copies(records)
    runs = runs.assign(view=[row["setting"] for row in records])
    rows = [
        {"view": view, "series": arm, "x": own[column].mean(), "value": interval(own)}
        for (view, arm), line in groups(runs, "view", "arm")
        for _, own in groups(line, "condition")
        if line["condition"].nunique() > 1
    ]
    caption = f"Test accuracy against {x[0].lower()}{x[1:]}, with 95% intervals."
    return chart(rows, x, "Test accuracy (%)", caption, log=True)


def samples(runs: pd.DataFrame, name: str, gray: bool = False) -> list[Block]:
    """The classes of these runs' test images; and one image of each, if the real data is here."""
    runs = runs[~runs["synthetic"] & (runs["dataset"] == name)]
    blocks = []
    for task, own in groups(runs.sort_values("n_train", ascending=False), "task"):
        own = own[own["condition"] == own["condition"].iloc[0]]
        counts = np.bincount(np.concatenate([read_predictions(x)["label"] for x in own["folder"]]))
        row = dict(zip(own["classes"].iloc[0], counts.tolist(), strict=False))
        caption = f"Test images of each class, over {len(own)} seeds of {own['setting'].iloc[0]}."
        blocks.append(table([row], caption, name="classes"))
        if is_present(name) and len(blocks) == 1:
            data = built_in(name, task)
            first = zip(*np.unique(data.labels, return_index=True), strict=True)
            shown = [
                (data.picture(i).convert("L" if gray else "RGB"), data.classes[c]) for c, i in first
            ]
            blocks.insert(0, pictures(shown, "One image of each class."))
    return blocks


def sentence(text: str, holds: bool = True, **gaps: tuple[PairedTest, int]) -> Block:
    """A sentence made from runs. Unless it ``holds``, a notebook warns and the book fails.

    With ``lead=(gap, 1)``, ``{lead}`` in the text is that gap, and its interval must lie above
    zero. With −1 it must lie below zero, and with 0 it must include zero.
    """
    if gaps:
        text = text.format(**{name: interval(found) for name, (found, _) in gaps.items()})
    if holds and all(found and found.sign == sign for found, sign in gaps.values()):
        return note(text, "lead")
    fault = f"The records no longer bear out “{text[:60]}…”. Rewrite the sentence."
    return withdrawn(VitlibError(fault))


def hand(**things: object) -> None:
    """In the book's build, leave figures, tables and plain values for the paper's pages."""
    if page := book_page():
        path = page.with_suffix(".handed")
        left = json.loads(path.read_bytes()) if path.exists() else {}
        left |= {name: x.html if isinstance(x, Block) else x for name, x in things.items()}
        write_text(path, json.dumps(left, default=np.generic.item))
