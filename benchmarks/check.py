"""How `vitlib check` and its search for copies grow. Needs no data.

An argument below 1 shrinks every size by that factor.
"""

import sys

import numpy as np
from common import cold, peak_gb, timed
from PIL import Image

from vitlib.inputs.duplicates import LIKENESS, near_groups
from vitlib.inputs.folder import read_folder
from vitlib.own.check.audit import audit


def check(count: int) -> float:
    rng = np.random.default_rng(0)
    with cold() as scratch:
        root = scratch / "images"
        for index in range(count):
            (folder := root / str(index % 10)).mkdir(parents=True, exist_ok=True)
            cells = Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8))
            cells.resize((64, 64)).save(folder / f"{index}.jpg")
        seconds = timed(lambda: audit(read_folder(root)))
    print(f"check, {count:,} images of 64 px: {seconds:.1f} s, peak {peak_gb():.1f} GB", flush=True)
    return seconds / count


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def search(count: int) -> float:
    """One image in a hundred has a turned copy that only just counts as one."""
    rng, pairs, cosine = np.random.default_rng(0), count // 100, LIKENESS + 0.001
    patterns = unit(rng.standard_normal((count, 144), np.float32))
    first, other = patterns[:pairs], patterns[-pairs:]
    across = unit(other - first * (first * other).sum(1, keepdims=True))
    copies = (cosine * first + (1 - cosine**2) ** 0.5 * across).reshape(-1, 12, 12)
    patterns[-pairs:] = (copies.transpose(0, 2, 1) * (-1) ** np.arange(12)).reshape(-1, 144)
    signatures = np.pad(patterns, ((0, 0), (0, 2)))
    groups: list[int] = []
    seconds = timed(lambda: groups.extend(near_groups(signatures)))
    found = np.equal(groups[:pairs], groups[-pairs:]).sum()
    print(
        f"search, {count:,} images: {seconds:.1f} s, {found:,} of {pairs:,} copies found, "
        f"peak {peak_gb():.1f} GB",
        flush=True,
    )
    return seconds / count


def main() -> None:
    factor = float(sys.argv[1]) if sys.argv[1:] else 1
    for work, sizes in ((check, (2_000, 20_000)), (search, (20_000, 80_000, 500_000))):
        costs = [work(round(factor * size)) for size in sizes]
        print(f"  an image costs {costs[-1] / costs[0]:.2f}× as much at the largest size")


if __name__ == "__main__":
    main()
