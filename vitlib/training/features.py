"""A frozen backbone sees each image once, whatever the epoch, seed, split or subset."""

import zlib
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import torch

from vitlib.data.cache import RowCache, chunks
from vitlib.data.dataset import DECODING, Dataset
from vitlib.files import digest
from vitlib.models.backbones import Backbone
from vitlib.models.weights import Weights
from vitlib.training.device import autocast, clock, half_precision, hardware, place


@dataclass(frozen=True)
class Features:
    values: np.ndarray  # images × width
    seconds: np.ndarray  # what each image cost, whenever it was extracted
    same_hardware: bool


class Extractor:
    """One frozen backbone at one input size, with its cache."""

    def __init__(self, weights: Weights, image_size: int, gray: bool, device: torch.device) -> None:
        self.weights, self.device = weights, device
        self.backbone = Backbone(weights, image_size, gray)
        # Kept in each row beside its cost; 24 bits fit a float32 exactly.
        self._machine = zlib.crc32(hardware(device).encode()) >> 8

    def _cache(self, dataset: Dataset) -> RowCache:
        size, gray = self.backbone.image_size, self.backbone.gray
        precision = str(half_precision(self.device))
        name = digest([self.weights.revision, size, dataset.images.side(size), gray, precision])
        return RowCache(f"features-{DECODING}/{name}", (self.backbone.width + 2,), np.float32)

    def missing(self, dataset: Dataset) -> list[bytes]:
        return [dataset.keys[i] for i in self._cache(dataset).missing(dataset.keys)]

    def forward(self, images: np.ndarray) -> np.ndarray:
        place(self.backbone, self.device)
        # On a CPU, small batches keep activations in the processor's cache.
        batch = 64 if self.device.type != "cpu" or self.backbone.image_size < 128 else 8
        with torch.no_grad(), autocast(self.device):
            parts = [self.backbone(x.to(self.device)) for x in torch.tensor(images).split(batch)]
        return torch.cat(parts).float().cpu().numpy()

    def __call__(self, dataset: Dataset) -> Features:
        rows = self._cache(dataset)
        pixels = cache(lambda: dataset.pixels(self.backbone.image_size))

        def compute(positions: list[int]) -> np.ndarray:
            images = pixels()(positions)
            start = clock(self.device)
            values = self.forward(images)
            cost = (clock(self.device) - start) / len(images)
            return np.hstack([values, np.tile([cost, self._machine], (len(images), 1))])

        rows.fill(dataset.keys, compute, f"features of {self.weights.name}")
        table = np.concatenate([rows.read(keys) for keys in chunks(dataset.keys, 4096)])
        return Features(table[:, :-2], table[:, -2], bool((table[:, -1] == self._machine).all()))


@lru_cache(maxsize=1)
def extractor(weights: Weights, image_size: int, gray: bool, device: torch.device) -> Extractor:
    """The last one is kept, since an arm's seeds follow one another."""
    return Extractor(weights, image_size, gray, device)
