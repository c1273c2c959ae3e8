"""A run store at the command line."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from vitlib.errors import VitlibError, check_choice
from vitlib.files import store_root
from vitlib.report import words
from vitlib.report.stores import in_reading_order
from vitlib.report.tables import arm_of, groups
from vitlib.runs.frame import finished, load_with_failures


def filtered(folder: Path | None, conditions: Sequence[str]) -> pd.DataFrame:
    runs = in_reading_order(load_with_failures(store_root(folder)))
    for condition in conditions:
        column, equals, value = (part.strip() for part in condition.partition("="))
        if not equals:
            raise VitlibError(f"--where takes COLUMN=VALUE, not {condition!r}.")
        check_choice("column", column, exported(runs).columns)
        spelt = runs[column].map(lambda x: f"{x:g}" if isinstance(x, float) else str(x))
        same = spelt.map(lambda x: x.casefold()).eq(value.casefold())
        if is_numeric_dtype(runs[column]):
            same |= runs[column] == pd.to_numeric(value, errors="coerce")
        runs = runs[same]
    return runs


def exported(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.drop(columns=["curves", "classes", "folder"], errors="ignore")


def overview(runs: pd.DataFrame) -> str:
    lines = []
    for setting, own in groups(runs, "setting"):
        lines.append(setting + (f" [{caveat}]" if (caveat := own["caveat"].iloc[0]) else ""))
        for _, seeds in groups(own, "condition"):
            done = finished(seeds)
            score = f"{words.mean_sd(done['test_accuracy'])} %" if len(done) else "–"
            if done["seed"].duplicated().any():  # as after the images' groups were edited
                score = "no mean, since runs of one seed differ in their split"
            failed = f", {len(seeds) - len(done)} failed" * (len(seeds) > len(done))
            lines.append(f"  {arm_of(seeds):50} {score:>15}   seeds: {len(done)}{failed}")
            lines += [f"    seed {r.seed}: {r.cause}" for r in seeds.drop(done.index).itertuples()]
    return "\n".join([*lines, f"{len(finished(runs)):,} finished runs"])
