"""Numbers as table cells. None of them ever reads NaN."""

import numpy as np
import pandas as pd

from vitlib.analysis.intervals import level
from vitlib.analysis.scores import scores
from vitlib.analysis.stats import PairedTest
from vitlib.progress import duration


class Cell(str):
    """Text for a reader, and behind it the plain numbers for a CSV file, by column suffix."""

    numbers: dict[str, float | None]

    def __new__(cls, text: str, value: float | None = None, **others: float | None) -> "Cell":
        cell = super().__new__(cls, text)
        cell.numbers = {"": value, **others}
        return cell

    def __add__(self, mark: str) -> "Cell":
        marked = Cell(f"{self}{mark}")
        marked.numbers = self.numbers
        return marked


def number(value: float, signed: bool = False) -> Cell:
    # A half rounds away from zero, whichever side of it the order of a sum has left it.
    shown = round(value * (1 + 1e-9), 1) + 0.0  # no minus zero
    return Cell((f"{shown:+,.1f}" if signed else f"{shown:,.1f}").replace("-", "−"), value)


def scale_of(metric: str) -> float:
    return 1 if metric == "train_seconds" else 100


def mean_sd(values: pd.Series, scale: float = 100) -> Cell:
    mean, sd = scale * values.mean(), scale * values.std() if len(values) > 1 else None
    return Cell(number(mean) + ("" if sd is None else f" ± {number(sd)}"), mean, sd=sd)


def _end(value: float) -> str:
    """An end that decides a verdict by a hair must not read as zero."""
    return f"{value:.1g}".replace("-", "−") if 0.001 <= abs(value) < 0.05 else number(value)


def interval(mean: float, low: float | None = None, high: float | None = None) -> Cell:
    ends = "" if low is None or high is None else f" [{_end(low)}, {_end(high)}]"
    return Cell(f"{number(mean)}{ends}", mean, ci_low=low, ci_high=high)


def with_interval(test: PairedTest, scale: float = 100) -> Cell:
    ends = (test.mean_diff, test.ci_low, test.ci_high)
    return interval(*(scale * end for end in ends if end is not None))


def accuracy_interval(runs: pd.DataFrame, metric: str = "test_accuracy") -> tuple[float, ...]:
    """Mean, low and high in %, cut to 0 to 100; or the mean alone."""
    test = level(scores(runs, metric, paired=False))
    values = (test.mean_diff, test.ci_low, test.ci_high)
    return tuple(100 * float(np.clip(value, 0, 1)) for value in values if value is not None)


def accuracy_cell(runs: pd.DataFrame, metric: str = "test_accuracy") -> Cell:
    return interval(*accuracy_interval(runs, metric))


def p_value(p: float | None) -> Cell | None:
    return None if p is None else Cell("< 0.001" if p < 0.001 else f"{p:.3f}", p)


def parameters(count: float) -> Cell:
    return Cell(f"{count / 1e6:.1f} M" if count >= 1e6 else f"{count / 1e3:.0f} k", int(count))


def between(least: float, most: float) -> Cell:
    """Two durations, given in seconds."""
    text = " to ".join(dict.fromkeys(map(duration, (least, most))))
    return Cell(text, None, least_hours=least / 3600, most_hours=most / 3600)
