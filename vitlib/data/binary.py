"""Helpers for data sets that come as a few binary files, gzipped or not."""

import gzip
import math
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vitlib.errors import VitlibError


def damaged(path: Path | str, cause: object, dataset: str) -> VitlibError:
    return VitlibError(
        f"{path} is damaged: {cause}. Remove it, and run `vitlib fetch {dataset}` to restore it."
    )


def folder_with(root: Path, names: Iterable[str], pattern: str) -> Path | None:
    """The first of ``root``'s subfolders ``names``, or itself, with a file like ``pattern``."""
    folders = (*(root / name for name in names), root)
    return next((folder for folder in folders if any(folder.glob(pattern))), None)


def read_bytes(folder: Path, name: str, dataset: str) -> tuple[Path, bytes]:
    """A file's unpacked content, whichever way its name and its content say it is stored."""
    names = (name, f"{name}.gz", name.replace("-idx", ".idx"))
    path = next((folder / n for n in names if (folder / n).is_file()), None)
    if path is None:
        raise VitlibError(f"{folder / name}.gz is missing. Run `vitlib fetch {dataset}`.")
    content = path.read_bytes()
    try:
        return path, gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
    except (OSError, EOFError, zlib.error) as error:
        raise damaged(path, error, dataset) from error


def array_at(
    content: bytes, offset: int, dtype: str, shape: tuple[int, ...], path: Path, dataset: str
) -> np.ndarray:
    expected = offset + math.prod(shape) * np.dtype(dtype).itemsize
    if len(content) != expected or min(shape) < 1:
        raise damaged(path, f"it has {len(content):,} bytes, its header says {expected:,}", dataset)
    return np.frombuffer(content, dtype, offset=offset).reshape(shape)
