"""The front page's figure: every duel of attention and convolution, on one axis."""

import pandas as pd

from vitlib.analysis.claims import duels
from vitlib.analysis.verdicts import judge
from vitlib.report import figures
from vitlib.report.blocks import Block, figure
from vitlib.report.chapter import caveats

_COLOURS = {"supported": "#0072B2", "contradicted": "#D55E00", "inconclusive": "#777777"}
_SMALL = "font-size:10px;color:#555"


def headline(runs: pd.DataFrame) -> list[Block]:
    points = []
    for claim in duels():
        verdict = judge(claim, runs)
        if (test := verdict.test) and verdict.contrast:
            sign = 1 if claim.a["family"] in ("ViT", "Mha2d") else -1
            reach = 0 if test.ci_high is None else test.ci_high - test.mean_diff
            sides = [side.iloc[0] for side in (verdict.contrast.a, verdict.contrast.b)][::sign]
            models = " less ".join(side["model"].rpartition("/")[2] for side in sides)
            detail = figures.label(f"{models}, {sides[0]['image_size']} px")
            name = f"{figures.label(claim.text)}<br><span style='{_SMALL}'>{detail}</span>"
            points.append((verdict.word, name, 100 * sign * test.mean_diff, 100 * reach))
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": word,
            "y": [point[1] for point in own],
            "x": [point[2] for point in own],
            "error_x": {"array": [point[3] for point in own], "thickness": 1.5},
            "marker": {"color": colour, "size": 9, "symbol": symbol},
        }
        for (word, colour), symbol in zip(
            _COLOURS.items(), ("circle", "x", "circle-open"), strict=True
        )
        if (own := [point for point in points if point[0] == word])
    ]
    if not traces:
        return []
    plot = figures.plot({"": traces}, "Attention less convolution (points)", "")
    order = [point[1] for point in reversed(points)]
    axis = {"categoryarray": order, "visible": False, "range": [-0.3, len(order) - 0.1]}
    plot.update_layout(height=130 + 62 * len(points), yaxis=axis, margin={"l": 8, "r": 8})
    for name in order:  # above each interval, so that a narrow screen keeps room for it
        place = {"xref": "paper", "x": 0, "xanchor": "left", "yanchor": "bottom", "yshift": 7}
        style = {"showarrow": False, "align": "left", "bgcolor": "white", "font_size": 11}
        plot.add_annotation(text=name, y=name, **place, **style)
    plot.update_xaxes(zeroline=True, zerolinecolor="#222", zerolinewidth=1, rangemode="tozero")
    caption = "Differences in test accuracy, with 95% intervals. Right of zero, attention leads."
    return [*figure(plot, caption), *caveats(runs)]
