"""A backbone that only computes features, without the work that they do not need."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from itertools import pairwise

import torch
from torch import Tensor, nn

from vitlib.errors import VitlibError
from vitlib.models.backbones import Backbone
from vitlib.models.cpu import products, reusing_memory
from vitlib.models.top import Top
from vitlib.saved.graph import exported, has_onnx


def is_long(images: int, side: int) -> bool:
    """Whether they repay an export to ONNX, which takes some seconds on any number of threads."""
    return images * side**2 >= 1000 * 224**2 * torch.get_num_threads()


def frozen(
    backbone: Backbone, below_top: bool = False, long: bool = False
) -> Callable[[Tensor], Tensor]:
    """What the backbone computes in evaluation, or ``Top.below``, to within float32's rounding.

    A ResNet's batch norms go into its convolutions, and a ViT's last block is computed for the
    class token alone. In a ``long`` job on a CPU a ResNet runs in ONNX Runtime, if that is
    installed. The backbone is left as it is, and shares its other weights.
    """
    copy = deepcopy(backbone, {id(weight): weight for weight in backbone.parameters()}).eval()
    if type(copy.net).__name__ in ("ResNet", "ResNetModel"):  # their layers run in listed order
        for parent in list(copy.modules()):
            _fold_norms(parent)
        if long and not below_top and backbone.mean.is_cpu and has_onnx():
            with suppress(VitlibError):  # a variant that cannot be exported stays in PyTorch
                return _in_onnx_runtime(copy)
    try:
        top = Top(copy).eval()
    except VitlibError:
        return copy
    return top.below if below_top else lambda images: top(top.below(images))


@contextmanager
def quickest(net: nn.Module, images: int, device: torch.device) -> Iterator[Callable[..., Tensor]]:
    """The network, or ``frozen`` of it where so many images repay the preparation."""
    if images < 32 or not isinstance(net, Backbone):
        yield net
    else:
        layers = frozen(net, long=is_long(images, net.image_size))
        with reusing_memory(device), products(device):
            yield layers


class Bare(nn.Module):
    """The network alone, for images that are normalised already."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, x: Tensor) -> Tensor:
        return self.backbone.features(x)


def _in_onnx_runtime(backbone: Backbone) -> Callable[[Tensor], Tensor]:
    import onnxruntime

    blank = torch.zeros(2, backbone.image_size, backbone.image_size, 3, dtype=torch.uint8)
    graph = exported(Bare(backbone).eval(), backbone.normalised(blank).contiguous(), backbone.name)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    content = graph.SerializeToString()
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    def features(images: Tensor) -> Tensor:
        """A few at a time, which stay in the processor's cache."""
        parts = backbone.normalised(images).split(torch.get_num_threads())
        found = (session.run(None, {"images": x.contiguous().numpy()})[0] for x in parts)
        return torch.cat([torch.from_numpy(each) for each in found])

    return features


def _fold_norms(parent: nn.Module) -> None:
    for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
        if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
            setattr(parent, first, nn.utils.fuse_conv_bn_eval(conv, norm))
            setattr(parent, second, nn.Identity())
