"""The image that a sheet's cell names."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from vitlib.inputs.duplicates import files_alike
from vitlib.inputs.layout import as_split, is_container, split_kind
from vitlib.inputs.scan import name_in

Parts = tuple[str, ...]
_UPLOAD = re.compile(r".*/upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)")  # Label Studio
_ZEROS = re.compile(r"(?<![^/\\])0+(?=\d+(\.\w+)?$)")


def parts_of(name: str) -> Parts:
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def _split_of(folders: Sequence[str]) -> str | None:
    """The split that a path ends in, as train and train/images do."""
    return next((split_kind(name) for name in reversed(folders) if not is_container(name)), None)


def _other_split(first: Sequence[str], second: Sequence[str]) -> bool:
    kinds = {_split_of(first), _split_of(second)}
    return len(kinds) == 2 and None not in kinds


class Finder:
    """The files a cell can mean: one path must end with the other; the extension may be absent."""

    def __init__(
        self, root: Path, images: Sequence[Path], masks: Collection[Path], zeros: bool = True
    ) -> None:
        self.root, self._images, self._masks, self.zeros = root, images, masks, zeros
        self._whole: dict[Parts, list[Path]] = defaultdict(list)
        self._ending: dict[Parts, list[Path]] = defaultdict(list)
        self._tops: set[str] = set()
        self._foreign: dict[tuple[Path, Parts], bool] = {}
        for path in images:
            *folders, name = self._parts(path)
            self._tops.update(folders[:1])
            for last in dict.fromkeys([name, name.rpartition(".")[0] or name]):
                self._whole[(*folders, last)].append(path)
                for start in range(1, len(folders) + 1):
                    self._ending[(*folders[start:], last)].append(path)

    def without_zeros(self) -> "Finder":
        return Finder(self.root, self._images, self._masks, zeros=False)

    def _keys(self, name: str) -> Parts:
        """Unless ``zeros`` count, a file's number loses those that lead it."""
        return parts_of((name if self.zeros else _ZEROS.sub("", name)).casefold())

    def _parts(self, path: Path) -> Parts:
        return self._keys(name_in(self.root, path))

    @cached_property
    def _uploaded(self) -> dict[str, list[Path]]:
        """The files by the names that an upload leaves them."""
        names = defaultdict(list)
        for path in self._images:
            names[re.sub(r"[^-\w.]", "", self._parts(path)[-1].replace(" ", "_"))].append(path)
        return names

    def __call__(self, cell: str) -> list[Path]:
        if found := self._literal(cell):
            return found
        if upload := _UPLOAD.fullmatch(cell):
            return self._uploaded.get(upload[1].casefold(), [])
        if "://" in cell or "?d=" in cell:
            return self._literal(unquote(cell.partition("?d=")[2] or cell.partition("?")[0]))
        if number := re.fullmatch(r"(\d+|\d{1,3}(?:,\d{3})+)(?:\.0+)?", cell):  # 1,234 or 12.0
            return self._literal(number[1].replace(",", ""))
        return []

    def _literal(self, cell: str) -> list[Path]:
        parts = self._keys(cell)
        found = self._whole.get(parts) or self._ending.get(parts) or []
        for start in range(1, len(parts)):
            found = found or self._whole.get(parts[start:], [])
        if 1 < len(found) < 9:  # names that differ only in case, or a photograph and its mask
            typed = "/" + "/".join(parts_of(cell))
            found = [p for p in found if f"/{name_in(self.root, p)}".endswith(typed)] or found
            found = [path for path in found if path not in self._masks] or found
        return found

    def named(self, cell: str, sheet: Path) -> list[Path]:
        """Of several files, those beside the sheet, or in the split that the sheet is named for."""
        found = self(cell)
        if sheet.parent != self.root and sheet.is_relative_to(self.root):
            near = (*self._parts(sheet.parent), *self._keys(cell))
            if beside := [path for path in self._whole.get(near, []) if path not in self._masks]:
                exact = [p for p in found if len(self._parts(p)) == len(parts_of(cell))]
                return [*exact, *([p for p in beside if p in found] or beside)]
        if 1 < len(found) < 9 and (split := as_split(sheet.stem)):
            return [p for p in found if _split_of(self._parts(p)[:-1]) == split.kind] or found
        return found

    def contradicts(self, cell: str, path: Path, sheet: Path) -> bool:
        """Whether the cell, or failing that the sheet's place, puts the file in another folder."""
        parts, own = parts_of(cell), self._parts(path)
        if _UPLOAD.fullmatch(cell):
            return False
        placed = len(parts) == 1 and sheet.parent != self.root
        if placed and _other_split(sheet.parent.parts[-1:], path.parts[-3:-1]):
            return True
        above = parts[: -len(own)]
        if above and (sheet, above) not in self._foreign:  # one file speaks for its folder
            self._foreign[sheet, above] = self._lies_elsewhere(cell, above, path, sheet)
        return self._foreign.get((sheet, above), False)

    def _lies_elsewhere(self, cell: str, above: Parts, path: Path, sheet: Path) -> bool:
        """``above`` is the start of the cell, which the file's path within the folder lacks."""
        if _other_split(above, self.root.parts[-2:]):
            return True
        if above[-1].casefold() in self._tops - {self.root.name.casefold()}:
            return True
        typed = cell.replace("\\", "/").removesuffix(path.suffix) + path.suffix
        others = (base / typed for base in (sheet.parent, self.root.parent))
        there = [other for other in others if os.path.isfile(other)]  # noqa: PTH113  never raises
        # A sheet may name the originals of a folder of resized copies.
        return bool(there) and not any(files_alike(other, path) for other in there)
