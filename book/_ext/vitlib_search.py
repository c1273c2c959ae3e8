"""Search what a reader sees: results and their numbers, and no folded code."""

import re
from typing import Any

from bs4 import BeautifulSoup
from docutils import nodes
from myst_nb.sphinx_ import HideCodeCellNode
from sphinx.application import Sphinx
from sphinx.builders.html import StandaloneHTMLBuilder
from sphinx.search.en import SearchEnglish


class WithDecimals(SearchEnglish):
    """87.4 and 3×3 are one word each, in the index and in a query. 7,481 is indexed as 7481."""

    js_splitter_code = (
        r"var splitQuery = (q) => q.match(/\d+(?:[.,×]\d+)+|[\p{L}\p{N}_]+/gu) ?? [];"
    )

    def split(self, input: str) -> list[str]:
        return re.findall(r"\d+(?:[.,×]\d+)+|\w+", re.sub(r"(?<=\d),(?=\d{3}\b)", "", input))


class Builder(StandaloneHTMLBuilder):
    def index_page(self, pagename: str, doctree: nodes.document, title: str) -> None:
        seen = doctree.deepcopy()
        for code in list(seen.findall(HideCodeCellNode)):
            code.parent.remove(code)
        # Sphinx drops the tags of raw HTML, which would join a table's cells into one word.
        for raw in list(seen.findall(nodes.raw)):
            text = BeautifulSoup(raw.astext(), "html.parser").get_text(" ")
            raw.parent.replace(raw, nodes.Text(text))
        super().index_page(pagename, seen, title)


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_search_language(WithDecimals)
    app.add_builder(Builder, override=True)
    return {"parallel_read_safe": True}
