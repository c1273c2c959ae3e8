"""Frozen layers see each image once, whatever the epoch, seed, split, task or subset."""

import math
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
import torch

from vitlib.data.cache import RowCache, chunks
from vitlib.data.dataset import DECODING, Dataset
from vitlib.errors import VitlibError
from vitlib.files import cache_dir, digest
from vitlib.models.backbones import Backbone
from vitlib.models.cpu import products
from vitlib.models.frozen import frozen
from vitlib.models.top import Top
from vitlib.models.weights import Weights
from vitlib.training.device import autocast, clock, half_precision, hardware, place


@dataclass(frozen=True)
class Features:
    read: Callable[[np.ndarray], np.ndarray]  # those at some positions, from the disk
    seconds: np.ndarray  # what each image cost, whenever it was extracted
    same_hardware: bool

    @cached_property
    def values(self) -> np.ndarray:
        """Images × width."""
        return self.read(np.arange(len(self.seconds)))


class Extractor:
    """One frozen backbone at one input size, with its cache; with ``top``, all but its top."""

    def __init__(
        self,
        weights: Weights,
        image_size: int,
        gray: bool,
        device: torch.device,
        top: bool = False,
        bfloat16: bool = False,
        long: bool = False,
    ) -> None:
        self.weights, self.device, self._half = weights, device, half_precision(device, bfloat16)
        self.backbone = Backbone(weights, image_size, gray)
        self._shape: tuple[int, ...] = (self.backbone.width,)
        self._cut = [Top(self.backbone).first] if top else []
        self._long = long
        self._warm: set[tuple[int, ...]] = set()
        if top:
            self._shape = self.forward(np.zeros((1, image_size, image_size, 3), np.uint8)).shape[1:]
        # Kept in each row beside its cost; 24 bits fit a float32 exactly.
        self._machine = zlib.crc32(hardware(device).encode()) >> 8

    def _cache(self, dataset: Dataset) -> RowCache:
        size, gray = self.backbone.image_size, self.backbone.gray
        seen = [size, dataset.images.native or size, gray, str(self._half)]
        name = digest([self.weights.revision, *seen, *self._cut])
        return RowCache(f"features-{DECODING}/{name}", (math.prod(self._shape) + 2,), np.float32)

    def missing(self, dataset: Dataset) -> list[bytes]:
        return [dataset.keys[i] for i in self._cache(dataset).missing(dataset.keys)]

    @cached_property
    def _layers(self) -> Callable[[torch.Tensor], torch.Tensor]:
        place(self.backbone, self.device)
        if self._half:  # any other order of the sums would show in half precision
            return Top(self.backbone).below if self._cut else self.backbone
        return frozen(self.backbone, bool(self._cut), self._long)

    def forward(self, images: np.ndarray) -> np.ndarray:
        layers, device = self._layers, self.device
        place(self.backbone, device)  # whoever shares it may have moved it
        # On a CPU, small batches keep activations in the processor's cache.
        batch = 64 if device.type != "cpu" or self.backbone.image_size < 128 else 16
        with torch.no_grad(), products(device, self._half), autocast(device, self._half):
            parts = [layers(x.to(device)) for x in torch.tensor(images).split(batch)]
        return torch.cat(parts).float().cpu().numpy()

    def _warm_up(self, images: np.ndarray) -> None:
        """The upload, and a GPU's loading of kernels for a new shape, are no cost of an image."""
        _ = self._layers
        if self.device.type != "cpu" and images.shape not in self._warm:
            self._warm.add(images.shape)
            self.forward(images)

    def __call__(self, dataset: Dataset) -> Features:
        rows, keys = self._cache(dataset), dataset.keys
        if not keys:
            return Features(lambda _: np.zeros((0, *self._shape), np.float32), np.zeros(0), True)
        pixels = cache(lambda: dataset.pixels(self.backbone.image_size))

        def compute(positions: list[int]) -> np.ndarray:
            images = pixels()(positions)
            self._warm_up(images)
            start = clock(self.device)
            values = self.forward(images).reshape(len(images), -1)
            cost = (clock(self.device) - start) / len(images)
            return np.hstack([values, np.full((len(images), 2), [cost, self._machine], np.float32)])

        def read(positions: np.ndarray) -> np.ndarray:
            return rows.read([keys[i] for i in positions])[:, :-2].reshape(-1, *self._shape)

        label = f"features of {self.weights.name}"
        _check_room(4 * rows.shape[0] * len(rows.missing(keys)), label)
        rows.fill(keys, compute, label)
        costs = np.concatenate([rows.read(some)[:, -2:].copy() for some in chunks(keys, 128)])
        return Features(read, costs[:, 0], bool((costs[:, 1] == self._machine).all()))


def _check_room(size: int, label: str) -> None:
    cache_dir().mkdir(parents=True, exist_ok=True)
    if size > (free := shutil.disk_usage(cache_dir()).free):
        raise VitlibError(
            f"The {label} need {size / 1e9:.1f} GB in {cache_dir()}, which has {free / 1e9:.1f} GB "
            "free. Set VITLIB_CACHE to a larger disk, or use fewer or smaller images."
        )


extractor = lru_cache(maxsize=1)(Extractor)  # keeps the last, as an arm's seeds follow one another
