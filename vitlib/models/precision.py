"""Have a GPU compute what a CPU does."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """It can give NaN gradients in 16 bits: https://github.com/pytorch/pytorch/issues/196678."""
    before = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(before)


@contextmanager
def full_float32() -> Iterator[None]:
    """float32 keeps its 24 bits. By default, CUDA rounds a convolution's inputs to TF32's 11.

    It also turns off cuDNN's attention.
    PyTorch has an older and a newer set of switches, and reading the older raises an error where
    the two disagree. So both are set, and only the newer are read.
    """
    backends: Any = torch.backends
    switches = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul

    def choose(*values: str) -> None:
        backends.cudnn.allow_tf32 = values[0] == "tf32"
        products = "medium" if "bf16" in values else "high" if values[2] == "tf32" else "highest"
        torch.set_float32_matmul_precision(products)
        for switch, value in zip(switches, values, strict=True):
            switch.fp32_precision = value

    before = [switch.fp32_precision for switch in switches]
    choose(*["ieee"] * len(switches))
    try:
        with without_cudnn_attention():
            yield
    finally:
        choose(*before)
