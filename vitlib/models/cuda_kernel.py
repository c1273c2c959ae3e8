"""Attention over narrow heads on CUDA, in float32, written in Triton.

PyTorch's fused kernel pads a head of 6 channels, or of 1, to the tiles of the tensor cores, and
then mostly multiplies zeros. Here each channel is a vector of its own, so nothing is padded. As in
FlashAttention (Dao et al., 2022, arXiv:2205.14135), the scores are never stored: the backward pass
forms them again from each query's log-sum-exp.

A program owns ``ROWS`` tokens of one image and head, and passes over all the others, four at a
time. So tensors are laid out as images × heads × tokens/4 × channels × 4. No two programs write to
one place, and results repeat exactly.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

LOG2_E = tl.constexpr(1.4426950408889634)  # the hardware's exponential has the base 2


@triton.jit
def _load(first: tl.tensor, scale: tl.tensor, WIDTH: tl.constexpr) -> Any:
    """A tuple with one vector for each channel, from pointers to the first."""
    channels: tl.tuple = ()
    for channel in tl.static_range(WIDTH):
        channels += (tl.load(first + 4 * channel) * scale,)
    return channels


@triton.jit
def _store(first: tl.tensor, sums: tl.tuple, scale: tl.tensor, mask: tl.tensor) -> None:
    for channel in tl.static_range(len(sums)):
        tl.store(first + 4 * channel, tl.sum(sums[channel], 1, keep_dims=True) * scale, mask)


@triton.jit
def _dot(total: tl.tensor, a: tl.tuple, b: tl.tuple) -> Any:
    for channel in tl.static_range(len(a)):
        total += a[channel] * b[channel]
    return total


@triton.jit
def _add(sums: tl.tuple, weights: tl.tensor, values: tl.tuple) -> Any:
    added: tl.tuple = ()
    for channel in tl.static_range(len(sums)):
        added += (sums[channel] + weights * values[channel],)
    return added


@triton.jit
def _begin(tokens: tl.tensor, WIDTH: tl.constexpr, ROWS: tl.constexpr) -> Any:
    """The head's first token, our tokens, their offsets, which of them exist, and empty sums."""
    first = tl.program_id(0).to(tl.int64) * tokens
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    own = tl.minimum(rows, tokens - 1)
    zeros: tl.tuple = ()
    for _ in tl.static_range(WIDTH):
        zeros += (tl.zeros((ROWS, 4), tl.float32),)
    return first, first + own, (first + own // 4 * 4) * WIDTH + own % 4, rows < tokens, zeros


@triton.jit(do_not_specialize=["tokens"])
def _forward(
    Q: tl.tensor, K: tl.tensor, V: tl.tensor, Out: tl.tensor, Lse: tl.tensor,
    tokens: tl.tensor, WIDTH: tl.constexpr, ROWS: tl.constexpr, UNROLL: tl.constexpr,
) -> None:  # fmt: skip
    first, own, at, real, sums = _begin(tokens, WIDTH, ROWS)
    four, q = tl.arange(0, 4)[None], _load(Q + at, LOG2_E * WIDTH**-0.5, WIDTH)
    K, V = K + first * WIDTH, V + first * WIDTH
    tops = tl.full((ROWS, 4), float("-inf"), tl.float32)
    for key in tl.range(0, tokens, 4, loop_unroll_factor=UNROLL):
        tops = tl.maximum(tops, _dot(-0.0, q, _load(K + key * WIDTH + four, 1.0, WIDTH)))
    top, totals = tl.max(tops, 1, keep_dims=True), tl.zeros_like(tops)
    for key in tl.range(0, tokens, 4, loop_unroll_factor=UNROLL):
        weights = tl.exp2(_dot(-top, q, _load(K + key * WIDTH + four, 1.0, WIDTH)))
        totals += weights
        sums = _add(sums, weights, _load(V + key * WIDTH + four, 1.0, WIDTH))
    total = tl.sum(totals, 1, keep_dims=True)
    _store(Out + at, sums, 1 / total, real)
    tl.store(Lse + own, top + tl.log2(total), real)


@triton.jit(do_not_specialize=["tokens"])
def _backward(
    Q: tl.tensor, K: tl.tensor, V: tl.tensor, Grad: tl.tensor, Lse: tl.tensor, Mean: tl.tensor,
    DQ: tl.tensor, DK: tl.tensor, DV: tl.tensor,
    tokens: tl.tensor, WIDTH: tl.constexpr, ROWS: tl.constexpr, UNROLL: tl.constexpr,
) -> None:  # fmt: skip
    """A score with the weight p has the gradient p (grad · v − mean), where mean is grad · out.

    Half of the programs own queries, and the other half keys with their values.
    """
    first, own, at, real, sums = _begin(tokens, WIDTH, ROWS)
    four, base = tl.arange(0, 4)[None], first * WIDTH
    if tl.program_id(2) == 1:
        q, grad = _load(Q + at, LOG2_E * WIDTH**-0.5, WIDTH), _load(Grad + at, 1.0, WIDTH)
        lse, mean = tl.load(Lse + own), tl.load(Mean + own)
        for key in tl.range(0, tokens, 4, loop_unroll_factor=UNROLL):
            ks = _load(K + base + key * WIDTH + four, 1.0, WIDTH)
            vs = _load(V + base + key * WIDTH + four, 1.0, WIDTH)
            sums = _add(sums, tl.exp2(_dot(-lse, q, ks)) * _dot(-mean, grad, vs), ks)
        _store(DQ + at, sums, WIDTH**-0.5, real)
    else:
        k, v = _load(K + at, LOG2_E * WIDTH**-0.5, WIDTH), _load(V + at, 1.0, WIDTH)
        of_values = sums
        for query in tl.range(0, tokens, 4, loop_unroll_factor=UNROLL):
            qs = _load(Q + base + query * WIDTH + four, 1.0, WIDTH)
            grads = _load(Grad + base + query * WIDTH + four, 1.0, WIDTH)
            weights = tl.exp2(_dot(-tl.load(Lse + first + query + four), k, qs))
            of_values = _add(of_values, weights, grads)
            sums = _add(sums, weights * _dot(-tl.load(Mean + first + query + four), v, grads), qs)
        _store(DK + at, sums, WIDTH**-0.5, real)
        _store(DV + at, of_values, 1.0, real)


TUNE: dict[Any, Any] = {}


def _launch(kernel: Any, halves: int, *tensors: Tensor) -> None:
    images, heads, fours, width, _ = tensors[0].shape
    each, warps, unroll = TUNE.get((halves, width), (4, 2, 2) if width <= 8 else (2, 2, 1))
    rows = 8 * warps * each
    with torch.cuda.device_of(tensors[0]):
        grid = (images * heads, triton.cdiv(4 * fours, rows), halves)
        kernel[grid](*tensors, 4 * fours, width, rows, unroll, num_warps=warps)


class Attention(torch.autograd.Function):
    """Takes and gives what ``attention.attend`` does. The tokens must be a multiple of four."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor) -> Tensor:
        planes = qkv.unflatten(1, (-1, 4)).permute(3, 0, 4, 1, 5, 2).contiguous()
        out, lse = torch.empty_like(planes[0]), planes.new_empty(planes[0, ..., 0, :].shape)
        _launch(_forward, 1, *planes, out, lse)
        ctx.save_for_backward(planes, out, lse)
        return out.permute(0, 2, 4, 1, 3).contiguous().flatten(1, 2)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        planes, out, lse = ctx.saved_tensors
        grad = grads[0].unflatten(1, (-1, 4)).permute(0, 3, 1, 4, 2).contiguous()
        d_planes = torch.empty_like(planes)
        _launch(_backward, 2, *planes, grad, lse, (grad * out).sum(3), *d_planes)
        return d_planes.permute(1, 3, 5, 0, 2, 4).flatten(1, 2)
