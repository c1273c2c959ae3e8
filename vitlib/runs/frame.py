"""A run store as a DataFrame."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vitlib.errors import check_choice
from vitlib.files import digest, store_root
from vitlib.runs.conditions import DEFAULTS
from vitlib.runs.labels import SETTING, condition_label, name_copies
from vitlib.runs.store import FAILURE, RECORD, DamagedRecord, Store, read_row

PUBLIC = [
    "run_id",
    "experiment",
    "dataset",
    "synthetic",
    "model",
    "mode",
    "split",
    "seed",
    "condition",
    "n_train",
    "val_accuracy",
    "test_accuracy",
    "train_seconds",
]
COLUMNS = [
    *PUBLIC,
    *SETTING,
    *DEFAULTS,
    "family",
    "arm",
    "setting",
    "caveat",
    "hardware",
    "folder",
    "profile",
    "weights",
    "lr",
    "recipe_key",
    "auto_precision",
    "traces",
]


def load_runs(folder: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """One row per finished run in ``folder`` (by default ``VITLIB_RUNS``), at any depth.

    A damaged record is named in a warning and left out.
    """
    return _frame(_rows(store_root(folder), RECORD))


def load_with_failures(root: Path, only: set[str] | None = None) -> pd.DataFrame:
    """Finished runs, and failed ones, which have a ``cause`` and no result."""
    rows = {row["run_id"]: row for name in (FAILURE, RECORD) for row in _rows(root, name)}
    return _frame([row for key, row in rows.items() if only is None or key in only], "cause")


def finished(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[runs["cause"].isna()] if "cause" in runs else runs


def evidence(runs: pd.DataFrame) -> pd.DataFrame:
    """Finished runs on real data."""
    keep = ~runs["synthetic"] & (runs["cause"].isna() if "cause" in runs else True)
    return runs if keep.all() else runs[keep]


def select(runs: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    """The runs with these values in these columns. A list of values means any of them."""
    keep = np.ones(len(runs), bool)
    for column, value in where.items():
        if column not in runs:
            check_choice("column", column, runs.columns)
        wanted = value if isinstance(value, list) else [value]
        found = runs[column].array.isin(wanted)
        if column == "precision" and "auto" in wanted:
            found = found | runs["auto_precision"].to_numpy(bool)
        keep &= found
    return runs[keep]


def _rows(root: Path, name: str) -> list[dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for path in Store(root).find(name):
        try:
            row = read_row(path)
        except DamagedRecord as error:
            warnings.warn(f"{error}, and is left out.", stacklevel=3)
        except FileNotFoundError:  # a failure that is being retried
            continue
        else:
            rows.setdefault(row["run_id"], row)
    return list(rows.values())


def _tell_apart(rows: list[dict[str, Any]], label: str, within: str, keys: tuple[str, ...]) -> None:
    """Where runs that differ would share a label, such as before and after an edit, mark each."""
    variants: dict[tuple[str, str], set[tuple[Any, ...]]] = {}
    for row in rows:
        variants.setdefault((row[label], row[within]), set()).add(tuple(row[k] for k in keys))
    for row in rows:
        if len(variants[row[label], row[within]]) > 1:
            row[label] += f" #{digest([row[key] for key in keys])[:4]}"


def _frame(rows: list[dict[str, Any]], *columns: str) -> pd.DataFrame:
    name_copies(rows)
    _tell_apart(rows, "setting", "dataset", SETTING)
    _tell_apart(rows, "arm", "setting", ("weights", "recipe_id", "mode"))
    for row in rows:
        row["condition"] = condition_label(row)
    frame = pd.DataFrame(rows)
    frame = frame.reindex(columns=list(dict.fromkeys([*COLUMNS, *columns, *frame.columns])))
    frame = frame.astype({"synthetic": bool, "gray": bool})
    return frame.sort_values(["condition", "seed"], ignore_index=True)
