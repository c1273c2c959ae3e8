"""Readable names for runs. A *setting* is what the compared *arms* have in common."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from vitlib.data.catalog import SOURCES
from vitlib.files import digest
from vitlib.runs.arms import LeNet, Transfer
from vitlib.runs.conditions import DEFAULTS
from vitlib.runs.recipes import recipe_key
from vitlib.runs.tasks import scheme_of, task_of
from vitlib.runs.terms import TERMS, term

TITLES = {name: source.title for name, source in SOURCES.items()}
_OF_LENET, _OF_BACKBONE = LeNet("Mha2d").options, Transfer("", "CNN", precision="float32").options
USUAL = {**DEFAULTS, "task": "", "gray": False, "train_share": 1, "lr_scale": 1, "backgrounds": 0}
SETTING = (
    "dataset",
    "data_id",
    "size",
    "task",
    "gray",
    "split",
    "test_share",
    "train_share",
    "shots",
    "image_size",
    "recipe",
    "lr_scale",
    "max_epochs",
    "batch_size",
    "blend",
)


def flatten(settings: Mapping[str, Any], about: Mapping[str, Any]) -> dict[str, Any]:
    recipe, options = settings["recipe"], settings["options"]
    absent = {"train_share": 1.0, "shots": 0, "blend": "", "precision": "float32"}
    absent |= _OF_LENET if "depth" in options else _OF_BACKBONE
    row = {**about, **settings, **absent, **options}
    del row["options"]
    row.update(
        recipe=recipe["name"],
        recipe_id=digest(recipe),
        recipe_key=recipe_key(recipe),
        lr=recipe["lr"] * recipe["lr_scale"],
        lr_scale=recipe["lr_scale"],
        max_epochs=recipe["epochs"],
        patience=recipe.get("stop_after") or recipe["epochs"],
        batch_size=recipe["batch_size"],
    )
    return row


def arm_label(row: Mapping[str, Any]) -> str:
    name, is_lenet = row["family"], row["family"] in ("Conv2d", "Mha2d")
    if not is_lenet and row["model"] != name:
        name += f" {row['mode']} ({row['model'].rpartition('/')[2]})"
    own = {"precision", *(_OF_LENET if is_lenet else _OF_BACKBONE)}
    own -= {"pooling"} if row.get("depth") else set()
    changed = [k for k in TERMS | DEFAULTS if k in own and row.get(k, DEFAULTS[k]) != DEFAULTS[k]]
    changed += ["lr"] * (row.get("recipe") == "custom")
    return ", ".join([name, *(term(key).in_label(row[key]) for key in changed)])


def _unusual(row: Mapping[str, Any], *keys: str) -> dict[str, str]:
    """Words for those of the settings that are not at their default."""
    return {key: term(key).in_label(row[key]) for key in keys if row[key] != USUAL.get(key)}


def job_label(settings: Mapping[str, Any], about: Mapping[str, Any]) -> str:
    row = flatten(settings, about)
    data = task_of(row["split"]).words(row).get("brief", f"{row['size']}, {row['split']}")
    extras = _unusual(row, "gray", "shots").values()
    return ", ".join([arm_label(row), data, *extras, f"seed {row['seed']}"])


def setting_label(row: Mapping[str, Any], omit: Collection[str] = ()) -> str:
    scheme, own = scheme_of(row["split"]), task_of(row["split"]).words(row)
    title = TITLES.get(row["dataset"], row["dataset"])
    title += " stand-in" if row["synthetic"] else ""
    split = f"{row['split']} split, {term('test_share').in_label(row['test_share'])}"
    epochs = f"{row['max_epochs']} epoch{'s' if row['max_epochs'] != 1 else ''}"
    parts = {
        "dataset": title if "size" in omit else f"{title} {row['size']}",
        **_unusual(row, "task", "gray"),
        "split": scheme.words if scheme.same_test else split,
        **_unusual(row, "shots", "train_share", "image_size", "recipe", "lr_scale"),
        "max_epochs": "" if row["recipe"].startswith("probe") else f"≤ {epochs}",
        "blend": "",
        "which_copy": row.get("which_copy", ""),
    }
    said = (own.get(key, text) for key, text in parts.items() if key not in omit)
    return ", ".join(filter(None, said))


def condition_label(row: Mapping[str, Any]) -> str:
    own = task_of(row["split"]).words(row).get("condition")
    return f"{row['setting']}: {row['arm']}" + (f", {own}" if own else "")


def name_copies(rows: list[dict[str, Any]]) -> None:
    """Where one setting was run on several copies of its data set, add the copy to its label."""
    caveats = {(row["setting"], row["caveat"]) for row in rows}
    copies = Counter(setting for setting, _ in caveats)
    for row in rows:
        several = copies[row["setting"]] > 1
        row["which_copy"] = (row["caveat"] or "original files") if several else ""
        row["setting"] += f", {row['which_copy']}" * several
