"""Pieces of a page. Every text that enters one is escaped."""

import base64
import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from PIL import Image

from vitlib.report.export import to_csv, to_latex

STATIC = Path(__file__).parent / "static"


@dataclass(frozen=True)
class Link:
    text: str
    target: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Badge:
    """A word that is coloured by what it says."""

    word: str

    def __str__(self) -> str:
        return self.word


@dataclass(frozen=True)
class Block:
    html: str
    plot: go.Figure | None = None

    def __repr__(self) -> str:
        return "[vitlib: shown in the notebook]"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        bundle: dict[str, Any] = {"text/html": self.html}
        if self.plot is not None:  # for Jupyter; the book loads plotly.js and takes the HTML
            bundle["application/vnd.plotly.v1+json"] = json.loads(self.plot.to_json())
        return bundle


def show(blocks: Iterable[Block]) -> None:
    from IPython.display import display

    for block in blocks:
        display(block)


def stylesheet() -> Block:
    return Block(f"<style>{(STATIC / 'vitlib.css').read_text('utf-8')}</style>")


def note(text: str, kind: str = "note", command: str = "", title: str = "") -> Block:
    """``kind`` is note, banner, source, caption or lead."""
    code = f" <code>{escape(command)}</code>" if command else ""
    bold = f"<strong>{escape(title)}</strong> " if title else ""
    return Block(f'<p class="vl-{kind}">{bold}{escape(text)}{code}</p>')


def _data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _cell(value: object) -> str:
    if isinstance(value, Link):
        return f'<a href="{escape(value.target)}">{escape(value.text)}</a>'
    if isinstance(value, Badge):
        word = escape(value.word)
        return f'<span class="vl-badge" data-word="{word}">{word}</span>'
    return escape(str(value))


def table(
    rows: Iterable[Mapping[str, object]],
    caption: str,
    group: str = "",
    folded: bool = False,
    below: str = "",
) -> Block:
    """The column ``group`` becomes headings, and ``below`` small print under each row."""
    frame = pd.DataFrame(list(rows), dtype=object)
    if frame.empty:
        return Block("")
    frame = frame.where(frame.notna(), "–")
    columns = [column for column in frame.columns if column not in (group, below)]
    prose = {column for column in columns if frame[column].map(lambda x: len(str(x))).max() > 20}
    opening = {
        column: "<td"
        + (' class="vl-prose"' if column in prose else "")
        + (f' data-label="{escape(column)}">' if below else ">")  # for narrow screens
        for column in columns
    }
    lines, heading = [], None
    for row in frame.to_dict("records"):
        if group and row[group] != heading:
            heading = row[group]
            lines.append(f'<tr class="vl-group"><th colspan="{len(columns)}">{_cell(heading)}</th>')
        lines.append("<tr>" + "".join(f"{opening[c]}{_cell(row[c])}</td>" for c in columns))
        if below and row[below]:
            lines.append(
                f'<tr class="vl-below"><td colspan="{len(columns)}">{_cell(row[below])}</td>'
            )
    exports = (
        ("CSV", "csv", to_csv(frame), "utf-8-sig"),
        ("LaTeX", "tex", to_latex(frame), "utf-8"),
    )
    links = " ".join(
        f'<a download="table.{suffix}" '
        f'href="{_data_uri(text.encode(encoding, "backslashreplace"), "text/plain")}">{name}</a>'
        for name, suffix, text, encoding in exports
    )
    head = "".join(f"<th>{_cell(column)}</th>" for column in columns)
    body = "".join(f"{line}</tr>" for line in lines)
    html = (
        f'<div class="vl-scroll"><table class="vl-table"><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )
    if folded:
        summary = f"<summary>{escape(caption)}</summary>"
        return Block(f'<details>{summary}{html}<p class="vl-caption">{links}</p></details>')
    return Block(f'{html}<p class="vl-caption">{escape(caption)} {links}</p>')


def figure(plot: go.Figure, caption: str) -> list[Block]:
    config = {"displayModeBar": False, "responsive": True}
    html = plot.to_html(include_plotlyjs=False, full_html=False, config=config)
    menu = " vl-menu" if plot.layout.updatemenus else ""
    framed = f'<div class="vl-scroll"><div class="vl-figure{menu}">{html}</div></div>'
    return [Block(framed, plot), note(caption, "caption")]


def pictures(items: Iterable[tuple[Image.Image, str]], caption: str) -> Block:
    cards = []
    for image, label in items:
        small, file = image.copy(), io.BytesIO()
        small.thumbnail((320, 160))
        kind = "png" if small.width <= 96 else "jpeg"
        small.save(file, kind)
        source, text = _data_uri(file.getvalue(), f"image/{kind}"), escape(label)
        cards.append(f'<div><img src="{source}" alt="{text}"><span>{text}</span></div>')
    return Block(f'<div class="vl-pictures">{"".join(cards)}</div>{note(caption, "caption").html}')
