"""The verdict, results.csv and report.html of `vitlib compare`."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from vitlib.analysis.contrasts import Contrast
from vitlib.analysis.metrics import at_best_epoch
from vitlib.analysis.stats import balanced_accuracy, holm
from vitlib.files import write_text
from vitlib.own.audit import Audit
from vitlib.report import tables, transfer, words
from vitlib.report.blocks import Block, note, pictures, stylesheet, table
from vitlib.report.confusion import confusion_table
from vitlib.report.export import to_csv
from vitlib.report.stores import caveats
from vitlib.runs.frame import finished
from vitlib.runs.store import read_predictions

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>:root {{ color-scheme: light dark; }}
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem;
overflow-wrap: break-word; }}
</style>{script}</head><body><h1>{title}</h1>
{body}
</body></html>
"""
_COLUMNS = "arm model mode fold n_train n_test test_accuracy balanced_accuracy majority_accuracy"


@dataclass(frozen=True, eq=False)
class Arm:
    name: str
    runs: pd.DataFrame  # one per fold
    predictions: pd.DataFrame  # one per image

    @property
    def validation(self) -> tuple[float, float]:
        """Mean validation accuracy, then less loss, at each fold's best epoch."""
        accuracy, loss = (
            np.mean(at_best_epoch(self.runs, key)) for key in ("val_accuracy", "val_loss")
        )
        return float(accuracy), -float(loss)


def summarise(runs: pd.DataFrame, folds: int) -> list[Arm]:
    """The arms that finished every fold on all training images, most accurate first."""
    arms = []
    for name, own in tables.groups(finished(runs[runs["train_share"] == 1]), "arm"):
        if len(own) == folds:
            parts = [pd.DataFrame(read_predictions(folder)) for folder in own["folder"]]
            balanced = [
                balanced_accuracy(p["label"].to_numpy(), p["predicted"].to_numpy()) for p in parts
            ]
            chance = [1 / part["label"].nunique() for part in parts]
            scored = own.assign(balanced_accuracy=balanced, chance=chance, fold=own["seed"] + 1)
            arms.append(Arm(name, scored, pd.concat(parts).astype({"confidence": float})))
    return sorted(arms, key=lambda arm: -arm.runs["test_accuracy"].mean())


def _pairs(arms: list[Arm]) -> list[tuple[str, Contrast]]:
    return [(f"{a.name} − {b.name}", Contrast(a.runs, b.runs)) for a, b in combinations(arms, 2)]


def _against_majority(arm: Arm) -> Contrast:
    return Contrast(arm.runs, arm.runs.assign(test_accuracy=arm.runs["majority_accuracy"]))


def verdict(arms: list[Arm]) -> str:
    top, *rest = arms
    score = f"{top.runs['test_accuracy'].mean():.1%}"
    if not rest:
        text = f"Only {top.name} finished. It gets {score} of images right."
    else:
        tests = [contrast.test() for _, contrast in _pairs(arms)]
        ps = holm([test.p for test in tests])[: len(rest)]  # the leader's pairs come first
        level = [i for i, p in enumerate(ps) if p is None or p >= 0.05]
        rival, test = rest[level[0] if level else 0], tests[level[0] if level else 0]
        scores = (
            f"{top.name} gets {score} of images right, and {rival.name} "
            f"{rival.runs['test_accuracy'].mean():.1%}."
        )
        if test.ci_low is None or test.ci_high is None:
            spread = "Their difference was the same in every fold, so no test applies."
        else:
            low, high = (
                words.number(100 * end, signed=True) for end in (test.ci_low, test.ci_high)
            )
            spread = f"The true difference plausibly lies between {low} and {high} points."
        if not level:
            text = f"{top.name} is the best choice here. {scores} {spread}"
        elif test.p is None and test.mean_diff > 1e-9:
            text = f"{top.name} led in every fold. {scores} {spread}"
        else:
            text = f"Too close to call. {scores} {spread} Choose by speed, or add images."
    lead = _against_majority(top).test()
    clear = (lead.mean_diff if lead.ci_low is None else lead.ci_low) > 1e-9
    guess = f"Always guessing the commonest class gets {top.runs['majority_accuracy'].mean():.1%}"
    return f"{text} {guess}{'.' if clear else ', and no model is clearly better than that.'}"


def results(arms: list[Arm]) -> pd.DataFrame:
    columns = [*_COLUMNS.split(), "seconds_per_image", "train_seconds", "hardware", "run_id"]
    return pd.concat([arm.runs for arm in arms], ignore_index=True)[columns]


