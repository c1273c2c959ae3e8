"""Disposable caches keyed by content, so that a changed image alone is recomputed."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from vitlib.errors import VitlibError
from vitlib.files import cache_dir, digest, locked, write_text
from vitlib.progress import Progress

KEY_BYTES = 16
T = TypeVar("T")
R = TypeVar("R")


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Decoding and hashing release the GIL, so threads use every core."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return list(pool.map(work, items))


def content_key(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:KEY_BYTES]


def file_key(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:KEY_BYTES]


def file_keys(root: Path, paths: Sequence[Path]) -> list[bytes]:
    """Hash files, remembering for ``root`` the hashes of those that have not been touched."""
    memo_path = cache_dir() / "hashes" / f"{digest(str(root.absolute()))}.json"
    try:
        memo = json.loads(memo_path.read_text())
    except (OSError, ValueError):
        memo = {}

    def stamp(path: Path) -> str:
        stat = path.stat()
        return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {path}"

    stamps = [stamp(path) for path in paths]
    if new := [i for i, text in enumerate(stamps) if text not in memo]:
        progress = Progress("hashing files", len(new))
        for chunk in chunks(new, 256):
            found = in_threads(lambda path: file_key(path).hex(), [paths[i] for i in chunk])
            memo.update(zip((stamps[i] for i in chunk), found, strict=True))
            progress.advance(len(chunk))
        write_text(memo_path, json.dumps({text: memo[text] for text in stamps}))
    return [bytes.fromhex(memo[text]) for text in stamps]


class RowCache:
    """An append-only file of equal-sized arrays.

    A row exists once its key does, and keys are written after their rows reach the disk, so a
    killed writer leaves nothing that could be taken for whole.
    """

    def __init__(self, name: str, shape: tuple[int, ...], dtype: type | np.dtype) -> None:
        self.folder = cache_dir() / name
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._row_bytes = int(np.prod(shape)) * self.dtype.itemsize
        self._rows, self._keys = self.folder / "rows", self.folder / "keys"
        self._index: dict[bytes, int] = {}
        self._count = 0

    def _catch_up(self) -> None:
        """Read only the keys that were added since the last look."""
        try:
            rows = self._rows.stat().st_size // self._row_bytes
            count = min(self._keys.stat().st_size // KEY_BYTES, rows)
        except FileNotFoundError:
            count = 0
        if count < self._count:  # the cache was emptied meanwhile
            self._index, self._count = {}, 0
        if count > self._count:
            with self._keys.open("rb") as file:
                file.seek(self._count * KEY_BYTES)
                self._index.update((file.read(KEY_BYTES), i) for i in range(self._count, count))
        self._count = count

    def missing(self, keys: Sequence[bytes]) -> list[int]:
        """Positions of the first occurrence of each key that has no row."""
        self._catch_up()
        first: dict[bytes, int] = {}
        for position, key in enumerate(keys):
            if key not in self._index:
                first.setdefault(key, position)
        return list(first.values())

    def fill(
        self, keys: Sequence[bytes], compute: Callable[[list[int]], np.ndarray], label: str
    ) -> None:
        """Store ``compute(positions)`` for keys that lack a row; other processes wait for it."""
        if not self.missing(keys):
            return
        with locked(self.folder / "lock"):
            todo = self.missing(keys)
            size, free = len(todo) * self._row_bytes, shutil.disk_usage(self.folder).free
            if size > free:
                raise VitlibError(
                    f"The cache needs {size / 1e9:.1f} GB in {cache_dir()} ({label}), which has "
                    f"{free / 1e9:.1f} GB free. Set VITLIB_CACHE to a larger disk, or use fewer or "
                    "smaller images."
                )
            progress = Progress(label, len(todo))
            for chunk in chunks(todo, 64):
                self._append([keys[i] for i in chunk], compute(chunk))
                progress.advance(len(chunk))

    def put(self, rows: dict[bytes, np.ndarray]) -> None:
        keys = list(rows)
        self.fill(keys, lambda chunk: np.stack([rows[keys[i]] for i in chunk]), "storing")

    def _append(self, keys: list[bytes], rows: np.ndarray) -> None:
        parts = (
            (self._rows, self._row_bytes, rows.astype(self.dtype, copy=False).tobytes()),
            (self._keys, KEY_BYTES, b"".join(keys)),
        )
        for path, width, _ in parts:  # drop what a killed writer left, from both files first
            with path.open("ab") as file:
                file.truncate(self._count * width)
        for path, _, content in parts:
            with path.open("ab") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        self._index.update({key: self._count + i for i, key in enumerate(keys)})
        self._count += len(keys)

    def read(
        self, keys: Sequence[bytes], out: np.ndarray | None = None, start: int = 0
    ) -> np.ndarray:
        """The rows; or as many of each one's values, from ``start`` on, as ``out`` has room for."""
        out = np.empty((len(keys), *self.shape), self.dtype) if out is None else out
        with self._rows.open("rb") as file:
            for key, row in zip(keys, out[:, None], strict=True):
                file.seek(self._index[key] * self._row_bytes + start * self.dtype.itemsize)
                if file.readinto(row) < row.nbytes:
                    raise VitlibError(f"{self.folder} was emptied meanwhile. Repeat the command.")
        return out


def chunks(items: Sequence[T], size: int) -> Iterator[list[T]]:
    return (list(items[start : start + size]) for start in range(0, len(items), size))
