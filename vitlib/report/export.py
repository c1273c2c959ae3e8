"""Tables as CSV and LaTeX in which text stays text."""

import re

import pandas as pd

_NUMBER = re.compile(r"[+-]?\d+\.\d+")
_SYMBOLS = {"±": r"$\pm$", "≤": r"$\le$", "−": "$-$", "×": r"$\times$", "<": "$<$", ">": "$>$"}
_SYMBOLS |= {"†": r"\dag{}"}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | _SYMBOLS
)


def _inert(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ")[:1] in tuple("=+-@\t\r\n")
    return f"'{value}" if risky and not _NUMBER.fullmatch(str(value)) else value


def to_csv(table: pd.DataFrame) -> str:
    safe = table.map(_inert).rename(columns=_inert)
    return safe.to_csv(index=False, lineterminator="\r\n")


def to_latex_text(text: str) -> str:
    """The braces keep a line break before it from taking a bracket or star for its own."""
    return "{}" * text.lstrip().startswith(("[", "*")) + text.translate(_LATEX)


def to_latex(table: pd.DataFrame) -> str:
    """Needs the booktabs package."""
    rows = [table.columns, *table.itertuples(index=False)]
    header, *body = (" & ".join(to_latex_text(str(x)) for x in row) + r" \\" for row in rows)
    opening = rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}"
    lines = [opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"
