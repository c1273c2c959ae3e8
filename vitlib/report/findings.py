"""Findings in words, for the front page and the discussion. All follow from the records."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from vitlib.analysis.claims import CLAIMS
from vitlib.analysis.contrasts import Contrast, select
from vitlib.analysis.verdicts import Claim, judge
from vitlib.report import figures, words
from vitlib.report.blocks import Block, figure, note, stylesheet
from vitlib.report.chapter import caveats
from vitlib.report.claims import estimate, tally, weaker

_COLOURS = {"supported": "#0072B2", "contradicted": "#D55E00", "inconclusive": "#777777"}
_SMALL = "font-size:10px;color:#555"
_VERBS = {"supported": "supports", "contradicted": "contradicts", "inconclusive": "does not settle"}

# How a claim's text starts, and how its two accuracies are told.
_KITTI, _CIFAR = "KITTI large: the frozen ViT", "Gray CIFAR-10: the frozen"
_FINE_TUNING = {
    "KITTI small: the fine-tuned ViT": "On KITTI small, a fine-tuned ViT scores {} and a "
    "fine-tuned CNN {}",
    "Gray CIFAR-10: the fine-tuned ViT beats the fine": "On gray CIFAR-10, a fine-tuned ViT scores "
    "{} and a fine-tuned CNN {}",
    "KITTI small: the frozen ViT beats even": "On KITTI small, the ViT scores {} frozen and {} "
    "fine-tuned",
    "KITTI small: the CNN from scratch": "On KITTI small, the CNN scores {} from scratch and {} "
    "fine-tuned",
}
_TOLD = {
    _KITTI: "On all of KITTI, a frozen ViT scores {} and a frozen CNN {}",
    _CIFAR: "On gray CIFAR-10, a frozen ViT scores {} and a frozen CNN {}",
    **_FINE_TUNING,
    "H1": "After training on 1 to 8 backgrounds a digit, attention scores {} on unseen ones, and "
    "convolution {}",
    "With 64": "With 64 backgrounds, convolution scores {} and attention {}",
}


def _scores(told: str, contrast: Contrast) -> str:
    scores = (f"{words.number(100 * side.mean())}%" for side in contrast.values)
    sides = [side.iloc[0] for side in (contrast.a, contrast.b)]
    models = " and ".join(dict.fromkeys(side["model"].rpartition("/")[2] for side in sides))
    return f"{told.format(*scores)} ({models}, {sides[0]['image_size']} px)"


def _sentences(start: str, runs: pd.DataFrame) -> str:
    verdict = judge(_claim(start), runs)
    if verdict.contrast is None:
        return ""
    return (
        f"{_scores(_TOLD[start], verdict.contrast)}. The difference, {estimate(verdict)}, "
        f"{_VERBS[verdict.word]} the claim. {verdict.reason} "
    )


def _transfer(runs: pd.DataFrame) -> str:
    return _sentences(_KITTI, runs) + _sentences(_CIFAR, runs)


def _leakage(runs: pd.DataFrame) -> str:
    own = select(runs, {"dataset": "kitti", "size": "large", "split": "random", "task": "vehicle4"})
    own = own[own["test_share"] == own["test_share"].min()].drop_duplicates("split_id")
    if own.empty or "neighbour_accuracy" not in own or own["neighbour_accuracy"].isna().any():
        return ""
    return (
        "The thesis's random split of KITTI leaks: copying the label of the nearest training frame "
        f"in time, without seeing a pixel, scores {100 * own['neighbour_accuracy'].mean():.1f}%. "
    ) + _on_new_drives(runs)


def _on_new_drives(runs: pd.DataFrame) -> str:
    claim = _claim(_KITTI)
    grouped = {**claim.where, "split": "grouped", "test_share": 0.2}
    verdict = judge(replace(claim, where=grouped), runs)
    if verdict.contrast is None:
        return ""
    told = "With whole drives held out, a frozen ViT scores {} and a frozen CNN {}"
    return f"{_scores(told, verdict.contrast)}, a difference of {estimate(verdict)}."


def _claim(start: str) -> Claim:
    return next(c for claims in CLAIMS.values() for c in claims if c.text.startswith(start))


def findings(runs: pd.DataFrame) -> Iterator[Block]:
    verdicts = {name: [judge(claim, runs) for claim in claims] for name, claims in CLAIMS.items()}
    yield stylesheet()
    yield note(_transfer(runs) + tally("Monné's", verdicts["Monné"]), "lead", title="Transfer.")
    yield note(_sentences("H1", runs) + tally("Collé's", verdicts["Collé"]), "lead", title="Shift.")
    if leak := _leakage(runs):
        yield note(leak, "lead", title="Leakage.")
    judged = [verdict for each in verdicts.values() for verdict in each if verdict.test]
    if count := sum(any("our task" not in d for d in v.differences) for v in judged):
        share = "All" if count == len(judged) else f"{count} of the"
        yield note(
            f"{share} {len(judged)} claims that were run rest on smaller models, inputs or "
            "training than the thesis's, or on a lossy copy of the data. They are weaker evidence, "
            "and the table says how each differs.",
            "banner",
        )


def headline(runs: pd.DataFrame) -> list[Block]:
    """Every claim that sets attention against convolution, trained alike, on one axis."""
    points = []
    for claim in (claim for claims in CLAIMS.values() for claim in claims):
        arms = [side for side in (claim.a, claim.b) if isinstance(side, dict)]
        families, modes = ([arm.get(key) for arm in arms] for key in ("family", "mode"))
        if claim.metric != "test_accuracy" or len({*families} - {None}) != 2 or len({*modes}) > 1:
            continue
        verdict = judge(claim, runs)
        if (test := verdict.test) and verdict.contrast:
            sign = 1 if families[0] in ("ViT", "Mha2d") else -1
            reach = 0 if test.ci_high is None else test.ci_high - test.mean_diff
            sides = [side.iloc[0] for side in (verdict.contrast.a, verdict.contrast.b)][::sign]
            models = " less ".join(side["model"].rpartition("/")[2] for side in sides)
            detail = figures.label(f"{models}, {sides[0]['image_size']} px")
            name = f"{figures.label(claim.text)}<br><span style='{_SMALL}'>{detail}</span>"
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
    axis = {"categoryarray": order, "visible": False, "range": [-0.3, len(order) - 0.1]}
    plot.update_layout(height=130 + 62 * len(points), yaxis=axis, margin={"l": 8, "r": 8})
    for name in order:  # above each interval, so that a narrow screen keeps room for it
        place = {"xref": "paper", "x": 0, "xanchor": "left", "yanchor": "bottom", "yshift": 7}
        style = {"showarrow": False, "align": "left", "bgcolor": "white", "font_size": 12}
        plot.add_annotation(text=name, y=name, **place, **style)
    plot.update_xaxes(zeroline=True, zerolinecolor="#222", zerolinewidth=1, rangemode="tozero")
    caption = "Differences in test accuracy, with 95% intervals. Right of zero, attention leads."
    return [*figure(plot, caption), *caveats(runs)]


def _lead(text: str, title: str = "") -> list[Block]:
    return [stylesheet(), note(text.strip() or "Not run.", "lead", title=title)]


def on_leakage(runs: pd.DataFrame) -> list[Block]:
    return [*_lead(_leakage(runs)), *caveats(select(runs, {"dataset": "kitti"}))]


def on_recipes(runs: pd.DataFrame) -> Iterator[Block]:
    for recipe in ("thesis", "tuned"):
        yield from _lead(_transfer(select(runs, {"recipe": recipe})), f"The {recipe} recipe.")
    yield from caveats(runs)


def on_fine_tuning(runs: pd.DataFrame) -> Iterator[Block]:
    told = [(_sentences(start, runs), judge(_claim(start), runs)) for start in _FINE_TUNING]
    for text in [text + weaker(verdict) for text, verdict in told if text] or [""]:
        yield from _lead(text)


def on_digits(runs: pd.DataFrame) -> list[Block]:
    text = _sentences("H1", runs) + _sentences("With 64", runs)
    return _lead(text + weaker(judge(_claim("H1"), runs)))
