"""Find a sheet's header, and which of its columns hold the files, labels and groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from vitlib.data.images import SUFFIXES
from vitlib.errors import VitlibError
from vitlib.inputs.matching import Finder
from vitlib.inputs.scan import clean
from vitlib.inputs.tabular import Rows

_FILE_WORDS = "file filename filepath path image imagename imagepath imagefile imageid img photo"
_LABEL_WORDS = "label labels class classname category target diagnosis klasse classe clase"
_INDEX = re.compile(r"column1|unnamed:\d+")  # what pandas and R write, as keys
YES = {"1", "1.0", "1,0", "true"}
MARKS = YES | {"0", "0.0", "0,0", "false", ""}


def key(header: str) -> str:
    return re.sub(r"[\s_.-]+", "", clean(header).casefold())


def at(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def matches(rows: Rows, find: Finder) -> list[int]:
    """For each column, how many different files its cells name."""
    width = max((len(row) for _, row in rows), default=0)
    cells: list[set[str]] = [set() for _ in range(width)]
    for _, row in rows:
        for column, cell in enumerate(row):
            cells[column].add(cell)
    return [len({found[0] for cell in column if (found := find(cell))}) for column in cells]


def _has_suffix(cell: str) -> bool:
    return PurePosixPath(cell).suffix.lower() in SUFFIXES


def split_header(
    rows: Rows, counts: list[int], find: Finder, asked: Sequence[str]
) -> tuple[list[str], Rows]:
    """The header is the last row above the data that looks like one; titles may stand above it."""
    column = counts.index(max(counts))
    known = {*_FILE_WORDS.split(), *_LABEL_WORDS.split(), *map(key, asked)}

    def known_in(row: list[str]) -> int:
        return len(known & {key(cell) for cell in row})

    def is_data(row: list[str]) -> bool:
        cell = at(row, column)
        named = bool(find(cell)) or (_has_suffix(cell) and " " not in cell)
        return named and not (key(cell) in known and known_in(row) > 1)  # image.jpg may exist

    first = next((index for index, (_, row) in enumerate(rows) if is_data(row)), 0)
    data = rows[first:]
    top = [row for _, row in rows[:first]]
    if top and max(counts[1:]) == max(counts) and _has_row_names(top[-1], data):
        top[-1] = ["", *top[-1]]
    wide = [i for i, row in enumerate(top) if sum(map(bool, row)) > 1]
    above = [i for i in wide if at(top[i], column)]
    if not above and top and column == 0 and len(top[-1]) > 1 and all(top[-1][1:]):
        above = [first - 1]  # pandas, with the file names as its index
    if not above:
        return [""] * len(data[0][1]), data
    # Of unknown rows take the first, so that data rows which name absent files are reported.
    index = next((i for i in reversed(above) if known_in(top[i])), above[0])
    if _is_like(top[index], data, column):
        return [""] * len(data[0][1]), rows[above[0] :]
    return top[index], rows[index + 1 :]


def _has_row_names(header: list[str], data: Rows) -> bool:
    """R's write.table numbers the rows, and leaves that column out of the header."""
    wider = {len(row) for _, row in data} == {len(header) + 1} and any(row[-1] for _, row in data)
    return len(header) > 1 and wider and _counts_rows([row[0] for _, row in data])


def _is_like(row: list[str], data: Rows, column: int) -> bool:
    """Whether a supposed header is a row of data whose file is absent."""
    if row == [str(number) for number in range(len(row))]:  # pandas, without column names
        return False
    own, next_one = (re.sub(r"\d+", "0", at(cells, column)) for cells in (row, data[0][1]))
    recurs = any(at(cells, c) == cell for _, cells in data for c, cell in enumerate(row) if cell)
    return recurs and (not own or _has_suffix(own) or ("0" in own and own == next_one))


def _counts_rows(cells: list[str]) -> bool:
    """Whole numbers, of which none is repeated."""
    return len(set(cells)) == len(cells) and all(cell.isdecimal() for cell in cells)


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]  # empty where a column has no name
    body: Rows

    def title(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def cells(self, column: int) -> list[str]:
        return [at(row, column) for _, row in self.body]

    @cached_property
    def used(self) -> list[int]:
        # An empty column called "label" counts, or some other column would be taken in its place.
        return [
            c
            for c, name in enumerate(self.header)
            if key(name) in _LABEL_WORDS.split() or any(at(row, c) for _, row in self.body)
        ]

    def called(self, name: str) -> list[int]:
        found = [c for c in self.used if key(self.header[c]) == key(name)]
        found = found or [c for c in self.used if str(c + 1) == key(name).removeprefix("column")]
        return [c for c in found if self.title(c) == name] or found

    def one(self, candidates: list[int], what: str, option: str) -> int:
        if len(candidates) != 1:
            choices = ", ".join(repr(self.title(c)) for c in self.used)
            raise VitlibError(
                f"Cannot tell which column of {self.path} {what}. Its columns are {choices}; "
                f"give the name or number of one with {option}."
            )
        return candidates[0]

    def _among(self, candidates: list[int], words: str) -> list[int]:
        return [c for c in candidates if key(self.header[c]) in words.split()] or candidates

    def _unless_index(self, candidates: list[int]) -> list[int]:
        def is_index(column: int) -> bool:
            named = _INDEX.fullmatch(key(self.title(column)))
            return bool(named and any(self.header)) and all(map(str.isdecimal, self.cells(column)))

        return [c for c in candidates if not is_index(c)] or candidates

    def file_column(self, counts: list[int], find: Finder) -> int:
        # A column of row numbers can match files called 1.jpg, 2.jpg just as well.
        naming = [c for c in self.used if 2 * counts[c] > max(counts)]
        with_suffix = [c for c in naming if _has_suffix(at(self.body[0][1], c))]
        naming = with_suffix or naming
        if any(counts[c] == max(counts) for c in self._unless_index(naming)):
            naming = self._unless_index(naming)
        chosen = self._among(naming, _FILE_WORDS)
        if len(naming) > 1:
            files = {c: [find(cell) for cell in self.cells(c)] for c in naming}
            rivals = [c for c in naming if files[c] != files[chosen[0]]]
            if not set(rivals) & set(chosen):
                chosen = chosen[:1]
            own = self.cells(chosen[0])
            in_order = _counts_rows(own) and own == sorted(own, key=int)
            if in_order and (equals := [c for c in rivals if counts[c] >= counts[chosen[0]]]):
                raise VitlibError(
                    f"In {self.path}, {self.title(chosen[0])!r} and {self.title(equals[0])!r} both "
                    "name the files, in different orders. Choose one with --file-column."
                )
        return self.one(chosen, "names the files", "--file-column")

    def label_columns(self, taken: Sequence[int | None]) -> list[int]:
        """The one that holds the labels, or one for each class with a 1 in its rows."""
        rest = self._unless_index([c for c in self.used if c not in taken])
        rest = self._among(self._among(rest, _LABEL_WORDS), "choice")  # Label Studio's name
        marked = [c for c in rest if self.header[c] and self._holds_marks(c)]
        rest = [c for c in rest if c in marked or not _counts_rows(self.cells(c))] or rest
        if len(marked) > 1 and marked == rest:
            return rest
        hint = ", or keep only those with a 1 for each class" if len(marked) > 1 else ""
        return [self.one(rest, "holds the labels", f"--label-column{hint}")]

    def _holds_marks(self, column: int) -> bool:
        """Mostly 0 and 1, so that the rows with anything else can be named."""
        filled = [cell.casefold() for cell in self.cells(column) if cell]
        return sum(cell in MARKS for cell in filled) >= 0.8 * len(filled)
