"""Mha2d, global and within a window, beside PyTorch's fused attention."""

import multiprocessing
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import torch
from common import in_turns, peak_gb
from torch import Tensor

from vitlib import LeNet, Mha2d
from vitlib.models import attention, mha2d
from vitlib.models.cpu import reusing_memory
from vitlib.models.lenet import lenet
from vitlib.runs.recipes import COLLE
from vitlib.training.device import hardware
from vitlib.training.loop import Trainer

CPU = torch.device("cpu")


@cache
def mask(tokens: int, columns: int, window: int) -> Tensor:
    inside = attention.within(torch.empty(0, tokens), columns, window)
    return torch.zeros(tokens, tokens).masked_fill(~inside, -torch.inf)


def fused(qkv: Tensor, columns: int, window: int | None) -> Tensor:
    return attention.fused(qkv, mask(qkv.shape[1], columns, window) if window else None)


def lenet_step(arm: LeNet, attend: Callable[..., Tensor]) -> Callable[[], None]:
    torch.manual_seed(0)  # the weights decide how many queries get a gradient
    trainer = Trainer(lenet("Mha2d", 32, asdict(arm)), COLLE, CPU)
    images, labels = torch.rand(64, 32, 32, 3).permute(0, 3, 1, 2), torch.randint(10, (64,))

    def step() -> None:
        with patch.object(mha2d, "attend", attend):
            trainer.step(images, labels)

    return step


def steps() -> None:
    arms = [
        LeNet("Mha2d"),
        *(LeNet("Mha2d", window=side) for side in (3, 7)),
        *(LeNet("Mha2d", first_width=16, heads=heads) for heads in (1, 4)),
    ]
    names = [f"width {arm.first_width}, {arm.heads} heads, window {arm.window}" for arm in arms]
    ways = {
        f"{name} {attend.__name__}": lenet_step(arm, attend)
        for name, arm in zip(names, arms, strict=True)
        for attend in (attention.attend, fused)
    }
    seconds = in_turns(ways, 5)
    for name in names:
        ours, theirs = seconds[f"{name} attend"], seconds[f"{name} fused"]
        print(
            f"LeNet, {name}: {1000 * ours:.0f} ms a step, {theirs / ours:.1f}× fused, "
            f"{seconds[f'{names[0]} attend'] / ours:.2f}× the first"
        )


def share_of_arithmetic(width: int) -> None:
    """Every query gets a gradient, so the kernel skips none.

    Two products go forward and five back, one of which forms the scores again. Exponentials do
    not count.
    """
    qkv, push = torch.randn(32, 784, 3, 1, width).requires_grad_(), torch.randn(32, 784, 1, width)
    square = np.ones((1024, 1024), np.float32)
    seconds = in_turns(
        {
            "ours": lambda: torch.autograd.grad(attention.attend(qkv), qkv, push),
            "peak": partial(np.matmul, square, square + 1),
        },
        10,
    )
    rate, peak = 7 * 2e-9 * 32 * 784**2 * width / seconds["ours"], 2e-9 * 1024**3 / seconds["peak"]
    print(f"Heads of {width}: {rate:.0f} GFLOP/s, {rate / peak:.0%} of NumPy's {peak:.0f}")


def growth(side: int, window: int | None, attend: Callable[..., Tensor]) -> str:
    """A forward and backward pass of one layer, and what it adds to a fresh process's peak."""
    layer, images = Mha2d(3, 6, 5, padding=2, window=window), torch.randn(8, 3, side, side)
    with patch.object(mha2d, "attend", attend):
        layer(images[:1, :, :8, :8]).sum().backward()
        before = peak_gb()
        layer(images).sum().backward()
        added = 1000 * (peak_gb() - before)
        with reusing_memory(CPU):
            rounds = 5 if window and attend is not fused else 2
            seconds = in_turns({"pass": lambda: layer(images).sum().backward()}, rounds)["pass"]
    return f"{side} px, window {window}, {attend.__name__}: {1000 * seconds:.0f} ms, {added:.0f} MB"


def main() -> None:
    print(hardware(CPU))
    with reusing_memory(CPU):  # as in a run
        steps()
        for width in (4, 6, 16):
            share_of_arithmetic(width)
    ours = [(side, window, attention.attend) for window in (3, None) for side in (32, 64, 128)]
    masked = [(side, 3, fused) for side in (32, 64)]  # at 128 px its mask alone takes 1 GB
    # The server's children start with a peak of their own, and need not import torch again.
    multiprocessing.set_forkserver_preload(
        ["vitlib.training.loop", "vitlib.models.attention_kernel"]
    )
    with multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as pool:
        print(*pool.starmap(growth, [*ours, *masked], chunksize=1), sep="\n")


if __name__ == "__main__":
    main()
