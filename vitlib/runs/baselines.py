"""What can be scored on a split without looking at a pixel."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from vitlib.data.dataset import Dataset
    from vitlib.runs.splits import Split


def no_pixel_accuracies(dataset: "Dataset", split: "Split") -> dict[str, float]:
    """Guess the commonest training class; for video, also copy the nearest frame in time.

    A test frame whose drive has no training frame gets the commonest class. Of two equally near
    frames the earlier is copied.
    """
    labels, truth = dataset.labels, dataset.labels[split.test]
    guess = np.full(len(truth), np.bincount(labels[split.train]).argmax())
    scores = {"majority_accuracy": float((guess == truth).mean())}
    if dataset.groups is None or "time" not in dataset.columns:
        return scores
    drive, time = dataset.groups, dataset.columns["time"]
    train = split.train[np.argsort(time[split.train], kind="stable")]
    for name in np.intersect1d(drive[split.test], drive[train]):
        known, asked = train[drive[train] == name], drive[split.test] == name
        gaps = np.abs(time[split.test[asked], None] - time[known])
        guess[asked] = labels[known[gaps.argmin(1)]]
    return {**scores, "neighbour_accuracy": float((guess == truth).mean())}
