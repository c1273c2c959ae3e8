"""A head as a logistic regression, whose penalty is chosen within the training images."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from vitlib.models.classifier import Head
from vitlib.models.precision import full_float32
from vitlib.training.calibration import brier, temperature
from vitlib.training.device import clock, hardware
from vitlib.training.loop import Diverged, History
from vitlib.training.recipe import PENALTIES

_FOLDS = 5
_ENOUGH = 4000  # validation images, after which more folds would not change the choice


def _held_out(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Images × folds. Whole groups are dealt class by class, and each fold leaves every class."""
    _, first, member = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.RandomState(0).permutation(len(first)), labels[first]))
    fold_of = (np.argsort(order) % _FOLDS)[member]
    held = fold_of[:, None] == np.unique(fold_of)
    held = held[:, [len(np.unique(labels[~fold])) == labels.max() + 1 for fold in held.T]]
    return held[:, : np.searchsorted(held.sum(0).cumsum(), _ENOUGH) + 1]


def _weights(labels: np.ndarray, used: np.ndarray, balanced: bool) -> np.ndarray:
    """Of each image, with a mean of 1 over those that are ``used``, and 0 for the others."""
    weights = used / np.bincount(labels, used).clip(1)[labels] if balanced else used
    return weights * used.sum() / weights.sum()


def _solve(x: Tensor, y: Tensor, weights: Tensor, c: float, start: Tensor) -> tuple[Tensor, float]:
    """One regression per column of ``weights``, all at once, which shares each pass over ``x``.

    ``start`` and the result are features × classes × columns; the last feature is the constant.
    The objective is that of scikit-learn's LogisticRegression. Returns the training loss too.
    """
    matrix, total = start.clone().requires_grad_(), weights.sum(0).mean()
    optimizer = torch.optim.LBFGS(
        [matrix], max_iter=300, tolerance_grad=1e-4, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        each = cross_entropy(
            torch.tensordot(x, matrix, 1), y[:, None].expand_as(weights), reduction="none"
        )
        return (each * weights).sum() / total

    def objective() -> Tensor:
        optimizer.zero_grad()
        value = loss() + matrix[:-1].square().sum() / (2 * c * total)
        value.backward()
        return value.detach()

    optimizer.step(objective)
    return matrix.detach(), loss().item() / weights.shape[1]


@torch.no_grad()
@full_float32()
def fit_logistic(
    head: Head, features: Tensor, y: Tensor, groups: np.ndarray, balanced: bool = False
) -> History:
    """Given N×D ``features`` and their labels, fit ``head`` at the best of ``PENALTIES``.

    The best has the least Brier score, at its best temperature, in cross-validation that keeps
    ``groups`` whole. That score follows accuracy, and is less noisy. The history has a point for
    each penalty.
    """
    device, labels = features.device, y.cpu().numpy()
    x = (features - head.centre) * head.scale
    if not x.isfinite().all():
        raise Diverged("the backbone's features are not finite")
    # The solution lies in the span of the training images, which is smaller where they are few.
    basis = torch.linalg.qr(x.T.cpu()).Q.to(device) if 2 * len(x) < x.shape[1] else None
    x = pad(x if basis is None else x @ basis, (0, 1), value=1)  # the last is for the bias

    def solve(used: np.ndarray, c: float, start: Tensor) -> tuple[Tensor, float]:
        weights = np.stack([_weights(labels, column, balanced) for column in used.T], 1)
        return _solve(x, y, x.new_tensor(weights), c, start)

    held, everything = _held_out(labels, groups), np.ones((len(labels), 1), bool)
    seen, held = (~held, held) if held.size else (everything, everything)  # too few to hold any out
    rows, folds = np.nonzero(held)
    truth, weights = labels[rows], _weights(labels, held.sum(1) > 0, balanced)[rows]
    matrix = x.new_zeros(x.shape[1], head.linear.out_features, held.shape[1])
    history, steps = History(), []
    for c in PENALTIES:
        start = clock(device)
        matrix, loss = solve(seen, c, matrix)
        logits = torch.tensordot(x, matrix, 1).cpu().numpy()[rows, :, folds].astype(float)
        divisor = temperature(logits, truth, weights)
        steps.append((c, matrix.mean(2, keepdim=True), divisor))
        history.train_loss.append(loss)
        history.val_loss.append(brier(logits / divisor, truth, weights))
        history.val_accuracy.append(np.average(logits.argmax(1) == truth, weights=weights))
        history.seconds.append(clock(device) - start)
        history.hardware.append(hardware(device))
    start, (c, matrix, divisor) = clock(device), steps[history.best_epoch - 1]
    # Runs may choose different penalties; the temperature puts their logits on one scale.
    matrix = solve(everything, c, matrix)[0][..., 0] / divisor
    head.linear.weight.copy_((matrix[:-1] if basis is None else basis @ matrix[:-1]).T)
    head.linear.bias.copy_(matrix[-1])
    history.seconds[-1] += clock(device) - start
    return history
