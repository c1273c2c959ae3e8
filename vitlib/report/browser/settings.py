"""A run's settings in words, so that two conditions can be compared setting by setting."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from vitlib.files import digest
from vitlib.runs.labels import LENET, TITLES

FILTERS = ("Data set", "Size", "Model", "Mode", "Split")
_MODES = {"regular": "fine-tuned", "top": "top layers fine-tuned", "scratch": "from scratch"}
_SPLITS = {
    "fixed": "fixed test set",
    "folds": "cross-validation",
    "unused": "tested on unused images",
}

# A column's label, its words, and the value that goes without saying with the words for that.
_PHRASES: dict[str, tuple[str, str, Any, str]] = {
    "task": ("Task", "task {}", "", "no named task"),
    "gray": ("Colour", "gray", False, "colour"),
    "test_share": ("Test share", "{:.0%} held out", None, ""),
    "train_share": ("Training images", "{:.0%} of the training images", 1, "all training images"),
    "image_size": ("Image size", "{} px", None, ""),
    "recipe": ("Recipe", "{} recipe", None, ""),
    "lr_scale": ("Learning rate", "learning rate × {:g}", 1, "the recipe's learning rate"),
    "max_epochs": ("Most epochs", "epoch cap {}", None, ""),
    "batch_size": ("Batch size", "batches of {}", None, ""),
    "batch_norm": ("BatchNorm", "BatchNorm in {} mode", "eval", "BatchNorm as usual"),
    "precision": ("Precision", "{}", "auto", "the device's usual precision"),
    "backgrounds": ("Backgrounds", "backgrounds: {}", None, "no backgrounds"),
    "blend": ("Blend", "{} blend", LENET["blend"], "alpha blend"),
    "embed": ("Embedding", "embedded", False, "not embedded"),
    "heads": ("Heads", "{} heads", 1, "one head"),
    "pos_encoding": ("Positions", "position encoding", False, "no position encoding"),
    "layer_norm": ("LayerNorm", "LayerNorm", False, "no LayerNorm"),
    "residual": ("Residual", "residual", False, "no residual"),
    "pooling": ("Pooling", "no pooling", True, "pooling"),
    "depth": ("Depth", "depth {}", 0, "LeNet's two layers"),
    "first_width": ("Width", "width {}", LENET["first_width"], f"width {LENET['first_width']}"),
}
UNSAID = {label: words for label, _, _, words in _PHRASES.values() if words}
_COLUMNS = (
    "task",
    "gray",
    "test_share",
    "image_size",
    "recipe",
    "lr_scale",
    "max_epochs",
    "batch_size",
)

# Runs can differ in what has no name: a label, the hash that tells, and the columns that should.
_HASHES = {
    "Data set": ("data_id", ["dataset", "synthetic", "size", "task"]),
    "Model": ("weights", ["family", "model", "mode"]),
    "Recipe": (
        "recipe_id",
        ["recipe", "family", "model", "mode", "lr_scale", "max_epochs", "batch_size"],
    ),
}


def with_marks(runs: pd.DataFrame) -> pd.DataFrame:
    """Add a mark for each name that stands for several things, such as two copies of a data set."""
    marks = {}
    for label, (column, names) in _HASHES.items():
        several = runs.groupby(names, dropna=False)[column].transform("nunique") > 1
        marks[label] = runs[column].map(lambda value: f" #{digest(value)[:4]}").where(several, "")
    return runs.assign(marks=pd.DataFrame(marks).to_dict("records"))


def in_words(run: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, str]:
    """Label and words, for a row of ``with_marks``. What goes without saying is left out."""
    family, model = run["family"], run["model"].rpartition("/")[2]
    said = {
        "Data set": TITLES.get(run["dataset"], run["dataset"]) + " stand-in" * run["synthetic"],
        "Size": run["size"],
        "Model": model if family in model else f"{family} ({model})",
        "Mode": _MODES.get(run["mode"], run["mode"]),
        "Split": _SPLITS.get(run["split"], f"{run['split']} split"),
    }
    values = {column: run[column] for column in _COLUMNS} | dict(options)
    if run["split"] == "fixed":
        del values["test_share"]
    for column, value in values.items():
        name = column.replace("_", " ")
        if column not in _PHRASES:
            said[name.capitalize()] = f"{name}: {value}"
            continue
        label, phrase, unsaid, _ = _PHRASES[column]
        if value != unsaid:
            said[label] = phrase.format(value)
    return {label: f"{words}{run['marks'].get(label, '')}" for label, words in said.items()}
