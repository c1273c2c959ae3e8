"""Frozen layers see each image once, whatever the epoch, seed, split, task or subset."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
import torch

from vitlib.data.cache import RowCache
from vitlib.data.dataset import DECODING, Dataset, Pixels
from vitlib.files import digest
from vitlib.models.backbones import Backbone
from vitlib.models.frozen import frozen
from vitlib.models.precision import faithfully
from vitlib.models.top import Top
from vitlib.models.weights import Weights
from vitlib.training.device import clock, computing, hardware, place, upload


@dataclass(frozen=True)
class Features:
    read: Pixels  # those at some positions, from the disk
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
        precision: str = "float32",
        long: bool = False,
    ) -> None:
        self.weights, self.device, self._precision = weights, device, precision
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
        half = None if self._precision == "float32" else f"torch.{self._precision}"
        seen = [size, dataset.images.native or size, gray, str(half)]
        name = digest([self.weights.revision, *seen, *self._cut])
        return RowCache(f"features-{DECODING}/{name}", (math.prod(self._shape) + 2,), np.float32)

    def missing(self, dataset: Dataset) -> list[bytes]:
        return [dataset.keys[i] for i in self._cache(dataset).missing(dataset.keys)]

    @cached_property
    def _layers(self) -> Callable[[torch.Tensor], torch.Tensor]:
        place(self.backbone, self.device)
        if self._precision != "float32":  # any other order of the sums would show in half precision
            return Top(self.backbone).below if self._cut else self.backbone
        return frozen(self.backbone, bool(self._cut), self._long)

    @faithfully()
    def on_device(self, images: torch.Tensor) -> torch.Tensor:
        layers, device = self._layers, self.device
        place(self.backbone, device)  # whoever shares it may have moved it
        # On a CPU, small batches keep activations in the processor's cache.
        batch = 64 if device.type != "cpu" or self.backbone.image_size < 128 else 16
        with torch.no_grad(), computing(device, self._precision):
            return torch.cat([layers(upload(x, device)) for x in images.split(batch)]).float()

    def forward(self, images: np.ndarray) -> np.ndarray:
        return self.on_device(torch.tensor(images)).cpu().numpy()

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

        def read(positions: Sequence[int] | np.ndarray) -> np.ndarray:
            """Straight into the memory from which a GPU takes it."""
            pinned = bool(self._cut) and self.device.type == "cuda"
            out = torch.empty(len(positions), *self._shape, dtype=torch.float32, pin_memory=pinned)
            return rows.read([keys[i] for i in positions], out.numpy())

        rows.fill(keys, compute, f"features of {self.weights.name}")
        costs = rows.read(keys, np.empty((len(keys), 2), np.float32), rows.shape[0] - 2)
        return Features(read, costs[:, 0], bool((costs[:, 1] == self._machine).all()))


extractor = lru_cache(maxsize=1)(Extractor)  # keeps the last, as an arm's seeds follow one another
