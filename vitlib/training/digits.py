"""LeNet on digits over backgrounds, composed per batch from tensors on the device."""

from functools import lru_cache

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from vitlib.data.backgrounds import assign, compose, to_side
from vitlib.data.dataset import Dataset
from vitlib.data.samples import sample_scenes
from vitlib.models.lenet import lenet
from vitlib.models.mha2d import Mha2d
from vitlib.runs.spec import Job
from vitlib.training.loop import Examples
from vitlib.training.setup import Setup, count_parameters


def _inputs(digits: Tensor, backgrounds: Tensor, blend: str) -> Tensor:
    return (2 * compose(digits, backgrounds, blend) - 1).permute(0, 3, 1, 2)


@lru_cache(maxsize=1)
def _on_device(data: Dataset, pool: Dataset, side: int, device: torch.device) -> list[Tensor]:
    digits = data.pixels(28)(np.arange(len(data)))[..., 0]
    scenes = pool.pixels(32)(np.arange(len(pool)))
    return [torch.tensor(to_side(images, side), device=device) for images in (digits, scenes)]


def digits_setup(job: Job, device: torch.device) -> Setup:
    spec, data, pool = job.spec, job.dataset, job.backgrounds
    assert pool is not None
    side, blend = spec.image_size, spec.options["blend"]
    digits, scenes = _on_device(data, pool, side, device)
    chosen = assign(data.labels, pool.columns["test"], spec.options["backgrounds"], spec.seed)

    def part(rows: np.ndarray, background_of: np.ndarray) -> Examples:
        front, back, labels = (
            torch.tensor(values, dtype=torch.long, device=device)
            for values in (rows, background_of[rows], data.labels[rows])
        )
        return Examples(lambda i: _inputs(digits[front[i]], scenes[back[i]], blend), labels)

    torch.manual_seed(spec.seed)
    model = lenet(job.about.family, side, spec.options)
    train, val, test = job.split.train, job.split.val, job.split.test
    tests = {
        "test": part(test, chosen.unseen),
        "seen": part(test, chosen.own),
        "swapped": part(test, chosen.swapped),
    }
    setup = Setup(
        model, part(train, chosen.own), part(val, chosen.own), tests, count_parameters(model)
    )
    if spec.seed == 0 and job.about.family == "Mha2d":
        setup.arrays = lambda: _attention_maps(model, side, blend, device)
    return setup


@torch.no_grad()
def _attention_maps(
    model: nn.Sequential, side: int, blend: str, device: torch.device
) -> dict[str, np.ndarray]:
    """The first layer's attention on stand-in pictures: from all queries, and from two of them."""
    digits, scenes = (to_side(images, side) for images in sample_scenes())
    x = _inputs(torch.tensor(digits), torch.tensor(scenes), blend).to(device)
    first = next(i for i, layer in enumerate(model) if isinstance(layer, Mha2d))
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
