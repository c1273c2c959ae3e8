"""What the data looks like."""

import numpy as np
from PIL import Image

from vitlib.data.backgrounds import assign, compose, to_side
from vitlib.data.dataset import Dataset
from vitlib.report.blocks import Block, pictures, table


def _origin(*datasets: Dataset) -> str:
    notes = "; ".join(data.caveat for data in datasets if data.caveat)
    return f" Data: {notes}." if notes else ""


def samples(data: Dataset, gray: bool = False) -> list[Block]:
    """The first image of each class, and the class counts."""
    present, first, counts = np.unique(data.labels, return_index=True, return_counts=True)
    names = [data.classes[label] for label in present]
    images = [data.picture(index).convert("L" if gray else "RGB") for index in first]
    totals = {"": "Images", **dict(zip(names, counts, strict=True)), "All": len(data)}
    return [
        pictures(zip(images, names, strict=True), f"One image of each class.{_origin(data)}"),
        table([totals], f"Class counts.{_origin(data)}"),
    ]


def composed_digits(data: Dataset, pool: Dataset, blend: str) -> list[Block]:
    """Two digits, each over its own background, an unseen one, and another digit's."""
    chosen = assign(data.labels, pool.columns["test"], per_digit=1, seed=0)
    items = []
    for index in (int(np.argmax(data.labels == digit)) for digit in (3, 5)):
        digit = to_side(np.asarray(data.picture(index))[None, ..., 0], 32)[0]
        for name, rows in (
            ("same", chosen.own),
            ("unseen", chosen.unseen),
            ("swapped", chosen.swapped),
        ):
            image = compose(digit, np.asarray(pool.picture(rows[index])), blend)
            items.append((Image.fromarray(np.uint8(255 * image)), f"{data.labels[index]}, {name}"))
    return [pictures(items, f"Two digits under the three tests.{_origin(data, pool)}")]
