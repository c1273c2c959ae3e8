"""bfloat16 at about float32's speed, on a processor that has no instructions for it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_aten = torch.ops.aten
_PRODUCTS = {_aten.mm, _aten.addmm, _aten.bmm, _aten.convolution, _aten.convolution_backward}
_PRODUCTS.add(_aten._scaled_dot_product_flash_attention_for_cpu_backward)  # its forward is quick


class Widened(TorchDispatchMode):
    """Computes each bfloat16 product in float32 and rounds the result once.

    The instructions also sum in float32, so the two agree to within bfloat16's rounding.
    """

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func.overloadpacket not in _PRODUCTS or args[0].dtype != torch.bfloat16:
            return func(*args, **kwargs or {})
        wide = func(*_each(torch.Tensor.float, args), **kwargs or {})
        return _each(torch.Tensor.bfloat16, wide) if isinstance(wide, tuple) else wide.bfloat16()


def _each(cast: Callable[[torch.Tensor], torch.Tensor], values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(cast(x) if isinstance(x, torch.Tensor) else x for x in values)


def widened(device: torch.device, dtype: torch.dtype | None) -> AbstractContextManager[Any]:
    """Goes around the backward pass as well as the forward one."""
    if device.type != "cpu" or dtype != torch.bfloat16:
        return nullcontext()
    native = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return nullcontext() if native else Widened()
