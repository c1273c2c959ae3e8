"""One plotly style, in Okabe and Ito's colour-blind-safe palette."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from vitlib.files import book_page
from vitlib.report.blocks import STATIC, Block, note

Trace = dict[str, Any]
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00", "#888888")
_FIXED = {
    "ViT regular": 0,
    "CNN regular": 1,
    "CNN scratch": 2,
    "ViT scratch": 3,
    "ViT top": 0,
    "CNN top": 1,
    "ViT frozen": 4,
    "CNN frozen": 5,
    "Mha2d": 0,
    "Conv2d": 1,
}
# One for each of the seven counts of backgrounds.
_DASHES = ("solid", "dash", "dot", "dashdot", "20px,4px", "10px,3px,2px,3px,2px,3px", "2px,9px")
CURVES = {
    "val_accuracy": "Validation accuracy (%)",
    "val_loss": "Validation loss",
    "train_loss": "Training loss",
    "test_accuracy": "Accuracy on unseen backgrounds (%)",
}
# No zoom: a chart then never traps a swipe, and never keeps a range that its data has left.
_AXIS = {"gridcolor": "#8883", "linecolor": "#888", "zeroline": False, "automargin": True}
_AXIS |= {"fixedrange": True}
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
    """A line for each arm. The theses' arms keep their colours from figure to figure."""
    fixed = {name: _FIXED.get(re.split(r" \(|, n = ", name)[0]) for name in names}
    free = [i for i in range(len(PALETTE)) if i not in fixed.values()] * len(names)
    used: list[int] = []
    lines = {}
    for name, index in fixed.items():
        index = free.pop(0) if index is None else index
        lines[name] = {"color": PALETTE[index], "dash": _DASHES[used.count(index) % len(_DASHES)]}
        used.append(index)
    return lines


def line(
    name: str, x: Any, y: Any, style: Mapping[str, str], error: Any = None, **rest: Any
) -> Trace:
    trace = {
        "type": "scatter",
        "mode": "lines+markers",
        "name": label(name),
        "x": [float(value) for value in x],
        "y": [round(float(value), 4) for value in y],
        "line": dict(style),
    }
    if error is not None:
        rest["error_y"] = {"array": [round(float(e), 4) for e in error], "thickness": 1.2}
    return trace | {"legendgroup": name} | rest


def curve_traces(
    name: str, runs: pd.DataFrame, curve: str, style: Mapping[str, str]
) -> Iterator[Trace]:
    """The seeds' mean curve within its standard error.

    A seed that stopped early stays in the mean at its last value, or the mean would jump.
    """
    scale = 100 if curve.endswith("accuracy") else 1
    rows = [dict(enumerate(each[curve])) for each in runs["curves"]]  # of unequal length
    table = scale * pd.DataFrame(rows, index=runs["seed"])
    epochs = list(range(1, table.shape[1] + 1))
    mode = "lines+markers" if len(epochs) < 16 else "lines"
    table = table.ffill(axis=1)
    mean, error = table.mean().to_numpy(), table.sem().fillna(0).to_numpy()
    band = {"fill": "toself", "fillcolor": style["color"], "opacity": 0.18, "hoverinfo": "skip"}
    outline = np.r_[mean + error, (mean - error)[::-1]]
    yield line(name, epochs + epochs[::-1], outline, style, mode="none", showlegend=False, **band)
    yield line(name, epochs, mean, style, mode=mode)


def chart(
    views: Mapping[str, Sequence[Trace]],
    x: str,
    y: str,
    caption: str,
    xaxis: Mapping[str, Any] | None = None,
    yaxis: Mapping[str, Any] | None = None,
) -> list[Block]:
    """One figure. Several views get a menu, which works without a kernel."""
    if not views:
        return []
    whole = {"tickformat": ",d"} if x == "Epoch" else {}
    layout = _LAYOUT | {
        "xaxis": {**_AXIS, "title": {"text": x, "font": _FONT}, **whole, **(xaxis or {})},
        "yaxis": {**_AXIS, "title": {"text": y, "font": _FONT}, **(yaxis or {})},
    }
    if book_page() is None:
        return [
            Block("<p>A chart, which Jupyter draws.</p>", _for_jupyter(views, layout)),
            note(caption, "caption"),
        ]
    options = "".join(f"<option>{escape(view)}</option>" for view in views)
    menu = f'<select aria-label="Setting">{options}</select>'
    title = menu if len(views) > 1 else f'<p class="vl-view">{escape(next(iter(views)))}</p>'
    data = json.dumps([list(views.values()), layout], separators=(",", ":")).replace("<", r"\u003c")
    script = f"({(STATIC / 'chart.js').read_text('utf-8')})(document.currentScript, ...{data})"
    html = (
        f'<figure class="vl-figure">{title}<div class="vl-plot"></div><p class="vl-legend"></p>'
        f"<script>{script}</script><figcaption>{escape(caption)}</figcaption></figure>"
    )
    return [Block(html)]


def _for_jupyter(views: Mapping[str, Sequence[Trace]], layout: dict[str, Any]) -> dict[str, Any]:
    owners = [index for index, traces in enumerate(views.values()) for _ in traces]
    traces = [trace for each in views.values() for trace in each]
    buttons = [
        {"label": label(view), "method": "restyle", "args": [{"visible": [o == i for o in owners]}]}
        for i, view in enumerate(views)
    ]
    menu = {"buttons": buttons, "x": 0, "xanchor": "left", "y": 1.03, "yanchor": "bottom"}
    return {
        "data": [trace | {"visible": o == 0} for trace, o in zip(traces, owners, strict=True)],
        "layout": layout | {"updatemenus": [menu], "height": 400, "paper_bgcolor": "white"},
        "config": {"displayModeBar": False},
    }


def doubling_axis(values: Any) -> dict[str, Any]:
    return {"type": "log", "tickvals": sorted({int(value) for value in values})}


def label(text: str) -> str:
    """plotly reads some HTML in labels."""
    return escape(text, quote=False).replace("\n", "<br>")
