"""Self-attention by the fastest route that applies.

``qkv`` is images × tokens × 3 × heads × channels; results are images × tokens × heads × channels.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional

from vitlib.models.precision import without_cudnn_attention
from vitlib.models.threads import share

MAX_KERNEL_WIDTH = 16  # wider heads go to PyTorch's own fused attention


def attend(qkv: Tensor, columns: int = 0, window: int | None = None) -> Tensor:
    """With a ``window``, the tokens are an image's positions, in rows of ``columns``."""
    if not torch.jit.is_scripting() and _suits_kernel(qkv, window):
        out = _by_kernel(qkv.contiguous(), columns, window)
    elif window is not None:
        if not qkv.is_cuda or qkv.shape[1] > 1024:
            return local(qkv, columns, window)
        out = padded(qkv, within(qkv, columns, window))  # few scores cost less than more kernels
    else:
        out = padded(qkv) if qkv.is_cuda and qkv.shape[-1] % 8 != 0 else fused(qkv)
    if not torch.jit.is_scripting() and _is_eager(qkv):
        out = _Twice.apply(out, qkv, columns, window)
    return out


def fused(qkv: Tensor, mask: Tensor | None = None, scale: float | None = None) -> Tensor:
    if not torch.jit.is_scripting() and qkv.is_cuda and _is_eager(qkv):
        return _fused_without_cudnn(qkv, mask, scale)
    return _fused(qkv, mask, scale)


def _fused(qkv: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
    q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind()
    return functional.scaled_dot_product_attention(q, k, v, mask, scale=scale).transpose(1, 2)


@torch.jit.unused
def _fused_without_cudnn(qkv: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
    with without_cudnn_attention():
        return _fused(qkv, mask, scale)


def padded(qkv: Tensor, mask: Tensor | None = None) -> Tensor:
    """Fused, on heads widened with zeros, which change no score.

    On CUDA, PyTorch's float32 kernel refuses unaligned widths, and stores all scores instead.
    """
    width = qkv.shape[-1]
    return fused(functional.pad(qkv, (0, -width % 8)), mask, float(width) ** -0.5)[..., :width]


def within(qkv: Tensor, columns: int, window: int) -> Tensor:
    """Queries × keys: whether the key lies in the query's window."""
    token = torch.arange(qkv.shape[1], device=qkv.device)
    places = torch.stack([token // columns, token % columns])
    return ((places[:, :, None] - places[:, None]).abs() <= window // 2).all(0)


def local(qkv: Tensor, columns: int, window: int) -> Tensor:
    """Forms only the scores inside each window, so its cost is linear in the tokens."""
    _, tokens, _, heads, width = qkv.shape
    q, k, v = qkv.permute(2, 0, 3, 4, 1).flatten(1, 2).contiguous().unbind()
    q, outside = q * width**-0.5, _around(qkv.new_ones(1, 1, tokens), columns, window)[0] == 0
    scores = (q[:, :, None] * _around(k, columns, window)).sum(1, keepdim=True)
    weights = scores.masked_fill(outside, -torch.inf).softmax(2)
    mixed = (weights * _around(v, columns, window)).sum(2)
    return mixed.reshape(-1, heads, width, tokens).permute(0, 3, 1, 2)


def _around(planes: Tensor, columns: int, window: int) -> Tensor:
    """N × channels × tokens as N × channels × places in the window × tokens, with zeros outside."""
    _, width, tokens = planes.shape
    grid = planes.reshape(-1, width, tokens // columns, columns)
    around = functional.unfold(grid, window, padding=window // 2)
    return around.reshape(-1, width, window * window, tokens)


def with_weights(qkv: Tensor, columns: int = 0, window: int | None = None) -> tuple[Tensor, Tensor]:
    """The result, and the weights as images × heads × queries × keys."""
    q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind()
    scores = q @ k.mT / q.shape[-1] ** 0.5
    if window is not None:
        scores = scores.masked_fill(~within(qkv, columns, window), -torch.inf)
    weights = scores.softmax(-1)
    return (weights @ v).transpose(1, 2), weights


@torch.jit.unused
def _is_eager(qkv: Tensor) -> bool:
    """Whether our own autograd functions can take it: nothing traces or transforms it."""
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        and type(qkv) is Tensor
        and not torch._C._are_functorch_transforms_active()
        and forward_ad.unpack_dual(qkv).tangent is None
    )


@torch.jit.unused
def _suits_kernel(qkv: Tensor, window: int | None) -> bool:
    fits = window is not None or qkv.shape[-1] <= MAX_KERNEL_WIDTH
    return _is_eager(qkv) and fits and qkv.is_cpu and qkv.dtype == torch.float32 and qkv.numel() > 0


@torch.jit.unused
def _by_kernel(qkv: Tensor, columns: int, window: int | None) -> Tensor:
    return _Kernel.apply(qkv) if window is None else _WindowKernel.apply(qkv, columns, window)


def _spread(name: str, tensors: Sequence[Tensor], *window: int) -> None:
    """Share a kernel's (image, head) pairs among torch's threads; the result is the same."""
    from vitlib.models import attention_kernel, window_kernel  # Numba is slow to import

    images, _, _, heads, width = tensors[0].shape
    kernel, tasks = getattr(window_kernel if window else attention_kernel, name), images * heads
    like = _layout(width)[0] if window else _layout(width)
    call = (*(tensor.detach().contiguous().numpy() for tensor in tensors), like, *window)
    kernel(*call, 0, 0)  # compiles, in this thread
    pieces = min(tasks, 4 * torch.get_num_threads())
    share(kernel, [(*call, tasks * i // pieces, tasks * (i + 1) // pieces) for i in range(pieces)])


def _layout(width: int) -> tuple[tuple[int, ...], ...]:
    """A head's channels in equal groups of at most six, with the least padding."""
    size = width if width <= 6 else min((6, 5, 4), key=lambda size: -width % size)
    return ((0,) * size,) * math.ceil(width / size)


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor) -> Tensor:
        images, tokens, _, heads, width = qkv.shape
        out = qkv.new_empty(images, tokens, heads, width)
        stats = qkv.new_empty(images * heads, 2, tokens)
        _spread("forward", (qkv, out, stats))
        ctx.save_for_backward(qkv, out, stats)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        qkv, out, stats = ctx.saved_tensors
        d_qkv = torch.zeros_like(qkv)
        _spread("backward", (qkv, out, stats, *grads, d_qkv))
        return d_qkv


class _WindowKernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, *shape: int) -> Tensor:
        ctx.save_for_backward(qkv)
        ctx.shape, out = shape, qkv.new_empty(qkv[:, :, 0].shape)
        _spread("forward", (qkv, out), *shape)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        (qkv,) = ctx.saved_tensors
        _spread("backward", (qkv, *grads, d_qkv := torch.empty_like(qkv)), *ctx.shape)
        return d_qkv, None, None


class _Twice(torch.autograd.Function):
    """Passes ``out`` on, and gives it the second derivative that no fused kernel has."""

    @staticmethod
    def forward(ctx: Any, out: Tensor, qkv: Tensor, *shape: Any) -> Tensor:
        ctx.save_for_backward(qkv)
        ctx.shape = shape
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        if not torch.is_grad_enabled():  # no gradient of this gradient is wanted
            return *grads, None, None, None
        (qkv,) = ctx.saved_tensors
        out = local(qkv, *ctx.shape) if ctx.shape[1] else with_weights(qkv)[0]
        return None, *torch.autograd.grad(out, qkv, grads, create_graph=True), None, None
