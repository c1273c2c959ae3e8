"""`vitlib compare` for notebooks/your_images.ipynb."""

from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from vitlib.files import cache_dir
from vitlib.inputs.loading import load_dataset
from vitlib.inputs.naming import from_paths
from vitlib.launch.options import checked, items
from vitlib.own.comparison import compare
from vitlib.report.blocks import Block, note, show, stylesheet
from vitlib.runs.profiles import TRANSFER

_SHEETS = {"labels", "test_labels"}
_NAMES = {"folder", "out", "test", "group", "keep", "file_column", "label_column", "encoding"}
_SAMPLE = "Nothing is trained. This sample report is of generated images, and is no evidence."


def _demo_folder() -> Path:
    """Four classes of the CIFAR-10 stand-in's shapes, as class folders."""
    shapes, root = load_dataset("cifar10", data="synthetic"), cache_dir() / "demo" / "shapes"
    for label, name in ((1, "triangle"), (3, "square"), (5, "disc"), (7, "star")):
        (root / name).mkdir(parents=True, exist_ok=True)
        for index in np.flatnonzero(shapes.labels == label)[:30]:
            shapes.picture(index).save(root / name / f"{index}.png")
    return root


def compare_in_notebook(parameters: Mapping[str, Any]) -> None:
    """`compare`, with its report shown in the notebook."""
    options = checked(parameters)
    show([stylesheet()])
    if options.pop("train"):
        page = compare(**_arguments(options)).report
    else:
        show([note(_SAMPLE)])
        page = Path(__file__).with_name("page") / "sample.html"
    frame = f'title="Report" srcdoc="{escape(page.read_text("utf-8"))}"'
    show([Block(f'<iframe {frame} style="width:100%;height:80vh;border:0"></iframe>')])


def _arguments(options: dict[str, Any]) -> dict[str, Any]:
    if profile := TRANSFER.get(options.pop("profile", "auto")):
        options = {"vit": profile["vit"], "cnn": profile["cnn"]} | options
    for key in _NAMES & options.keys():
        options[key] = str(options[key])  # papermill makes a number of a name like 2024
    for key in _SHEETS & options.keys():
        text = str(options[key])  # a name or a rule may hold a comma
        whole = from_paths(text) or Path(text).expanduser().exists()
        options[key] = text if whole else items(key, options[key])
    return options | {"folder": options.get("folder") or _demo_folder()}
