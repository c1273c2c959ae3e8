"""Multi-head attention with the signature of a convolution.

The layer is from Collé's thesis. Attention: Vaswani et al. (2017), arxiv.org/abs/1706.03762
"""

from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from vitlib.errors import VitlibError
from vitlib.models.attention import attend, with_weights

Pair = int | tuple[int, int]

# torch.fx cannot follow a branch on a tensor, so it records calls to these functions whole.
fx.wrap("attend")


@fx.wrap
def _tokens(qkv: Tensor, heads: int) -> Tensor:
    """A convolution's output, with or without a batch dimension, in the form ``attend`` takes."""
    channels, height, width = qkv.shape[-3:]
    shape = (-1, height * width, 3, heads, channels // (3 * heads))
    return qkv.movedim(-3, -1).reshape(shape).contiguous()


@fx.wrap
def _laid_out_as(out: Tensor, qkv: Tensor) -> Tensor:
    """Keep a convolution's memory layout, which ``view`` relies on."""
    return out.contiguous() if qkv.is_contiguous() else out


@fx.wrap
def _refuse_weights(return_attention: bool) -> None:
    if return_attention:
        raise ValueError("A scripted or traced Mha2d cannot return_attention. Call the original.")


class Mha2d(nn.Module):
    """A drop-in for ``nn.Conv2d`` in which every patch attends to all the others.

    Queries, keys and values are each a linear map of the unfolded patch to ``out_channels``,
    which is one convolution. Attention runs over all positions, then an output projection.

    Args:
        num_head: Number of heads; it must divide ``out_channels``.
        pos_encoding: Add a learned table to the patches, resized from ``pos_grid`` to the output.
        layer_norm: Normalise each position's channels, last.
        residual: Add the patch's centre, through a 1×1 map where the widths differ.
        window: Attend only to the ``window`` × ``window`` positions of the output around each
            one, as far as they lie inside it. It must be odd.

    The other arguments are those of ``nn.Conv2d``; ``groups`` must be 1.
    """

    groups = 1
    window: int | None = None  # also of a layer that was pickled without one

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        num_head: int = 1,
        pos_encoding: bool = False,
        layer_norm: bool = False,
        residual: bool = False,
        *,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        pos_grid: Pair = 14,
        window: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if groups != 1:
            raise VitlibError(
                f"Mha2d has no grouped form, so groups={groups} cannot be used. "
                "Use groups=1, or keep nn.Conv2d for this layer."
            )
        if num_head < 1 or out_channels % num_head:
            fits = ", ".join(str(n) for n in range(1, out_channels + 1) if out_channels % n == 0)
            raise VitlibError(
                f"num_head={num_head} does not divide out_channels={out_channels}. Use {fits}."
            )
        if window is not None and (type(window) is not int or window < 1 or window % 2 == 0):
            raise VitlibError(
                f"window={window!r} has no middle position. Use an odd number, such as 3 or 7, or "
                "None to attend to all positions."
            )
        self.window = window
        where = {"device": device, "dtype": dtype}
        geometry: tuple[Any, ...] = (kernel_size, stride, padding, dilation, 1, bias, padding_mode)
        self.qkv = conv = nn.Conv2d(in_channels, 3 * out_channels, *geometry, **where)
        self.in_channels, self.out_channels, self.num_head = in_channels, out_channels, num_head
        self.kernel_size, self.stride, self.dilation = conv.kernel_size, conv.stride, conv.dilation
        self.padding, self.padding_mode, self.residual = conv.padding, padding_mode, residual
        self.project = nn.Linear(out_channels, out_channels, bias, **where)
        grid = (pos_grid, pos_grid) if isinstance(pos_grid, int) else pos_grid
        table = torch.empty(conv.weight[0].numel(), *grid, **where)
        self.positions = nn.Parameter(table) if pos_encoding else None
        widens = residual and in_channels != out_channels
        self.shortcut = nn.Linear(in_channels, out_channels, False, **where) if widens else None
        self.norm = nn.LayerNorm(out_channels, bias=bias, **where) if layer_norm else None
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """As ``nn.MultiheadAttention``."""
        bound = (6 / (self.qkv.weight[0].numel() + self.out_channels)) ** 0.5
        self.qkv.weight.uniform_(-bound, bound)
        for layer in (self.project, self.shortcut, self.norm):
            if layer is not None:
                layer.reset_parameters()
        for bias in (self.qkv.bias, self.project.bias):
            if bias is not None:
                bias.zero_()
        if self.positions is not None:
            self.positions.normal_(std=0.02)

    def forward(self, input: Tensor, return_attention: bool = False) -> Tensor:
        """With ``return_attention``, also the weights, as images × heads × queries × keys.

        TorchScript and ``torch.fx`` need one type of result, so they give the output alone.
        """
        qkv = self.qkv(input)
        if self.positions is not None:
            # Mapping and resizing are both linear, so the small table is mapped first.
            table = torch.einsum("op,phw->ohw", self.qkv.weight.flatten(1), self.positions)
            qkv = qkv + functional.interpolate(table[None], qkv.shape[-2:], mode="bilinear")[0]
        tokens = _tokens(qkv, self.num_head)
        if torch.jit.is_scripting():  # noqa: SIM114 (TorchScript would compile both sides of an `or`)
            _refuse_weights(return_attention)
        elif isinstance(return_attention, fx.Proxy):
            _refuse_weights(return_attention)
        elif return_attention:
            mixed, weights = with_weights(tokens, qkv.shape[-1], self.window)
            weights = weights if input.dim() == 4 else weights[0]
            return self._output(mixed, input, qkv), weights  # type: ignore[return-value]
        return self._output(attend(tokens, qkv.shape[-1], self.window), input, qkv)

    def _output(self, mixed: Tensor, input: Tensor, qkv: Tensor) -> Tensor:
        out = self.project(mixed.reshape_as(qkv.movedim(-3, -1)[..., : self.out_channels]))
        if self.residual:
            centres = self._centres(input, qkv.shape[-2], qkv.shape[-1]).movedim(-3, -1)
            out = out + (centres if self.shortcut is None else self.shortcut(centres))
        if self.norm is not None:
            out = self.norm(out)
        return _laid_out_as(out.movedim(-1, -3), qkv)

    def _centres(self, x: Tensor, height: int, width: int) -> Tensor:
        """Each patch's middle pixel; of an even kernel's two, the first."""
        mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
        x = functional.pad(x, self.qkv._reversed_padding_repeated_twice, mode)
        top = (self.kernel_size[0] - 1) // 2 * self.dilation[0]
        left = (self.kernel_size[1] - 1) // 2 * self.dilation[1]
        return x[..., top :: self.stride[0], left :: self.stride[1]][..., :height, :width]

    def extra_repr(self) -> str:
        window = "" if self.window is None else f", window={self.window}"
        return f"num_head={self.num_head}, residual={self.residual}{window}"
