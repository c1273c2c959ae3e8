"""Where things are kept, and how a file is written whole or not at all."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from vitlib.errors import VitlibError


def checkout() -> Path | None:
    """The clone of this project that we work in or were installed from, if any."""
    for folder in (Path.cwd(), *Path.cwd().parents, Path(__file__).resolve().parents[1]):
        if (folder / "_toc.yml").is_file() and (folder / "vitlib" / "files.py").is_file():
            return folder
    return None


def _folder(variable: str, name: str) -> Path:
    if value := os.environ.get(variable):
        return Path(value).expanduser().absolute()
    here = Path.cwd()
    # Jupyter starts a notebook in its own folder; it should find what papermill finds.
    if here.name == "notebooks" and here.parent == checkout():
        here = here.parent
    return here / name


def data_dir() -> Path:
    return _folder("VITLIB_DATA", "data")


def runs_dir() -> Path:
    return _folder("VITLIB_RUNS", "runs")


def store_root(folder: str | os.PathLike[str] | None) -> Path:
    """The store to read: the one named, which must exist, or else the user's own."""
    if folder is None:
        return runs_dir()
    if not (root := Path(folder).expanduser()).is_dir():
        raise VitlibError(f"There is no run store at {root}. Check the path.")
    return root


def published_dir() -> Path | None:
    root = checkout()
    return root / "results" if root else None


def book_page() -> Path | None:
    """While the book is built, the file in which this page hands its results to the others."""
    return Path(value) if (value := os.environ.get("VITLIB_BOOK_PAGE")) else None


def cache_dir() -> Path:
    if value := os.environ.get("VITLIB_CACHE"):
        return Path(value).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vitlib"


def digest(value: object) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Write beside ``path``, and rename only once everything is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str, encoding: str = "utf-8") -> None:
    with atomic(path) as file:
        file.write(text.encode(encoding, errors="backslashreplace"))


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[bool]:
    """Whether this process got the lock."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path).acquire(timeout=-1 if wait else 0)
    except Timeout:
        held = None
    with held or nullcontext():
        yield held is not None
