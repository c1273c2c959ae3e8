"""A chapter runs again when its output may differ, and only then."""

import json
import os
import shutil
import sys

import nbformat
import pytest
import vitlib_stage
import yaml
from jupyter_cache import get_cache

from helpers import BIN, ROOT, fake_record, run

CODE = """
import sys
from pathlib import Path
from vitlib import load_runs, views
sys.path.append("../../notebooks/own")
import mine
with open("../../executions", "a") as log:
    log.write("x")
views.hand(runs=len(load_runs()), read=Path("../../sheet.csv").read_text(), imported=mine.VALUE)
"""


def write_chapter(root, code, prose="# Mine"):
    cells = [nbformat.v4.new_markdown_cell(prose), nbformat.v4.new_code_cell(code)]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    (root / "notebooks").mkdir(exist_ok=True)
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata=kernel), root / "notebooks/mine.ipynb"
    )


@pytest.mark.slow
def test_prose_runs_nothing_and_a_new_run_reaches_the_paper(tmp_path):
    for name in ("_ext", "_static"):
        shutil.copytree(ROOT / "book" / name, tmp_path / "book" / name)
    (tmp_path / "notebooks/own").mkdir(parents=True)
    parts = [{"caption": "All", "chapters": [{"file": "chapters/mine"}]}]
    paper = "# Front\n\nRuns: {{ value('runs') }}, {{ value('read') }}, {{ value('imported') }}."
    for name, text in {
        "_config.yml": (ROOT / "_config.yml").read_text("utf-8"),
        "_toc.yml": yaml.dump({"format": "jb-book", "root": "index", "parts": parts}),
        "book/_toc.yml": "format: jb-book\nroot: index",
        "book/index.md": paper,
        "book/references.bib": "",
        "notebooks/own/mine.py": "VALUE = 7",
        "sheet.csv": "first",
    }.items():
        (tmp_path / name).write_text(text, "utf-8")
    write_chapter(tmp_path, CODE)

    def build(page="index"):
        result = run(BIN / "jupyter-book", "build", "book/", "-W", "-q")
        assert result.returncode == 0, result.stdout[-5000:]
        html = (tmp_path / f"_build/html/{page}.html").read_text("utf-8")
        return html, len((tmp_path / "executions").read_text())

    assert "Runs: 0, first, 7." in build()[0]
    assert list(tmp_path.rglob("global.db")) == [tmp_path / "_build/.jupyter_cache/global.db"]
    assert get_cache(tmp_path / "_build/.jupyter_cache").get_cache_limit() == 2
    (tmp_path / "book/index.md").write_text(paper.replace("Runs", "Stored"))
    write_chapter(tmp_path, CODE, "# Mine\n\nA new sentence.")
    html, executions = build()
    assert "Stored: 0, first, 7." in html and executions == 1
    assert "A new sentence." in (tmp_path / "_build/html/chapters/mine.html").read_text("utf-8")
    fake_record(tmp_path / "runs", 0, 0.5)
    html, executions = build()
    assert "Stored: 1, first, 7." in html and executions == 2


READER = "import os, mine; open('sheet.csv').read(); list(os.walk('runs')); open('log', 'w')"


@pytest.mark.parametrize(
    "changed, stale",
    [
        ("sheet.csv", True),
        ("own/mine.py", True),
        ("runs/deep/record.json", True),
        ("runs/new/record.json", True),
        ("library/views.py", True),
        ("notebooks/weights.safetensors", True),
        ("notebooks/mine.ipynb", True),
        ("book/index.md", False),
        ("log", False),
        ("library/__pycache__/kernel.nbi", False),
    ],
)
def test_what_makes_a_chapter_stale(tmp_path, monkeypatch, changed, stale):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def first_cell():
        vitlib_stage.stage(tmp_path / "book", tmp_path / "_build/handed", ["chapters/mine"])
        cells = json.loads((tmp_path / "book/chapters/mine.ipynb").read_bytes())["cells"]
        return "".join(cells[0]["source"])

    monkeypatch.setattr("vitlib.__file__", str(tmp_path / "library/__init__.py"))
    for name in ("sheet.csv", "own/mine.py", "runs/deep/record.json", "library/views.py"):
        write(name, "1")
    write_chapter(tmp_path, READER)
    before = first_cell()
    script = f"{before}\n{READER}; open(os.environ['VITLIB_BOOK_PAGE'], 'w')"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "own")}
    assert run(sys.executable, "-BPc", script, env=environment).returncode == 0
    write_chapter(tmp_path, "pass") if changed.endswith(".ipynb") else write(changed, "22")
    assert (first_cell() != before) == stale
    assert (tmp_path / "_build/handed/000-mine.json").exists() != stale
