"""A line chart of percentages as SVG, for a page that must stand alone and fit a phone."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle

import numpy as np

from vitlib.analysis.pooled import Estimate
from vitlib.report.blocks import Block, note

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 340, 10, 180


def line_chart(
    lines: Mapping[str, Sequence[tuple[float, Estimate]]], x_title: str, y_title: str, caption: str
) -> Block:
    points = np.array([(at, share.low) for line in lines.values() for at, share in line])
    step = float(f"{points[:, 0].max() / 4.5:.1g}")
    x_ticks = np.arange(0, np.ceil(points[:, 0].max() / step) + 1) * step
    y_ticks = np.arange(min(int(10 * points[:, 1].min()), 9), 11) / 10

    def x(value: float) -> str:
        return f"{np.interp(value, x_ticks[[0, -1]], [_LEFT, _RIGHT]):.1f}"

    def y(value: float) -> str:
        return f"{np.interp(value, y_ticks[[0, -1]], [_BOTTOM, _TOP]):.1f}"

    parts = [
        *(f'<path d="M{_LEFT} {y(t)}H{_RIGHT}" stroke="#8884"/>' for t in y_ticks),
        *(f'<text x="30" y="{y(t)}" dy="4">{100 * t:.0f}</text>' for t in y_ticks),
        *(f'<text x="{x(t)}" y="196">{t:,g}</text>' for t in x_ticks),
        f'<text x="193" y="214">{escape(x_title)}</text>',
        f'<text transform="translate(11 95) rotate(-90)">{escape(y_title)}</text>',
    ]
    legend = []
    for (name, line), colour in zip(lines.items(), cycle(_COLOURS)):
        path = "L".join(f"{x(at)} {y(share.value)}" for at, share in line)
        bars = "".join(f"M{x(at)} {y(share.low)}V{y(share.high)}" for at, share in line)
        dots = "".join(
            f'<circle cx="{x(at)}" cy="{y(share.value)}" r="2.5"/>' for at, share in line
        )
        parts.append(
            f'<g class="vl-line" fill="{colour}" stroke="{colour}"><path d="{bars}" opacity="0.5"/>'
            f'<path d="M{path}" fill="none" stroke-width="1.5"/>{dots}</g>'
        )
        legend.append(f'<span style="color:{colour}">●</span> {escape(name)}')
    return Block(
        f'<svg viewBox="0 0 360 220" role="img" aria-label="{escape(caption)}" font-size="11" '
        'fill="currentColor" text-anchor="middle" style="width:100%;max-width:30rem">'
        f'{"".join(parts)}</svg><p class="vl-note">{"<br>".join(legend)}</p>'
        + note(caption, "caption").html
    )
