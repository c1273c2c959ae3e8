"""The rows of the report's tables."""

from collections.abc import Iterator

import numpy as np

from vitlib.analysis.contrasts import cut_short
from vitlib.analysis.pooled import Estimate
from vitlib.own.check.audit import Audit
from vitlib.own.compared import Compared
from vitlib.own.holdout import Tested
from vitlib.own.scores import Guesses, Predictions, score
from vitlib.report import words

Row = dict[str, object]


def percent(estimate: Estimate | None) -> words.Cell | None:
    if estimate is None:
        return None
    return words.interval(100 * estimate.value, 100 * estimate.low, 100 * estimate.high)


def _auc(value: float) -> words.Cell:
    return words.Cell(f"{value:.3f}", value)


def _accuracies(guesses: Guesses) -> Row:
    return {
        "Accuracy, %": percent(guesses.accuracy()),
        "Balanced accuracy, %": percent(guesses.accuracy(balanced=True)),
    }


def models(compared: Compared) -> Iterator[Row]:
    for arm in compared.arms:
        capped = arm in compared.stepped and float(cut_short(arm.runs).mean()) > 0.5
        yield {
            "Model": arm.name + " †" * capped,
            **_accuracies(arm),
            "AUC": _auc(arm.aucs.mean()),
            "ms per image": words.number(1000 * arm.runs["seconds_per_image"].mean()),
        }
    yield {"Model": "Guessing the commonest class", **_accuracies(compared.baseline)}


def gaps(compared: Compared) -> Iterator[Row]:
    for rival, gap in compared.gaps:
        more = compared.images_needed(gap)
        unsure = f"Not sure; about {more} more images would tell" if more else "No gap shows"
        yield {
            "Against": rival.name,
            "Lead, points": percent(gap),
            "Folds won": compared.folds_won(rival),
            "Is it real?": "Yes" if gap.is_sure else unsure,
        }


def per_class(
    guesses: Guesses, classes: list[str], aucs: np.ndarray | None = None
) -> Iterator[Row]:
    for k, name in enumerate(classes):
        yield {
            "Class": name,
            "Images": int((guesses.labels == k).sum()),
            "Precision, %": percent(guesses.among(guesses.predicted == k)),
            "Recall, %": percent(guesses.among(guesses.labels == k)),
            **({} if aucs is None else {"AUC": _auc(aucs[k])}),
        }


def coverage(compared: Compared) -> Iterator[Row]:
    for least, (answered, accuracy) in compared.coverage.items():
        row: Row = {"Least probability": least, "Answered, %": words.number(answered)}
        row["Of those, right, %"] = percent(accuracy)
        if compared.tested:
            share, right = compared.tested.answering(least)
            row |= {"Hold-out: answered, %": words.number(share), "Right, %": percent(right)}
        yield row


def learning_curves(compared: Compared) -> Iterator[Row]:
    """Each arm's score, from few training images to all, as rows for ``views.gaps``."""
    design = compared.design
    for arm in compared.arms:
        for share in sorted(design.shares):
            if point := score(design, arm.arm, compared.runs, share):
                label = f"{point.runs['n_train'].mean():,.0f} images"
                value = percent(point.accuracy(design.balanced))
                yield {"group": arm.name, "label": label, "value": value}


def failures(compared: Compared) -> Iterator[Row]:
    for run in compared.runs[compared.runs["cause"].notna()].itertuples():
        yield {"Run": f"{run.arm}, fold {run.seed + 1}", "Cause": run.cause}


def sizes(compared: Compared) -> Iterator[Row]:
    for run in (arm.runs.iloc[0] for arm in compared.arms):
        size = words.parameters(run["parameters"])
        yield {"Model": run["arm"], "Parameters": size, "Pretraining": run["pretraining"]}


def errors(answers: Predictions, names: list[str], classes: list[str]) -> list[Row]:
    return [
        {
            "File": names[i],
            "Error": f"{classes[answers.labels[i]]} ({answers.label_probability[i]:.0%}), taken "
            f"for {classes[answers.predicted[i]]} ({answers.confidence[i]:.0%})",
        }
        for i in answers.errors
    ]


def on_holdout(compared: Compared, tested: Tested) -> Iterator[Row]:
    for arm in compared.arms:
        saved = arm is compared.kept
        guesses = tested if saved else tested.others[arm.name]
        yield {"Model": arm.name + ", saved" * saved, **_accuracies(guesses)}
    yield {"Model": "Guessing its commonest class", **_accuracies(tested.baseline)}


def left_out(tested: Tested) -> list[Row]:
    return [{"Training image": name} for name in tested.holdout.left_out]


def findings(found: Audit, title: str) -> list[Row]:
    return [{title: line} for line in found.findings[title]]
