"""Get the most from a CPU: the route for matrix products that suits it, and memory to reuse."""

import ctypes
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_PRODUCTS = re.compile(
    r"linear|conv(_transpose)?\dd|(__)?matmul(__)?|(add|b|baddb)?mm|einsum"
    r"|scaled_dot_product_attention|multi_head_attention_forward"
)
_reusing = ContextVar("reusing", default=False)


class AsConvolutions(TorchFunctionMode):
    """Computes large linear layers as 1×1 convolutions.

    PyTorch gives linear layers to MKL, which leaves AVX-512 unused on AMD's processors, and
    convolutions to oneDNN, which uses it.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not functional.linear or kwargs or types or not _suits_onednn(*args[:2]):
            return func(*args, **kwargs or {})
        x, weight, *bias = args
        column = x.reshape(len(x), -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
        out = functional.conv2d(column, weight[:, :, None, None], *bias)
        return out.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    """oneDNN reorders the weights at each call, which only many rows repay."""
    if x.ndim < 3 or weight.ndim != 2 or x.dtype != torch.float32 or x.is_nested:
        return False
    taken = len(x) >= 16 or torch.get_num_threads() > 1  # or PyTorch convolves through MKL
    return taken and min(weight.shape) >= 128 and x.numel() >= 512 * x.shape[-1]


class Widened(TorchFunctionMode):
    """Under autocast, computes each bfloat16 product in float32 and rounds the result once.

    The instructions also sum in float32, so the two agree to within bfloat16's rounding. Autograd
    follows the casts, so the backward pass is widened too.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if not (torch.is_autocast_enabled("cpu") and _PRODUCTS.fullmatch(name)):
            return func(*args, **kwargs or {})
        args, kwargs = _each(lambda x: x.bfloat16().float(), (args, kwargs or {}))
        with torch.autocast("cpu", enabled=False):
            return _each(Tensor.bfloat16, func(*args, **kwargs))


def _each(cast: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _each(cast, x) for name, x in value.items()}
    if isinstance(value, tuple | list):
        return tuple(_each(cast, x) for x in value)
    narrows = isinstance(value, Tensor) and value.dtype in (torch.float32, torch.bfloat16)
    return cast(value) if narrows else value


@cache
def _instructions() -> set[str]:
    from llvmlite import binding

    return {name for name, present in binding.get_host_cpu_features().items() if present}


def products(device: torch.device, half: torch.dtype | None = None) -> AbstractContextManager[Any]:
    """Goes around a forward pass, with autocast to ``half`` if there is one."""
    if device.type != "cpu":
        return nullcontext()
    if half:
        return nullcontext() if {"avx512bf16", "bf16"} & _instructions() else Widened()
    # Only AMD has SSE4a. With AVX2 alone, oneDNN's gradients take twice as long as MKL's.
    return AsConvolutions() if {"sse4a", "avx512f"} <= _instructions() else nullcontext()


@contextmanager
def reusing_memory(device: torch.device) -> Iterator[None]:
    """Have glibc keep freed activations for the next step.

    By default it returns each large block to the system, and a fifth of a CPU's training step then
    goes to faulting the same pages in again.
    """
    if device.type != "cpu" or _reusing.get() or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
    libc.mallopt(mmap_threshold, 2**30)
    libc.mallopt(trim_threshold, 2**31 - 1)
    outermost = _reusing.set(True)
    try:
        yield
    finally:  # back to the values at which glibc settles by itself
        _reusing.reset(outermost)
        libc.mallopt(mmap_threshold, 32 * 2**20)
        libc.mallopt(trim_threshold, 64 * 2**20)
        libc.malloc_trim(0)
