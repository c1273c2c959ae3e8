"""Make the notebooks chapters, keep pages as fresh as the runs, and need no network."""

import os
from pathlib import Path
from typing import Any

import nbformat
import plotly
from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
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

    script = Path(plotly.__file__).parent / "package_data" / "plotly.min.js"
    config.html_static_path = [*config.html_static_path, str(script)]


def choose_scripts(app: Sphinx, page: str, template: str, context: dict, tree: Any) -> None:
    # Thebe, which we do not use, declares its settings twice and so raises an error on every page.
    scripts = context.get("script_files", [])
    scripts[:] = [s for s in scripts if "thebe" not in f"{s.filename} {s.attributes}".lower()]
    if "Plotly." in context.get("body", ""):
        app.add_js_file("plotly.min.js", priority=100)


def every_page(app: Sphinx, env: Any, *_: object) -> list[str]:
    """A page goes stale when runs change, which Sphinx cannot see."""
    return list(env.found_docs)


def inline_math(translator: Any, node: nodes.math) -> None:
    translator.body.append(tex2mathml(node.astext()))
    raise nodes.SkipNode


def block_math(translator: Any, node: nodes.math_block) -> None:
    translator.body.append(f'<div class="formula">{tex2mathml(node.astext(), True)}</div>')
    raise nodes.SkipNode


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("config-inited", stage, priority=1)
    app.connect("env-get-outdated", every_page)
    app.connect("html-page-context", choose_scripts)
    # Browsers draw MathML themselves; MathJax would come from a CDN.
    app.add_html_math_renderer("mathml", (inline_math, None), (block_math, None))
    return {"parallel_read_safe": True}
