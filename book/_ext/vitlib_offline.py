"""Pages that need no network: plotly.js from its package, and formulas as MathML."""

from pathlib import Path
from typing import Any

import plotly
from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx


def copy_plotly(app: Sphinx, config: Any) -> None:
    script = Path(plotly.__file__).parent / "package_data" / "plotly.min.js"
    config.html_static_path = [*config.html_static_path, str(script)]


def choose_scripts(app: Sphinx, page: str, template: str, context: dict, tree: Any) -> None:
    # Thebe, which we do not use, declares its settings twice and so raises an error on every page.
    scripts = context.get("script_files", [])
    scripts[:] = [s for s in scripts if "thebe" not in f"{s.filename} {s.attributes}".lower()]
    if "Plotly." in context.get("body", ""):
        app.add_js_file("plotly.min.js", priority=100)


def inline_math(translator: Any, node: nodes.math) -> None:
    translator.body.append(tex2mathml(node.astext()))
    raise nodes.SkipNode


def block_math(translator: Any, node: nodes.math_block) -> None:
    translator.body.append(f'<div class="formula">{tex2mathml(node.astext(), True)}</div>')
    raise nodes.SkipNode


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("config-inited", copy_plotly)
    app.connect("html-page-context", choose_scripts)
    # Browsers draw MathML themselves; MathJax would come from a CDN.
    app.add_html_math_renderer("mathml", (inline_math, None), (block_math, None))
    return {"parallel_read_safe": True}
