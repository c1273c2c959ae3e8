"""What each run said of each of its test images."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from vitlib.data.catalog import SOURCES, built_in
from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError
from vitlib.runs.store import read_predictions, read_tests
from vitlib.runs.tasks import Images, Task

Arrays = dict[str, np.ndarray]


def answers_to(name: str, arrays: Arrays) -> Arrays:
    """``index``, ``label``, ``predicted`` and any ``group`` of one test, among a run's arrays."""
    if (predicted := arrays.get("predicted" + f"_{name}" * (name != "test"))) is None:
        return {}
    suffix = f"_{name}" * (f"label_{name}" in arrays)  # a variant shares those of the test
    own = {x: arrays[x + suffix] for x in ("index", "label", "group") if x + suffix in arrays}
    return own | {"predicted": predicted}


def load_predictions(runs: pd.DataFrame | pd.Series, data: Any = None) -> pd.DataFrame:
    """A row for each test image of each run: ``run_id``, ``test``, ``label`` and ``predicted``.

    Args:
        runs: Rows of `load_runs`, or one of them.
        data: The runs' data set or ``Images``, or a list of those and of their further tests. It
            adds ``file``, which for an image in memory is its position in its data set.
    """
    given = data if isinstance(data, list | tuple) else [] if data is None else [data]
    for each in given:
        if not isinstance(each, Dataset | Task):
            raise VitlibError(f"data is a data set or Images, not a {type(each).__name__}.")
    files, parts = _Files(given), []
    for run in [runs.to_dict()] if isinstance(runs, pd.Series) else runs.to_dict("records"):
        arrays, classes = read_predictions(run["folder"]), np.array(run["classes"], object)
        for key in (key for key in arrays if key.startswith("predicted")):
            name = key.removeprefix("predicted_") if "_" in key else "test"
            answers = answers_to(name, arrays)
            part = {"run_id": run["run_id"], "test": name}
            part |= {column: classes[answers[column]] for column in ("label", "predicted")}
            parts.append(
                pd.DataFrame(part | ({"file": files.of(run, name, arrays)} if given else {}))
            )
    columns = ["run_id", "test", "label", "predicted", *["file"] * bool(given)]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)


class _Files:
    """Finds a run's images again. Their hash must be the stored one, so no file is misnamed."""

    def __init__(self, given: list[Dataset | Task] | tuple[Dataset | Task, ...]) -> None:
        self._given = given
        self._by_id: dict[str, np.ndarray] = {}

    def of(self, run: dict[str, Any], name: str, arrays: Arrays) -> np.ndarray | None:
        """None for a further test whose images were not given."""
        if run["data_id"] not in self._by_id:
            self._by_id |= {key: _names(images) for key, images in self._candidates(run)}
        if (pool := self._by_id.get(run["data_id"])) is None:
            raise VitlibError(
                f"The run {run['run_id']} ({run['dataset']}) was made on other images than these. "
                "Select the runs of this data, or give the Images that they were trained on."
            )
        index = answers_to(name, arrays)["index"]
        if (test := read_tests(run["folder"]).get(name)) is None:
            return pool[index]
        if test["id"] in self._by_id:
            return self._by_id[test["id"]][index]
        # Other images are numbered from 0. Corrupted ones keep their place among the run's own.
        is_corrupted = index[-1] >= len(index) and np.isin(index, arrays["index"]).all()
        return pool[index] if is_corrupted else None

    def _candidates(self, run: dict[str, Any]) -> Iterator[tuple[str, Dataset]]:
        for each in self._given:
            with suppress(VitlibError):  # it cannot be drawn as the run was, so it is not the run's
                task = each if isinstance(each, Task) else _as_in(run, each)
                (draw,) = task.draws(built_in, [run["seed"]])
                yield draw.data_id, draw.data
                yield from (
                    (x.fingerprint, x) for x in draw.tests.values() if "position" not in x.columns
                )
            if isinstance(each, Dataset):
                yield each.fingerprint, each
                with suppress(VitlibError):  # as a further test, it has the run's class numbers
                    yield each.labelled_as(run["classes"], run["dataset"]).fingerprint, each


def _as_in(run: dict[str, Any], data: Dataset) -> Images:
    """The task that takes from ``data`` the images that the run drew its split from."""
    count = int(re.sub(r"\D", "", run["size"]) or 0)
    size = run["size"] if not count else "all" if count == len(data) else count
    split: Any = "publisher" if run["split"] == "publisher" else "random"
    if data.built_in and data.name in SOURCES:
        return Images(data.name, data.task, size, split)
    return Images(data, size=size, split=split, shuffle=True)


def _names(data: Dataset) -> np.ndarray:
    pairs = zip(data.files, data.rows.tolist(), strict=True)
    return np.array([row if file is None else str(file) for file, row in pairs], object)
