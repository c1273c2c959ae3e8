"""One divisor of the logits, which makes probabilities mean what they say and changes no answer."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax


def brier(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The squared error of the probabilities. One wrong label sways it less than the log loss.

    The targets give up one image's worth of certainty, so that no mistakes in n images make a
    model about n to 1 sure, and not infinitely so.
    """
    count, classes = logits.shape
    errors = softmax(logits, axis=1) - 1 / (count + 1) / classes
    errors[np.arange(count), labels] -= count / (count + 1)
    return float(np.average((errors**2).sum(1), weights=weights))


def temperature(
    logits: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None = None,
    prior: np.ndarray | float = 0,
) -> float:
    """For the logits of images that the model did not train on. ``prior`` is added after."""
    spread = float(logits.std(1).mean()) or 1.0
    best = minimize_scalar(
        lambda power: brier(logits / (spread * 2**power) + prior, labels, weights),
        bounds=(-5, 6),
        method="bounded",
        options={"xatol": 0.005},
    )
    return float(spread * 2**best.x)
