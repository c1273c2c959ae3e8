"""A user's network may hold modules from elsewhere, which training must leave as they were."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from vitlib.errors import VitlibError

Build = Callable[..., nn.Module]


def require_module(built: object) -> nn.Module:
    if not isinstance(built, nn.Module):
        kind = type(built).__name__
        raise VitlibError(f"The function must return a torch.nn.Module, not {kind}.")
    return built


@contextmanager
def borrowing(build: Build, side: int) -> Iterator[Build]:
    """``build``, but its networks train copies of their tensors, and get their own back at the end.

    A deepcopy would leave hooks and closures pointing at the original.
    """
    with ExitStack() as undo:

        def borrowed(*arguments: object) -> nn.Module:
            network = require_module(build(*arguments))
            for module in network.modules():
                undo.callback(setattr, module, "training", module.training)
            if any(map(is_lazy, (*network.parameters(), *network.buffers()))):
                with torch.no_grad():
                    network.eval()(torch.zeros(2, 3, side, side))
            for module in network.modules():
                undo.callback(vars(module).update, dict(vars(module)))  # such as a count of steps
                for name, buffer in list(module.named_buffers(recurse=False)):
                    undo.callback(setattr, module, name, buffer)
                    setattr(module, name, buffer.clone())
            for parameter in network.parameters():
                undo.callback(setattr, parameter, "requires_grad", parameter.requires_grad)
                undo.callback(_put_back, parameter, parameter.data, parameter.grad)
                _put_back(parameter, parameter.data.clone(), None)
            return network

        yield borrowed


def _put_back(parameter: Tensor, data: Tensor, grad: Tensor | None) -> None:
    parameter.grad = None
    parameter.data = data
    parameter.grad = grad
