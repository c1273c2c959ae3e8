"""A data set by its name, or from a user's folder."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

from vitlib.data.catalog import SOURCES, built_in, require_no_namesake
from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError
from vitlib.inputs.facts import on_one_scale
from vitlib.inputs.folder import read_folder
from vitlib.inputs.sheet import Labelling, Labels
from vitlib.values import check


def load_dataset(
    name_or_folder: str | os.PathLike[str],
    *,
    name: str | None = None,
    task: str | None = None,
    data: str = "auto",
    labels: Labels | None = None,
    group: str | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """A built-in data set by name, or a folder of your own images.

    ``task`` and ``data`` (auto, real or synthetic) apply to names. ``labels`` (label sheets,
    ``folder`` or ``name:REGEX``) and the options after it apply to folders. Images left out are
    named in a warning. A folder's runs are shown under ``name``, by default the folder's own.
    """
    labelling = Labelling.of(labels, group, file_column, label_column, encoding)
    if isinstance(name_or_folder, str) and name_or_folder in SOURCES:
        if name is not None:
            raise VitlibError(
                f"A built-in data set keeps its name. For a folder, write ./{name_or_folder}."
            )
        if labelling != Labelling():
            raise VitlibError(f"Sheets and groups apply to folders; write ./{name_or_folder}.")
        if data == "auto":
            require_no_namesake(name_or_folder)
        return built_in(name_or_folder, task, data)
    if not Path(name_or_folder).expanduser().is_dir():
        raise VitlibError(
            f"{str(name_or_folder)!r} is neither a folder nor one of {', '.join(SOURCES)}."
        )
    if task is not None:
        raise VitlibError("`task` applies to the built-in data sets, not to folders.")
    folder = read_folder(Path(name_or_folder), labelling)
    for text in (*folder.doubts, *(f"{path} cannot be opened." for path in folder.broken)):
        warnings.warn(text, stacklevel=2)
    return replace(
        folder.dataset,
        name=check("name", str, name or folder.dataset.name),
        images=on_one_scale(folder.images),
    )
