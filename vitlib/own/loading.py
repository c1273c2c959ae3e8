"""A data set by its name, or from a user's folder."""

import os
import warnings
from pathlib import Path

from vitlib.data.catalog import SOURCES, built_in
from vitlib.data.dataset import Dataset
from vitlib.errors import VitlibError
from vitlib.own.folder import read_folder
from vitlib.own.sheet import Sheet


def label_sheet(labels: str | os.PathLike[str] | None, *options: str | None) -> Sheet | None:
    """``options`` are the group, file and label column, and the encoding."""
    if labels is None and any(options):
        raise VitlibError("A group, column or encoding refers to a label sheet. Give --labels.")
    return None if labels is None else Sheet(Path(labels).expanduser(), *options)


def load_dataset(
    name_or_folder: str | os.PathLike[str],
    *,
    task: str | None = None,
    data: str = "auto",
    labels: str | os.PathLike[str] | None = None,
    group: str | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """A built-in data set by name, or a folder of your own images.

    ``task`` and ``data`` (auto, real or synthetic) apply to names. ``labels``, a label sheet, and
    the options after it apply to folders. Images that get no label are named in a warning.
    """
    sheet = label_sheet(labels, group, file_column, label_column, encoding)
    if isinstance(name_or_folder, str) and name_or_folder in SOURCES:
        if sheet:
            raise VitlibError(f"Label sheets apply to folders; write ./{name_or_folder} for one.")
        return built_in(name_or_folder, task, data)
    if not Path(name_or_folder).expanduser().is_dir():
        raise VitlibError(
            f"{str(name_or_folder)!r} is neither a folder nor one of {', '.join(SOURCES)}."
        )
    if task is not None:
        raise VitlibError("`task` applies to the built-in data sets, not to folders.")
    folder = read_folder(Path(name_or_folder), sheet)
    for text in (*folder.left_out, *(f"{path} cannot be opened." for path in folder.broken)):
        warnings.warn(text, stacklevel=2)
    return folder.dataset