def _heading(text: str) -> Block:
    return Block(f"<h2>{escape(text)}</h2>")


def _scores(arms: list[Arm]) -> Block:
    rows = [
        {
            "Model": arm.name,
            "Accuracy, %": words.accuracy_cell(arm.runs) + tables.cap_mark(arm.runs),
            "Balanced accuracy, %": words.accuracy_cell(arm.runs, "balanced_accuracy"),
            "ms per image": words.number(1000 * arm.runs["seconds_per_image"].mean()),
            "Parameters": words.parameters(arm.runs["parameters"].iloc[0]),
            "Pretraining": arm.runs["pretraining"].iloc[0],
        }
        for arm in arms
    ]
    first = arms[0].runs
    baseline = {
        "Model": "Majority baseline",
        "Accuracy, %": words.accuracy_cell(first, "majority_accuracy"),
        "Balanced accuracy, %": words.accuracy_cell(first, "chance"),
    }
    machines = "; ".join(results(arms)["hardware"].unique())
    caption = (
        f"Means over {len(first)} folds at {first['image_size'].iloc[0]} px, with 95% intervals. "
        f"Balanced accuracy gives every class the same weight. Times are on {machines}. "
        f"{tables.CAP_NOTE}"
    )
    return table([*rows, baseline], caption)


def _tests(arms: list[Arm]) -> Iterator[Block]:
    baseline = [(f"{arm.name} − majority baseline", _against_majority(arm)) for arm in arms]
    yield from tables.test_tables(
        {"Between models": _pairs(arms), "Against guessing": baseline},
        "Paired t-tests over folds, in points. Folds share training images, which the interval and "
        "“p, overlap” allow for; “with Holm” also allows for making several tests.",
    )


def _mistakes(found: Audit, arm: Arm) -> Block:
    guesses, classes = arm.predictions, found.dataset.classes
    worst = guesses[guesses["label"] != guesses["predicted"]].nlargest(12, "confidence")
    items = [
        (
            found.dataset.picture(index),
            f"{found.names[index]}\n{classes[label]}, taken for {classes[guess]} ({sure:.0%})",
        )
        for index, label, guess, sure in worst[
            ["index", "label", "predicted", "confidence"]
        ].itertuples(index=False)
    ]
    caption = "The most confident errors. A wrong label often shows up here."
    return pictures(items, caption) if items else note("It made no mistakes.")


def _data(found: Audit) -> Iterator[Block]:
    yield table([{"Class": name, "Images": n} for name, n in found.counts.items()], "Images used.")
    yield note("Copies, and images of one group, were always kept on one side of a split.")
    yield from map(note, found.notes)
    for title, lines in found.findings.items():
        if lines:
            yield table(
                [{title: line} for line in lines], f"{title}: {len(lines)}", folded=len(lines) > 10
            )
        else:
            yield note(f"{title}: none.")


def write(out: Path, found: Audit, runs: pd.DataFrame, arms: list[Arm], kept: Arm) -> None:
    curve, guesses = transfer.against_size(finished(runs)), kept.predictions
    blocks = [
        stylesheet(),
        note(verdict(arms), "lead"),
        *caveats(runs),
        note(
            f"The saved model is {kept.name}, which did best on validation images, trained once "
            "more with all your images to train and validate on. Use it with",
            command="vitlib predict <this folder> IMAGES…",
        ),
        *(_heading("Accuracy"), _scores(arms), tables.failures(runs), *curve),
        *(_heading("Is the difference real?"), *_tests(arms)),
        _heading(f"Where {kept.name} goes wrong"),
        confusion_table(
            guesses["label"].to_numpy(), guesses["predicted"].to_numpy(), found.dataset.classes
        ),
        *(_mistakes(found, kept), _heading("Your images"), *_data(found)),
    ]
    script = ""
    if curve:
        from plotly.offline import get_plotlyjs

        script = f"<script>{get_plotlyjs()}</script>"
    title, body = (
        escape(f"Which backbone for {found.dataset.name}?"),
        "\n".join(b.html for b in blocks),
    )
    write_text(out / "report.html", _PAGE.format(title=title, script=script, body=body))
    write_text(out / "results.csv", to_csv(results(arms)), "utf-8-sig")


def embedded(report: Path) -> Block:
    page = escape(report.read_text("utf-8"))
    return Block(f'<iframe srcdoc="{page}" style="width:100%;height:80vh;border:0"></iframe>')
