"""Match a label sheet's rows to images, or say exactly what is ambiguous."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from vitlib.data.images import SUFFIXES
from vitlib.errors import VitlibError, listing
from vitlib.own.scan import clean
from vitlib.own.tabular import Rows, readings

_FILE_WORDS = "file filename filepath path image imagename imagepath imagefile imageid img photo"
_LABEL_WORDS = "label labels class classname category target diagnosis klasse classe clase"


@dataclass(frozen=True)
class Sheet:
    path: Path
    group: str | None = None
    file_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None


def _key(header: str) -> str:
    return re.sub(r"[\s_.-]+", "", clean(header).casefold())


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))


class _Finder:
    """The files a cell can mean: one path must end with the other; the extension may be absent."""

    def __init__(self, root: Path, images: Sequence[Path]) -> None:
        self._whole: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in images:
            *folders, name = _parts(clean(str(path.relative_to(root))).casefold())
            for last in dict.fromkeys([name, PurePosixPath(name).stem]):
                self._whole[(*folders, last)].append(path)
                for start in range(1, len(folders) + 1):
                    self._ending[(*folders[start:], last)].append(path)

    def __call__(self, cell: str) -> list[Path]:
        parts = _parts(cell.casefold())
        found = self._whole.get(parts) or self._ending.get(parts) or []
        for start in range(1, len(parts)):
            found = found or self._whole.get(parts[start:], [])
        if 1 < len(found) < 9:  # names that differ only in case
            typed = "/".join(_parts(cell))
            found = [p for p in found if f"/{clean(p.as_posix())}".endswith(f"/{typed}")] or found
        return found


def _at(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _matches(rows: Rows, find: _Finder) -> list[int]:
    """For each column, how many different files its cells name."""
    width = max((len(row) for _, row in rows), default=0)
    cells = ({_at(row, column) for _, row in rows} for column in range(width))
    return [len({found[0] for cell in column if (found := find(cell))}) for column in cells]


def read_sheet(
    sheet: Sheet, root: Path, images: Sequence[Path], notes: list[str]
) -> dict[Path, tuple[str, str]]:
    """Each named image's label and group."""
    find = _Finder(root, images)
    rows, counts = _best_reading(sheet, find, notes)
    header, body = _split_header(sheet, rows, counts, find)
    columns = _columns(sheet, header, body, counts)
    roles = zip(("files", "labels", "groups"), columns, strict=False)
    notes.append(
        f"{sheet.path.name}: " + ", ".join(f"{r} from {header[c]!r}" for r, c in roles) + "."
    )

    labelled: dict[Path, tuple[str, str]] = {}
    faults: dict[str, list[str]] = defaultdict(list)
    for line, row in body:
        name, label, group = (*(_at(row, column) for column in columns), "")[:3]
        found, where = find(name), f"line {line}: {name or ' '.join(row).strip()}"
        if [_key(cell) for cell in row] == [_key(cell) for cell in header]:
            continue  # sheets pasted under one another repeat their header
        if any(row[len(header) :]) or "\n" in name + label + group:
            faults["do not fit the header; check their separators and quotes"].append(where)
        elif not found:
            faults[f"name no image under {root}"].append(where)
        elif len(found) > 1:
            some = ", ".join(str(path.relative_to(root)) for path in found[:3])
            faults["match several files; give more of the path"].append(f"{where} ({some})")
        elif not label or (sheet.group and not group):
            faults["lack a label" if not label else "lack a group"].append(where)
        elif labelled.setdefault(found[0], (label, group)) != (label, group):
            faults["contradict an earlier row for the same file"].append(where)
    if faults:
        lists = (f"Rows of {sheet.path} that {why}:{listing(at)}" for why, at in faults.items())
        raise VitlibError("\n".join(lists) + "\nCorrect or remove them.")
    return labelled


