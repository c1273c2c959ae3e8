"""The other routes for matrix products, against PyTorch's own kernels."""

from contextlib import nullcontext

import pytest
import torch
from timm.layers import Attention
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from vitlib import Recipe
from vitlib.models import cpu
from vitlib.models.cpu import AsConvolutions, Widened
from vitlib.training.feed import OnDevice
from vitlib.training.loop import Trainer, evaluate

CPU = torch.device("cpu")


def convolution():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.Conv2d(8, 4, 1, bias=False)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 3)), torch.randn(8, 3, 6, 6)


def attention():
    block = nn.TransformerEncoderLayer(16, 2, 32, 0, "gelu", batch_first=True, norm_first=True)
    return nn.Sequential(block, nn.Flatten(), nn.Linear(80, 3)), torch.randn(8, 5, 16)


def bare_attention():
    """timm's, which calls scaled_dot_product_attention itself."""
    return nn.Sequential(Attention(16, 2), nn.Flatten(), nn.Linear(80, 3)), torch.randn(8, 5, 16)


def test_a_product_is_summed_in_float32_and_rounded_once():
    # bfloat16 holds 256, 258 and 260, so 256 + 1 + 1 would stay 256 if each sum were rounded.
    rows = torch.tensor([[256, 1, 1], [256, 1, 0.5], [256, 0.5, 0.25]]).bfloat16()
    with Widened():
        with torch.autocast("cpu", torch.bfloat16):
            sums = rows @ torch.ones(3, 1)
        untouched = rows.float() @ torch.ones(3, 1)
    assert sums.dtype == torch.bfloat16 and sums.flatten().tolist() == [258, 258, 256]
    assert untouched.flatten().tolist() == [258, 257.5, 256.75]


@pytest.mark.parametrize("build", [convolution, attention, bare_attention])
def test_outputs_and_gradients_are_those_of_pytorchs_bfloat16(build):
    found = []
    for mode in (nullcontext(), Widened()):
        torch.manual_seed(0)
        model, inputs = build()
        with mode:
            with torch.autocast("cpu", torch.bfloat16):
                outputs = model(inputs)
            outputs.float().square().sum().backward()
        found.append([outputs, torch.cat([each.grad.flatten() for each in model.parameters()])])
    for stock, ours in zip(*found, strict=True):
        assert ours.dtype == stock.dtype
        assert (ours - stock).norm() < 2**-7 * stock.norm()


class Products(TorchDispatchMode):
    """Notes the types in which products reach the processor."""

    def __init__(self):
        super().__init__()
        self.types, self.names = set(), set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if any(word in str(func) for word in ("mm.", "convolution", "for_cpu_backward")):
            self.types.add(args[0].dtype)
            self.names.add(func.overloadpacket.__name__)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("build", [convolution, attention])
def test_without_the_instructions_no_product_of_the_loop_is_left_in_bfloat16(build, monkeypatch):
    monkeypatch.setattr(cpu, "_instructions", set)
    model, inputs = build()
    labels = torch.zeros(8, dtype=torch.long)
    trainer = Trainer(model, Recipe("sgd", 0.01), CPU, "bfloat16")
    with Products() as products:
        trainer.step(inputs, labels)
        evaluate(model, OnDevice(inputs.__getitem__, labels), CPU, "bfloat16", 8)
    assert products.types == {torch.float32}


@pytest.mark.parametrize("shape", [(16, 33, 128), (16, 5, 7, 128)])
@pytest.mark.parametrize("bias", [True, False])
def test_a_linear_layer_as_a_convolution_has_the_same_result_and_gradients(shape, bias):
    torch.manual_seed(0)
    layer, x = nn.Linear(128, 130, bias), torch.randn(shape, requires_grad=True)
    push, found = torch.randn(*shape[:-1], 130), []
    for mode in (nullcontext(), AsConvolutions()):
        with Products() as products, mode:
            out = layer(x)
        found.append([out, *torch.autograd.grad(out, [x, *layer.parameters()], push)])
    assert products.names == {"convolution"} and out.is_contiguous()
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("instructions", "convolves"),
    [({"sse4a", "avx512f"}, True), ({"sse4a", "avx2"}, False), ({"avx512f"}, False)],
    ids=["Zen 4", "Zen 3", "Xeon"],
)
def test_only_amd_with_avx512_trains_through_convolutions(instructions, convolves, monkeypatch):
    monkeypatch.setattr(cpu, "_instructions", lambda: instructions)
    model = nn.Sequential(nn.Linear(128, 128), nn.Flatten(), nn.Linear(4096, 3))
    trainer = Trainer(model, Recipe("sgd", 0.01), CPU)
    with Products() as products:
        trainer.step(torch.randn(16, 32, 128), torch.zeros(16, dtype=torch.long))
    assert ("convolution_backward" in products.names) == convolves and "addmm" in products.names
