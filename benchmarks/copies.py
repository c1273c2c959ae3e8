"""Both errors of the search for copies, on the built-in data sets that are named as arguments.

It counts the images that fall into sets as they are published. Then it adds to the set 20 copies of
each kind, and counts those that land in the set of their original.
"""

import io
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from vitlib.data.catalog import built_in
from vitlib.inputs import duplicates


def saved(image: Image.Image, quality: int = 75, kind: str = "JPEG") -> Image.Image:
    image.save(file := io.BytesIO(), kind, quality=quality)
    return Image.open(file).convert("RGB")


def trimmed(image: Image.Image, *shares: float) -> Image.Image:
    """From the left, top, right and bottom."""
    left, top, right, bottom = (
        round(x * side) for x, side in zip(shares, image.size * 2, strict=True)
    )
    return ImageOps.crop(image, (left, top, right, bottom))


EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG 75": saved,
    "JPEG 30": lambda image: saved(image, 30),
    "WebP 75": lambda image: saved(image, kind="WEBP"),
    "half": lambda image: saved(ImageOps.scale(image, 0.5, Image.Resampling.BILINEAR)),
    "quarter": lambda image: saved(ImageOps.scale(image, 0.25)),
    "nearest": lambda image: saved(ImageOps.scale(image, 0.6, Image.Resampling.NEAREST)),
    "224 square": lambda image: saved(image.resize((224, 224))),
    "mirrored": lambda image: saved(ImageOps.mirror(image)),
    "turned": lambda image: saved(image.rotate(90, expand=True)),
    "trimmed 2%": lambda image: saved(trimmed(image, 0.02, 0.02, 0, 0)),
    "trimmed 5%": lambda image: saved(trimmed(image, 0.05, 0.05, 0, 0)),
    "trimmed all round": lambda image: saved(trimmed(image, 0.035, 0.015, 0.045, 0.025)),
    "trimmed 8%": lambda image: saved(trimmed(image, 0.08, 0.08, 0, 0)),
    "brightened": lambda image: saved(ImageEnhance.Brightness(image).enhance(1.2)),
}


def measure(name: str) -> None:
    data = replace(built_in(name, data="real"), built_in=False)  # as a user's folder is searched
    signatures = duplicates.signatures_of(data)
    same, groups = duplicates.identical(data.keys), duplicates.copy_groups(data)
    sizes = np.bincount(groups)
    untrimmed = np.bincount(duplicates.copy_groups(replace(data, built_in=True)))
    print(f"{name}: {untrimmed[untrimmed > 1].sum():,} in sets, if trimmed copies are not sought")
    labels = np.bincount(np.unique([groups, data.labels], axis=1)[0])
    print(
        f"{name}: {len(data):,} images of usual likeness "
        f"{duplicates.usual_likeness(signatures[:, :-2]):.2f}; {sizes[sizes > 1].sum():,} in "
        f"{(sizes > 1).sum():,} sets, {(labels > 1).sum()} of them with conflicting labels; "
        f"{(np.bincount(same)[same] > 1).sum():,} have an identical file"
    )
    kinds = [*EDITS] * 20
    rows = np.random.default_rng(0).permutation(len(data))[: len(kinds)]
    copies = [EDITS[kind](data.picture(row)) for kind, row in zip(kinds, rows, strict=True)]
    planted = np.array([*signatures, *map(duplicates.signature, copies)], np.float32)
    groups = duplicates.near_groups(planted)
    missed = Counter(np.array(kinds)[groups[rows] != groups[len(data) :]].tolist())
    print(f"  {len(kinds) - missed.total()} of {len(kinds)} copies found; missed: {dict(missed)}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        measure(argument)
