"""Find the images in a folder as people have it."""

import os
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from vitlib.data.images import SUFFIXES, looks_like_image
from vitlib.errors import VitlibError

MAX_FILES = 500_000
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__"}
# Pillow takes these for TIFF, and would read their preview in place of the photograph.
_CAMERA_RAW = {".cr2", ".nef", ".dng", ".arw", ".orf", ".pef", ".srw"}


@dataclass
class Scan:
    images: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    broken: list[Path] = field(default_factory=list)  # named like images, but not files
    loops: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)


def clean(text: str) -> str:
    """One spelling of a name, whether macOS, Windows or a stray space wrote it."""
    readable = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", readable).strip()


def natural(text: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]{1,18})", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def scan(root: Path) -> Scan:
    """Follows links, except those that lead back up. Hidden files and clutter are passed over."""
    found, files = Scan(), []
    pending: list[tuple[Path, tuple[Path, ...]]] = [(root, (root.resolve(),))]
    while pending:
        folder, above = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            raise VitlibError(f"Cannot list {folder}: {error.strerror}.") from error
        for entry in entries:
            if entry.name.startswith((".", "~$")) or entry.name.lower() in _CLUTTER:
                continue
            path = folder / entry.name
            if not path.is_dir():
                files.append(path)
            elif any(place.is_relative_to(path.resolve()) for place in above):
                found.loops.append(path)
            else:
                found.folders.append(path)
                pending.append((path, (*above, path.resolve())))
        if len(files) + len(found.folders) > MAX_FILES:
            raise VitlibError(f"{root} holds over {MAX_FILES:,} files, the limit. Use a subset.")
    for path in sorted(files, key=str):
        suffix = path.suffix.lower()
        if not path.is_file() or not os.access(path, os.R_OK):
            (found.broken if suffix in SUFFIXES else found.others).append(path)
        elif suffix not in _CAMERA_RAW and looks_like_image(path):
            found.images.append(path)
        else:
            found.others.append(path)
    return found
