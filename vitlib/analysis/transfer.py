"""The three gains of transfer (Lazaric), which the thesis judges by eye, as numbers."""

import numpy as np
import pandas as pd

EARLY_EPOCHS = 8  # early stopping cannot end a run sooner, so all runs have that many

# Each gain is this column for a pretrained arm, less the same for the scratch arm.
GAINS = {
    "Jumpstart": "first_accuracy",
    "Learning speed": "early_accuracy",
    "Asymptotic": "test_accuracy",
}


def with_gain_columns(runs: pd.DataFrame) -> pd.DataFrame:
    """Adds validation accuracy after one epoch, and its mean over the early epochs."""
    curves = [curve["val_accuracy"] for curve in runs["curves"]]
    return runs.assign(
        first_accuracy=[curve[0] for curve in curves],
        early_accuracy=[float(np.mean(curve[:EARLY_EPOCHS])) for curve in curves],
    )
