"""Find a data set by name: the real one, or its stand-in."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from vitlib.data import cifar, kitti, mnist, smallnorb
from vitlib.data.dataset import Dataset
from vitlib.data.folder import read_folder
from vitlib.data.sheet import Sheet
from vitlib.errors import VitlibError, check_choice
from vitlib.files import data_dir


@dataclass(frozen=True)
class Reader:
    title: str
    locate: Callable[[Path], Path | None]
    read: Callable[[Path, str], Dataset]
    tasks: tuple[str, ...]  # the first is the default


READERS = {
    "kitti": Reader("KITTI", kitti.locate, kitti.read, kitti.TASKS),
    "cifar10": Reader("CIFAR-10", cifar.locate, cifar.read, ("category",)),
    "smallnorb": Reader("smallNORB", smallnorb.locate, smallnorb.read, tuple(smallnorb.CLASSES)),
    "mnist": Reader("MNIST", mnist.locate, mnist.read, ("digit",)),
}
SOURCES = ("auto", "real", "synthetic")


def is_present(name: str) -> bool:
    return READERS[name].locate(data_dir()) is not None


def intact_copy(name: str) -> bool:
    """Whether a whole, lossless copy is present, with its groups, and every image decodes."""
    try:
        data = load_dataset(name, data="real")
        if data.caveat or (name == "kitti" and data.groups is None):
            return False
        data.pixels(224)
    except VitlibError:
        return False
    return True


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
    if isinstance(name_or_folder, str) and name_or_folder in READERS:
        if sheet:
            raise VitlibError(f"Label sheets apply to folders; write ./{name_or_folder} for one.")
        return _built_in(name_or_folder, task, data)
    if not Path(name_or_folder).expanduser().is_dir():
        raise VitlibError(
            f"{str(name_or_folder)!r} is neither a folder nor one of {', '.join(READERS)}."
        )
    if task is not None:
        raise VitlibError("`task` applies to the built-in data sets, not to folders.")
    folder = read_folder(Path(name_or_folder), sheet)
    for text in (*folder.left_out, *(f"{path} cannot be opened." for path in folder.broken)):
        warnings.warn(text, stacklevel=2)
    return folder.dataset


def _built_in(name: str, task: str | None, data: str) -> Dataset:
    reader = READERS[name]
    task = task or reader.tasks[0]
    check_choice(f"{reader.title} task", task, reader.tasks)
    check_choice("data", data, SOURCES)
    if data != "synthetic" and (place := reader.locate(data_dir())):
        return reader.read(place, task)
    if data == "real":
        raise VitlibError(
            f"{reader.title} is not under {data_dir()}. Run `vitlib fetch {name}`, or set "
            "VITLIB_DATA to the folder that holds it."
        )
    from vitlib.data.standins import standin

    place = reader.locate(standin(name))
    assert place is not None
    caveat = f"generated stand-in, not {reader.title}"
    return replace(reader.read(place, task), synthetic=True, caveat=caveat)
