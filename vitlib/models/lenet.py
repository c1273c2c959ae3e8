"""LeNet (LeCun et al., 1998), with convolutions or with attention in their place."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from vitlib.models.mha2d import Mha2d


class _ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _Uniform(Mha2d):
    """Queries and keys stay at zero, since each one's gradient is a multiple of the other."""

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.zeros_(self.qkv.weight[: 2 * self.out_channels])

    def forward(self, input: Tensor, return_attention: bool = False) -> Tensor:
        if return_attention or self.window or self.residual or self.positions is not None:
            return super().forward(input, return_attention)
        # Every position gets the mean of the values, which is the value of the mean patch.
        height, width = (n - self.kernel_size[0] + 1 for n in input.shape[2:])
        patch = input.unfold(2, height, 1).mean(-1).unfold(3, width, 1).mean(-1)
        return super().forward(patch).expand(-1, -1, height, width)


class Layers(nn.Sequential):
    """LeNet's layers: N×3×S×S floats from 0 to 1 to N×classes logits."""

    arguments: dict[str, Any]  # with which `lenet` builds them again

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(2 * input - 1)


def lenet(layer: str, side: int, options: Mapping[str, Any], classes: int = 10) -> Layers:
    """``layer`` is Conv2d or Mha2d, and ``options`` are the other settings of ``vitlib.LeNet``."""
    arguments = {"layer": layer, "side": side, "options": dict(options), "classes": classes}
    depth = options["depth"]
    kernel, widths = (3, [16] * depth) if depth else (5, [options["first_width"], 16])
    layers: list[nn.Module] = []
    attention = _Uniform if options["uniform"] else Mha2d
    for before, width in zip([3, *widths], widths, strict=False):
        side -= kernel - 1
        if layer == "Conv2d":
            layers.append(nn.Conv2d(before, width, kernel))
            layers += [_ChannelNorm(width)] if options["layer_norm"] else []
        else:
            parts = {key: options[key] for key in ("pos_encoding", "layer_norm", "residual")}
            parts.update(num_head=options["heads"], pos_grid=side, window=options["window"] or None)
            if options["embed"]:  # the other reading: embed the patch, and map Q, K, V from that
                layers += [nn.Conv2d(before, width, kernel), attention(width, width, 1, **parts)]
            else:
                layers.append(attention(before, width, kernel, **parts))
        if options["pooling"]:  # before the ReLU: the same function, on a quarter of the values
            layers.append(nn.MaxPool2d(2))
            side //= 2
        layers.append(nn.ReLU())
    dense = [nn.Linear(16 * side**2, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU()]
    model = Layers(*layers, nn.Flatten(), *dense, nn.Linear(84, classes))
    model.arguments = arguments
    return model
