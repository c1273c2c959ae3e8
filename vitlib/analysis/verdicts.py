"""From records to a verdict on a claim. The book's methods chapter states the rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import pandas as pd

from vitlib.analysis.contrasts import Contrast, contrasts, cut_short
from vitlib.analysis.fairness import Flaw, flaws
from vitlib.analysis.metrics import MARGIN, ON_VALIDATION, UNCAPPED, baseline_runs, with_validation
from vitlib.analysis.protocol import departures, far_short
from vitlib.analysis.selection import ambiguous, columns, find, is_task, pinned
from vitlib.analysis.stats import PairedTest, detectable
from vitlib.errors import VitlibError
from vitlib.observing import one_look
from vitlib.runs.arms import Best
from vitlib.runs.frame import evidence, select
from vitlib.runs.spec import Where
from vitlib.runs.tasks import scheme_of

if TYPE_CHECKING:
    from vitlib.analysis.claims import Claim

LEAST_SEEDS = 3
DECISIVE = ("supported", "contradicted")


@dataclass(frozen=True, repr=False)
class Verdict:
    claim: "Claim"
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


@one_look()
def judge(
    claim: "Claim", runs: pd.DataFrame, protocol: Sequence[Where] = (), ids: set[str] | None = None
) -> Verdict:
    """With ``ids``, only those runs can be the sides. The others still serve its checks."""
    if (runs := evidence(runs)).empty:
        return Verdict(claim, "not run")
    asked = runs if ids is None else runs[runs["run_id"].isin(ids)]
    if asked.empty or (contrast := nearest(claim, asked, protocol)) is None:
        return Verdict(claim, "not run", reason=_why_not(claim, runs) if ids is None else "")
    found = flaws(contrast, runs)
    verdict = _weigh(claim, contrast, protocol, found)
    used, checks = contrast.runs, {}
    shifted = any(scheme_of(split).made_anew for split in used["split"].unique())
    if claim.metric == "test_accuracy" and not claim.baselines and not shifted:
        a, b = with_validation(contrast.a), with_validation(contrast.b)
        again = Contrast(a, b, "chosen_accuracy", claim.level)
        checks["on the validation images"] = _weigh(claim, again, protocol, found)
    alike = runs if claim.baselines else select(runs, {"model": list(used["model"].unique())})
    same = {key: list(used[key].unique()) for key in ("image_size", "recipe", "max_epochs")}
    for name, change in claim.checks.items():
        other = nearest(claim, alike, protocol, same | change)
        if other is None or set(other.runs["run_id"]) == set(used["run_id"]):
            checks[name] = Verdict(claim, "not run")  # such as where a side overrides the change
        else:
            checks[name] = _weigh(claim, other, protocol, flaws(other, runs))
    notes = departures(used, protocol)
    if contrast.n < (planned := max((len(where["seed"]) for where in protocol), default=0)):
        notes.append(f"{contrast.n} of {planned} seeds")
    return replace(verdict, differences=notes, checks=checks)


def _narrowed(claim: "Claim", runs: pd.DataFrame, change: Where) -> pd.DataFrame:
    """By ``where`` with this change. What a side names overrides both."""
    named = {key for side in claim.compared for key in (*columns(side), *pinned(side))}
    changed = {key: each for key, each in change.items() if key not in named}
    runs = find(select(runs, changed) if changed else runs, claim.where, {*named, *change})
    if blind := [baseline_runs(runs, name) for name in claim.baselines]:
        runs = pd.concat([runs, *blind], ignore_index=True)
    return with_validation(runs) if claim.metric in ON_VALIDATION and len(runs) else runs


@one_look()
def nearest(
    claim: "Claim", runs: pd.DataFrame, protocol: Sequence[Where] = (), change: Where | None = None
) -> Contrast | None:
    """Of the pairs of conditions that a claim matches, the one nearest to the protocol."""
    sides = [
        side | {"mode": ""} if columns(side).get("family") in claim.baselines else side
        for side in claim.compared
    ]
    loose = pinned(claim.where) - {"dataset", "size", "task"}
    runs = _narrowed(claim, runs, change or {})
    a, b = sides[0], sides[-1]
    of_a, of_b = (_on_its_task(claim, side, runs, change or {}) for side in (a, b))
    found = contrasts(of_a, a, b, claim.metric, loose, of_b)
    found = [replace(each, against=claim.level) for each in found]

    def closeness(contrast: Contrast) -> tuple[Any, ...]:
        """Never looks at an outcome."""
        used = contrast.runs
        sizes = used[["image_size", "parameters", "n_train", "max_epochs"]].min()
        enough = contrast.n >= LEAST_SEEDS, not _pilot(claim, contrast, protocol)
        return (*enough, -len(departures(used, protocol)), *sizes, contrast.n)

    if len(found) > 1:
        ranks = {each: closeness(each) for each in found}
        found.sort(key=ranks.__getitem__, reverse=True)
        for other in found[1:]:
            if ranks[other] == ranks[found[0]] or _share_names(other, found[0]):
                differ = set(other.a["run_id"]) != set(found[0].a["run_id"])
                raise ambiguous(pd.concat([x.a if differ else x.b for x in (found[0], other)]))
    if found and claim.level is None and not claim.baselines and _is_one(found[0]):
        raise VitlibError(f"Both sides of the claim {claim.key!r} are the same runs.")
    if found and not any(map(is_task, claim.compared)) and found[0].mismatch:
        raise VitlibError(found[0].mismatch)
    return found[0] if found else None


def _on_its_task(claim: "Claim", side: Any, runs: pd.DataFrame, change: Where) -> pd.DataFrame:
    """Where only the other side is a task, this takes that of ``where``, or else the other's."""
    tasks = list(filter(is_task, claim.compared))
    if not tasks or "dataset" in columns(side):
        return runs
    free = {*columns(side), *pinned(side), *change}
    if "dataset" in columns(claim.where):
        return find(runs, claim.where, free)
    free |= {"test_share"} if "split" in free else set()  # each way to split has its own
    return find(runs, getattr(tasks[0], "data", tasks[0]), free)


