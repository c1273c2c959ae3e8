"""A CUDA device that is really the CPU. It shows where tensors are put, and nothing about kernels.

A storage that is "on the GPU" carries a mark. Calls that CUDA would refuse raise an error.
"""

import gc
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU, NAME = torch.device("cuda:0"), torch.device("cpu"), "Pretend GPU"
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}
_READS = {"item", "tolist", "cpu", "__bool__", "__float__", "__int__"}


def _marked(tensor):
    return hasattr(tensor.untyped_storage(), "pretend")


def _tensors(value):
    return [x for x in tree_leaves(value) if isinstance(x, Tensor)]


def _mark(value):
    for tensor in _tensors(value):
        tensor.untyped_storage().pretend = True
    return value


class PretendCuda(TorchFunctionMode):
    def __init__(self, monkeypatch, capability=(9, 0)):
        super().__init__()
        self.capturing, self.captures = False, 0
        self.products = set()  # how each ran: autocast's type, TF32, and cuDNN's attention
        answers = {
            "is_available": True,
            "is_bf16_supported": True,
            "is_current_stream_capturing": False,
            "device_count": 1,
            "current_device": 0,
            "get_device_capability": capability,
            "get_arch_list": ["sm_70", "sm_80", "sm_90"],
            "get_device_name": NAME,
            "device": nullcontext(),
            "mem_get_info": (2**33, 2**34),
            "memory_reserved": 2**30,
            "CUDAGraph": SimpleNamespace(replay=lambda: None),  # so a replayed step learns nothing
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, _is=answer, **__: _is)
        monkeypatch.setattr(torch.cuda, "graph", self._capture)
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)
        monkeypatch.setattr("vitlib.training.replay._stream", lambda _: None)
        empty = torch.empty  # which other threads call too
        monkeypatch.setattr(torch, "empty", lambda *a, pin_memory=False, **k: empty(*a, **k))

    @contextmanager
    def _capture(self, graph, **options):
        assert not gc.isenabled(), "the collector may free another graph during this capture"
        self.capturing, self.captures = True, self.captures + 1
        try:
            yield
        finally:
            self.capturing = False

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        tensors = _tensors((args, kwargs))
        there = any(map(_marked, tensors))
        if name == "__get__":
            asked = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if there and func.__self__.__name__ in asked:
                return asked[func.__self__.__name__]
        if there and name in _READS and self.capturing:
            raise RuntimeError(f"{name} waits for the GPU during a capture")
        if name in ("numpy", "__array__", "pin_memory") and there:
            raise TypeError(f"{name} takes no CUDA tensor")
        if name == "pin_memory":
            return args[0].clone()
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, *args, **kwargs)
        if kwargs.get("device") is not None and name != "_parse_to":
            if torch.device(kwargs["device"]).type != "cuda":
                return func(*args, **kwargs)
            return _mark(func(*args, **kwargs | {"device": CPU}).clone())
        host = [x for x in tensors if not _marked(x) and x.ndim]
        indexed = name in ("__getitem__", "__setitem__") and _marked(args[0])
        if there and host and name not in _MAY_MIX and not indexed:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        if there and name in ("conv2d", "linear", "scaled_dot_product_attention"):
            half = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else None
            tf32 = torch.backends.cudnn.conv.fp32_precision == "tf32"
            self.products.add((half, tf32, torch.backends.cuda.cudnn_sdp_enabled()))
        result = func(*args, **kwargs)
        return _mark(result) if there and name not in _MAY_MIX else result

    def _moved(self, name, tensor, *args, **kwargs):
        if name != "to":
            args, kwargs = (name,), {}
        if args and isinstance(args[0], Tensor):
            args = (GPU if _marked(args[0]) else CPU, args[0].dtype)
        copy = kwargs.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        there = _marked(tensor) if device is None else device.type == "cuda"
        copy |= there != _marked(tensor)
        moved = tensor.to(CPU, dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return _mark(moved) if there else moved
