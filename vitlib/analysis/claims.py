"""A claim: one difference that records can test."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, InstanceOf

from vitlib.analysis.metrics import BASELINES
from vitlib.analysis.quoted import Quoted
from vitlib.analysis.selection import columns
from vitlib.errors import VitlibError, check_choice
from vitlib.runs.arms import Best
from vitlib.runs.conditions import Condition
from vitlib.runs.frame import COLUMNS
from vitlib.values import Where, value


def _side(side: Any) -> Any:
    if isinstance(side, Mapping):
        for column in side:
            check_choice("column", column, [*COLUMNS, "split_id", "recipe_id"])
    elif not (isinstance(side, Best | Condition) or isinstance(getattr(side, "where", 0), dict)):
        raise VitlibError(
            f"A claim names arms, tasks or dictionaries of settings, not {side!r:.80}."
        )
    return side


Selection = Annotated[Any, AfterValidator(_side)]


@value
class Statement:
    """That ``a`` is greater than, less than, the same as or no better than ``b``.

    ``a`` and ``b`` are each an arm, a search, a task, or columns of the runs with their values; a
    list of values means the mean over them. A number for ``b`` is a level. ``where`` narrows both.
    ``thesis`` is what the source reports: words, its two numbers, or the table that holds them.
    Each of ``checks`` names a change to ``where`` under which the verdict should stay.
    """

    key: Annotated[str, Field(pattern=r"^[\w-]+$")]
    text: str
    a: Selection
    b: Any
    where: Selection = field(default_factory=dict)
    kind: Literal["greater", "less", "same", "no better"] = "greater"
    metric: str = "test_accuracy"
    thesis: InstanceOf[Quoted] | tuple[float, float] | str = ""
    remark: str = ""  # on what the source reports
    checks: dict[str, Where] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.b, int | float):
            object.__setattr__(self, "b", float(self.b))
        for side in (*self.compared, *self.checks.values()):
            _side(side)
        if not self.metric.endswith("_accuracy"):
            check_choice("metric", self.metric, ["test_accuracy", "NAME_accuracy", "train_seconds"])
        if self.baselines and self.metric != "test_accuracy":
            raise VitlibError(f"{self.baselines[0]} has a test_accuracy, and no {self.metric}.")

    @property
    def level(self) -> float | None:
        return self.b if isinstance(self.b, float) else None

    @property
    def compared(self) -> list[Any]:
        """The sides that select runs; a level selects none."""
        return [self.a, self.b] if self.level is None else [self.a]

    @property
    def sides(self) -> list[Where]:
        """The same, as columns."""
        return [columns(side) for side in self.compared]

    @property
    def baselines(self) -> list[str]:
        return [name for name in BASELINES if any(x.get("family") == name for x in self.sides)]

    @property
    def quoted(self) -> tuple[float, float | None] | None:
        """The source's numbers for the two sides; a level is none of its numbers."""
        if not isinstance(self.thesis, Quoted):
            return None if isinstance(self.thesis, str) else self.thesis
        shared = self.thesis.where | columns(self.where) | {"synthetic": False}
        first, second = [*(self.thesis.of(shared | side) for side in self.sides), None][:2]
        return None if first is None else (first, second)

    @property
    def quoted_effect(self) -> float | None:
        """On the scale of accuracies. Times on other hardware have no size to compare."""
        if self.quoted is None or self.metric == "train_seconds":
            return None
        first, second = self.quoted
        if isinstance(self.b, float):
            return first / 100 - self.b
        return None if second is None else (first - second) / 100

    def _holds(self, condition: Where, side: Where) -> bool:
        return all(
            condition[key] in (wanted if isinstance(wanted, list) else [wanted])
            for key, wanted in (columns(self.where) | side).items()
            if key in condition
        )

    def tested_by(self, conditions: Sequence[Where]) -> bool:
        """Whether these conditions hold both sides. A baseline needs no runs of its own."""
        trained = [side for side in self.sides if side.get("family") not in [*BASELINES]]
        return all(any(self._holds(each, side) for each in conditions) for side in trained or [{}])

    def among(self, conditions: Sequence[Where]) -> list[Where]:
        """Those of the conditions that it speaks of."""
        return [each for each in conditions if any(self._holds(each, x) for x in self.sides)]
