"""Building and training seed the global generators, which belong to the caller."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from vitlib.seeding import keeping_rng_states


@contextmanager
def callers_chance() -> Iterator[None]:
    """Put back the generators of the CPU, and of the GPUs if CUDA has started.

    Reading any other's would start its device, so those are seeded from the CPU's.
    """
    state = torch.get_rng_state()
    gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    try:
        with keeping_rng_states():
            yield
    finally:
        torch.set_rng_state(state)
        torch.manual_seed(int(torch.randint(2**62, ())))
        torch.set_rng_state(state)
        torch.cuda.set_rng_state_all(gpus)