def _is_one(contrast: Contrast) -> bool:
    """A search may well choose the very arm that it is compared with."""
    searched = "search" in contrast.a or "search" in contrast.b
    return not searched and set(contrast.a["run_id"]) == set(contrast.b["run_id"])


def _share_names(one: Contrast, other: Contrast) -> bool:
    """Whether a name stands for other data, or another network, in each of the two."""
    pairs = (
        (["dataset", "size", "task", "split", "caveat"], "data_id"),
        (["model", "mode"], "weights"),
    )
    return any(
        x[names].iloc[0].equals(y[names].iloc[0]) and set(x[content]) != set(y[content])
        for x, y in ((one.a, other.a), (one.b, other.b))
        for names, content in pairs
    )


def _why_not(claim: "Claim", runs: pd.DataFrame) -> str:
    """Raises for a misspelling, which would otherwise pass for a claim that is not run."""
    written = [side for side in (claim.where, *claim.compared) if isinstance(side, Mapping)]
    spelt = [(key, x, set(runs[key])) for side in written for key, x in side.items()]
    stems = {name.removesuffix("_accuracy") for name in (*runs.columns, *ON_VALIDATION)}
    spelt.append(("metric", claim.metric.removesuffix("_accuracy"), stems))
    for column, wanted, known in spelt:
        if isinstance(wanted, str) and wanted not in known:
            folded = {str(each).casefold(): each for each in known}
            cutoff = 0.8 if wanted.isalpha() else 1  # resnet18 is no misspelt resnet50
            if near := get_close_matches(wanted.casefold(), folded, 1, cutoff):
                raise VitlibError(
                    f"In the claim {claim.key!r}, no run has the {column} {wanted!r}. "
                    f"Did you mean {folded[near[0]]!r}?"
                )
    runs = _narrowed(claim, runs, {})
    sides = [find(runs, side) for side in claim.compared]
    for search in (side for side in claim.compared if isinstance(side, Best)):
        counts = [len(find(runs, arm)) for arm in search.arms]
        if min(counts) < max(counts) and find(runs, search).empty:
            return (
                f"A search needs all its arms, and arm {counts.index(min(counts)) + 1} lacks runs. "
                "If they diverged, leave that arm out."
            )
    lists = any(isinstance(each, list) for side in claim.sides for each in side.values())
    if lists or not all(map(len, sides)):
        return ""
    if any(claim.metric not in side or side[claim.metric].isna().all() for side in sides):
        return f"The runs have no {claim.metric}."
    return "Both sides have runs, but these differ in more than the claim names."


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


def _cut_at(claim: "Claim", contrast: Contrast) -> int | None:
    """The epoch cap, if it ended most runs of either side."""
    sides = (contrast.a, contrast.b)
    caps = [side["max_epochs"].max() for side in sides if cut_short(side).mean() > 0.5]
    return int(max(caps)) if caps and claim.metric not in UNCAPPED else None


def _pilot(claim: "Claim", contrast: Contrast, protocol: Sequence[Where]) -> list[str]:
    named = {column for side in (columns(claim.where), *claim.sides) for column in side}
    return far_short(contrast.runs, _cut_at(claim, contrast), protocol, named)


def _weigh(
    claim: "Claim", contrast: Contrast, protocol: Sequence[Where], found: list[Flaw]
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
