"""All that a comparison found, for its verdict and its report."""

from dataclasses import dataclass
from functools import cached_property
from math import comb, hypot

import numpy as np
import pandas as pd

from vitlib.analysis.pooled import Estimate, Gap
from vitlib.own.check.audit import Audit
from vitlib.own.design import PROBE, Design, answers_to
from vitlib.own.holdout import Tested
from vitlib.own.scores import Guesses, Scored, majority_baseline, ranked, score

_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_FUTILE = 100  # times as many images as there are
_WANTED = 0.95  # the accuracy for which to suggest a least probability


@dataclass(frozen=True, eq=False)
class Compared:
    found: Audit
    design: Design
    runs: pd.DataFrame  # failed ones too
    arms: list[Scored]  # best first
    kept: Scored
    grouped: bool  # the user named groups
    tested: Tested | None = None

    @property
    def metric(self) -> str:
        return "balanced accuracy" if self.design.balanced else "accuracy"

    @cached_property
    def baseline(self) -> Guesses:
        return majority_baseline(self.design, self.kept)

    @cached_property
    def gaps(self) -> list[tuple[Scored, Gap]]:
        """The best arm's lead over each other. Any might have come first, so all pairs count."""
        best, pairs = self.arms[0], comb(len(self.arms), 2)
        return [(arm, best.lead_over(arm, self.design.balanced, pairs)) for arm in self.arms[1:]]

    @property
    def telling_gap(self) -> tuple[Scored, Gap]:
        """That to the kept arm; or else the first that could be chance; or else the narrowest."""
        return min(self.gaps, key=lambda pair: (pair[0] is not self.kept, pair[1].is_sure))

    def images_needed(self, gap: Gap) -> str | None:
        """None where no amount within reach would settle it."""
        near = gap.more < _FUTILE * len(self.kept.labels)
        return f"{float(f'{gap.more:.2g}'):,.0f}" if near else None

    def beats_guessing(self, arm: Scored) -> bool:
        """Uneven groups can mislead each fold's guess, so one guess for all must be beaten too."""
        commonest = np.full_like(arm.labels, np.bincount(arm.labels).argmax())
        guesses = (self.baseline, Guesses(arm.labels, commonest, arm.groups))
        return all(arm.lead_over(guess, self.design.balanced).low > 0 for guess in guesses)

    def folds_won(self, rival: Scored) -> str:
        column = "balanced_accuracy" if self.design.balanced else "test_accuracy"
        ours, theirs = (arm.runs.set_index("fold")[column] for arm in (self.arms[0], rival))
        return f"{(ours - theirs > 1e-9).sum()} of {len(ours)}"

    @property
    def stepped(self) -> list[Scored]:
        """The arms that were trained in epochs."""
        return [scored for scored in self.arms if scored.arm.recipe != PROBE]

    @cached_property
    def coverage(self) -> dict[float, tuple[float, Estimate]]:
        """For some least probabilities, the percentage of images answered and their accuracy."""
        rows = {least: self.kept.answering(least) for least in _THRESHOLDS}
        return {least: (share, right) for least, (share, right) in rows.items() if right}

    @property
    def useful_threshold(self) -> float:
        rows = self.coverage.items()
        return next((p for p, (share, right) in rows if share >= 10 and right.value >= _WANTED), 0)

    @property
    def neediest_class(self) -> tuple[str, float]:
        """With its recall. One more image does most where many are missed and few are held."""
        counts = np.bincount(self.kept.labels)
        recalls = np.bincount(self.kept.labels, self.kept.right) / counts
        label = np.argmax(((1 - recalls) * counts + 1) / (counts + 2) / counts)  # Laplace's rule
        return self.found.dataset.classes[label], recalls[label]


def apart(a: Estimate, b: Estimate) -> tuple[float, bool]:
    """The gap between shares of different images, and whether Newcombe's interval leaves out 0."""
    low, high = sorted((a, b), key=lambda estimate: estimate.value)
    reach = hypot(high.value - high.low, low.high - low.value)
    return a.value - b.value, high.value - low.value > reach


def gather(
    found: Audit,
    design: Design,
    runs: pd.DataFrame,
    keep: str | None,
    grouped: bool,
) -> Compared | None:
    """None if no arm that may be kept has finished."""
    scored = ranked(
        [done for arm in design.arms if (done := score(design, arm, runs))], design.balanced
    )
    allowed = [done for done in scored if not keep or answers_to(done.arm, done.weights, keep)]
    return Compared(found, design, runs, scored, allowed[0], grouped) if allowed else None
