"""A verdict as readers meet it: in a table, on an axis, and in a sentence that it must bear out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from vitlib.analysis.verdicts import MARGIN, Verdict
from vitlib.errors import VitlibError
from vitlib.files import book_page
from vitlib.report import words
from vitlib.report.blocks import Badge, Block, Link, note, table
from vitlib.report.forest import Estimate, forest

WORDS = ("supported", "contradicted", "inconclusive", "not run")
_COLOURS = {"supported": "#0072B2", "contradicted": "#D55E00", "inconclusive": "#888888"}
_CAPTION = "The difference that each claim speaks of, in points of accuracy."


@dataclass(frozen=True)
class Outcome:
    """Plain values, which one page can hand to another. Accuracies are in points."""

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

    @property
    def ends(self) -> list[float]:
        return [x for x in (self.estimate, self.ci_low, self.ci_high) if x is not None]

    @property
    def interval(self) -> words.Cell | None:
        return words.interval(*self.ends) + f" {self.unit}" if self.ends else None

    @property
    def within(self) -> str:
        """Words to put before a result, such as *within 8 epochs*."""
        capped = (text for text in self.qualifiers if text.startswith("within"))
        return next(capped, "trained until it stopped improving")

    def __format__(self, part: str) -> str:
        """``{x}`` is the estimate; ``{x:a}``, ``{x:b}`` and ``{x:thesis_estimate}`` are numbers."""
        value = getattr(self, part or "interval")
        return str(words.number(value) if isinstance(value, float) else value)


def _thesis(verdict: Verdict) -> str:
    claim = verdict.claim
    unit = " min" if claim.metric == "train_seconds" else "%"
    numbers = " against ".join(f"{x:g}" for x in claim.quoted or () if x is not None)
    said = claim.thesis if isinstance(claim.thesis, str) else numbers and numbers + unit
    return ", ".join(filter(None, [said, claim.remark]))


def _remarks(verdict: Verdict, checks: Mapping[str, str], unit: str) -> str:
    parts, scale = [verdict.reason], words.scale_of(verdict.claim.metric)
    no_effect = verdict.claim.kind in ("same", "no better")
    if verdict.contrast and no_effect and verdict.word == "supported":
        narrow = words.with_interval(verdict.contrast.test(confidence=0.9))
        parts.append(f"Decided by the 90% interval: {narrow}.")
    if verdict.detectable and (no_effect or verdict.word == "inconclusive"):
        parts.append(
            f"These runs could find {words.number(scale * verdict.detectable)} {unit} or more."
        )
    parts += [f"{name[0].upper()}{name[1:]}: {text}." for name, text in checks.items()]
    if verdict.differences:
        parts.append(f"Weaker evidence: {'; '.join(verdict.differences)}.")
    return " ".join(filter(None, parts))


def outcome(verdict: Verdict, source: str = "", chapter: str = "", to_run: str = "") -> Outcome:
    claim, scale = verdict.claim, words.scale_of(verdict.claim.metric)
    unit = "s" if claim.metric == "train_seconds" else "points"
    checks = {
        name: f"{check.word}, {words.with_interval(check.test, scale)}"
        if check.test
        else check.word
        for name, check in verdict.checks.items()
    }
    quoted = None if claim.quoted_effect is None else 100 * claim.quoted_effect
    known = (
        claim.key,
        claim.text,
        verdict.word,
        verdict.qualifiers,
        source,
        chapter,
        _thesis(verdict),
        quoted,
        unit,
    )
    if verdict.contrast is None or verdict.test is None:
        return Outcome(*known, remarks=verdict.reason or to_run)
    used, test = verdict.contrast.runs, verdict.test
    numbers = (
        test.mean_diff,
        test.ci_low,
        test.ci_high,
        *(x.mean() for x in verdict.contrast.values),
    )
    estimate, low, high, a, b = (None if x is None else float(scale * x) for x in numbers)
    models = " and ".join(dict.fromkeys(name.rpartition("/")[2] for name in used["model"]))
    caveats = filter(None, used["caveat"].unique())
    half = ", bfloat16" * bool((used["precision"] == "bfloat16").any())
    seeds = f"{test.n} seed{'s' * (test.n != 1)}"
    setting = "; ".join([f"{models}, {used['image_size'].iloc[0]} px{half}, {seeds}", *caveats])
    remarks = _remarks(verdict, checks, unit)
    return Outcome(*known, remarks, estimate, low, high, a, b, test.n, setting, checks)


def tally(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(each.verdict for each in outcomes)
    return ", ".join(f"{counts[word]} {word}" for word in WORDS if counts[word])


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

    rows = [
        {
            "Source": each.source,
            "Claim": claim(each),
            "Quoted": each.thesis or None,
            "Our estimate": each.interval,
            "Verdict": Badge(each.verdict, each.qualifiers),
            "Remarks": each.setting if elsewhere else each.remarks,
        }
        for each in outcomes
    ]
    caption = (
        "Each estimate is the first side less the second, with its 95% interval. A claim of no "
        f"effect allows {100 * MARGIN:g} points. Inconclusive never means no effect."
    )
    return table(rows, caption, "Source", below="Remarks", name=name, data=map(as_data, outcomes))


def verdict_figure(outcomes: Sequence[Outcome], caption: str = _CAPTION) -> Block:
    shown = [each for each in outcomes if each.ends and each.unit == "points"]
    estimates = [
        Estimate(
            x.text,
            x.ends,
            _COLOURS[x.verdict],
            x.thesis_estimate,
            ", ".join([x.verdict, *x.qualifiers]),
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


def sentence(text: str, basis: Mapping[str, tuple[Outcome, str]]) -> Block:
    """``text``, filled from outcomes, each of which must have the verdict and qualifiers named.

    Where one does not, the book's build fails; in a notebook, a warning stands in for the text.
    """
    if absent := [each.text for each, _ in basis.values() if each.verdict == "not run"]:
        return note(f"Not run: {'; '.join(absent)}.")
    for each, expected in basis.values():
        found = ", ".join([each.verdict, *each.qualifiers])
        if not all(part in found for part in expected.split(", ")):
            fault = (
                f"The records no longer bear out “{text[:60]}…”. It takes “{each.text}” to be "
                f"{expected}, and that is now {found}. Rewrite the sentence."
            )
            if book_page():
                raise VitlibError(fault)
            return note(fault, "banner")
    return note(text.format_map({name: each for name, (each, _) in basis.items()}), "lead")
