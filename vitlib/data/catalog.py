"""Find a data set by name: the real one, or its stand-in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from vitlib.data import cifar, kitti, mnist, smallnorb
from vitlib.data.dataset import Dataset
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
        data = built_in(name, data="real")
        if data.caveat or (name == "kitti" and data.groups is None):
            return False
        data.pixels(224)
    except VitlibError:
        return False
    return True


def built_in(name: str, task: str | None = None, data: str = "auto") -> Dataset:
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
