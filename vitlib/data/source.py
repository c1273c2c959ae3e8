"""How a built-in data set describes itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from vitlib.data.dataset import Dataset
from vitlib.data.samples import Random


@dataclass(frozen=True)
class Remote:
    name: str
    size: int
    sha256: str
    unpack: str = ""  # of a zip file, the one folder to keep


@dataclass(frozen=True)
class Download:
    """Addresses, sizes and checksums are those that TensorFlow Datasets publishes."""

    url: str
    terms: str
    files: tuple[Remote, ...]


@dataclass(frozen=True)
class Snapshot:
    """One folder of a GitHub repository, at one commit."""

    repository: str
    commit: str
    folder: str
    sha256: str  # of the names and contents of its images and sheets
    terms: str
    url: str = "https://github.com"


@dataclass(frozen=True)
class Source:
    name: str
    title: str
    tasks: tuple[str, ...]  # the first is the default
    images: int  # in the publisher's copy
    locate: Callable[[Path], Path | None]  # under a data root
    read: Callable[[Path, str], Dataset]  # from that place, for a task
    draw_standin: Callable[[Path, Random], None]  # in the real format, for the real reader
    download: Download | Snapshot
    sizes: Mapping[str, float] = field(default_factory=dict)  # named shares of the images
    standin_sizes: Mapping[str, float] = field(default_factory=dict)
    images_by_task: Mapping[str, int] = field(default_factory=dict)  # where a task has its own
    groups_from: str = ""  # what a whole copy has groups from, if a copy can lack them
