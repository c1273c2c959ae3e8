"""Read CSV, TSV and xlsx files into rows of text, converting nothing."""

import csv
import io
import re
from datetime import datetime, time
from pathlib import Path
from typing import Any

from vitlib.errors import VitlibError
from vitlib.own.scan import clean

Rows = list[tuple[int, list[str]]]  # each with its line number
# What spreadsheets save as plain CSV, by locale.
_LEGACY = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932"]
_LEGACY += ["gb18030", "cp949", "big5", "mac_roman", "utf_16_le", "utf_16_be"]


def readings(path: Path, encoding: str | None, notes: list[str]) -> dict[str, Rows]:
    """The file's non-empty rows: for each worksheet, or under each likely separator."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise VitlibError(f"Cannot read the label sheet {path}: {error.strerror}.") from error
    if content[:4] == b"PK\3\4":
        return _worksheets(path, content)
    if content[:4] == b"\xd0\xcf\x11\xe0":
        raise VitlibError(f"{path} is an old .xls or a protected file. Save it as xlsx or CSV.")
    text = _decode(path, content, encoding, notes)
    found = {}
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        try:
            found[separator] = _filled([(reader.line_num, row) for row in reader])
        except csv.Error as error:
            raise VitlibError(
                f"{path}, line {reader.line_num}, is not valid CSV: {error}."
            ) from error
    return found


def _filled(rows: Rows) -> Rows:
    cleaned = ((line, [clean(cell.replace("\0", "")) for cell in row]) for line, row in rows)
    return [(line, row) for line, row in cleaned if any(row)]


def _decode(path: Path, content: bytes, encoding: str | None, notes: list[str]) -> str:
    from charset_normalizer import from_bytes

    marked = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    try:
        if encoding or marked == "utf-16" or content.count(0) < len(content) / 4:
            return content.decode(encoding or marked).lstrip("\ufeff")
    except (UnicodeError, LookupError) as error:
        if encoding:
            raise VitlibError(f"{path} cannot be read as {encoding}: {error}.") from error
    guesses = from_bytes(content, cp_isolation=_LEGACY)
    if (best := guesses.best()) is None:
        raise VitlibError(f"{path} is in no known encoding. Save it as UTF-8, or give --encoding.")
    # A few accented letters fit several code pages equally; the commonest one wins the tie.
    best = next(
        (g for g in guesses if "cp1252" in g.could_be_from_charset and g.chaos <= best.chaos), best
    )
    notes.append(
        f"{path.name} is not UTF-8, and was read as {best.encoding}. If class names look wrong, "
        "save it as UTF-8, or give --encoding."
    )
    return str(best)


def _worksheets(path: Path, content: bytes) -> dict[str, Rows]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        found = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
            found[f"worksheet {sheet.title!r}"] = _filled(list(enumerate(rows, 1)))
    except Exception as error:  # a broken workbook raises many kinds
        raise VitlibError(
            f"{path} is not a readable xlsx file ({error}). Save it as CSV."
        ) from error
    return found


def _shown(cell: Any) -> str:
    """As the spreadsheet shows it: 7 in the format 000 is 007."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        padded = re.fullmatch("0+", cell.number_format or "")
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value)
