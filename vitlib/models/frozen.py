"""A backbone that only computes features, without the work that they do not need."""

from collections.abc import Callable
from copy import deepcopy
from itertools import pairwise

import torch
from torch import Tensor, nn

from vitlib.errors import VitlibError
from vitlib.models.backbones import Backbone
from vitlib.models.top import Top


def folded(backbone: Backbone) -> Backbone:
    """A copy for evaluation, with a ResNet's batch norms folded into its convolutions.

    The backbone is left as it is, and shares its other weights with the copy.
    """
    copy = deepcopy(backbone, {id(weight): weight for weight in backbone.parameters()}).eval()
    if type(copy.net).__name__ in ("ResNet", "ResNetModel"):  # their layers run in listed order
        for parent in list(copy.modules()):
            for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(parent, first, nn.utils.fuse_conv_bn_eval(conv, norm))
                    setattr(parent, second, nn.Identity())
    return copy


@torch.no_grad()
def frozen(backbone: Backbone, below_top: bool = False) -> Callable[[Tensor], Tensor]:
    """What the backbone computes in evaluation, or ``Top.below``, to within float32's rounding.

    It is ``folded``, and a ViT's last block is computed for the class token alone.
    """
    copy = folded(backbone)
    try:
        top = Top(copy).eval()
    except VitlibError:
        return copy
    return top.below if below_top else lambda images: top(top.below(images))
