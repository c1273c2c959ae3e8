"""Record a training step as a CUDA graph. A fast GPU otherwise mostly waits for Python."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor, nn

from vitlib.models.classifier import Classifier, Head
from vitlib.models.lenet import Layers

Step = Callable[[Tensor, Tensor], Tensor]
_stream = cache(torch.cuda.Stream)  # one for each device: cuBLAS keeps a workspace for every stream
_STATIC = ("timm.models.resnet", "timm.models.vision_transformer")


def is_static(model: nn.Module) -> bool:
    """Whether it is known to take the same path through every batch, as a graph must.

    Only a backbone that no user could have altered has a revision.
    """
    if isinstance(model, Classifier):
        return bool(model.backbone.revision) and type(model.backbone.net).__module__ in _STATIC
    return isinstance(model, Layers | Head)


def _has_room(device: torch.device) -> bool:
    """A graph keeps a step's memory to itself, beside that of the plain steps."""
    return torch.cuda.mem_get_info(device)[0] > 2 * torch.cuda.memory_reserved(device)


@contextmanager
def _recording(graph: torch.cuda.CUDAGraph, optimizer: torch.optim.Optimizer) -> Iterator[None]:
    """Freeing any graph during a capture ends the process, so the collector waits.

    Other threads may go on using CUDA. The optimiser is left as a CPU could resume it.
    """
    groups, collecting = optimizer.param_groups, gc.isenabled()
    optimizer.param_groups = [group | {"capturable": True} for group in groups]
    stream = _stream(torch.cuda.current_device())
    gc.disable()
    try:
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            yield
    finally:
        optimizer.param_groups = groups
        if collecting:
            gc.enable()


def replayed(step: Step, optimizer: torch.optim.Optimizer) -> Step:
    """A graph holds its shapes and rates, so each set gets its own, after two plain steps.

    The loss that a step returns is overwritten by the next.
    """
    calls: Counter[tuple[object, ...]] = Counter()
    graphs: dict[tuple[object, ...], tuple[torch.cuda.CUDAGraph, Tensor, Tensor, Tensor]] = {}

    def replay(inputs: Tensor, labels: Tensor) -> Tensor:
        key = (inputs.shape, *(group["lr"] for group in optimizer.param_groups))
        if any(other[1:] != key[1:] for other in graphs):  # each holds memory, and rates only fall
            graphs.clear()
        calls[key] += 1
        if key not in graphs and (calls[key] < 3 or not _has_room(inputs.device)):
            return step(inputs, labels)
        with torch.cuda.device(inputs.device):
            if key not in graphs:
                graph, held = torch.cuda.CUDAGraph(), (inputs.clone(), labels.clone())
                with _recording(graph, optimizer):
                    loss = step(*held)
                graphs[key] = graph, *held, loss
            graph, held_inputs, held_labels, loss = graphs[key]
            held_inputs.copy_(inputs)
            held_labels.copy_(labels)
            graph.replay()
        return loss

    return replay
