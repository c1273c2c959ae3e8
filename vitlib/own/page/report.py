"""report.html: one page that stands alone, for a reader who is no specialist."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup
from PIL import Image

from vitlib.models.weights import Weights
from vitlib.own.check.audit import Audit
from vitlib.own.compared import Compared, apart
from vitlib.own.page import tables
from vitlib.report.blocks import Block, note, pictures, stylesheet, table
from vitlib.report.confusion import confusion_table
from vitlib.report.export import to_latex, to_latex_text
from vitlib.report.stores import caveats
from vitlib.report.views import gaps
from vitlib.report.words import number
from vitlib.runs.modes import MODES

_HERE = Path(__file__).parent
_PAPERS = {  # a pattern of a backbone's name
    r"dinov2": "oquab2023dinov2",
    r"^vit[-_]": "dosovitskiy2021vit",
    r"^resnet-?\d": "he2015resnet",
    r"\.a[123]_in1k$": "wightman2021resnet",
}
_LIBRARIES = {"timm": "wightman2019timm", "transformers": "wolf2020transformers"}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE),
    autoescape=jinja2.select_autoescape(["html.jinja"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    finalize=lambda value: Markup(value.html) if isinstance(value, Block) else value,
)
_FILTERS: dict[str, Any] = {
    "thousands": "{:,}".format,
    "percent": lambda share, digits=0: f"{share:.{digits}%}",
    "points": lambda share, signed=False: number(100 * share, signed),
    "with_range": lambda x, of="": f"{x.value:.1%}{of} (95% interval {x.low:.1%} to {x.high:.1%})",
    "latex": lambda rows: to_latex(pd.DataFrame(rows, dtype=object).fillna("–")),
}
_TEMPLATES.filters |= _FILTERS


def verdict(compared: Compared) -> str:
    text = _TEMPLATES.get_template("verdict.txt.jinja").render(compared=compared, apart=apart)
    return re.sub(r"(?<!\n)\n(?!\n)", " ", text.strip())


def page(compared: Compared, heat_maps: list[Block], folder: Path, given: Mapping[str, Any]) -> str:
    """``given`` holds the options that are no defaults, as the command line names them."""

    def cards(found: Audit, positions: np.ndarray, rows: list[tables.Row], caption: str) -> Block:
        read = found.dataset.pixels(compared.design.folds.image_size)
        images = (Image.fromarray(read([position])[0]) for position in positions)
        return pictures(zip(images, map("{File}\n{Error}".format_map, rows), strict=True), caption)

    helpers = (cards, caveats, command, confusion_table, gaps, note, stylesheet, table)
    html = _TEMPLATES.get_template("report.html.jinja").render(
        {helper.__name__: helper for helper in helpers} | {"tables": tables},
        verdict=verdict(compared),
        compared=compared,
        heat_maps=heat_maps,
        folder=folder,
        given=given,
        methods=_methods(compared),
    )
    return re.sub(r"(?<=\d,) (?=[\d.−]+\]</td>)", "&nbsp;", html.lstrip())  # intervals stay whole


def command(*words: object, **options: object) -> str:
    """A `vitlib` command as this system's shell takes it, from the working folder."""
    words = ("vitlib", *words)
    for name, value in options.items():
        flag = ("--no-" if value is False else "--") + name.replace("_", "-")
        for each in value if isinstance(value, list | tuple) else [value]:
            words += (flag,) if isinstance(each, bool) else (flag, each)
    here = Path.cwd().resolve()
    near = (
        w.relative_to(here) if isinstance(w, Path) and w.is_relative_to(here) else w for w in words
    )
    return " ".join(map(_for_windows if os.name == "nt" else shlex.quote, map(str, near)))


def _for_windows(word: str) -> str:
    """Its shells also act on ^, & and brackets, which `subprocess` leaves unquoted."""
    plain = re.fullmatch(r"[\w\\/.:-]+", word)
    return word if plain else '"' + subprocess.list2cmdline([" " + word])[2:]


def _papers(weights: Weights) -> Iterator[str]:
    name = weights.name.rpartition("/")[2]
    yield from (key for pattern, key in _PAPERS.items() if re.search(pattern, name))
    yield _LIBRARIES[weights.library]


def _methods(compared: Compared) -> dict[str, str]:
    """The paragraph as plain text and as LaTeX, and the BibTeX entries that it cites."""
    marked = _TEMPLATES.get_template("methods.txt.jinja").render(
        compared=compared,
        version=version("vitlib"),
        papers=_papers,
        modes=MODES,
        cite=lambda *keys: f"\0{','.join(keys)}\0",
    )
    pieces = " ".join(marked.split()).split("\0")  # text and citations, in turn
    latex = (f"~\\cite{{{own}}}" if i % 2 else to_latex_text(own) for i, own in enumerate(pieces))
    entries = (_HERE / "references.bib").read_text("utf-8").strip().split("\n\n")
    cited = ",".join(pieces[1::2]).split(",")
    bibtex = "\n\n".join(entry for entry in entries if re.split("[{,]", entry)[1] in cited)
    return {"text": "".join(pieces[::2]), "latex": "".join(latex), "bibtex": bibtex}
