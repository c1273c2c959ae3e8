"""Find the images in a folder as people have it."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vitlib.data.images import SUFFIXES, looks_like_image
from vitlib.errors import VitlibError

MAX_FILES = 500_000
_CLUTTER = re.compile(  # what systems and shares add, deleted files and snapshots among it
    r"\.|~\$|[#@$~](recycle|(recently-)?snapsho?t|eadir|sharebin|tmp|transcode|__thumb)$"
    r"|(\$?recycle\.bin|network recycle bin( \d+)?|recycler|found\.\d{3})$"
    r"|(__macosx|__pycache__|thumbs\.db|desktop\.ini|lost\+found|dfsrprivate"
    r"|system volume information|network trash folder|temporary items)$"
)
# These can begin like a TIFF, and their preview would be read in place of the picture.
_NOT_TIFF = {".cr2", ".nef", ".dng", ".arw", ".orf", ".pef", ".srw", ".nrw", ".sr2"}
_NOT_TIFF |= {".3fr", ".iiq", ".erf", ".kdc", ".dcr", ".mef", ".mos", ".dcm"}


@dataclass
class Scan:
    images: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    broken: list[Path] = field(default_factory=list)  # named like images, but not files
    loops: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)

    def ignored(self, root: Path, used: Collection[Path] = ()) -> list[str]:
        """Lines that name what is passed over, apart from the files that are ``used`` otherwise."""
        kinds = {
            "Not images that vitlib reads, so ignored": [p for p in self.others if p not in used],
            "Links that lead back up were not followed": self.loops,
        }
        return [f"{why}: {some_paths(root, paths)}." for why, paths in kinds.items() if paths]


def some(names: Sequence[str], limit: int = 5) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def some_paths(root: Path, paths: Iterable[Path]) -> str:
    return some([name_in(root, path) for path in paths])


def name_in(root: Path, path: Path) -> str:
    return clean("/".join(path.parts[len(root.parts) :]))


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
            if _CLUTTER.match(entry.name.lower()):
                continue
            path = folder / entry.name
            if not path.is_dir():
                files.append(path)
            elif any(place.is_relative_to(path.resolve()) for place in above):
                found.loops.append(path)
            else:
                found.folders.append(path)
                pending.append((path, (*above, path.resolve())))
        if max(len(files), len(found.folders)) > MAX_FILES:
            raise VitlibError(f"{root} holds over {MAX_FILES:,} files, the limit. Use a subset.")
    for path in sorted(files, key=str):
        suffix = path.suffix.lower()
        if not path.is_file() or not os.access(path, os.R_OK):
            (found.broken if suffix in SUFFIXES else found.others).append(path)
        elif suffix not in _NOT_TIFF and looks_like_image(path):
            found.images.append(path)
        else:
            found.others.append(path)
    return found
