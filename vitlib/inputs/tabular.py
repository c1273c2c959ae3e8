"""Read CSV, TSV, xlsx and JSON files into rows of text, converting nothing."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import chardetng_py
import webencodings

from vitlib.errors import VitlibError
from vitlib.inputs.scan import clean
from vitlib.inputs.xlsx import worksheets

Rows = list[tuple[int, list[str]]]  # each with the number of its first line
SEPARATORS = ",;\t|"
# The apostrophe keeps a spreadsheet from a formula.
_NO_TEXT = re.compile(r"[\0\ufeff]|^'(?= *[-=+@])")
_UNREAD = {b"\xd0\xcf\x11\xe0": "an old .xls or a protected file", b"PAR1": "a Parquet file"}


def readings(path: Path, encoding: str | None, notes: list[str]) -> dict[str, Rows]:
    """The file's non-empty rows: for each worksheet, or under each likely separator."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise VitlibError(f"Cannot read the label sheet {path}: {error.strerror}.") from error
    if content[:4] == b"PK\3\4":
        return _workbook(path, content)
    if content[:4] in _UNREAD:
        raise VitlibError(f"{path} is {_UNREAD[content[:4]]}. Save it as xlsx or CSV.")
    text = _text(path, content, encoding, notes)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return {"JSON": _filled(_json_rows(path, text))}
    separators = SEPARATORS
    if not set(text.lstrip().partition("\n")[0]) & set(SEPARATORS):
        separators += " "  # as R's write.table and Caffe's lists have it
    return {separator: _filled(_csv_rows(path, text, separator)) for separator in separators}


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Rows:
    cleaned = ((line, [clean(_NO_TEXT.sub("", cell)) for cell in row]) for line, row in rows)
    return [(line, row) for line, row in cleaned if any(row)]


def _text(path: Path, content: bytes, encoding: str | None, notes: list[str]) -> str:
    """Decoded as a web browser would: by its byte-order mark, or else by a guess."""
    try:
        given = encoding and webencodings.Encoding(encoding, codecs.lookup(encoding))
        guess = given or chardetng_py.detect(content, allow_utf8=True)
        text, used = webencodings.decode(content, guess, errors="strict" if given else "replace")
    except (UnicodeError, LookupError) as error:
        raise VitlibError(
            f"{path} cannot be decoded: {error}. Save it as UTF-8, or give the right --encoding."
        ) from error
    if not (encoding or used.name.startswith("utf") or text.isascii()):
        notes.append(
            f"{path.name} is not UTF-8, and was read as {used.name}. If class names look wrong, "
            "save it as UTF-8, or give --encoding."
        )
    return text


def _csv_rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise VitlibError(
            f"{path}, line {line}, is not valid CSV: {error}. Is a quote left open?"
        ) from error


def _workbook(path: Path, content: bytes) -> dict[str, Rows]:
    try:
        sheets = worksheets(content)
    except MemoryError:
        raise
    except Exception as error:  # a broken workbook raises many kinds
        raise VitlibError(
            f"{path} is not a readable xlsx file ({error}). Save it as CSV."
        ) from error
    return {f"worksheet {name!r}": _filled(enumerate(rows, 1)) for name, rows in sheets.items()}


def _json_rows(path: Path, text: str) -> Rows:
    """One object a line, or one list of objects, which are then counted as its lines."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    whole = text.lstrip().startswith("[")
    records: dict[int, Any] = {}
    for line, piece in enumerate([text] if whole else re.split("\r\n?|\n", text), 1):
        try:
            if piece.strip():
                records[line] = decoder.decode(piece)
        except json.JSONDecodeError as error:
            raise VitlibError(
                f"{path}, line {line + error.lineno - 1}: {error.msg}. A JSON sheet has one "
                "object a line, or is one list of objects."
            ) from error
    if whole:
        records = dict(enumerate(records[1], 1))
    if odd := [line for line, record in records.items() if not isinstance(record, dict)]:
        raise VitlibError(f"{path}, line {odd[0]}, is not a JSON object with a file and a label.")
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    body = [(line, [_json_cell(own.get(key)) for key in header]) for line, own in records.items()]
    return [(0, header), *body]


def _json_cell(value: object) -> str:
    """A list of several labels takes several lines, as no label may."""
    if isinstance(value, list):
        return "\n".join(map(_json_cell, value))
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
