"""Where a LeNet attends, on pictures that may be published."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn

from vitlib.data.backgrounds import compose, to_side
from vitlib.data.samples import Random, crop, sample_digits
from vitlib.models.mha2d import Mha2d


def sample_scenes(count: int = 4) -> tuple[np.ndarray, np.ndarray]:
    """A few digits and backgrounds that belong to no data set, and so may be published."""
    rng = Random(1)
    backgrounds = [np.asarray(crop(rng, 32)) * 0.7 for _ in range(count)]
    return sample_digits()[0][2 : 2 + count], np.array(backgrounds, np.uint8)


@torch.no_grad()
def attention_maps(
    model: nn.Sequential, side: int, blend: str, device: torch.device
) -> dict[str, np.ndarray]:
    """The first layer's attention on stand-in pictures: from all queries, and from two of them."""
    digits, scenes = (to_side(images, side) for images in sample_scenes())
    x = compose(torch.tensor(digits), torch.tensor(scenes), blend).permute(0, 3, 1, 2).to(device)
    first = next((i for i, layer in enumerate(model) if isinstance(layer, Mha2d)), None)
    if first is None:
        return {}
    out, weights = model[first](model[:first](x), return_attention=True)
    grid = out.shape[2:]
    maps = weights.mean(1).reshape(-1, *grid, *grid).half().cpu().numpy()
    queries = np.array([_two_queries(digit[..., 0], grid[0]) for digit in digits], np.int16)
    return {
        "attention": weights.mean((1, 2)).reshape(-1, *grid).half().cpu().numpy(),
        "attention_pictures": (255 * compose(digits, scenes, blend)).round().astype(np.uint8),
        "attention_queries": queries,
        "attention_of_queries": maps[np.arange(len(maps))[:, None], *queries.transpose(2, 0, 1)],
    }


def _two_queries(digit: np.ndarray, grid: int) -> list[tuple[int, ...]]:
    """Row and column of the patch with most ink, and of one with least, just inside a corner."""
    ink = sliding_window_view(digit, (len(digit) - grid + 1,) * 2).sum((2, 3))
    places = list(np.ndindex(ink.shape))
    plain = min(places, key=lambda at: (ink[at], abs(at[0] - 2) + abs(at[1] - 2)))
    return [max(places, key=lambda at: ink[at]), plain]
