"""The shortcuts for frozen features, against the stock forward pass."""

import pytest
import torch
from torch import nn

from families import hub_weights, timm_weights
from vitlib.models.backbones import Backbone
from vitlib.models.frozen import frozen
from vitlib.models.placement import place
from vitlib.models.top import Top


@pytest.mark.parametrize(
    ("make", "name", "sizes"),
    [
        (hub_weights, "vit", {}),
        (hub_weights, "dinov2", {}),
        (hub_weights, "resnet", {}),
        (timm_weights, "test_vit", {}),
        (timm_weights, "test_vit", {"global_pool": "avg"}),
        (timm_weights, "test_resnet", {}),
        (timm_weights, "test_resnet", {"stem_type": "", "avg_down": False}),
        (timm_weights, "test_efficientnet", {}),
        (timm_weights, "test_byobnet", {}),  # one that `top` cannot cut
    ],
)
@torch.no_grad()
def test_features_are_the_backbones_own_and_it_is_left_alone(make, name, sizes):
    torch.manual_seed(0)
    backbone = Backbone(make(name, **sizes), 64)
    for key, value in backbone.net.state_dict().items():  # so that no norm is the identity
        if value.is_floating_point():
            value += 0.1 * (torch.rand_like if "var" in key else torch.randn_like)(value)
    before = {key: value.clone() for key, value in backbone.state_dict().items()}
    images = torch.rand(3, 3, 64, 64)
    torch.testing.assert_close(frozen(backbone)(images), backbone(images), atol=1e-4, rtol=1e-5)
    if name != "test_byobnet":
        below = Top(backbone).below(images)
        assert (frozen(backbone, True)(images) - below).abs().max() < 1e-5 * below.abs().max()
    torch.testing.assert_close(backbone.state_dict(), before, atol=0, rtol=0)


def test_a_resnet_is_left_without_batch_norms(monkeypatch):
    features = frozen(Backbone(timm_weights("test_resnet", stem_type=""), 32))
    monkeypatch.delattr(nn.functional, "batch_norm")
    assert features(torch.zeros(1, 3, 32, 32)).ndim == 2


@pytest.mark.parametrize("device, channels_last", [("cpu", True), ("meta", False)])
def test_batch_norm_is_channels_last_only_where_that_is_right(device, channels_last):
    """MPS gives wrong gradients in that layout. The meta device takes the same branch."""
    backbone, seen = Backbone(timm_weights("test_resnet"), 128), set()
    place(backbone, torch.device(device))
    for layer in backbone.modules():
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda _, x: seen.add(x[0].stride(1) == 1))
    images, top = torch.zeros(2, 3, 128, 128, device=device), Top(backbone)
    backbone.train()(images)
    top(top.below(images).contiguous(memory_format=torch.channels_last))
    assert seen == {channels_last}
