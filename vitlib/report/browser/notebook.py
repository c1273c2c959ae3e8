"""The run browser as a notebook's output: a widget, or plain HTML that needs no kernel."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.display import display
from plotly.offline import get_plotlyjs

from vitlib.files import book_page
from vitlib.report.blocks import Block
from vitlib.report.browser import assets
from vitlib.report.browser.answers import Answers
from vitlib.report.browser.payload import Repeats, chosen, to_json
from vitlib.report.browser.settings import alike


class Widget(anywidget.AnyWidget):
    _esm = assets.script("jupyter")
    _css = assets.styles()
    # Not part of the module: anywidget stops hearing the kernel if that takes seconds to load.
    plotly = traitlets.Unicode().tag(sync=True)

    def __init__(self, stores: dict[str, Path]) -> None:
        super().__init__(plotly=get_plotlyjs())
        self.answers = Answers(stores)
        self.on_msg(self._reply)

    def __repr__(self) -> str:
        return "[vitlib: shown in the notebook]"

    def _reply(self, _widget: object, asked: dict[str, Any], _buffers: object) -> None:
        reply = self.answers.to(asked["questions"]) if asked["questions"] else self.answers.read()
        self.send({"id": asked["id"], "reply": to_json(reply)})


def _foreseen(key: str, conditions: Mapping[str, Repeats]) -> Iterator[str]:
    """About one condition: its runs, and its lead over each later one that is like it."""
    own = conditions[key]
    yield f"runs {key}"
    for name, other in conditions.items():
        if name > key and name[0] == key[0] and alike(own.settings, other.settings):
            shared = own.scores.keys() & other.scores.keys() if own.seeds & other.seeds else ()
            yield from (f"pair {key} {name} {score}" for score in sorted(shared))


def static_page(stores: dict[str, Path]) -> Block:
    """Outside the book, which keeps plotly.js and most answers in files, it carries everything."""
    answers, page = Answers(stores), book_page()
    listed, conditions = answers.read(), answers.conditions
    inline: dict[str, Any] = {}
    for old in page.parent.glob("runs/*.js") if page else ():
        old.unlink()
    for key, own in conditions.items():
        inline |= answers.to(f"level {key} {score}" for score in own.scores)
        found = answers.to(_foreseen(key, conditions))
        if page:
            (folder := page.with_name("runs")).mkdir(exist_ok=True)
            (folder / f"{key}.js").write_text(f"document.currentScript.answers={to_json(found)}")
        else:
            inline |= found
    library = "" if page else f"<script>{get_plotlyjs()}</script>"
    return Block(
        f'<style>{assets.styles()}</style>{library}<div class="vl-static">'
        f'<script type="application/json">{to_json([listed, inline, bool(page)])}</script></div>'
        f"<script>{{{assets.script('page')}}}</script>"
    )


def show_browser(folder: str | Path | None = None, static: bool = False) -> None:
    """Show the run browser in a notebook. ``static`` makes a page that needs no kernel."""
    stores = chosen(folder)
    # A page for readers opens on what is published; a notebook on what its user has just run.
    display(static_page(dict(reversed(stores.items()))) if static else Widget(stores))
