"""Cut a backbone below the top quarter of its blocks, so that the rest can be cached."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vitlib.errors import VitlibError
from vitlib.models.backbones import Encoder
from vitlib.models.placement import layout

_VIT = (r"(layers|encoder\.layer)\.\d+", "layernorm")
# By the network's class: the names of its blocks, and of what lies between and after them.
_LAYOUTS = {
    "ViTModel": _VIT,
    "DeiTModel": _VIT,
    "Dinov2Model": _VIT,
    "Dinov2WithRegistersModel": _VIT,
    "ResNetModel": (r"encoder\.stages\.\d+\.layers\.\d+", "pooler"),
    "VisionTransformer": (r"blocks\.\d+", "norm|fc_norm|head_drop"),
    "ResNet": (r"layer\d\.\d+", "global_pool"),
    "ConvNeXt": (r"stages\.\d+\.blocks\.\d+", r"stages\.\d+\.downsample|norm_pre|head"),
    "SwinTransformer": (r"layers\.\d+\.blocks\.\d+", r"layers\.\d+\.downsample|norm|head"),
    "EfficientNet": (r"blocks\.\d+\.\d+", "conv_head|bn2|global_pool"),
    "RegNet": (r"s\d\.b\d+", "final_conv|head"),
}


class _Reached(Exception):
    """Ends a forward pass at the cut, and carries the activations there."""


class Top(nn.Module):
    """Maps ``below(images)`` to the backbone's features, with the backbone's own modules."""

    def __init__(self, backbone: Encoder) -> None:
        super().__init__()
        net: Any = backbone.net
        kind = type(net).__name__
        pools_plainly = backbone.readout == "default" and getattr(net, "attn_pool", None) is None
        if kind not in _LAYOUTS or not pools_plainly:
            raise VitlibError(
                f"The mode `top` cannot cut the model {backbone.name} ({kind}). It takes ViT, "
                "DeiT, DINOv2 and ResNet, and timm's ConvNeXt, Swin, EfficientNet and RegNet. "
                "Choose one of those, or the mode `frozen` or `regular`."
            )
        block, other = _LAYOUTS[kind]
        steps = {n: m for n, m in net.named_modules() if re.fullmatch(f"{block}|{other}", n)}
        blocks = [name for name in steps if re.fullmatch(block, name)]
        self.first = blocks[-max(1, round(len(blocks) / 4))]
        if kind == "VisionTransformer":
            steps["norm"] = nn.Sequential(net.norm, _Call(net.pool))
        elif _LAYOUTS[kind] is _VIT:
            steps["layernorm"] = nn.Sequential(_Call(lambda tokens: tokens[:, 0]), net.layernorm)
        if _reads_class_token(net, steps[blocks[-1]]):
            steps[blocks[-1]] = _ClassToken(steps[blocks[-1]])
        self.steps = nn.Sequential(*list(steps.values())[list(steps).index(self.first) :])
        self._whole = (backbone,)  # in a tuple, so that the lower layers are not our parameters

    def below(self, images: Tensor) -> Tensor:
        """What the frozen layers make of N×3×H×W images: N×T×D tokens, or a map."""

        def stop(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            raise _Reached(inputs[0])

        backbone: Any = self._whole[0]
        try:
            with backbone.net.get_submodule(self.first).register_forward_pre_hook(stop):
                backbone(images)
        except _Reached as reached:
            return reached.args[0]
        raise AssertionError(f"{self.first} never ran")

    def forward(self, activations: Tensor) -> Tensor:
        if activations.ndim == 4:
            activations = activations.contiguous(memory_format=layout(activations.device))
        return self.steps(activations).flatten(1)


class _Call(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.forward = function


def _reads_class_token(net: Any, last: Any) -> bool:
    """Whether the features are the class token alone, out of a plain pre-norm block."""
    if type(net).__name__ != "VisionTransformer":
        return hasattr(getattr(last, "attention", None), "q_proj")
    if (net.global_pool, type(last).__name__) != ("token", "Block"):
        return False
    extras = [getattr(last.attn, name, None) for name in ("q_norm", "k_norm", "norm", "gate")]
    plain = all(extra is None or isinstance(extra, nn.Identity) for extra in extras)
    return plain and type(last.attn).__name__ == "Attention"


class _ClassToken(nn.Module):
    """A ViT's last block, for the class token alone, at almost no cost.

    With one query no key or value need be formed: q·(Wk x) = (Wkᵀ q)·x, and Σ a Wv x = Wv Σ a x.
    The keys' bias adds the same to every score, and so nothing after the softmax.
    """

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block: Any = block

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        x = (block.norm1 if hasattr(block, "norm1") else block.layernorm_before)(tokens)
        if hasattr(block, "attn"):  # timm
            attention = block.attn
            out, drop = attention.proj, attention.attn_drop.p
            query = attention.qkv(x[:, 0]).chunk(3, -1)[0]
            _, keys, values = attention.qkv.weight.chunk(3)
            bias = None if attention.qkv.bias is None else attention.qkv.bias.chunk(3)[2]
        else:
            attention = block.attention
            out, drop = attention.o_proj, attention.attention_dropout
            query, keys = attention.q_proj(x[:, 0]), attention.k_proj.weight
            values, bias = attention.v_proj.weight, attention.v_proj.bias
        by_head = (-1, attention.head_dim)
        query = query.unflatten(1, by_head) * attention.head_dim**-0.5
        sought = torch.einsum("nhc,hcd->nhd", query, keys.unflatten(0, by_head))
        shares = functional.dropout((sought @ x.mT).softmax(-1), drop, self.training)
        mixed = torch.einsum("nhd,hcd->nhc", shares @ x, values.unflatten(0, by_head))
        if bias is not None:
            mixed = mixed + shares.sum(-1, keepdim=True) * bias.view(by_head)
        # The block does the rest itself, with this in place of what one token would attend to.
        with out.register_forward_pre_hook(lambda *_: mixed.flatten(1)[:, None]):
            return block(tokens[:, :1])
