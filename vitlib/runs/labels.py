"""Readable names for runs. A *setting* is what the compared *arms* have in common."""

from collections.abc import Collection, Mapping
from typing import Any

from vitlib.files import digest

TITLES = {"kitti": "KITTI", "cifar10": "CIFAR-10", "smallnorb": "smallNORB", "mnist": "MNIST"}

# LeNet as in the thesis's baseline; an arm's label names only what differs.
LENET = {
    "backgrounds": 8,
    "blend": "alpha",
    "embed": False,
    "heads": 1,
    "pos_encoding": False,
    "layer_norm": False,
    "residual": False,
    "pooling": True,
    "depth": 0,  # 0 is LeNet's two 5×5 layers; otherwise that many 3×3 layers
    "first_width": 6,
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
    row = {**about, **settings, "train_share": 1.0, "blend": "", **settings["options"]}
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
    if row["split"] != "fixed":
        return f"{row['family']} {row['mode']} ({row['model'].rpartition('/')[2]})"
    parts = {
        "embed": "embedded",
        "pos_encoding": "positions",
        "layer_norm": "LayerNorm",
        "residual": "residual",
        "first_width": f"width {row['first_width']:g}",
        "heads": f"{row['heads']:g} heads",
        "depth": f"depth {row['depth']:g}",
        "pooling": "" if row["depth"] else "no pooling",
    }
    extras = [text for key, text in parts.items() if text and row[key] != LENET[key]]
    return ", ".join([row["family"], *extras])


def setting_label(row: Mapping[str, Any], omit: Collection[str] = ()) -> str:
    digits = row["split"] == "fixed"
    title = TITLES.get(row["dataset"], row["dataset"]) + (" stand-in" if row["synthetic"] else "")
    epochs = f"{row['max_epochs']} epoch{'s' if row['max_epochs'] != 1 else ''}"
    parts = {
        "dataset": title if "size" in omit else f"{title} {row['size']}",
        "task": "" if digits else row["task"],
        "gray": "gray" if row["gray"] else "",
        "split": "" if digits else f"{row['split']} split, {row['test_share']:.0%} test",
        "train_share": f"{row['train_share']:.0%} of training" if row["train_share"] != 1 else "",
        "image_size": f"{row['image_size']} px",
        "recipe": "" if digits else f"{row['recipe']} recipe",
        "lr_scale": f"rate × {row['lr_scale']:g}" if row["lr_scale"] != 1 else "",
        "max_epochs": epochs if digits else f"≤ {epochs}",
        "blend": f"{row['blend']} blend" if row["blend"] not in ("", "alpha") else "",
    }
    return ", ".join(text for key, text in parts.items() if text and key not in omit)
