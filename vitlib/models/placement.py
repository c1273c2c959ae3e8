"""How a module and its images lie in memory. Ours are channels-last; a user's stay as built."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from vitlib.errors import VitlibError


def layout(device: torch.device) -> torch.memory_format:
    """Channels-last where it is faster. On MPS, BatchNorm's gradients are wrong in it."""
    return torch.channels_last if device.type in ("cpu", "cuda") else torch.contiguous_format


class AsBuilt(nn.Sequential):
    """Holds a user's module, whose ``view`` calls may count on PyTorch's default layout.

    The module may give more than a tensor: as transformers' do, or a tuple that begins with it.
    """

    def forward(self, input: Tensor) -> Tensor:
        return logits_in(super().forward(input.contiguous()))


def logits_in(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        output = output.get("logits", output)
    output = getattr(output, "logits", output)
    if not isinstance(output := output[0] if isinstance(output, tuple | list) else output, Tensor):
        raise VitlibError(
            f"The network must give its logits or features, and gave a {type(output).__name__}."
        )
    return output


def place(model: nn.Module, device: torch.device) -> None:
    """Move the model to the device, in the layout that is fastest there if it is ours."""
    is_users = any(isinstance(module, AsBuilt) for module in model.modules())
    wanted = torch.preserve_format if is_users else layout(device)
    model.to(device, memory_format=wanted)  # type: ignore[call-overload]
