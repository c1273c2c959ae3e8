"""The published runs and the reader's own, always kept apart."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from vitlib.data.catalog import SOURCES
from vitlib.files import published_dir, runs_dir
from vitlib.report.blocks import Block, note
from vitlib.runs.frame import load_with_failures
from vitlib.runs.modes import MODES
from vitlib.runs.tasks import scheme_of

PUBLISHED, YOURS = "Published results", "Your runs"
_SIZES = {name: share for source in SOURCES.values() for name, share in source.sizes.items()}
# Pretrained first, and of those the mode that trains most.
_MODES = {
    name: (not mode.pretrained) * len(MODES) - n for n, (name, mode) in enumerate(MODES.items())
}


def in_reading_order(runs: pd.DataFrame) -> pd.DataFrame:
    """Real data before stand-ins and the usual rate before others; then the largest runs first."""
    anew = runs["split"].isin([x for x in runs["split"].unique() if scheme_of(x).made_anew])
    keys = runs.assign(
        _ablation=runs["lr_scale"] != 1,
        _pixels=-runs["image_size"],
        _epochs=-runs["max_epochs"],
        _size=runs["size"].map(_SIZES),
        _mode=runs["mode"].map(_MODES),
        _other_task=~runs["task"].isin([source.tasks[0] for source in SOURCES.values()]),
        _tuned=runs["recipe"] != "thesis",
        _other_split=runs["test_share"].where(~anew),
        _made=-runs["n_train"].where(anew),
        _attention=~runs["family"].isin(["ViT", "Mha2d"]),
    )
    order = ["synthetic", "dataset", "_ablation", "_pixels", "_made", "_tuned", "_other_task"]
    order += ["_other_split", "_epochs", "_size", "shots", "setting", "_attention", "_mode"]
    order += ["first_width", "depth", "heads", "arm"]
    ordered = runs.loc[keys.sort_values([*order, "backgrounds", "seed"]).index]
    # As objects, pandas holds all text in one block, and takes rows several times as fast.
    return ordered.astype(dict.fromkeys(ordered.select_dtypes("string"), object)).copy()


def roots() -> dict[str, Path]:
    """Each store's folder, by its title."""
    found = {PUBLISHED: published_dir(), YOURS: runs_dir()}
    if (ours := found[PUBLISHED]) and ours.resolve() == runs_dir().resolve():
        del found[YOURS]
    return {title: root for title, root in found.items() if root}


def sources() -> dict[str, pd.DataFrame]:
    """Each store's runs. Failed ones are among them, with a ``cause``."""
    return {title: in_reading_order(load_with_failures(root)) for title, root in roots().items()}


def caveats(runs: pd.DataFrame) -> Iterator[Block]:
    if runs["synthetic"].any():
        yield note(
            "Runs marked “stand-in” used generated images. They show that the code works, and are "
            "no evidence for or against any claim.",
            "banner",
        )
    if copies := [text for text in runs.loc[~runs["synthetic"], "caveat"].unique() if text]:
        yield note(f"Data: {'; '.join(copies)}.", "caption")
