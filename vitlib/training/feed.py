"""Bring examples to the model, a batch at a time, so that a GPU does not wait for them."""

import random
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from vitlib.data.cache import chunks
from vitlib.data.dataset import Pixels
from vitlib.errors import VitlibError

Change = Callable[[Tensor], Tensor]


@dataclass(eq=False)
class Examples:
    """Labels, and a way to get the inputs at some positions, already on the model's device.

    The positions arrive on the labels' device.
    """

    inputs: Change
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def batches(self, positions: Sequence[Tensor], seed: int = 0) -> Iterator[Tensor]:
        """The inputs of each batch. A GPU gathers many at once, which saves launching kernels."""
        for some in chunks(positions, max(1, 2048 // len(positions[0]) * self.labels.is_cuda)):
            yield from self.inputs(torch.cat(some)).split([len(batch) for batch in some])


class FromHost(Examples):
    """Rows that are read when needed. ``then`` takes a batch of them to the model's device."""

    def __init__(
        self, labels: np.ndarray, read: Pixels, then: Change, device: torch.device
    ) -> None:
        super().__init__(
            lambda batch: then(torch.from_numpy(read(batch.numpy()))),
            torch.tensor(labels, dtype=torch.long),
        )
        self.read, self.then, self.ahead = read, then, device.type != "cpu"

    def batches(self, positions: Sequence[Tensor], seed: int = 0) -> Iterator[Tensor]:
        """For a GPU, a thread reads the next batch meanwhile. Workers would copy it twice."""
        if not self.ahead:
            yield from map(self.inputs, positions)
            return
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(self.read, positions[0].numpy())
            for following in (*positions[1:], None):
                batch = coming.result()
                if following is not None:
                    coming = pool.submit(self.read, following.numpy())
                yield self.then(torch.from_numpy(batch))


@dataclass
class _Changed(Dataset[Tensor]):
    read: Pixels
    augment: Change

    def __getitem__(self, wanted: tuple[list[int], int]) -> Tensor:
        """Each image has its own seed, so it is the same in whichever process changes it."""
        (positions, seed), images = wanted, []
        states = torch.get_rng_state(), random.getstate(), np.random.get_state()
        try:
            for position, image in zip(positions, self.read(positions), strict=True):
                own = int(np.random.SeedSequence([seed, position]).generate_state(1)[0])
                torch.default_generator.manual_seed(own)
                random.seed(own + 2**32)  # all three are Mersenne Twisters, and must not agree
                np.random.seed([own, 2])
                images.append(self.augment(torch.from_numpy(image).permute(2, 0, 1)))
        finally:
            torch.set_rng_state(states[0])
            random.setstate(states[1])
            np.random.set_state(states[2])
        if any(image.dtype != torch.uint8 for image in images):
            raise VitlibError("augment must give uint8 images. Each model scales them itself.")
        return torch.stack([image.permute(1, 2, 0) for image in images]).contiguous()


class Augmented(Examples):
    """Images that ``augment`` changes anew in each epoch, in so many further processes."""

    def __init__(
        self, labels: np.ndarray, read: Pixels, augment: Change, then: Change, workers: int
    ) -> None:
        changed = _Changed(read, augment)
        super().__init__(
            lambda batch: then(changed[batch.tolist(), 0]), torch.tensor(labels, dtype=torch.long)
        )
        self.then = then
        self._wanted: list[tuple[list[int], int]] = []
        pool: dict[str, Any] = {}
        if workers:
            changed[[0], 0]  # a faulty transform raises its own error here, and not in a worker
            pool = {"multiprocessing_context": "fork", "persistent_workers": True}
        # Its own generator leaves torch's to the model, whatever the number of workers.
        pool |= {"num_workers": workers, "generator": torch.Generator()}
        self._loader = DataLoader(changed, None, sampler=self._wanted, **pool)

    def batches(self, positions: Sequence[Tensor], seed: int = 0) -> Iterator[Tensor]:
        self._wanted[:] = [(batch.tolist(), seed) for batch in positions]
        return map(self.then, self._loader)


def workers_for(device: torch.device, batch_bytes: int) -> int:
    """One for each core of ours, as far as shared memory holds their batches.

    None where the cores themselves train, or without fork, where each would run the user's script.
    """
    if device.type != "cuda" or sys.platform != "linux":
        return 0
    room = shutil.disk_usage("/dev/shm").free // (4 * batch_bytes)
    return min(torch.get_num_threads(), 12, room)
