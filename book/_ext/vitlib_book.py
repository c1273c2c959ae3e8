"""Make the notebooks chapters, and run them before the pages that collect their results."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from jupyter_cache import get_cache
from sphinx.application import Sphinx
from sphinxcontrib.bibtex.plugin import register_plugin
from sphinxcontrib.bibtex.style.referencing import BracketStyle
from sphinxcontrib.bibtex.style.referencing.author_year import AuthorYearReferenceStyle
from vitlib_paper import claims_csv, filled
from vitlib_stage import stage

from vitlib.files import write_text


@dataclass
class Citations(AuthorYearReferenceStyle):
    """Square brackets are for intervals, so citations take round ones."""

    bracket_textual: BracketStyle = field(default_factory=lambda: BracketStyle("(", ")"))
    bracket_parenthetical: BracketStyle = field(default_factory=lambda: BracketStyle("(", ")"))


def _handed(app: Sphinx) -> Path:
    return Path(app.doctreedir).parent / "handed"


def stage_chapters(app: Sphinx, config: Any) -> None:
    path = Path(app.srcdir).parent / "_toc.yml"
    config.external_toc_path, contents = str(path), yaml.safe_load(path.read_text("utf-8"))
    order = [entry["file"] for part in contents["parts"] for entry in part["chapters"]]
    stage(Path(app.srcdir), _handed(app), order)
    config.nb_execution_cache_path = str(Path(app.outdir).parent / ".jupyter_cache")
    get_cache(config.nb_execution_cache_path).change_cache_limit(2 * len(order))


def collecting_pages(app: Sphinx, env: Any, *_: object) -> list[str]:
    """They go stale when a chapter's results change, which Sphinx cannot see."""
    return [page for page in env.found_docs if not page.startswith("chapters/")]


def chapters_first(app: Sphinx, env: Any, pages: list[str]) -> None:
    pages.sort(key=lambda page: not page.startswith("chapters/"))


def fill_page(app: Sphinx, page: str, source: list[str]) -> None:
    if not page.startswith("chapters/"):
        source[0] = filled(source[0], _handed(app))


def publish_claims(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        write_text(Path(app.outdir) / "claims.csv", claims_csv(_handed(app)), "utf-8-sig")


def setup(app: Sphinx) -> dict[str, Any]:
    register_plugin("sphinxcontrib.bibtex.style.referencing", "author_year", Citations, force=True)
    app.connect("config-inited", stage_chapters, priority=1)
    app.connect("env-get-outdated", collecting_pages)
    app.connect("env-before-read-docs", chapters_first)
    app.connect("source-read", fill_page)
    app.connect("build-finished", publish_claims)
    return {"parallel_read_safe": False}
