"""Which parts of an image spoke for a class, in any backbone."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from vitlib.saved.model import SavedModel

_MOST_EXTRA_TOKENS = 8  # class, distillation and register tokens come before the patches


def heat_map(model: SavedModel, pixels: np.ndarray, label: int) -> np.ndarray | None:
    """A square grid from 0 to 1, for one S×S×3 image; None if no layer is laid out in space.

    It is activation times gradient (HiResCAM), at the last layer whose places still reach the
    class's logit: a CNN's last feature map, or the values of a ViT's last attention.
    """
    outputs: list[object] = []
    hooks = [
        layer.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output))
        for layer in model.backbone.modules()
        if not isinstance(layer, nn.Dropout | nn.Softmax)  # attention weights are square too
    ]
    image = torch.tensor(pixels[None], dtype=torch.float32, device=model.head.scale.device)
    try:
        with torch.enable_grad():
            logits = model(image.requires_grad_())[0]
            score = logits[label] - logits.mean()
    finally:
        for hook in hooks:
            hook.remove()
    for output in reversed(outputs):
        if isinstance(output, Tensor) and output.requires_grad and _grid(output) is not None:
            (slope,) = torch.autograd.grad(score, output, retain_graph=True, allow_unused=True)
            heat = None if slope is None else _grid(output.detach() * slope)
            if heat is not None and heat.any():
                heat = (heat - heat.median()).clamp_min(0)
                return (heat / heat.max().clamp_min(1e-30)).cpu().numpy()
    return None


def _grid(values: Tensor) -> Tensor | None:
    """The sum over channels, of a feature map or of one token per patch."""
    if values.ndim == 4 and len(values) == 1:
        _, first, second, third = values.shape
        if second == third > 1:
            return values[0].sum(0)
        if first == second > 1:  # channels last
            return values[0].sum(2)
    if values.ndim == 3 and len(values) == 1:
        side = math.isqrt(values.shape[1])
        if side > 1 and values.shape[1] - side**2 <= _MOST_EXTRA_TOKENS:
            return values[0, -(side**2) :].sum(1).view(side, side)
    return None