def _best_reading(sheet: Sheet, find: _Finder, notes: list[str]) -> tuple[Rows, list[int]]:
    options = readings(sheet.path, sheet.encoding, notes)
    counts = {name: _matches(rows, find) for name, rows in options.items()}
    fitting = [name for name in options if len(counts[name]) > 1 and max(counts[name])]
    if not fitting:
        start = next((rows[:4] for rows in options.values() if rows), [])
        raise VitlibError(
            f"{sheet.path} needs a column of file names that are in the folder, and one of labels. "
            f"It begins:{listing(' | '.join(row)[:100] for _, row in start) or ' (empty)'}"
        )
    if len(fitting) > 1 and fitting[0].startswith("worksheet"):
        raise VitlibError(f"In {sheet.path}, {' and '.join(fitting)} name images. Keep only one.")

    def regularity(name: str) -> int:
        """Under the right separator, the header and the rows are equally wide."""
        return max(Counter(len(row) for _, row in options[name] if len(row) > 1).values())

    best = max(fitting, key=lambda name: (max(counts[name]), regularity(name)))
    return options[best], counts[best]


def _split_header(
    sheet: Sheet, rows: Rows, counts: list[int], find: _Finder
) -> tuple[list[str], Rows]:
    """The header is the last row above the data that looks like one; titles may stand above it."""
    column = counts.index(max(counts))

    def is_data(row: list[str]) -> bool:
        cell = _at(row, column)
        return bool(find(cell)) or (
            PurePosixPath(cell).suffix.lower() in SUFFIXES and " " not in cell
        )

    first = next(index for index, (_, row) in enumerate(rows) if is_data(row))
    asked = (sheet.file_column, sheet.label_column, sheet.group)
    known = {*_FILE_WORDS.split(), *_LABEL_WORDS.split(), *(_key(name) for name in asked if name)}
    above = [i for i in range(first) if _at(rows[i][1], column) and sum(map(bool, rows[i][1])) > 1]
    named = [i for i in above if known & {_key(cell) for cell in rows[i][1]}]
    if not above:
        return [f"column {number + 1}" for number in range(len(rows[first][1]))], rows[first:]
    # Of unknown rows take the first, so that data rows which name absent files are reported.
    index = named[-1] if named else above[0]
    header = [cell or f"column {number + 1}" for number, cell in enumerate(rows[index][1])]
    return header, rows[index + 1 :]


def _columns(sheet: Sheet, header: list[str], body: Rows, counts: list[int]) -> list[int]:
    """The file, label and (if asked for) group column."""
    # An empty column called "label" counts, or some other column would be taken in its place.
    used = [
        c
        for c, name in enumerate(header)
        if _key(name) in _LABEL_WORDS.split() or any(_at(row, c) for _, row in body)
    ]
    choices = ", ".join(repr(header[c]) for c in used)

    def one(candidates: list[int], what: str, option: str) -> int:
        if len(candidates) != 1:
            raise VitlibError(
                f"Cannot tell which column of {sheet.path} {what}. Its columns are {choices}; "
                f"name one with {option}."
            )
        return candidates[0]

    def called(name: str, option: str) -> int:
        return one([c for c in used if _key(header[c]) == _key(name)], f"is {name!r}", option)

    def among(candidates: list[int], words: str) -> list[int]:
        return [c for c in candidates if _key(header[c]) in words.split()] or candidates

    group = [called(sheet.group, "--group")] if sheet.group else []
    if sheet.file_column:
        file = called(sheet.file_column, "--file-column")
    else:
        # A column of row numbers can match files called 1.jpg, 2.jpg just as well.
        naming = [c for c in used if 2 * counts[c] > max(counts)]
        with_suffix = [c for c in naming if Path(_at(body[0][1], c)).suffix.lower() in SUFFIXES]
        file = one(among(with_suffix or naming, _FILE_WORDS), "names the files", "--file-column")
    if sheet.label_column:
        return [file, called(sheet.label_column, "--label-column"), *group]
    rest = among([c for c in used if c not in (file, *group)], _LABEL_WORDS)
    return [file, one(rest, "holds the labels", "--label-column"), *group]
