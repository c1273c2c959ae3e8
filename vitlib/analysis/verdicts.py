"""From records to a verdict on a claim. The book's methods chapter states the rule."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from vitlib.analysis.claims import Statement
from vitlib.analysis.contrasts import Contrast, cut_short
from vitlib.analysis.fairness import Flaw, flaws
from vitlib.analysis.matching import first_match, why_not
from vitlib.analysis.metrics import LEAST_SEEDS, MARGIN, UNCAPPED, with_validation
from vitlib.analysis.protocol import departures, far_short
from vitlib.analysis.selection import columns
from vitlib.analysis.stats import PairedTest, detectable
from vitlib.observing import caching_traces
from vitlib.runs.frame import evidence, select
from vitlib.runs.tasks import scheme_of
from vitlib.values import Where, value

_KEPT_IN_CHECKS = ("image_size", "recipe", "max_epochs", "lr_scale", "caveat")
DECISIVE = ("supported", "contradicted")


@dataclass(frozen=True, repr=False)
class Verdict:
    claim: Statement
    word: str  # supported, contradicted, inconclusive or not run
    test: PairedTest | None = None
    reason: str = ""
    contrast: Contrast | None = None
    within: int | None = None  # the epoch cap, where it cut training short
    differences: list[str] = field(default_factory=list)  # from the protocol
    checks: dict[str, "Verdict"] = field(default_factory=dict)
    marks: tuple[str, ...] = ()  # pilot, under-trained, or at the grid's edge

    @property
    def levels(self) -> tuple[float, float] | None:
        """The mean of each side, over the seeds that both have."""
        if self.contrast is None:
            return None
        first, second = self.contrast.scores
        return first.mean, second.mean

    @property
    def size(self) -> str:
        """Whether the interval holds the quoted effect; empty where that cannot be asked."""
        quoted, test = self.claim.quoted_effect, self.test
        if not quoted or test is None or test.ci_low is None or test.ci_high is None:
            return ""
        directed = self.claim.kind in ("greater", "less")
        if not directed or self.word == "contradicted" or "pilot" in self.marks:
            return ""
        if test.ci_low <= quoted <= test.ci_high:
            return "size agrees" if self.word == "supported" else ""
        if self.word != "supported":
            return "quoted size ruled out"
        return (
            f"same direction, much {'smaller' if abs(test.mean_diff) < abs(quoted) else 'larger'}"
        )

    @property
    def fragile(self) -> bool:
        others = {check.word for check in self.checks.values()} - {"not run", self.word}
        return self.word in DECISIVE and bool(others)

    @property
    def qualifiers(self) -> list[str]:
        within = f"within {self.within} epoch{'s' * (self.within != 1)}" if self.within else ""
        return [text for text in (*self.marks, within, self.size, "fragile" * self.fragile) if text]

    @property
    def detectable(self) -> float | None:
        return detectable(self.test) if self.test else None

    def __repr__(self) -> str:
        scale = 1 if self.claim.metric == "train_seconds" else 100
        ends = (self.test.mean_diff, self.test.ci_low, self.test.ci_high) if self.test else ()
        level, form = (self.claim.b, ".1f") if isinstance(self.claim.b, float) else (0, "+.1f")
        mean, *interval = [f"{scale * (x + level):{form}}" for x in ends if x is not None] or [""]
        estimate = f"{mean} [{', '.join(interval)}]" if interval else mean
        words = ", ".join([self.word, *self.qualifiers])
        return " ".join(filter(None, [f"{self.claim.text}: {words}.", estimate, self.reason]))


def decide(kind: str, wide: PairedTest, narrow: PairedTest, margin: float = MARGIN) -> str:
    """``wide`` holds the 95% interval, and ``narrow`` the 90% one of two one-sided tests."""
    if wide.ci_low is None or wide.ci_high is None:
        return "inconclusive"
    assert narrow.ci_low is not None and narrow.ci_high is not None
    supported, contradicted = {
        "greater": (wide.ci_low > 0, wide.ci_high < 0),
        "less": (wide.ci_high < 0, wide.ci_low > 0),
        "same": (
            -margin < narrow.ci_low and narrow.ci_high < margin,
            wide.ci_low > margin or wide.ci_high < -margin,
        ),
        "no better": (narrow.ci_high < margin, wide.ci_low > margin),
    }[kind]
    return "supported" if supported else "contradicted" if contradicted else "inconclusive"


@value
class Claim(Statement):
    """A ``Statement``, which runs can be asked about."""

    def judge(self, runs: pd.DataFrame) -> Verdict:
        """The claim must name one setting among ``runs``. Stand-ins never count."""
        return judge(self, runs)


@caching_traces()
def judge(
    claim: Statement,
    runs: pd.DataFrame,
    protocol: Sequence[Where] = (),
    settings: Sequence[Collection[str]] = (),
) -> Verdict:
    """``settings`` are as for ``first_match``. The verdict tells its distance from ``protocol``."""
    if (runs := evidence(runs)).empty:
        return Verdict(claim, "not run")
    if (contrast := first_match(claim, runs, settings)) is None:
        return Verdict(claim, "not run", reason=why_not(claim, runs))
    found = flaws(contrast, runs)
    verdict = _weigh(claim, contrast, protocol, found)
    used, checks = contrast.runs, {}
    shifted = any(scheme_of(split).made_anew for split in used["split"].unique())
    if claim.metric == "test_accuracy" and not claim.baselines and not shifted:
        a, b = with_validation(contrast.a), with_validation(contrast.b)
        again = Contrast(a, b, "chosen_accuracy", claim.level)
        checks["on the validation images"] = _weigh(claim, again, protocol, found)
    alike = runs if claim.baselines else select(runs, {"model": list(used["model"].unique())})
    same = {key: list(used[key].unique()) for key in _KEPT_IN_CHECKS}
    for name, change in claim.checks.items():
        other = first_match(claim, alike, settings, same | change)
        if other is None or set(other.runs["run_id"]) == set(used["run_id"]):
            checks[name] = Verdict(claim, "not run")  # such as where a side overrides the change
        else:
            checks[name] = _weigh(claim, other, protocol, flaws(other, runs))
    notes = departures(used, claim.among(protocol) or protocol)
    if contrast.n < (planned := max((len(where["seed"]) for where in protocol), default=0)):
        notes.append(f"{contrast.n} of {planned} seeds")
    return replace(verdict, differences=notes, checks=checks)


def _fairly(verdict: Verdict, found: list[Flaw]) -> Verdict:
    """An under-trained arm decides no comparison, unless the claim or the recipe is a source's."""
    assert verdict.contrast is not None
    claim, recipes = verdict.claim, verdict.contrast.runs.query("mode != ''")["recipe"]
    ours = not claim.thesis and claim.level is None and (recipes != "thesis").any()
    word = "inconclusive" if ours and any(flaw.decides for flaw in found) else verdict.word
    said = dict.fromkeys([verdict.reason, *(flaw.words for flaw in found)])
    reason = " ".join(filter(None, said))
    marks = dict.fromkeys([*verdict.marks, *(flaw.mark for flaw in found)])
    return replace(verdict, word=word, reason=reason, marks=tuple(marks))


