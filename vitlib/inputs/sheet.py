"""Match the rows of label sheets to images, or say exactly what is ambiguous."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from vitlib.errors import VitlibError, listing
from vitlib.inputs.columns import MARKS, YES, Table, at, key, matches, split_header
from vitlib.inputs.matching import Finder, parts_of
from vitlib.inputs.naming import from_paths
from vitlib.inputs.scan import some_paths
from vitlib.inputs.tabular import SEPARATORS, Rows, readings

Labels = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Labelling:
    """Where labels and groups come from. Without sheets or a rule, the labels are class folders."""

    sheets: tuple[Path, ...] = ()
    rule: str | None = None  # folder, folder:N or name:REGEX
    group: str | None = None
    file_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None

    @property
    def given(self) -> Sequence[str | Path]:
        return [self.rule] if self.rule else self.sheets

    @classmethod
    def of(cls, labels: Labels | None, group: str | None = None, *sheet: str | None) -> "Labelling":
        """As a user gives it. ``sheet`` is the file column, label column and encoding."""
        given = [labels] if isinstance(labels, str | os.PathLike) else labels or ()
        rules = [str(own) for own in given if from_paths(str(own)) and not os.path.isfile(own)]  # noqa: PTH113
        paths = tuple(Path(own).expanduser() for own in given if str(own) not in rules)
        if rules and len(given) > 1:
            raise VitlibError(f"--labels {rules[0]} labels every image. Give it alone.")
        if not paths and any(sheet):
            raise VitlibError("A column or encoding refers to a label sheet. Give --labels.")
        if not paths and group and not from_paths(group):
            raise VitlibError(
                f"The group {group!r} would be a column of a label sheet. Give --labels, or take "
                "the groups from the paths with --group folder or --group name:REGEX."
            )
        return cls(paths, rules[0] if rules else None, group or None, *sheet)


class Entry(NamedTuple):
    label: str
    group: str = ""
    cell: str = ""  # how the sheet names the file


def read_sheets(labelling: Labelling, find: Finder, notes: list[str]) -> dict[Path, Entry]:
    """Zeros are ignored only as a last resort, or row numbers would name 001.jpg too."""
    labelled: dict[Path, Entry] = {}
    own: list[str] = []
    try:
        for path in labelling.sheets:
            _read(path, labelling, find, labelled, own)
    except VitlibError:
        if not find.zeros:
            raise
        notes.append("The sheet's numbers were matched to files without leading zeros: 1 is 001.")
        return read_sheets(labelling, find.without_zeros(), notes)
    notes += own
    return labelled


def _read(
    path: Path, labelling: Labelling, find: Finder, labelled: dict[Path, Entry], notes: list[str]
) -> None:
    rows, counts = _best_reading(path, labelling.encoding, find, notes)
    _require_closed_quotes(path, rows, counts.index(max(counts)), find)
    named = (labelling.file_column, labelling.label_column, labelling.group)
    asked = [str(name) for name in named if name and not str(name).isdecimal()]
    table = Table(path, *split_header(rows, counts, find, asked))
    file, labels, group = _columns(table, labelling, counts, find)
    roles = {"files": [file], "labels": labels, "groups": [] if group is None else [group]}
    used = (f"{r} from {', '.join(repr(table.title(c)) for c in own)}" for r, own in roles.items())
    notes.append(f"{path.name}: {'; '.join(text for text in used if not text.endswith(' '))}.")

    place = path.absolute().parent.resolve() / path.name
    heading = [key(cell) for cell in table.header]
    faults: dict[str, list[str]] = defaultdict(list)
    for line, row in table.body:
        if key(at(row, file)) == heading[file] and [key(cell) for cell in row] == heading:
            continue  # sheets pasted under one another repeat their header
        marked = [table.title(c) for c in labels if at(row, c).casefold() in YES]
        label = "\n".join(marked) if len(labels) > 1 else at(row, labels[0])
        entry = Entry(label, "" if group is None else at(row, group), at(row, file))
        found = find.named(entry.cell, place)
        where = f"line {line}: {entry.cell or ' '.join(row).strip()}"
        if len(marked) > 1:
            faults["mark several classes; or choose one with --label-column"].append(where)
        elif len(labels) > 1 and not {at(row, c).casefold() for c in labels} <= MARKS:
            faults["mark a class with neither 0 nor 1"].append(where)
        elif any(row[len(heading) :]) or "\n" in "".join(entry):
            faults["do not fit the header; check their separators and quotes"].append(where)
        elif not found:
            faults[f"name no image under {find.root}"].append(where)
        elif len(found) > 1:
            some = some_paths(find.root, found[:3])
            faults["match several files; give more of the path"].append(f"{where} ({some})")
        elif find.contradicts(entry.cell, found[0], place):
            faults[f"name a file of another folder, not its namesake in {find.root}"].append(where)
        elif not label or (group is not None and not entry.group):
            faults["lack a label" if not label else "lack a group"].append(where)
        elif not _agree(labelled.setdefault(found[0], entry), entry):
            faults["contradict an earlier row for the same file"].append(where)
    if faults:
        lists = (f"Rows of {path} that {why}:{listing(lines)}" for why, lines in faults.items())
        raise VitlibError("\n".join(lists) + "\nCorrect or remove them.")


def _agree(first: Entry, second: Entry) -> bool:
    """train/1.jpg and test/1.jpg are two files, even where the folder holds one 1.jpg."""
    if first == second:
        return True
    folders = (reversed(parts_of(entry.cell.casefold())[:-1]) for entry in (first, second))
    return first[:2] == second[:2] and all(a == b for a, b in zip(*folders, strict=False))


def _best_reading(
    path: Path, encoding: str | None, find: Finder, notes: list[str]
) -> tuple[Rows, list[int]]:
    options = readings(path, encoding, notes)
    counts = {name: matches(rows, find) for name, rows in options.items()}
    fitting = [name for name in options if len(counts[name]) > 1 and max(counts[name])]
    if not fitting:
        start = next((rows[:4] for rows in options.values() if rows), [])
        raise VitlibError(
            f"{path} needs a column of file names that are in the folder, and one of labels. "
            f"It begins:{listing(' | '.join(row)[:100] for _, row in start) or ' (empty)'}"
        )
    if len(fitting) > 1 and fitting[0].startswith("worksheet"):
        raise VitlibError(f"In {path}, {' and '.join(fitting)} name images. Keep only one.")

    def regularity(name: str) -> int:
        """Under the right separator, the header and the rows are equally wide."""
        return max(Counter(len(row) for _, row in options[name] if len(row) > 1).values())

    best = max(fitting, key=lambda name: (name != " ", max(counts[name]), regularity(name)))
    return options[best], counts[best]


def _require_closed_quotes(path: Path, rows: Rows, file: int, find: Finder) -> None:
    """A cell may run over several lines, but none of them may be an image's only row."""
    broken = [(line, text) for line, row in rows for cell in row for text in cell.splitlines()[1:]]
    listed = {image for _, row in rows if broken for image in find(at(row, file))}
    for line, text in broken:
        cells = re.split(f"[{SEPARATORS}]", text)
        if len(cells) > 1 and set(find(name := at(cells, file).strip('" '))) - listed:
            raise VitlibError(
                f"{path}, line {line}: a quote is left open, and swallows the row of {name}. "
                "Close or remove it."
            )


def _columns(
    table: Table, labelling: Labelling, counts: list[int], find: Finder
) -> tuple[int, list[int], int | None]:
    """The file column, the label columns and, if there is one, the group column."""

    def called(name: str, option: str) -> int:
        return table.one(table.called(str(name)), f"is {name!r}", option)

    group = None
    if (name := labelling.group) and (table.called(name) or not from_paths(name)):
        group = called(name, "--group")
    if labelling.file_column:
        file = called(labelling.file_column, "--file-column")
    else:
        file = table.file_column(counts, find)
    if labelling.label_column:
        return file, [called(labelling.label_column, "--label-column")], group
    return file, table.label_columns([file, group]), group
