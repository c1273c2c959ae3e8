"""A verdict as readers meet it: in a table, on an axis, and in a sentence that it must bear out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from vitlib.analysis.contrasts import Contrast
from vitlib.analysis.fairness import AT_EDGE, UNDER_TRAINED
from vitlib.analysis.metrics import MARGIN
from vitlib.analysis.stats import PairedTest
from vitlib.analysis.verdicts import Verdict
from vitlib.errors import VitlibError
from vitlib.files import book_page
from vitlib.progress import say
from vitlib.report import words
from vitlib.report.blocks import Badge, Block, Link, note, table
from vitlib.report.forest import Dot, forest

_COLOURS = {"supported": "#0072B2", "contradicted": "#D55E00", "inconclusive": "#888888"}
_OPENINGS = {
    "supported": "The runs support this",
    "contradicted": "The runs contradict this",
    "inconclusive": "The runs cannot decide this",
    "not run": "This was not run",
}
_SIZES = {
    "size agrees": "The quoted result lies within our interval.",
    "quoted size ruled out": "The quoted result lies outside our interval, though.",
    "same direction, much smaller": "The effect is smaller than the quoted one.",
    "same direction, much larger": "The effect is larger than the quoted one.",
}
_CAPTION = "The difference that each claim speaks of, in points of accuracy."


@dataclass(frozen=True)
class Outcome:
    """A verdict as plain values, which one page can hand to another. Accuracies are in points.

    The estimate is the difference of two sides or, in a claim about a level, the level reached.
    """

    key: str
    text: str
    verdict: str
    qualifiers: list[str]
    source: str
    chapter: str
    thesis: str
    thesis_estimate: float | None
    unit: str
    remarks: str
    estimate: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    a: float | None = None
    b: float | None = None
    seeds: int = 0
    setting: str = ""
    checks: dict[str, str] = field(default_factory=dict)
    sentence: str = ""  # the verdict and its qualifiers, in plain words
    level: float | None = None  # that it is held against, if any

    @property
    def ends(self) -> list[float]:
        return [x for x in (self.estimate, self.ci_low, self.ci_high) if x is not None]

    @property
    def interval(self) -> words.Cell | None:
        unit = self.unit if self.unit == "%" else f" {self.unit}"
        return words.interval(*self.ends) + unit if self.ends else None

    @property
    def marks(self) -> list[str]:
        """The qualifiers that a reader must see beside the word. `sentence` tells the rest."""
        shown = ("pilot", UNDER_TRAINED, AT_EDGE, "fragile")
        return [text for text in self.qualifiers if text in shown]

    @property
    def within(self) -> str:
        """Words to put before a result, such as *within 8 epochs*."""
        capped = (text for text in self.qualifiers if text.startswith("within"))
        return next(capped, "trained until it stopped improving")

    def require(self, expected: str, text: str = "a sentence") -> None:
        """Raise unless it has the verdict and qualifiers ``expected``, on which ``text`` rests."""
        found, unrun = ", ".join([self.verdict, *self.qualifiers]), self.verdict == "not run"
        if any(part not in found for part in expected.split(", ")) or (unrun and not expected):
            raise VitlibError(
                f"The records no longer bear out “{text[:60]}…”. It takes “{self.text}” to be "
                f"{expected or 'run'}, and that is now {found}. "
                + ("Run it." if unrun else "Rewrite the sentence.")
            )

    def __format__(self, part: str) -> str:
        """``{x}`` is the estimate; ``{x:a}``, ``{x:b}`` and ``{x:thesis_estimate}`` are numbers.

        Of a claim about a level, ``{x}`` is the lead over it, and ``{x:interval}`` the score.
        """
        if not part and self.ends and self.level is not None:
            unit = "s" if self.unit == "s" else "points"
            return f"{words.interval(*(end - self.level for end in self.ends))} {unit}"
        value = getattr(self, part or "interval")
        return str(words.number(value) if isinstance(value, float) else value)


def _thesis(verdict: Verdict) -> str:
    claim = verdict.claim
    unit = " min" if claim.metric == "train_seconds" else "%"
    numbers = " against ".join(f"{x:g}" for x in claim.quoted or () if x is not None)
    said = claim.thesis if isinstance(claim.thesis, str) else numbers and numbers + unit
    return ", ".join(filter(None, [said, claim.remark]))


def _in_words(verdict: Verdict) -> str:
    """The verdict and each of its qualifiers, as sentences."""
    claim, opening = verdict.claim, _OPENINGS[verdict.word]
    if verdict.levels:
        scale, unit = words.scale_of(claim.metric), " s" if claim.metric == "train_seconds" else "%"
        first, second = (words.number(scale * level) + unit for level in verdict.levels)
        opening += f", with {first}" + f" against {second}" * (claim.level is None)
    parts = [f"{opening}.", verdict.reason, _SIZES.get(verdict.size, "")]
    test, undecided = verdict.test, verdict.word == "inconclusive" and not verdict.reason
    if undecided and test and test.p is not None and test.p < 0.05 and claim.level is None:
        parts.append(f"The two differ, but perhaps by less than {100 * MARGIN:g} points.")
    if verdict.within and "pilot" not in verdict.marks:
        epochs = f"{verdict.within} epoch{'s' * (verdict.within != 1)}"
        parts.append(f"Training ended at its limit of {epochs}, and more might change this.")
    if verdict.fragile:
        others = [x for x, c in verdict.checks.items() if c.word not in ("not run", verdict.word)]
        parts.append(f"The verdict is not the same when judged {' or '.join(others)}.")
    return " ".join(filter(None, parts))


def _ends(verdict: Verdict, test: PairedTest) -> list[float]:
    """The estimate and its interval, as readers see them."""
    claim, scale = verdict.claim, words.scale_of(verdict.claim.metric)
    ends = [end for end in (test.mean_diff, test.ci_low, test.ci_high) if end is not None]
    if isinstance(claim.b, float):
        most = math.inf if claim.metric == "train_seconds" else 1
        ends = [min(max(end + claim.b, 0), most) for end in ends]
    return [float(scale * end) for end in ends]


def _check(verdict: Verdict) -> str:
    if verdict.test is None:
        return verdict.word
    word = verdict.word + f" ({UNDER_TRAINED})" * (UNDER_TRAINED in verdict.marks)
    return f"{word}, {words.interval(*_ends(verdict, verdict.test))}"


def _remarks(verdict: Verdict, checks: Mapping[str, str]) -> str:
    parts, scale = [], words.scale_of(verdict.claim.metric)
    no_effect = verdict.claim.kind in ("same", "no better")
    if verdict.contrast and no_effect and verdict.word == "supported":
        narrow = words.interval(*_ends(verdict, verdict.contrast.test(confidence=0.9)))
        parts.append(f"Decided by the 90% interval: {narrow}.")
    if verdict.detectable and (no_effect or verdict.word == "inconclusive"):
        unit = "s" if verdict.claim.metric == "train_seconds" else "points"
        least = words.number(scale * verdict.detectable)
        parts.append(f"These runs could find {least} {unit} or more.")
    parts += [f"{name[0].upper()}{name[1:]}: {text}." for name, text in checks.items()]
    of_data = set(verdict.contrast.runs["caveat"]) if verdict.contrast else ()  # in the caption
    if differences := [text for text in verdict.differences if text not in of_data]:
        parts.append(f"Weaker evidence: {'; '.join(differences)}.")
    return " ".join(parts)


def _setting(contrast: Contrast) -> str:
    used = contrast.runs
    models = " and ".join(dict.fromkeys(name.rpartition("/")[2] for name in used["model"]))
    half = "".join(f", {name}" for name in used["precision"].unique() if name != "float32")
    seeds = f"{contrast.n} seed{'s' * (contrast.n != 1)}"
    runs = f"{models}, {used['image_size'].iloc[0]} px{half}, {seeds}"
    return "; ".join([runs, *filter(None, used["caveat"].unique())])


def outcome(verdict: Verdict, source: str = "", chapter: str = "", to_run: str = "") -> Outcome:
    claim, scale = verdict.claim, words.scale_of(verdict.claim.metric)
    level = claim.level
    quoted = None if claim.quoted_effect is None else 100 * (claim.quoted_effect + (level or 0))
    unjudged = Outcome(
        key=claim.key,
        text=claim.text,
        verdict=verdict.word,
        qualifiers=verdict.qualifiers,
        source=source,
        chapter=chapter,
        thesis=_thesis(verdict),
        thesis_estimate=quoted,
        unit="s" if claim.metric == "train_seconds" else "points" if level is None else "%",
        remarks="" if verdict.reason else to_run,
        sentence=_in_words(verdict),
        level=None if level is None else scale * level,
    )
    if not (verdict.contrast and verdict.test and verdict.levels):
        return unjudged
    checks = {name: _check(each) for name, each in verdict.checks.items()}
    estimate, low, high = [*_ends(verdict, verdict.test), None, None][:3]
    return replace(
        unjudged,
        remarks=_remarks(verdict, checks),
        estimate=estimate,
        ci_low=low,
        ci_high=high,
        a=scale * verdict.levels[0],
        b=scale * verdict.levels[1],
        seeds=verdict.contrast.n,
        setting=_setting(verdict.contrast),
        checks=checks,
    )


def as_data(each: Outcome) -> dict[str, object]:
    checks = "; ".join(f"{name}: {text}" for name, text in each.checks.items())
    row = asdict(each) | {"qualifiers": ", ".join(each.qualifiers), "checks": checks}
    return {key: round(x, 4) if isinstance(x, float) else x for key, x in row.items()}


def verdict_table(
    outcomes: Sequence[Outcome], name: str, elsewhere: bool = False, anchors: bool = True
) -> Block:
    """``elsewhere`` is for other pages than the claims' own: it links to them, and is brief.

    Those links lead to the ``anchors``, so only one table of a page may have them.
    """

    def claim(each: Outcome) -> Link | str:
        anchor = f"claim-{each.key}"
        if elsewhere:
            return Link(each.text, f"chapters/{each.chapter}.html#{anchor}")
        return Link(each.text, f"#{anchor}", anchor) if anchors else each.text

    def remarks(each: Outcome) -> str:
        return each.setting.partition("; ")[0] if elsewhere else each.remarks

    rows = [
        {
            "Source": each.source,
            "Claim": claim(each),
            "Quoted": each.thesis or None,
            "Our estimate": each.interval,
            "Verdict": Badge(each.verdict, each.marks),
            "Remarks": f"{each.sentence} {remarks(each)}".strip(),
        }
        for each in outcomes
    ]
    caption = (
        "Each estimate is the first side less the second, or for a claim about a level that level, "
        f"with its 95% interval. A claim of no effect allows {100 * MARGIN:g} points. Inconclusive "
        "never means no effect."
    )
    if notes := {text: 0 for each in outcomes for text in each.setting.split("; ")[1:]}:
        caption += f" Data: {'; '.join(notes)}."
    return table(rows, caption, "Source", below="Remarks", name=name, data=map(as_data, outcomes))


def verdict_figure(outcomes: Sequence[Outcome], caption: str = _CAPTION) -> Block:
    shown = [each for each in outcomes if each.ends and each.unit == "points"]
    estimates = [
        Dot(
            x.text,
            x.ends,
            _COLOURS[x.verdict],
            x.thesis_estimate,
            ", ".join([x.verdict, *x.marks]),
        )
        for x in shown
    ]
    settings = " ".join(f"{text}." for text in _merged([each.setting for each in shown]))
    return forest(estimates, "First side less second (points)", f"{caption} {settings}")


def _covers(wide: str, narrow: str) -> bool:
    """Whether ``wide`` names the models of ``narrow`` and more, run in the same way."""
    (more, how), (fewer, same) = wide.split(", ", 1), narrow.split(", ", 1)
    return how == same and set(fewer.split(" and ")) < set(more.split(" and "))


def _merged(settings: Sequence[str]) -> list[str]:
    """The models once each, then the data's caveats once each."""
    parts = [setting.split("; ") for setting in settings]
    runs = list(dict.fromkeys(each[0] for each in parts))
    models = "; ".join(x for x in runs if not any(_covers(other, x) for other in runs))
    caveats = "; ".join(dict.fromkeys(text for each in parts for text in each[1:]))
    return [f"{title}: {text}" for title, text in (("Runs", models), ("Data", caveats)) if text]


def withdrawn(fault: VitlibError) -> Block:
    """The book's build fails. A notebook shows a warning, and prints it for papermill."""
    if book_page():
        raise fault
    say(f"Warning: {fault}")
    return note(str(fault), "banner")


def sentence(text: str, basis: Mapping[str, tuple[Outcome, str]]) -> Block:
    """``text``, filled from outcomes, each of which must have the verdict and qualifiers named."""
    try:
        for each, expected in basis.values():
            each.require(expected, text)
    except VitlibError as fault:
        return withdrawn(fault)
    return note(text.format_map({name: each for name, (each, _) in basis.items()}), "lead")