def _untrained(runs: pd.DataFrame) -> bool:
    """Validation accuracy never rose 5 points above guessing, nor a tenth of the way to 100%."""
    best = runs["curves"].map(lambda curves: max(curves["val_accuracy"]))
    guess = runs["majority_accuracy"].mean()
    return bool(best.mean() < guess + min(0.05, (1 - guess) / 10))


def _cut_at(claim: Statement, contrast: Contrast) -> int | None:
    """The epoch cap, if it ended most runs of either side."""
    sides = (contrast.a, contrast.b)
    caps = [side["max_epochs"].max() for side in sides if cut_short(side).mean() > 0.5]
    return int(max(caps)) if caps and claim.metric not in UNCAPPED else None


def _pilot(claim: Statement, contrast: Contrast, protocol: Sequence[Where]) -> list[str]:
    named = {column for side in (columns(claim.where), *claim.sides) for column in side}
    planned = claim.among(protocol) or protocol
    return far_short(contrast.runs, _cut_at(claim, contrast), planned, named)


def _weigh(
    claim: Statement, contrast: Contrast, protocol: Sequence[Where], found: list[Flaw]
) -> Verdict:
    test, sides = contrast.test(), (contrast.a, contrast.b)
    word, reason = decide(claim.kind, test, contrast.test(confidence=0.9)), test.note
    timed = claim.metric == "train_seconds"
    if contrast.n < LEAST_SEEDS:
        word, reason = "inconclusive", f"Fewer than {LEAST_SEEDS} seeds."
    elif not timed and claim.level is None and all(map(_untrained, sides)):
        word, reason = "inconclusive", "Neither side learnt its training task."
    if short := _pilot(claim, contrast, protocol):
        word, reason = "inconclusive", f"These runs are only a pilot: {', and '.join(short)}."
    if timed:
        reason = f"{reason} Timed on {contrast.a['hardware'].iloc[0]}.".strip()
    if claim.level is not None and claim.metric in ("val_accuracy", "chosen_accuracy"):
        reason = f"{reason} These images chose the model, which flatters its level.".strip()
    pilot = ("pilot",) * bool(short)
    verdict = Verdict(claim, word, test, reason, contrast, _cut_at(claim, contrast), marks=pilot)
    return _fairly(verdict, found)
