"""The table of verdicts, and the front page's findings. Every word follows from the records."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from vitlib.analysis.claims import CLAIMS
from vitlib.analysis.contrasts import select
from vitlib.analysis.verdicts import MARGIN, Claim, Verdict, judge
from vitlib.report import figures, words
from vitlib.report.blocks import Badge, Block, Link, figure, note, show, stylesheet, table
from vitlib.report.chapter import PUBLISHED, caveats, finished, sources

_WORDS = ("supported", "contradicted", "inconclusive", "not run")
_COLOURS = dict(zip(_WORDS, ("#0072B2", "#D55E00", "#777777"), strict=False))


def _estimate(verdict: Verdict) -> str | None:
    if verdict.test is None:
        return None
    metric = verdict.claim.metric
    unit = "s" if metric == "train_seconds" else "points"
    return f"{words.with_interval(verdict.test, words.scale_of(metric))} {unit}"


def _weaker(verdict: Verdict) -> str:
    return f"Weaker evidence: {'; '.join(verdict.differences)}." if verdict.differences else ""


def _row(thesis: str, verdict: Verdict, linked: bool) -> dict[str, object]:
    claim = verdict.claim
    return {
        "Thesis": thesis,
        "Claim": Link(claim.text, f"chapters/{claim.chapter}.html") if linked else claim.text,
        "Thesis, quoted": claim.reported,
        "Our estimate": _estimate(verdict),
        "Verdict": Badge(verdict.word),
        "Remarks": f"{verdict.reason} {_weaker(verdict)}".strip(),
    }


def verdict_table(runs: pd.DataFrame, chapter: str = "", only_run: bool = False) -> Block:
    rows = [
        _row(thesis, verdict, linked=not chapter)
        for thesis, claims in CLAIMS.items()
        for verdict in (judge(claim, runs) for claim in claims if chapter in ("", claim.chapter))
        if verdict.test or not only_run
    ]
    caption = (
        "Estimates are paired differences with 95% intervals, from the runs nearest to the "
        f"thesis's setting. A claim of no effect allows {100 * MARGIN:g} points. Inconclusive "
        "never means no effect."
    )
    return table(rows, caption, "Thesis", below="Remarks")


def show_verdicts(chapter: str = "") -> None:
    """The published verdicts; and apart from them, those of the reader's own real runs."""
    for title, everything in sources().items():
        runs = select(finished(everything), {"synthetic": False})
        if (block := verdict_table(runs, chapter, only_run=title != PUBLISHED)).html:
            show([note(title, "source"), block])


def published() -> pd.DataFrame:
    runs = sources()
    return select(finished(runs.get(PUBLISHED, next(iter(runs.values())))), {"synthetic": False})


def _tally(thesis: str, verdicts: Sequence[Verdict]) -> str:
    counts = Counter(verdict.word for verdict in verdicts)
    parts = ", ".join(f"{counts[word]} {word}" for word in _WORDS if counts[word])
    return f"Of {thesis}'s {len(verdicts)} claims: {parts}."


def _sentence(question: str, claim: Claim, runs: pd.DataFrame) -> str:
    verdict = judge(claim, runs)
    if verdict.contrast is None:
        return ""
    a, b = (words.number(100 * side.mean()) for side in verdict.contrast.values)
    sides = (verdict.contrast.a, verdict.contrast.b)
    models = " and ".join(side["model"].iloc[0].rpartition("/")[2] for side in sides)
    reason = f" {verdict.reason}" if verdict.word == "inconclusive" else ""
    return (
        f"{question} scores {a}% against {b}% ({models}, {sides[0]['image_size'].iloc[0]} px), a "
        f"difference of {_estimate(verdict)}. The claim is {verdict.word}.{reason} "
    )


def _leakage(runs: pd.DataFrame) -> str:
    own = select(runs, {"dataset": "kitti", "size": "large", "split": "random", "task": "vehicle4"})
    own = own[own["test_share"] == own["test_share"].min()].drop_duplicates("split_id")
    if own.empty or "neighbour_accuracy" not in own or own["neighbour_accuracy"].isna().any():
        return ""
    return (
        "The thesis's random split of KITTI leaks: copying the label of the nearest training frame "
        f"in time, without seeing a pixel, scores {100 * own['neighbour_accuracy'].mean():.1f}%."
    )


