"""Read the assignments in a notebook's cells, without running them."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

_INJECTED = "# Parameters\n"  # how papermill's cell begins


class Assignment(NamedTuple):
    name: str
    annotation: str  # empty if it has none
    constant: tuple[Any, ...]  # holds its value, if that is written out
    injected: bool  # by papermill
    beside_typed: bool  # its cell also has an annotated name


def assignments(cells: Iterable[str]) -> Iterator[Assignment]:
    """Those at the top level of each cell's source. A kernel reports any error of syntax."""
    for source in cells:
        with suppress(SyntaxError):
            nodes = [x for x in ast.parse(source).body if isinstance(x, ast.Assign | ast.AnnAssign)]
            for node in nodes:
                yield Assignment(
                    ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target),
                    "" if isinstance(node, ast.Assign) else ast.unparse(node.annotation),
                    (node.value.value,) if isinstance(node.value, ast.Constant) else (),
                    source.startswith(_INJECTED),
                    any(isinstance(x, ast.AnnAssign) for x in nodes),
                )
