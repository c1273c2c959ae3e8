"""Copy the notebooks into the book, so that only those whose output may differ run again.

Sphinx reads a page again when its file changes, and MyST-NB runs a notebook again when its code
does. So each chapter begins with a hidden cell, which gets a new token when anything else that the
chapter depends on has changed.
"""

import os
import uuid
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import nbformat
import vitlib_reads

import vitlib
from vitlib.data.catalog import SOURCES
from vitlib.files import cache_dir, data_dir, digest, runs_dir, write_text

_DOWNLOAD = """:::{{div}} vl-reproduce
{{download}}`Download this chapter's notebook <../../notebooks/{name}>`
:::"""
_FIRST = """# {token}
__import__("os").environ["VITLIB_BOOK_PAGE"] = {page!r}
__import__("runpy").run_path({script!r})["note_reads"]({log!r}, {ignored!r})"""


def _shared(notebooks: Path) -> str:
    """What may change any chapter, though no Python code of it opens the file."""
    files = [*Path(vitlib.__file__).parent.rglob("*.*"), *Path(__file__).parent.glob("*.py")]
    files += [path for path in notebooks.glob("*.*") if path.is_file() and path.suffix != ".ipynb"]
    files = [path for path in files if "__pycache__" not in path.parts]  # Numba writes there too
    stamps = {str(path): vitlib_reads.stamp(str(path)) for path in files}
    present = [str(source.locate(data_dir())) for source in SOURCES.values()]
    installed = sorted(f"{each.name} {each.version}" for each in distributions())
    return digest([stamps, present, installed, str(runs_dir()), str(data_dir())])


def _as_chapter(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            tags = cell.metadata.setdefault("tags", [])
            if "parameters" in tags:
                cell.source += "\n\ntrain = False  # the book only reports"
                cell.source += "\nstatic = True" if "static:" in cell.source else ""
                cell.metadata["mystnb"] = {"code_prompt_show": "Show parameters"}
            tags += [] if "show-input" in tags else ["hide-input"]
    notebook.cells.append(nbformat.v4.new_markdown_cell(_DOWNLOAD.format(name=path.name)))
    notebook.nbformat_minor = 5  # the new cells have ids
    return notebook


def _token(page: Path, key: str, stamp: Callable[[str], str]) -> str:
    """The last one, if nothing has changed. What a chapter handed over goes with its token."""
    kept = page.with_suffix(".token")
    token = kept.read_text() if kept.exists() else ""
    if not (token.startswith(key) and vitlib_reads.unchanged(page.with_suffix(".read"), stamp)):
        for path in (page, page.with_suffix(".handed"), page.with_suffix(".read")):
            path.unlink(missing_ok=True)
        write_text(kept, token := f"{key} {uuid.uuid4().hex}")
    return token


def stage(book: Path, handed: Path, order: Sequence[str]) -> None:
    """Sphinx refuses pages outside its folder, and symbolic links break on Windows.

    Each chapter hands its results to a file in ``handed``, whose number keeps the book's order.
    """
    notebooks, chapters = book.parent / "notebooks", book / "chapters"
    # Kernels start in each page's folder, so relative defaults must be settled here.
    folders = {"VITLIB_RUNS": runs_dir(), "VITLIB_DATA": data_dir(), "VITLIB_CACHE": cache_dir()}
    os.environ.update({name: str(folder) for name, folder in folders.items()})
    shared, stamp, current = _shared(notebooks), cache(vitlib_reads.stamp), set()
    ignored = [str(folder) for folder in (cache_dir(), chapters, handed.parent)]
    for path in notebooks.glob("*.ipynb"):
        place = [*order, name := f"chapters/{path.stem}"].index(name)
        notebook, page = _as_chapter(path), handed / f"{place:03}-{path.stem}.json"
        code = [(cell.source, cell.metadata) for cell in notebook.cells if cell.cell_type == "code"]
        token = _token(page, digest([shared, code, notebook.metadata]), stamp)
        where = {"page": str(page), "log": str(page.with_suffix(".read")), "ignored": ignored}
        first = _FIRST.format(token=token, script=vitlib_reads.__file__, **where)
        notebook.cells.insert(
            0, nbformat.v4.new_code_cell(first, metadata={"tags": ["remove-cell"]})
        )
        for number, cell in enumerate(notebook.cells):
            cell.id = str(number)
        staged, text = chapters / path.name, nbformat.writes(notebook)
        if not staged.exists() or staged.read_text("utf-8") != text:
            write_text(staged, text)
        current |= {staged.with_suffix(""), page.with_suffix("")}
    for path in (*chapters.glob("*.*"), *handed.glob("*.*")):
        if path.is_file() and path.with_suffix("") not in current:
            path.unlink()
