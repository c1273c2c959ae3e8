"""Line charts in one plotly style, in Okabe and Ito's colour-blind-safe palette."""

import json
import re
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from vitlib.files import book_page
from vitlib.report.blocks import STATIC, Block, note
from vitlib.report.tables import arm_of, groups

Trace = dict[str, Any]
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00", "#888888")
_FIXED = {"": 0, "ViT": 0, "Mha2d": 0, "Attention": 0, "CNN": 1, "Conv2d": 1, "Convolution": 1}
_FIXED |= {"Guessing": 6}
# One for each of the seven counts of backgrounds.
_DASHES = ("solid", "dash", "dot", "dashdot", "20px,4px", "10px,3px,2px,3px,2px,3px", "2px,9px")
CURVES = {
    "val_accuracy": "Validation accuracy (%)",
    "val_loss": "Validation loss",
    "train_loss": "Training loss",
    "test_accuracy": "Test accuracy (%)",
}
# No zoom: a chart then never traps a swipe, and never keeps a range that its data has left.
_AXIS = {"gridcolor": "#8883", "linecolor": "#888", "zeroline": False, "automargin": True}
_AXIS |= {"fixedrange": True, "zerolinecolor": "#888"}
_FONT = {"family": "system-ui, sans-serif", "size": 13}
_LAYOUT = {
    "font": _FONT,
    "paper_bgcolor": "rgba(0,0,0,0)",
    "plot_bgcolor": "rgba(0,0,0,0)",
    "margin": {"l": 50, "r": 10, "t": 10, "b": 45},
    "dragmode": False,
    "height": 320,
}


def styles(names: Sequence[str]) -> dict[str, dict[str, str]]:
    """A line for each name. Attention is blue and convolution red, each in many dashes."""
    fixed = {name: _FIXED.get(re.split(r"\W", name)[0]) for name in names}
    free = [2, 3, 5, 4, 6, *(i for i in (0, 1) if i not in fixed.values())] * len(names)
    used: list[int] = []
    lines = {}
    for name, index in fixed.items():
        index = free.pop(0) if index is None else index
        lines[name] = {"color": PALETTE[index], "dash": _DASHES[used.count(index) % len(_DASHES)]}
        used.append(index)
    return lines


def line(name: str, x: Any, y: Any, style: Mapping[str, str], **rest: Any) -> Trace:
    """Each of ``y`` is a number, or a mean and the ends of its interval."""
    mean, low, high = np.array([np.resize(each, 3) for each in y], float).T
    mode = "lines+markers" if len(mean) < 16 else "lines"
    trace: Trace = {"type": "scatter", "mode": mode, "legendgroup": name}
    trace |= {"name": _label(name), "line": dict(style)}
    trace |= {"x": [float(each) for each in x], "y": mean.round(4).tolist()}
    if (low < high).any():
        above, below = (np.round(side, 4).tolist() for side in (high - mean, mean - low))
        rest["error_y"] = {"array": above, "arrayminus": below, "thickness": 1.2}
    return trace | rest


def _curve(name: str, runs: pd.DataFrame, curve: str, style: Mapping[str, str]) -> list[Trace]:
    """A seed that stopped early stays in the mean at its last value, or the mean would jump."""
    scale = 100 if curve.endswith("accuracy") else 1
    table = scale * pd.DataFrame(dict(enumerate(x[curve])) for x in runs["curves"]).ffill(axis=1)
    epochs = list(range(1, table.shape[1] + 1))
    mean, error = table.mean().to_numpy(), table.sem().fillna(0).to_numpy()
    band = {"fill": "toself", "fillcolor": style["color"], "opacity": 0.18, "hoverinfo": "skip"}
    outline = np.r_[mean + error, (mean - error)[::-1]]
    return [
        line(name, epochs + epochs[::-1], outline, style, mode="none", showlegend=False, **band),
        line(name, epochs, mean, style),
    ]


def curves(runs: pd.DataFrame, curve: str = "val_accuracy") -> Block:
    runs = runs[runs["recipe"] != "probe"]  # whose curves follow its penalties, and no epochs
    settings = groups(runs.loc[[curve in each for each in runs["curves"]]], "setting")
    views = {
        setting: {arm_of(seeds): seeds for _, seeds in groups(own, "condition")}
        for setting, own in settings
    }
    return named_curves(views, curve, f"{CURVES[curve]} by epoch.")


def named_curves(
    views: Mapping[str, Mapping[str, pd.DataFrame]], curve: str, caption: str
) -> Block:
    """In each view, a line for the runs under each name."""
    traces: dict[str, list[Trace]] = {}
    for view, arms in views.items():
        for name, style in styles([name for name in arms if len(arms[name])]).items():
            traces.setdefault(view, []).extend(_curve(name, arms[name], curve, style))
    caption += (
        " Each line is a mean over seeds, with its standard error. A seed that stopped early "
        "counts with its last value."
    )
    return chart(traces, "Epoch", CURVES[curve], caption, {"tickformat": ",d"})


def chart(
    views: Mapping[str, Sequence[Trace]], x: str, y: str, caption: str, xaxis: Mapping[str, Any]
) -> Block:
    """One figure. Several views get a menu, which works without a kernel."""
    if not views:
        return Block("")
    layout = _LAYOUT | {
        "xaxis": {**_AXIS, "title": {"text": _label(x), "font": _FONT}, **xaxis},
        "yaxis": {**_AXIS, "title": {"text": _label(y), "font": _FONT}, "zeroline": True},
    }
    if any("error_y" in trace for traces in views.values() for trace in traces):
        layout |= {"scattermode": "group", "scattergap": 0.7}  # so that bars do not overlap
    if book_page() is None:
        return Block(note(caption, "caption").html, _for_jupyter(views, layout))
    options = "".join(f"<option>{escape(view)}</option>" for view in views)
    menu = f'<select aria-label="Setting">{options}</select>'
    title = menu if len(views) > 1 else f'<p class="vl-view">{escape(next(iter(views)))}</p>'
    data = json.dumps([list(views.values()), layout], separators=(",", ":")).replace("<", r"\u003c")
    script = f"({(STATIC / 'chart.js').read_text('utf-8')})(document.currentScript, ...{data})"
    return Block(
        f'<figure class="vl-figure">{title}<div class="vl-plot"></div><p class="vl-legend"></p>'
        f"<script>{script}</script><figcaption>{escape(caption)}</figcaption></figure>"
    )


def _for_jupyter(views: Mapping[str, Sequence[Trace]], layout: dict[str, Any]) -> dict[str, Any]:
    owners = [index for index, traces in enumerate(views.values()) for _ in traces]
    traces = [trace for each in views.values() for trace in each]
    buttons = [
        {"label": _label(x), "method": "restyle", "args": [{"visible": [o == i for o in owners]}]}
        for i, x in enumerate(views)
    ]
    menu = {"buttons": buttons, "x": 0, "xanchor": "left", "y": 1.03, "yanchor": "bottom"}
    return {
        "data": [trace | {"visible": o == 0} for trace, o in zip(traces, owners, strict=True)],
        "layout": layout | {"updatemenus": [menu], "height": 400, "paper_bgcolor": "white"},
        "config": {"displayModeBar": False},
    }


def _label(text: str) -> str:
    """plotly reads some HTML in labels."""
    return escape(text, quote=False).replace("\n", "<br>")
