"""A table of numbers from someone else's paper, and which of our runs each one answers to."""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any

from pydantic import BeforeValidator

from vitlib.errors import VitlibError
from vitlib.values import value


def _cells(row: Any) -> Any:
    return [cell.strip() for cell in row.split(",")] if isinstance(row, str) else row


@value
class Quoted:
    """Cells are text, as printed, such as ``73.2`` or ``73.2 ± 0.3``.

    ``rows`` has a line for each value of the column ``by``. Commas divide it into one cell per arm,
    which is a family and a mode. ``where`` says what else a run must be to answer to a cell.
    """

    caption: str
    by: str
    arms: list[str]
    rows: dict[str, Annotated[list[str], BeforeValidator(_cells)]]
    where: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if uneven := [name for name, cells in self.rows.items() if len(cells) != len(self.arms)]:
            raise VitlibError(f"The quoted row {uneven[0]!r} needs a cell for each of {self.arms}.")

    @property
    def sides(self) -> list[dict[str, str]]:
        """Each arm, as a claim names it."""
        return [dict(zip(("family", "mode"), arm.split(), strict=True)) for arm in self.arms]

    def of(self, run: Mapping[str, Any]) -> float | None:
        arm, cells = f"{run['family']} {run['mode']}", self.rows.get(run[self.by])
        alike = not run["synthetic"] and all(run[key] == each for key, each in self.where.items())
        if not alike or cells is None or arm not in self.arms:
            return None
        return float(cells[self.arms.index(arm)].partition("±")[0])
