"""The three global generators that users' code draws from: Python's, NumPy's and torch's.

torch is left alone where nothing has imported it, so that reading results does not.
"""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def seed_all(seed: int, gpus: bool = True) -> None:
    random.seed(seed + 2**32)  # all three are Mersenne Twisters, and must not agree
    np.random.seed([seed, 2])
    if torch := sys.modules.get("torch"):
        (torch if gpus else torch.default_generator).manual_seed(seed)


@contextmanager
def keeping_rng_states() -> Iterator[None]:
    """Put the CPU's generators back afterwards."""
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if torch:
            torch.set_rng_state(states[2])
