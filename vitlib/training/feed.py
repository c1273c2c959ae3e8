"""Bring examples to the model, a batch at a time, so that a GPU does not wait for them."""

import math
import mmap
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from vitlib.data.cache import chunks
from vitlib.data.dataset import ReadRows
from vitlib.errors import VitlibError
from vitlib.seeding import keeping_rng_states, seed_all
from vitlib.training.device import pinned, upload

Change = Callable[[Tensor], Tensor]
Batches = Iterator[tuple[Tensor, Tensor]]  # inputs and labels, both on the model's device


class Examples:
    """Labels, and a way to get the inputs at some positions, already on the model's device."""

    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def batches(self, positions: Sequence[Tensor], seed: int = 0) -> Iterator[Tensor]:
        """The inputs of each batch. The positions arrive on the labels' device."""
        raise NotImplementedError

    def labelled(self, order: Tensor, cuts: list[int], device: torch.device, seed: int) -> Batches:
        """The examples at ``order``, cut into batches at ``cuts``. The labels move in one copy."""
        order = order.to(self.labels.device)
        labels = self.labels[order].to(device).tensor_split(cuts)
        return zip(self.batches(order.tensor_split(cuts), seed), labels, strict=True)


@dataclass(eq=False)
class OnDevice(Examples):
    """Examples that lie on the model's device, so that no batch waits for the host."""

    inputs: Change  # from positions
    labels: Tensor

    def batches(self, positions: Sequence[Tensor], seed: int = 0) -> Iterator[Tensor]:
        """A GPU gathers many batches at once, which saves launching kernels."""
        for some in chunks(positions, max(1, 2048 // len(positions[0]) * self.labels.is_cuda)):
            yield from self.inputs(torch.cat(some)).split([len(batch) for batch in some])


@dataclass(eq=False)
class Loaded:
    """The same for any torch ``Dataset`` of (input, label), through a ``DataLoader``."""

    data: Any
    to_input: Change  # from a batch of them, on the device, to the model's input

    def __len__(self) -> int:
        return len(self.data)

    def labelled(self, order: Tensor, cuts: list[int], device: torch.device, seed: int) -> Batches:
        batches, workers = [x.tolist() for x in order.tensor_split(cuts)], workers_for(device)
        rng, fork = torch.Generator().manual_seed(seed), "fork" if workers else None
        options: Any = {"num_workers": workers, "generator": rng, "multiprocessing_context": fork}
        for inputs, labels, *_ in DataLoader(self.data, batch_sampler=batches, **options):
            yield self.to_input(upload(inputs, device)), upload(labels.long(), device)


def _ahead(batches: Iterator[Tensor]) -> Iterator[Tensor]:
    """Another thread gets the next batch ready, while this one launches the model's kernels."""

    def ready() -> Tensor | None:
        batch = next(batches, None)
        return None if batch is None else pinned(batch)

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(ready)
        while (batch := coming.result()) is not None:
            coming = pool.submit(ready)
            yield batch


class FromHost(Examples):
    """Rows that are read when needed. ``to_input`` makes a batch of them the model's input."""

    def __init__(
        self, labels: np.ndarray, read: ReadRows, to_input: Change, device: torch.device
    ) -> None:
        self.labels = torch.tensor(labels, dtype=torch.long)
        self.read, self.to_input, self.ahead = read, to_input, device.type != "cpu"

    def batches(self, positions: Sequence[Tensor], seed: int = 0) -> Iterator[Tensor]:
        """A thread reads ahead for a GPU. Worker processes would copy each batch twice more."""
        rows = (torch.from_numpy(self.read(batch.numpy())) for batch in positions)
        return map(self.to_input, _ahead(rows) if self.ahead else rows)


@dataclass
class _AugmentedBatches(Dataset[int]):
    """Workers write into ``slots``, which they share with us. Fresh shared memory for each batch,
    as a DataLoader would take, costs as much as a crop."""

    read: ReadRows
    augment: Change
    slots: Tensor = field(init=False)

    def images(self, positions: list[int], seed: int) -> list[Tensor]:
        """Each has its own seed, so it is the same in whichever process changes it."""
        images = []
        with keeping_rng_states():
            for position, image in zip(positions, self.read(positions), strict=True):
                seed_all(int(np.random.SeedSequence([seed, position]).generate_state(1)[0]), False)
                images.append(self.augment(torch.from_numpy(image).permute(2, 0, 1)))
        if any(image.dtype != torch.uint8 for image in images):
            raise VitlibError("augment must give uint8 images. Each model scales them itself.")
        return images

    def __getitem__(self, task: tuple[list[int], int, int]) -> int:
        positions, seed, slot = task
        images = self.images(positions, seed)
        if {image.shape for image in images} != {self.slots.shape[2:]}:
            raise VitlibError("augment must give images of one size.")
        torch.stack(images, out=self.slots[slot, : len(images)])
        return slot


class Augmented(Examples):
    """Images that ``augment`` changes anew in each epoch, in so many further processes."""

    def __init__(
        self,
        labels: np.ndarray,
        read: ReadRows,
        augment: Change,
        to_input: Change,
        device: torch.device,
        batch_size: int,
        workers: int,
    ) -> None:
        self._changed = changed = _AugmentedBatches(read, augment)
        # From N×3×H×W to N×H×W×3.
        self._to_input = lambda x: to_input(upload(x, device).permute(0, 2, 3, 1).contiguous())
        self.labels = torch.tensor(labels, dtype=torch.long)
        # Each worker has two tasks while we copy one more. An epoch's last image joins a batch.
        shape = (2 * workers + 1, batch_size + 1, *changed.images([0], 0)[0].shape)
        memory = mmap.mmap(-1, math.prod(shape))
        changed.slots = torch.frombuffer(memory, dtype=torch.uint8).view(shape)
        self._tasks: list[tuple[list[int], int, int]] = []
        pool: dict[str, Any] = {"multiprocessing_context": "fork", "persistent_workers": True}
        pool["worker_init_fn"] = lambda _: os.nice(5)  # launching the model's kernels comes first
        # Its own generator leaves torch's to the model, whatever the number of workers.
        own = {"num_workers": workers, "generator": torch.Generator(), **(pool if workers else {})}
        self._loader = DataLoader(changed, None, sampler=self._tasks, **own)

    def batches(self, positions: Sequence[Tensor], seed: int = 0) -> Iterator[Tensor]:
        slots = self._changed.slots
        self._tasks[:] = [(x.tolist(), seed, n % len(slots)) for n, x in enumerate(positions)]
        filled = zip(self._loader, positions, strict=True)
        views, pin = (slots[n, : len(batch)] for n, batch in filled), torch.cuda.is_initialized()
        batches = (torch.empty_like(view, pin_memory=pin).copy_(view) for view in views)
        return map(self._to_input, _ahead(batches) if self._loader.num_workers else batches)


def workers_for(device: torch.device) -> int:
    """One for each core of ours.

    None where the cores themselves train, or without fork, where each would run the user's script.
    """
    return min(torch.get_num_threads(), 12) * (device.type == "cuda" and sys.platform == "linux")
