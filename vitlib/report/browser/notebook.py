"""The run browser as a notebook's output: a widget, or plain HTML that needs no kernel."""

from pathlib import Path

import anywidget
import traitlets
from IPython.display import display
from plotly.offline import get_plotlyjs

from vitlib.files import book_page
from vitlib.report.blocks import Block
from vitlib.report.browser import assets
from vitlib.report.browser.payload import chosen, payload


class Widget(anywidget.AnyWidget):
    _esm = assets.script("jupyter")
    _css = assets.styles()
    # Not part of the module: anywidget stops hearing the kernel if that takes seconds to load.
    plotly = traitlets.Unicode().tag(sync=True)
    runs = traitlets.Unicode().tag(sync=True)

    def __init__(self, stores: dict[str, Path]) -> None:
        super().__init__(plotly=get_plotlyjs(), runs=payload(stores))
        self.stores = stores
        self.on_msg(self._read_again)

    def __repr__(self) -> str:
        return "[vitlib: shown in the notebook]"

    def _read_again(self, *_: object) -> None:
        self.runs = payload(self.stores)
        self.send("read")


def static_page(stores: dict[str, Path]) -> Block:
    """The book loads plotly.js once for all its pages; anywhere else the output carries it."""
    library = "" if book_page() else f"<script>{get_plotlyjs()}</script>"
    return Block(
        f"<style>{assets.styles()}</style>{library}"
        f'<div class="vl-static"><script type="application/json">{payload(stores)}</script></div>'
        f"<script>{{{assets.script('page')}}}</script>"
    )


def show_browser(folder: str | None = None, static: bool = False) -> None:
    stores = chosen(folder)
    # A page for readers opens on what is published; a notebook on what its user has just run.
    display(static_page(dict(reversed(stores.items()))) if static else Widget(stores))
