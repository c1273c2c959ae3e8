"""Frozen layers see each image once, whatever the epoch, seed, split, task or subset."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from vitlib.data.cache import RowCache
from vitlib.data.dataset import DECODING, Dataset, ReadRows
from vitlib.data.tensors import ImageTensors, as_floats
from vitlib.errors import VitlibError
from vitlib.files import digest
from vitlib.models.backbones import Backbone, Encoder, private_backbone
from vitlib.models.cpu import reusing_memory
from vitlib.models.frozen import folded, frozen
from vitlib.models.placement import place
from vitlib.models.precision import full_float32
from vitlib.models.top import Top
from vitlib.models.weights import Readout
from vitlib.observing import fixed_images
from vitlib.training.device import autocasting, clock, hardware, one_device, upload
from vitlib.values import Side, check


def features(
    model: str | Callable[[], nn.Module],
    data: Dataset | ImageTensors,
    image_size: int | None = None,
    readout: str = "default",
    device: str = "auto",
) -> np.ndarray:
    """A frozen backbone's N×D features of ``data``. Only images that the cache lacks are computed.

    Args:
        model: A timm name, a Hugging Face repository, a folder, or a function that returns a module
            from images to features.
        image_size: By default 224, or for one of ``.datasets()`` its own.
        readout: ``token``, ``mean`` or ``grid``, which one pass computes together.
    """
    if image_size is None:
        image_size = data.image_size if isinstance(data, ImageTensors) else 224
    image_size, readout = check("image_size", Side, image_size), check("readout", Readout, readout)
    if not isinstance(data, Dataset | ImageTensors):
        raise VitlibError(
            f"data is from load_dataset, make_dataset or .datasets(), not a {type(data).__name__}."
        )
    if isinstance(model, nn.Module) or not (isinstance(model, str) or callable(model)):
        raise VitlibError("model is a backbone's name, or a function that returns a module.")
    images = (
        ImageTensors(data, image_size)
        if isinstance(data, Dataset)
        else ImageTensors(data.data, image_size, data.gray)
    )
    with private_backbone(model, image_size, readout) as backbone:
        return Extractor(backbone, one_device(device)).cached(images).values


@dataclass(frozen=True)
class Features:
    read: ReadRows  # those at some positions, from the disk
    seconds: np.ndarray  # what each image cost, whenever it was extracted
    same_hardware: bool

    @cached_property
    def values(self) -> np.ndarray:
        """N×D; or, below the top quarter, N×T×D tokens or an N×C×H×W map."""
        return self.read(np.arange(len(self.seconds)))


class _Layout(NamedTuple):
    length: int  # of all the features in a row of the cache
    start: int  # of those that are wanted
    shape: tuple[int, ...]  # of those, for one image


class Extractor:
    """A frozen backbone with its cache; with ``top``, all but its top quarter.

    A row of the cache holds an image's features, the seconds that they took, and the machine. Of a
    backbone with a named readout, the features are all its readouts: [mean D | grid 4D | token D].
    """

    def __init__(
        self, backbone: Encoder, device: torch.device, top: bool = False, precision: str = "float32"
    ) -> None:
        self.backbone, self.device, self._precision = backbone.eval(), device, precision
        self._cut = [Top(backbone).first] if top else []
        self._all_readouts = backbone.readout != "default"
        self._warm: set[tuple[int, ...]] = set()
        self._machine = zlib.crc32(hardware(device).encode()) >> 8  # 24 bits fit a float32 exactly

    @cached_property
    def _layers(self) -> Callable[[Tensor], Tensor]:
        """From images to the features of a row."""
        place(backbone := self.backbone, self.device)
        # In half precision, any other order of the sums would show.
        foldable = (
            backbone if isinstance(backbone, Backbone) and self._precision == "float32" else None
        )
        if self._all_readouts:
            readouts = (folded(foldable) if foldable else backbone).readouts
            return lambda images: torch.cat([*readouts(images).values()], 1)
        if foldable:
            return frozen(foldable, bool(self._cut))
        return Top(backbone).below if self._cut else backbone

    @cached_property
    def _layout(self) -> _Layout:
        width, side = self.backbone.width, self.backbone.image_size  # of the grid, the width is 4D
        if not (self._cut or self._all_readouts):
            return _Layout(width, 0, (width,))
        row = self._rows(torch.zeros(1, 3, side, side, device=self.device))[0]
        if self._cut:
            return _Layout(row.numel(), 0, tuple(row.shape))
        starts = {"mean": 0, "grid": width // 4, "token": len(row) - width}
        return _Layout(len(row), starts[self.backbone.readout], (width,))

    @cached_property
    def _revision(self) -> str:
        """The backbone's own, or else a hash of its weights and of what it makes of fixed images.

        Other rounding gives another hash, which only costs another pass.
        """
        if self.backbone.revision:
            return self.backbone.revision
        images = torch.tensor(fixed_images(3, self.backbone.image_size), device=self.device)
        content = hashlib.sha256()
        for tensor in (self._rows(as_floats(images)), *self.backbone.state_dict().values()):
            if isinstance(tensor, Tensor):
                content.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
        return content.hexdigest()

    def _cache(self, images: ImageTensors) -> RowCache:
        half = None if self._precision == "float32" else f"torch.{self._precision}"
        sides = [self.backbone.image_size, images.data.images.native or images.image_size]
        kind = [*self._cut, *["readouts"] * self._all_readouts]
        name = digest([self._revision, *sides, images.gray, str(half), *kind])
        return RowCache(f"features-{DECODING}/{name}", (self._layout.length + 2,), np.float32)

    def missing(self, images: ImageTensors) -> list[bytes]:
        keys = images.data.keys
        return [keys[i] for i in self._cache(images).missing(keys)]

    @torch.no_grad()
    @full_float32()
    def _rows(self, images: Tensor) -> Tensor:
        layers, device = self._layers, self.device
        # On a CPU, small batches keep activations in the processor's cache.
        batch = 64 if device.type != "cpu" or self.backbone.image_size < 128 else 16
        with autocasting(device, self._precision):
            return torch.cat([layers(x) for x in images.split(batch)]).float()

    def uncached(self, images: Tensor) -> Tensor:
        """The features of N×3×H×W floats on the device. The cache is neither read nor written."""
        rows, (_, start, shape) = self._rows(images), self._layout
        return rows[:, start : start + shape[0]] if self._all_readouts else rows

    def rows_of(self, pixels: np.ndarray, gray: bool = False) -> np.ndarray:
        """The rows of N×H×W×3 uint8 images."""
        images = as_floats(upload(torch.tensor(pixels), self.device), gray=gray)
        return self._rows(images).flatten(1).cpu().numpy()

    def cached(self, images: ImageTensors) -> Features:
        """Add what the cache lacks of these images, and return a reader of their features."""
        cache, keys, (length, start, shape) = self._cache(images), images.data.keys, self._layout
        if not keys:
            return Features(lambda _: np.zeros((0, *shape), np.float32), np.zeros(0), True)

        def compute(positions: list[int]) -> np.ndarray:
            pixels, _ = images.pixels(positions), self._layers
            # The upload, and a GPU's loading of kernels for a new shape, are no cost of an image.
            if self.device.type != "cpu" and pixels.shape not in self._warm:
                self._warm.add(pixels.shape)
                self.rows_of(pixels, images.gray)
            began = clock(self.device)
            values = self.rows_of(pixels, images.gray)
            cost = (clock(self.device) - began) / len(pixels)
            return np.hstack([values, np.full((len(pixels), 2), [cost, self._machine], np.float32)])

        def read(positions: Sequence[int] | np.ndarray) -> np.ndarray:
            """Straight into the memory from which a GPU takes it."""
            pinned = bool(self._cut) and self.device.type == "cuda"
            out = torch.empty(len(positions), *shape, dtype=torch.float32, pin_memory=pinned)
            return cache.read([keys[i] for i in positions], out.numpy(), start)

        with reusing_memory(self.device):
            cache.fill(keys, compute, f"features of {self.backbone.name}")
        costs = cache.read(keys, np.empty((len(keys), 2), np.float32), length)
        return Features(read, costs[:, 0], bool((costs[:, 1] == self._machine).all()))
