"""What the chapters have handed to the book's other pages."""

import json
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from vitlib.errors import VitlibError, check_choice
from vitlib.files import book_page, write_text
from vitlib.progress import duration
from vitlib.report import outcomes, plans, words
from vitlib.report.blocks import Block, show, stylesheet, table
from vitlib.report.export import to_csv
from vitlib.report.outcomes import Outcome
from vitlib.report.stores import evidence, sources
from vitlib.report.tables import groups


def handed(folder: Path) -> dict[str, Any]:
    """What each chapter left, in the book's order."""
    paths = sorted(folder.glob("*.json"))
    return {path.stem.partition("-")[2]: json.loads(path.read_bytes()) for path in paths}


class Paper:
    """Only for a page of the book, whose build runs the chapters first, in their order."""

    def __init__(self) -> None:
        if (page := book_page()) is None:
            raise VitlibError("The chapters hand their results over in `jupyter-book build book/`.")
        self._folder = page.parent
        parts = handed(self._folder)
        self.claims = [Outcome(**each) for part in parts.values() for each in part["claims"]]
        self._plans = [plans.Plan(**each) for part in parts.values() for each in part["plans"]]
        self._findings = {name: part["findings"] for name, part in parts.items()}
        keys = pd.Series([each.key for each in self.claims])
        if keys.duplicated().any():
            raise VitlibError(f"Two chapters have a claim {keys[keys.duplicated()].iloc[0]!r}.")
        show([stylesheet()])

    def tally(self, source: str) -> str:
        own = [each for each in self.claims if each.source == source]
        return f"{len(own)} claims, {outcomes.tally(own)}"

    def say(self, text: str, **basis: tuple[str, str]) -> None:
        """As a chapter's `say`, with claims named by their keys."""
        known = {each.key: each for each in self.claims}
        for key, _ in basis.values():
            check_choice("claim", key, known)
        show([outcomes.sentence(text, {x: (known[key], word) for x, (key, word) in basis.items()})])

    def findings(self, *first: str) -> None:
        """Every chapter's findings; those of the chapters named come first."""
        for name in first:
            check_choice("chapter", name, self._findings)
        found = [
            (x, each)
            for x in dict.fromkeys([*first, *self._findings])
            for each in self._findings[x]
        ]
        for number, (name, each) in enumerate(found, 1):
            title = f'<a href="chapters/{escape(name)}.html">{escape(each["title"])}</a>'
            show([Block(f'<h3 class="vl-finding">{number}. {title}</h3>{each["html"]}')])

    def verdicts(self) -> None:
        """Also leaves ``claims.csv`` for the build to publish."""
        order = list(dict.fromkeys(each.source for each in self.claims))
        claims = sorted(self.claims, key=lambda each: order.index(each.source))
        data = pd.DataFrame(map(outcomes.as_data, claims))
        write_text(self._folder / "claims.csv", to_csv(data), "utf-8-sig")
        show([outcomes.verdict_table(claims, "claims", elsewhere=True)])

    def not_run(self) -> None:
        show([plans.plan_table(self._plans, "not-run")])

    def inventory(self) -> None:
        runs = evidence(next(iter(sources().values()))).sort_values("experiment")
        rows = []
        for (name, hardware), own in groups(runs, "experiment", "hardware"):
            seconds = (own["train_seconds"] - own["feature_seconds"]).sum()
            took = words.Cell(duration(seconds), None, hours=seconds / 3600)
            rows.append(
                {"Notebook": name, "Runs": len(own), "Hardware": hardware, "Training": took}
            )
        caption = "Times leave out the cached layers of backbones, which many runs share."
        show([table(rows, caption, name="published-runs")])
