"""Make the notebooks chapters, and keep pages as fresh as the runs."""

import os
from pathlib import Path
from typing import Any

import nbformat
from sphinx.application import Sphinx

from vitlib.files import cache_dir, data_dir, runs_dir


def stage(app: Sphinx, config: Any) -> None:
    """Sphinx refuses pages outside its folder, and symbolic links break on Windows."""
    root, chapters = Path(app.srcdir).parent, Path(app.srcdir) / "chapters"
    chapters.mkdir(exist_ok=True)
    for path in (root / "notebooks").glob("*.ipynb"):
        notebook = nbformat.read(path, as_version=4)
        for cell in notebook.cells:
            if cell.cell_type == "code":
                tags = cell.metadata.setdefault("tags", [])
                if "parameters" in tags:
                    cell.source += "\n\ntrain = False  # the book only reports"
                    cell.source += "\nstatic = True" if "static:" in cell.source else ""
                    cell.metadata["mystnb"] = {"code_prompt_show": "Show parameters"}
                tags.append("hide-input")
        nbformat.write(notebook, chapters / path.name)
    config.external_toc_path = str(root / "_toc.yml")
    # Kernels start in each page's folder, so relative defaults must be settled here.
    folders = {"VITLIB_RUNS": runs_dir(), "VITLIB_DATA": data_dir(), "VITLIB_CACHE": cache_dir()}
    os.environ.update({name: str(folder) for name, folder in folders.items()})


def every_page(app: Sphinx, env: Any, *_: object) -> list[str]:
    """A page goes stale when runs change, which Sphinx cannot see."""
    return list(env.found_docs)


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("config-inited", stage, priority=1)
    app.connect("env-get-outdated", every_page)
    return {"parallel_read_safe": True}
