"""Signs that an arm was not at its best, so that beating it proves little."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from vitlib.analysis.contrasts import Contrast
from vitlib.analysis.metrics import BASELINES, MARGIN, UNCAPPED, validation
from vitlib.analysis.selection import keys
from vitlib.analysis.stats import paired_test
from vitlib.runs.modes import MODES

UNDER_TRAINED, AT_EDGE = "under-trained", "at the grid's edge"
_FITTED_ACCURACY, _FITTED_LOSS = 0.9, 0.3
_SAME = (
    "weights",
    "readout",
    "data_id",
    "split_id",
    "image_size",
    "gray",
    "backgrounds",
    "blend",
    "seed",
)


class Flaw(NamedTuple):
    mark: str
    words: str
    decides: bool = False  # it keeps a comparison of ours from being decided


def flaws(contrast: Contrast, runs: pd.DataFrame) -> list[Flaw]:
    """Of both sides. ``runs`` holds their frozen probes."""
    sides = [contrast.a, contrast.b][: 2 if contrast.against is None else 1]
    arms = (side for side in sides if side["family"].iloc[0] not in BASELINES)
    return [] if contrast.metric in UNCAPPED else [x for arm in arms for x in _of(arm, runs)]


def _of(side: pd.DataFrame, runs: pd.DataFrame) -> Iterator[Flaw]:
    model, probes, half = side["model"].iloc[0], side["recipe"] == "probe", len(side) / 2
    name = model.rpartition("/")[2]
    if not probes.all():
        if below := _below_probe(side[~probes], runs):
            yield Flaw(UNDER_TRAINED, f"{name} validates {below}.", True)
        elif _unfitted(side[~probes]).sum() > half:
            own = model == side["family"].iloc[0]  # a user's network may be too small to fit
            yield Flaw(UNDER_TRAINED, f"{name} has not fitted its training images.", not own)
    if len(edges := [edge for edge in side.get("edge", ()) if edge]) > half:
        chosen = " or ".join(sorted(set(edges)))
        words = f"The search for {name} mostly chose {chosen}, at the edge of its grid."
        warnings.warn(f"{words} Widen the grid.", stacklevel=6)
        yield Flaw(AT_EDGE, words)
    # A probe's steps along its penalties stand where epochs would.
    elif (probes & side["best_epoch"].isin([1, side["max_epochs"].min()])).sum() > half:
        yield Flaw(AT_EDGE, f"The probe of {name} mostly chose a penalty at the edge of its grid.")


def _unfitted(runs: pd.DataFrame) -> np.ndarray:
    """A linear head need not fit. The loss is that of any epoch, since an early one may be kept."""
    heads = runs["mode"].isin([name for name, mode in MODES.items() if mode.head_only]).to_numpy()
    accuracy = runs.reindex(columns=["train_accuracy"]).to_numpy(float)[:, 0]
    loss = np.array([min(curves.get("train_loss", [0])) for curves in runs["curves"]])
    return ~(heads | (accuracy >= _FITTED_ACCURACY) | (loss <= _FITTED_LOSS))


def _below_probe(side: pd.DataFrame, runs: pd.DataFrame) -> str:
    """By how much, if it is more than the margin, and a one-sided test over the seeds bears it out.

    Where no probe was run on the same splits, the tuned frozen head stands in for it.
    """
    frozen = runs[runs["split_id"].isin(side["split_id"]) & runs["weights"].isin(side["weights"])]
    frozen = frozen[(frozen["mode"] == "frozen") & (frozen["batch_norm"] == "eval")]
    for recipe, words in (("probe", "frozen probe"), ("tuned", "tuned frozen head")):
        probes = frozen[(frozen["recipe"] == recipe) & (frozen["lr_scale"] == 1)]
        probes = probes.sort_values("max_epochs")
        theirs = dict(zip(keys(probes, _SAME), validation(probes), strict=True))
        ours = zip(keys(side, _SAME), validation(side), strict=True)
        if pairs := [(theirs[key], score) for key, score in ours if key in theirs]:
            test = paired_test(*np.transpose(pairs), confidence=0.9)
            sure = test.n > 1 and (test.ci_low is None or test.ci_low > 0)
            below = f"{100 * test.mean_diff:.1f} points below its own {words}"
            return below if sure and test.mean_diff > MARGIN else ""
    return ""
