"""Digits over backgrounds, composed per batch on the device, and where a LeNet attends in them."""

from functools import lru_cache

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from vitlib.data.backgrounds import Composed, compose, to_side
from vitlib.data.dataset import Dataset
from vitlib.data.samples import sample_scenes
from vitlib.models.mha2d import Mha2d
from vitlib.training.feed import Examples


def _inputs(digits: Tensor, backgrounds: Tensor, blend: str) -> Tensor:
    return compose(digits, backgrounds, blend).permute(0, 3, 1, 2)


@lru_cache(maxsize=1)
def _on_device(data: Dataset, pool: Dataset, side: int, device: torch.device) -> list[Tensor]:
    digits = data.pixels(28)(np.arange(len(data)))[..., 0]
    scenes = pool.pixels(32)(np.arange(len(pool)))
    return [torch.tensor(to_side(images, side), device=device) for images in (digits, scenes)]


def composed_on_device(
    data: Dataset, images: Composed, side: int, device: torch.device
) -> Examples:
    digits, scenes = _on_device(images.digits, images.pool, side, device)
    front, back, labels = (
        torch.tensor(values, dtype=torch.long, device=device)
        for values in (data.rows, images.behind[data.rows], data.labels)
    )
    return Examples(lambda i: _inputs(digits[front[i]], scenes[back[i]], images.blend), labels)


@torch.no_grad()
def attention_maps(
    model: nn.Sequential, side: int, blend: str, device: torch.device
) -> dict[str, np.ndarray]:
    """The first layer's attention on stand-in pictures: from all queries, and from two of them."""
    digits, scenes = (to_side(images, side) for images in sample_scenes())
    x = _inputs(torch.tensor(digits), torch.tensor(scenes), blend).to(device)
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
