"""Is an image like any that the model trained on?"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

MOST_REFERENCES = 4096
_NEIGHBOURS = 5
_ALARMS = 0.025  # the share of new images of the training kind that is taken for unfamiliar


@dataclass(frozen=True)
class Familiar:
    references: Tensor  # training images' features, at unit length, in half precision
    limit: float  # an image is unfamiliar beyond this mean cosine distance to the nearest few

    @classmethod
    def fit(
        cls, train: Tensor, train_groups: np.ndarray, probes: Tensor, probe_groups: np.ndarray
    ) -> "Familiar":
        """``probes`` stand in for new images, so none is compared with its own group."""
        references = functional.normalize(train).half()
        distances = _distances(probes, references)
        distances[torch.from_numpy(probe_groups[:, None] == train_groups)] = 2
        limit = np.quantile(_nearest(distances), 1 - _ALARMS, method="higher")
        return cls(references, float(limit))

    def is_unfamiliar(self, features: Tensor) -> np.ndarray:
        nearest = [_nearest(_distances(some, self.references)) for some in features.split(1024)]
        return (torch.cat(nearest) > self.limit).numpy()


def _distances(features: Tensor, references: Tensor) -> Tensor:
    return 1 - functional.normalize(features) @ functional.normalize(references.float()).T


def _nearest(distances: Tensor) -> Tensor:
    count = min(_NEIGHBOURS, 1 + distances.shape[1] // 20)  # few images have few neighbours
    return distances.topk(count, largest=False).values.mean(1)
