"""The table of verdicts. Every word follows from the records."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from vitlib.analysis.claims import CLAIMS
from vitlib.analysis.protocol import PROTOCOL
from vitlib.analysis.verdicts import MARGIN, Verdict, judge
from vitlib.report import words
from vitlib.report.blocks import Badge, Block, Link, note, show, table
from vitlib.report.chapter import PUBLISHED, evidence, heading, how_to_run, sources

_WORDS = ("supported", "contradicted", "inconclusive", "not run")


def estimate(verdict: Verdict) -> str | None:
    if verdict.test is None:
        return None
    metric = verdict.claim.metric
    unit = "s" if metric == "train_seconds" else "points"
    return f"{words.with_interval(verdict.test, words.scale_of(metric))} {unit}"


def weaker(verdict: Verdict) -> str:
    return f"Weaker evidence: {'; '.join(verdict.differences)}." if verdict.differences else ""


def _grounds(verdict: Verdict) -> str:
    """The 95% interval can cross the margin when the 90% one, which decides, does not."""
    narrow = ""
    if verdict.contrast and verdict.word == "supported" and verdict.claim.kind != "greater":
        interval = words.with_interval(verdict.contrast.test(confidence=0.9))
        narrow = f"Decided by the 90% interval: {interval}."
    return " ".join(filter(None, [narrow, verdict.reason, weaker(verdict)]))


def _remarks(verdict: Verdict, runs: pd.DataFrame) -> str:
    if verdict.test:
        return _grounds(verdict)
    size = verdict.claim.where.get("size")
    command = f"{verdict.claim.chapter}.ipynb"
    command += f" -p size {size}" if size and command not in PROTOCOL else ""
    return ": ".join(how_to_run(command, runs))


def _row(thesis: str, verdict: Verdict, runs: pd.DataFrame, linked: bool) -> dict[str, object]:
    claim = verdict.claim
    return {
        "Thesis": thesis,
        "Claim": Link(claim.text, f"chapters/{claim.chapter}.html") if linked else claim.text,
        "Thesis, quoted": claim.reported,
        "Our estimate": estimate(verdict),
        "Verdict": Badge(verdict.word),
        "Remarks": _remarks(verdict, runs),
    }


def verdict_table(runs: pd.DataFrame, chapter: str = "", only_run: bool = False) -> Block:
    rows = [
        _row(thesis, verdict, runs, linked=not chapter)
        for thesis, claims in CLAIMS.items()
        for verdict in (judge(claim, runs) for claim in claims if chapter in ("", claim.chapter))
        if verdict.test or not only_run
    ]
    caption = (
        "Estimates are paired differences, the first side less the second, with 95% intervals, "
        "from the runs nearest to the thesis's setting. A claim of no effect allows "
        f"{100 * MARGIN:g} points. Inconclusive never means no effect."
    )
    return table(rows, caption, "Thesis", below="Remarks")


def show_verdicts(chapter: str = "") -> None:
    """The published verdicts; and apart from them, those of the reader's own real runs."""
    stores = {title: runs for title, runs in sources().items() if len(runs) or title == PUBLISHED}
    for title, everything in stores.items():
        runs = evidence(everything)
        if (block := verdict_table(runs, chapter, only_run=title != PUBLISHED)).html:
            show([*heading(title, stores), block])


def tally(whose: str, verdicts: Sequence[Verdict]) -> str:
    counts = Counter(verdict.word for verdict in verdicts)
    parts = ", ".join(f"{counts[word]} {word}" for word in _WORDS if counts[word])
    if len(verdicts) == 1:
        return f"{whose.capitalize()} one claim is {verdicts[0].word}."
    return f"Of {whose} {len(verdicts)} claims: {parts}."


def summary(runs: pd.DataFrame, chapter: str) -> list[Block]:
    """A chapter's settled claims, and a count of the others."""
    own = [judge(c, runs) for claims in CLAIMS.values() for c in claims if c.chapter == chapter]
    blocks = [note(tally("this chapter's", own), "lead", title="Published verdicts.")]
    for verdict in (verdict for word in _WORDS[:2] for verdict in own if verdict.word == word):
        text = f"{verdict.claim.text}: {estimate(verdict)}. {_grounds(verdict)}"
        blocks.append(note(text.strip(), title=f"{verdict.word.title()}."))
    return blocks
