"""The cells of a workbook, as a spreadsheet shows them."""

import io
import re
import warnings
from datetime import date, time
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

# Quoted or escaped text, a code in brackets, padding, the figures, a part of a date, or a sign.
_TOKEN = re.compile(r'"[^"]*"|\\.|\[[^]]*]|[_*].|general|am/pm|[0#?][0#?,.]*|([ymdhs])\1*|.', re.I)
_LOCAL_DATES = ("mm-dd-yy", "m/d/yy h:mm")  # each computer shows these in its own way
# strftime's codes for each part of a date, by its width: m, mm, mmm, mmmm. M is the minute.
_PARTS = {"y": "yyYY", "m": "mmbB", "d": "ddaA", "h": "HHHH", "M": "MMMM", "s": "SSSS"}


def worksheets(content: bytes) -> dict[str, list[list[str]]]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
        book = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    found = {}
    for sheet in book.worksheets:
        rows: list[list[str]] = [[] for _ in range(sheet.max_row)]
        # Only the stored cells: one stray cell far away makes the whole rectangle enormous.
        for (row, column), cell in sorted(sheet._cells.items()):
            _put(rows[row - 1], column - 1, shown(cell.value, cell.number_format))
        for area in sheet.merged_cells.ranges:  # one label, merged down over its files
            text = shown(area.start_cell.value, area.start_cell.number_format)
            for cells in rows[area.min_row : area.max_row]:
                if any(cells):
                    _put(cells, area.min_col - 1, text)
        found[sheet.title] = rows
    return found


def _put(cells: list[str], column: int, text: str) -> None:
    cells += [""] * (column + 1 - len(cells))
    cells[column] = text


def shown(value: Any, code: str) -> str:
    """7 in the format 000 is 007, and 0.5 in the format 0% is 50%."""
    if isinstance(value, bool):
        return str(value).upper()
    sections = code.split(";")
    if isinstance(value, int | float):
        place = min(1 if value < 0 else 2 if value == 0 and sections[2:] else 0, len(sections) - 1)
        return _number(abs(value) if place else value, _tokens(sections[place]))
    if isinstance(value, date | time):
        if code not in _LOCAL_DATES and not re.search(r"\[\$-(F800|F400|x-sys)", code):
            return _date(value, _tokens(sections[0]))
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _tokens(code: str) -> list[str]:
    return [match[0] for match in _TOKEN.finditer(code)]


def _literal(token: str) -> str:
    if token[0] == "[":  # a colour or a locale; [$€-407] also shows a currency
        return re.sub(r"\[(?:\$([^]-]*))?.*", r"\1", token)
    return token.strip('"') if token[0] == '"' else "" if token[0] in "_*" else token[-1]


def _number(value: float, tokens: list[str]) -> str:
    general = str(value) if isinstance(value, int) else f"{value:.15g}"
    places = [index for index, token in enumerate(tokens) if token[0] in "0#?"]
    if {"E", "e", "/", "@"} & set(tokens):  # exponents and fractions stay plain numbers
        return general
    if not places:
        return (
            "".join(general if t.lower() == "general" else _literal(t) for t in tokens) or general
        )
    whole, _, decimals = "".join(tokens[index] for index in places).partition(".")
    exact = abs(Decimal(general)) * (100 if "%" in tokens else 1)
    rounded = exact.scaleb(len(decimals)).to_integral_value(ROUND_HALF_UP).scaleb(-len(decimals))
    left, _, right = f"{rounded:{',' if ',' in whole else ''}.{len(decimals)}f}".partition(".")
    right = right.rstrip("0").ljust(decimals.count("0"), "0")
    figures = left.lstrip("0").zfill(whole.count("0")) + (f".{right}" if right else "")
    parts = [_literal(token) for token in tokens]
    for index in reversed(places):  # 000-000 deals its figures out from the right
        cut = 0 if index == places[0] else -len(tokens[index])
        figures, parts[index] = figures[:cut], figures[cut:]
    return "-" * (value < 0) + "".join(parts)


def _date(value: date | time, tokens: list[str]) -> str:
    codes = [token.lower() for token in tokens]
    letters = "".join(code[0] for code in codes if code[0] in "ymdhs")
    kinds, parts = iter(re.sub("(?<=h)m|m(?=s)", "M", letters)), []
    for token, code in zip(tokens, codes, strict=True):
        if code[0] in "ymdhs":
            form = _PARTS[next(kinds)][len(code[:4]) - 1]
            text = value.strftime("%I" if form == "H" and "am/pm" in codes else f"%{form}")
            parts.append(text.removeprefix("0") if len(code) == 1 else text)
        else:
            parts.append(value.strftime("%p") if code == "am/pm" else _literal(token))
    return "".join(parts)
