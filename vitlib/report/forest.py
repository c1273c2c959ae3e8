"""Estimates with their intervals on one axis. Plain markup: labels wrap, and no script runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from vitlib.report import words
from vitlib.report.blocks import Block


@dataclass(frozen=True)
class Estimate:
    label: str
    ends: Sequence[float]  # the mean, then the interval if there is one
    colour: str
    quoted: float | None = None
    detail: str = ""
    group: str = ""  # a heading


def ticks(low: float, high: float) -> list[float]:
    """At most seven round values that span the range."""
    span = (high - low) or 1
    unit = 10.0 ** math.floor(math.log10(span / 5))
    step = next(unit * times for times in (1, 2, 5, 10) if span / (unit * times) <= 5)
    first, last = math.floor(low / step), math.ceil(high / step)
    return [step * index for index in range(first, max(last, first + 1) + 1)]


def forest(estimates: Sequence[Estimate], axis: str, caption: str, zero: bool = True) -> Block:
    """A dot and a bar for each of ours, and a diamond for each quoted value."""
    if not estimates:
        return Block("")
    values = [x for each in estimates for x in (*each.ends, each.quoted) if x is not None]
    values += [0] * zero
    marks = ticks(min(values), max(values))

    def at(value: float) -> str:
        return f"{4 + 92 * (value - marks[0]) / (marks[-1] - marks[0]):.2f}%"

    strokes = {x: "#888" if zero and not x else "#8883" for x in marks}
    grid = "".join(
        f'<line x1="{at(x)}" x2="{at(x)}" y2="100%" stroke="{strokes[x]}"/>' for x in marks
    )
    rows, heading = [], ""
    for each in estimates:
        if each.group != heading:
            rows.append(f"<b>{escape(heading := each.group)}</b>")
        mean, *ends = each.ends
        ours = f'stroke="{each.colour}" stroke-width="2.5"'
        shapes = (
            f'<line x1="{at(ends[0])}" x2="{at(ends[1])}" y1="50%" y2="50%" {ours}/>'
            if ends
            else ""
        )
        shapes += f'<circle cx="{at(mean)}" cy="50%" r="4.5" fill="{each.colour}"/>'
        numbers = str(words.interval(*each.ends))
        if each.quoted is not None:
            diamond = '<path d="M0 -6L6 0L0 6L-6 0Z" fill="none" stroke="currentColor"/>'
            shapes += f'<svg x="{at(each.quoted)}" y="50%">{diamond}</svg>'
            numbers += f"; quoted {words.number(each.quoted)}"
        small = escape(" · ".join(filter(None, [numbers, each.detail])))
        rows.append(
            f"<span>{escape(each.label)}<small>{small}</small></span>"
            f'<div><svg aria-hidden="true">{grid}{shapes}</svg></div>'
        )
    scale = "".join(f'<text x="{at(x)}" y="13">{f"{x:g}".replace("-", "−")}</text>' for x in marks)
    key = "● ours, with its 95% interval" + " · ◇ quoted" * any(
        e.quoted is not None for e in estimates
    )
    return Block(
        f'<figure class="vl-figure"><div class="vl-forest">{"".join(rows)}<span></span>'
        f'<div class="vl-axis"><svg>{scale}</svg>{escape(axis)}<small>{key}</small></div></div>'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
