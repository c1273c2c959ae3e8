"""A user's own ``torch.nn.Module`` as an arm."""

import inspect
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor, nn

from vitlib.errors import VitlibError
from vitlib.files import digest
from vitlib.models.backbones import planes
from vitlib.runs.spec import Job
from vitlib.training.device import AsBuilt
from vitlib.training.loop import Examples
from vitlib.training.setup import Setup, count_parameters, from_host

Build = Callable[[int], nn.Module]


def identity(build: Build, classes: int, side: int | None) -> str:
    """A hash of the network's layers and of its own code, so that an edit makes new runs.

    It also tries the network once, so that a wrong shape stops us before any training.
    """
    network = build(classes)
    if not isinstance(network, nn.Module):
        raise VitlibError(f"build must return a torch.nn.Module, not {type(network).__name__}.")
    if side is not None:
        with torch.no_grad():
            shape = tuple(network.eval()(torch.zeros(2, 3, side, side)).shape)
        if shape != (2, classes):
            raise VitlibError(f"For 2 images the network must give (2, {classes}), not {shape}.")
    own = {type(layer) for layer in network.modules()}
    code = []
    for function in (build, *(kind.forward for kind in own if kind.__module__[:6] != "torch.")):
        with suppress(OSError, TypeError):  # typed at a prompt, which keeps no source
            code.append(inspect.getsource(function))
    shapes = [list(parameter.shape) for parameter in network.parameters()]
    return digest([repr(network), shapes, sorted(code)])


def network_setup(job: Job, device: torch.device) -> Setup:
    assert job.build is not None
    side = job.spec.image_size
    pixels = from_host(job, job.dataset.pixels(side), device)

    def floats(images: Tensor) -> Tensor:
        return planes(images, side, job.spec.gray).expand(-1, 3, -1, -1).contiguous() / 255

    def part(rows: np.ndarray) -> Examples:
        raw = pixels(rows)
        return Examples(lambda batch: floats(raw.inputs(batch)), raw.labels)

    torch.manual_seed(job.spec.seed)
    network = AsBuilt(job.build(len(job.dataset.classes)))
    train, val, test = (part(rows) for rows in (job.split.train, job.split.val, job.split.test))
    return Setup(network, train, val, {"test": test}, count_parameters(network))