def _claim(start: str) -> Claim:
    return next(c for claims in CLAIMS.values() for c in claims if c.text.startswith(start))


def findings(runs: pd.DataFrame) -> Iterator[Block]:
    verdicts = {name: [judge(claim, runs) for claim in claims] for name, claims in CLAIMS.items()}
    questions = {
        "Monné": {
            "On KITTI small, a frozen ViT beside a frozen CNN": "KITTI small: the frozen ViT",
            "On gray CIFAR-10, the frozen ViT": "Gray CIFAR-10: the frozen",
        },
        "Collé": {
            "On unseen backgrounds, after training on few, attention beside convolution": "H1"
        },
    }
    yield stylesheet()
    for thesis, asked in questions.items():
        text = "".join(
            _sentence(question, _claim(start), runs) for question, start in asked.items()
        )
        yield note(text + _tally(thesis, verdicts[thesis]), "lead")
    if leak := _leakage(runs):
        yield note(leak, "lead")
    judged = [verdict for each in verdicts.values() for verdict in each if verdict.test]
    if weaker := sum(any("our task" not in d for d in v.differences) for v in judged):
        yield note(
            f"{weaker} of the {len(judged)} claims that were run rest on smaller models, inputs or "
            "training than the thesis's, or on a lossy copy of the data. They are weaker evidence, "
            "and the table says how each differs.",
            "banner",
        )


def headline(runs: pd.DataFrame) -> list[Block]:
    """Every claim that sets attention against convolution in accuracy, on one axis."""
    points = []
    for claim in (claim for claims in CLAIMS.values() for claim in claims):
        families = [side.get("family") for side in (claim.a, claim.b) if isinstance(side, dict)]
        if claim.metric != "test_accuracy" or len(set(families) - {None}) != 2:
            continue
        verdict = judge(claim, runs)
        if (test := verdict.test) and verdict.contrast:
            sign = 1 if families[0] in ("ViT", "Mha2d") else -1
            reach = 0 if test.ci_high is None else test.ci_high - test.mean_diff
            sides = [side.iloc[0] for side in (verdict.contrast.a, verdict.contrast.b)][::sign]
            models = " less ".join(side["model"].rpartition("/")[2] for side in sides)
            detail = figures.label(f"{models}, {sides[0]['image_size']} px")
            name = f"{figures.label(claim.text)}<br><sub>{detail}</sub>"
            points.append((verdict.word, name, 100 * sign * test.mean_diff, 100 * reach))
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": word,
            "y": [point[1] for point in own],
            "x": [point[2] for point in own],
            "error_x": {"array": [point[3] for point in own], "thickness": 1.5},
            "marker": {"color": colour, "size": 9, "symbol": symbol},
        }
        for (word, colour), symbol in zip(
            _COLOURS.items(), ("circle", "x", "circle-open"), strict=True
        )
        if (own := [point for point in points if point[0] == word])
    ]
    if not traces:
        return []
    plot = figures.plot({"": traces}, "Attention less convolution (points)", "")
    order = [point[1] for point in reversed(points)]
    plot.update_layout(
        height=130 + 44 * len(points), yaxis={"categoryarray": order, "tickfont_size": 12}
    )
    plot.update_xaxes(zeroline=True, zerolinecolor="#222", zerolinewidth=1, rangemode="tozero")
    caption = "Differences in test accuracy, with 95% intervals. Right of zero, attention leads."
    return [*figure(plot, caption), *caveats(runs)]


def remarks(runs: pd.DataFrame, topic: str) -> list[Block]:
    """The discussion's facts, on ``leakage`` or ``digits``."""
    if topic == "leakage":
        text = _leakage(runs)
    else:
        text = _sentence(
            "With 1 to 8 backgrounds, attention beside convolution", _claim("H1"), runs
        )
        text += _sentence("With 64, convolution beside attention", _claim("With 64"), runs)
        verdict = judge(_claim("H1"), runs)
        text += _weaker(verdict)
    return [stylesheet(), note(text.strip() or "Not run.", "lead")]
