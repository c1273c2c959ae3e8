"""A run's settings in words, so that two conditions can be compared setting by setting."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from vitlib.files import digest
from vitlib.runs.conditions import DEFAULTS
from vitlib.runs.labels import TITLES, WORDS
from vitlib.runs.modes import MODES
from vitlib.runs.tasks import scheme_of

Said = dict[str, str | None]  # words by label; None where a setting does not apply

# Each setting's label, and the words for its default. A setting that is not here shows its name.
_LABELS = {
    "task": ("Task", "no named task"),
    "gray": ("Colour", "colour"),
    "train_share": ("Training images", "all training images"),
    "shots": ("Labels", "all labels"),
    "class_weights": ("Class weights", "unweighted classes"),
    "lr_scale": ("Learning rate", "the recipe's learning rate"),
    "lr": ("Rate", "the recipe's rate"),
    "max_epochs": ("Most epochs", ""),
    "batch_norm": ("BatchNorm", "BatchNorm as usual"),
    "precision": ("Precision", "the device's usual precision"),
    "backgrounds": ("Backgrounds", "no backgrounds"),
    "blend": ("Blend", "alpha blend"),
    "embed": ("Embedding", "not embedded"),
    "heads": ("Heads", "one head"),
    "pos_encoding": ("Positions", "no position encoding"),
    "layer_norm": ("LayerNorm", "no LayerNorm"),
    "residual": ("Residual", "no residual"),
    "pooling": ("Pooling", "pooling"),
    "window": ("Window", "no window"),
    "uniform": ("Attention", "learnt attention"),
    "depth": ("Depth", "LeNet's two layers"),
    "first_width": ("Width", f"width {DEFAULTS['first_width']}"),
}
UNSAID = {label: words for label, words in _LABELS.values() if words}
# A condition's id in a link is the hash of its words, so a change here breaks old links.
_PHRASES = WORDS | {
    "task": "task {}",
    "gray": "gray",
    "test_share": "{:.0%} held out",
    "train_share": "{:.0%} of the training images",
    "shots": "{:g} per class",
    "image_size": "{} px",
    "recipe": "{} recipe",
    "lr_scale": "learning rate × {:g}",
    "lr": "rate {:g}",
    "max_epochs": "epoch cap {}",
    "batch_size": "batches of {}",
    "backgrounds": "backgrounds: {:g}",
    "blend": "{} blend",
    "pos_encoding": "position encoding",
    "batch_norm": "BatchNorm in {} mode",
}
_USUAL = {**DEFAULTS, "task": "", "gray": False, "train_share": 1, "lr_scale": 1, "backgrounds": 0}
_COLUMNS = ("task", "gray", "test_share", "image_size", "recipe", "lr_scale")
_OF_EPOCHS = ("max_epochs", "batch_size")
# Runs can differ in what has no name: a label, the hash that tells, and other labels that would.
_HASHES = {
    "Data set": ("data_id", ["Size", "Task", "Split"]),
    "Model": ("weights", ["Mode"]),
    "Recipe": (
        "recipe_id",
        ["Model", "Mode", "Learning rate", "Rate", "Most epochs", "Batch size"],
    ),
}


def with_marks(runs: Sequence[Mapping[str, Any]]) -> list[Said]:
    """Mark each name that stands for several things, such as two copies of a data set."""
    marked = [dict(run["said"]) for run in runs]
    for label, (column, others) in _HASHES.items():
        names = [tuple(map(run["said"].get, (label, *others))) for run in runs]
        meanings = Counter(
            name for name, _ in {(x, run[column]) for x, run in zip(names, runs, strict=True)}
        )
        for run, said, name in zip(runs, marked, names, strict=True):
            said[label] += f" #{digest(run[column])[:4]}" if meanings[name] > 1 else ""
    return marked


def alike(a: Said, b: Said) -> bool:
    """The same task, and one setting changed."""
    pairs = ((a.get(label, ""), b.get(label, "")) for label in a | b)
    same = all(a.get(label) == b.get(label) for label in ("Data set", "Task"))
    return same and sum(x != y and None not in (x, y) for x, y in pairs) <= 1


def in_words(run: Mapping[str, Any], options: Mapping[str, Any]) -> Said:
    """A setting at its default is left out."""
    family, model = run["family"], run["model"].rpartition("/")[2]
    said: Said = {
        "Data set": TITLES.get(run["dataset"], run["dataset"]) + " stand-in" * run["synthetic"],
        "Size": run["size"],
        "Model": model if family in model else f"{family} ({model})",
        "Mode": MODES[run["mode"]].words if run["mode"] in MODES else run["mode"],
        "Split": scheme_of(run["split"]).words,
    }
    columns = (*_COLUMNS, *_OF_EPOCHS, *["lr"] * (run["recipe"] == "custom"))
    values = {column: run[column] for column in columns} | dict(options)
    if scheme_of(run["split"]).given_test:
        del values["test_share"]
    for column, value in values.items():
        name = column.replace("_", " ")
        label = _LABELS[column][0] if column in _LABELS else name.capitalize()
        if run["probe"] and column in _OF_EPOCHS:
            said[label] = None
        elif value != _USUAL.get(column):
            said[label] = (
                _PHRASES[column].format(value) if column in _PHRASES else f"{name}: {value}"
            )
    return said
