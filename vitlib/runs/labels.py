"""Readable names for runs. A *setting* is what the compared *arms* have in common."""

from collections.abc import Collection, Mapping
from typing import Any

from vitlib.data.catalog import SOURCES
from vitlib.files import digest
from vitlib.runs.conditions import DEFAULTS, Digits, LeNet, Transfer

_OF_DATA = Digits().options
TITLES = {name: source.title for name, source in SOURCES.items()}
LENET = _OF_DATA | LeNet("Mha2d").options  # an arm's label names only what differs
_TRANSFER = {"blend": ""} | Transfer("", "CNN").options
_WORDS = {
    "embed": "embedded",
    "pos_encoding": "positions",
    "layer_norm": "LayerNorm",
    "residual": "residual",
    "first_width": "width {:g}",
    "heads": "{:g} heads",
    "depth": "depth {:g}",
    "pooling": "no pooling",
    "batch_norm": "BatchNorm training",
    "precision": "{}",
}
SETTING = (
    "dataset",
    "data_id",
    "size",
    "task",
    "gray",
    "split",
    "test_share",
    "train_share",
    "image_size",
    "recipe",
    "lr_scale",
    "max_epochs",
    "batch_size",
    "blend",
)


def flatten(settings: Mapping[str, Any], about: Mapping[str, Any]) -> dict[str, Any]:
    recipe = settings["recipe"]
    absent = LENET if settings["split"] == "fixed" else _TRANSFER
    row = {**about, **settings, "train_share": 1.0, **absent, **settings["options"]}
    del row["options"]
    row.update(
        recipe=recipe["name"],
        recipe_id=digest(recipe),
        lr=recipe["lr"] * recipe["lr_scale"],
        lr_scale=recipe["lr_scale"],
        max_epochs=recipe["epochs"],
        patience=recipe.get("stop_after") or recipe["epochs"],
        batch_size=recipe["batch_size"],
    )
    return row


def arm_label(row: Mapping[str, Any]) -> str:
    name, own = row["family"], set(LENET)
    if row["split"] != "fixed":
        own = set(DEFAULTS) - own
        if row["model"] != row["family"]:
            name += f" {row['mode']} ({row['model'].rpartition('/')[2]})"
    own -= {*_OF_DATA, *(["pooling"] if row.get("depth") else [])}
    changed = [k for k in _WORDS | DEFAULTS if k in own and row.get(k, DEFAULTS[k]) != DEFAULTS[k]]
    return ", ".join([name, *(_WORDS.get(k, f"{k} {{}}").format(row[k]) for k in changed)])


def setting_label(row: Mapping[str, Any], omit: Collection[str] = ()) -> str:
    digits = row["split"] == "fixed"
    title = TITLES.get(row["dataset"], row["dataset"])
    title += " stand-in" if row["synthetic"] else ""
    split = f"{row['split']} split, {row['test_share']:.0%} test"
    epochs = f"{row['max_epochs']} epoch{'s' if row['max_epochs'] != 1 else ''}"
    parts = {
        "dataset": title if "size" in omit else f"{title} {row['size']}",
        "task": "" if digits else row["task"],
        "gray": "gray" if row["gray"] else "",
        "split": {"fixed": "", "unused": "tested on all unused images"}.get(row["split"], split),
        "train_share": f"{row['train_share']:.0%} of training" if row["train_share"] != 1 else "",
        "image_size": f"{row['image_size']} px",
        "recipe": "" if digits else f"{row['recipe']} recipe",
        "lr_scale": f"rate × {row['lr_scale']:g}" if row["lr_scale"] != 1 else "",
        "max_epochs": epochs if digits else f"≤ {epochs}",
        "blend": f"{row['blend']} blend" if row["blend"] not in ("", "alpha") else "",
    }
    return ", ".join(text for key, text in parts.items() if text and key not in omit)
