"""How far one arm leads another: on one task, or over several."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from vitlib.analysis.fairness import flaws
from vitlib.analysis.matching import first_match
from vitlib.analysis.stats import PairedTest, paired_test
from vitlib.analysis.verdicts import Claim
from vitlib.errors import VitlibError
from vitlib.runs.frame import evidence


@dataclass(frozen=True, kw_only=True)
class Difference(PairedTest):
    a: float
    b: float
    marks: tuple[str, ...]


def gap(
    runs: pd.DataFrame, a: Any, b: Any = None, where: Any = None, metric: str = "test_accuracy"
) -> Difference | None:
    """``a`` less ``b`` with its 95% interval, or without ``b`` its level. None if it is not run."""
    claim = Claim("gap", "", a, 0.0 if b is None else b, where or {}, metric=metric)
    if (runs := evidence(runs)).empty or (found := first_match(claim, runs)) is None:
        claim.judge(runs)  # refuses a misspelling
        return None
    first, second = (side.mean for side in found.scores)
    marks = tuple(dict.fromkeys(flaw.mark for flaw in flaws(found, runs)))
    return Difference(**asdict(found.test()), a=first, b=second, marks=marks)


def mean_gap(
    runs: pd.DataFrame, a: Any, b: Any, tasks: Iterable[Any], metric: str = "test_accuracy"
) -> Difference | None:
    """The mean of the tasks' gaps. Its interval is for further tasks like these."""
    if not (gaps := [gap(runs, a, b, task, metric) for task in tasks]):
        raise VitlibError("mean_gap needs at least one task.")
    if len(found := [each for each in gaps if each]) < len(gaps):
        return None
    first, second = np.array([(each.a, each.b) for each in found]).T
    test = paired_test(first, second)
    test = replace(test, note=test.note.replace("seed", "task"))
    every = tuple(dict.fromkeys(mark for each in found for mark in each.marks))
    return Difference(**asdict(test), a=float(first.mean()), b=float(second.mean()), marks=every)
