"""Is an image like any that the model trained on?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

MOST_REFERENCES = 4096
CROWD = 10  # a centre is the mean of at least so many independent images, so it shows none of them
_ALARMS = 0.025  # the share of new images of the training kind that is taken for unfamiliar


@dataclass(frozen=True)
class Familiar:
    references: Tensor  # centres of clusters of the training images' features, in half precision
    limit: float  # an image is unfamiliar beyond this mean cosine distance to the nearest
    neighbours: int = 1

    @classmethod
    def fit(
        cls, train: Tensor, train_groups: np.ndarray, probes: Tensor, probe_groups: np.ndarray
    ) -> "Familiar":
        """``probes`` stand in for new images, so each meets centres that lack its own group."""
        train, names, distances = functional.normalize(train), np.unique(probe_groups), []
        for fold in (names[start::5] for start in range(min(5, len(names)))):
            others = np.flatnonzero(~np.isin(train_groups, fold)).tolist()
            centres = _centres(train[others], train_groups[others])
            own = torch.from_numpy(np.isin(probe_groups, fold))
            distances.append(_distances(probes[own], centres, 1))
        limit = np.quantile(torch.cat(distances), 1 - _ALARMS, method="higher")
        return cls(_centres(train, train_groups), float(limit))

    def is_unfamiliar(self, features: Tensor) -> np.ndarray:
        found = [
            _distances(some, self.references, self.neighbours) for some in features.split(1024)
        ]
        return (torch.cat(found) > self.limit).numpy()


def _centres(features: Tensor, groups: np.ndarray) -> Tensor:
    means = [features[rows].mean(0) for rows in _clusters(features, groups, np.arange(len(groups)))]
    return functional.normalize(torch.stack(means)).half()


def _clusters(features: Tensor, groups: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Cut across the direction of most variance, while both sides are crowds."""
    centred = features[rows] - features[rows].mean(0)
    along = centred @ centred[centred.norm(dim=1).argmax()]
    for _ in range(10):  # power iteration
        along = centred @ functional.normalize(centred.T @ along, dim=0)
    for cut in (0, along.median()):
        parts = rows[(along > cut).numpy()], rows[(along <= cut).numpy()]
        if all(_independent(groups[part]) >= CROWD for part in parts):
            for part in parts:
                yield from _clusters(features, groups, part)
            return
    yield rows


def _independent(groups: np.ndarray) -> float:
    """How many groups of equal size these are worth (Kish)."""
    return len(groups) ** 2 / max(1, (np.unique(groups, return_counts=True)[1] ** 2).sum())


def _distances(features: Tensor, references: Tensor, neighbours: int) -> Tensor:
    distances = 1 - functional.normalize(features) @ functional.normalize(references.float()).T
    return distances.topk(neighbours, largest=False).values.mean(1)
