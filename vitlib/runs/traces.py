"""A *trace* is what a user's network or transform does to fixed images, under fixed seeds.

Stored runs belong to whatever has their trace. Processors round differently, so traces are compared
within a tolerance. Two that should agree and do not only cost a training; the reverse would give
one model another's scores, so the tolerances are tight.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from vitlib.errors import VitlibError, is_out_of_memory
from vitlib.files import digest
from vitlib.observing import fixed_images, observed
from vitlib.seeding import keeping_rng_states, seed_all

Trace = dict[str, Any]  # `shape` must be equal, and `values` agree within `tolerance`
_IMAGES = 3
_SEEDS = 256  # of a transform: a branch that 2% of images take is missed once in 200 times
_OWN_GENERATOR = (
    "gives other results each time under one seed, so its runs could not be repeated or found "
    "again. Let it draw from the global generators of torch, NumPy or Python, or seed its own from "
    "them in each call, and let it keep no state."
)


def agree(trace: Trace, other: Trace | None) -> bool:
    if not other or trace["shape"] != other["shape"]:
        return False
    return bool(np.abs(np.subtract(trace["values"], other["values"])).max() <= trace["tolerance"])


@observed
@keeping_rng_states()
def network_shape(build: Callable[[int], Any], classes: int, side: int, version: str) -> str:
    """A hash of its parameters' shapes, and of which of them train. It is quick to find."""
    from vitlib.models.borrowed import borrowing

    with borrowing(build, side) as borrowed:
        shapes = [(list(x.shape), x.requires_grad) for x in borrowed(classes).parameters()]
    return digest([shapes, classes, side, version])


@observed
def network_trace(build: Callable[[int], Any], classes: int, side: int, version: str) -> Trace:
    """Its outputs and its gradient's size in three steps of training, and its outputs after."""
    try:
        values = _train(build, classes, side, "float64", 3)
    except VitlibError:  # it has float32 written into it, and is known on fewer processors
        values = _train(build, classes, side, "float32", 3)
    shape = network_shape(build, classes, side, version)
    return {"shape": shape, "values": values, "tolerance": 1e-5 * max(map(abs, values))}


@observed
def try_network(build: Callable[[int], Any], classes: int, side: int) -> None:
    """Refuse one that cannot train as it is, or that trains otherwise the second time."""
    first, second = (_train(build, classes, side, "float32", 1) for _ in range(2))
    if not np.allclose(first, second, rtol=1e-4, atol=1e-6):
        raise VitlibError(f"The network {_OWN_GENERATOR} Each layer must be one of its modules.")


def _train(
    build: Callable[[int], Any], classes: int, side: int, precision: str, steps: int
) -> list[float]:
    import torch

    from vitlib.models.borrowed import borrowing
    from vitlib.models.placement import logits_in

    dtype, values = getattr(torch, precision), list[float]()
    images = torch.tensor(fixed_images(_IMAGES, side), dtype=dtype).permute(0, 3, 1, 2) / 255
    mixing = torch.tensor(np.random.RandomState(0).randn(classes, 2) / classes**0.5)

    def forward() -> torch.Tensor:
        logits = logits_in(network(images.clone(memory_format=torch.contiguous_format)))
        if logits.shape != (_IMAGES, classes):
            wanted, given = (_IMAGES, classes), tuple(logits.shape)
            raise VitlibError(f"For {_IMAGES} images the network must give {wanted}, not {given}.")
        values.extend((logits.detach().double() @ mixing).flatten().tolist())
        return logits

    with keeping_rng_states(), borrowing(build, side) as borrowed, torch.enable_grad():
        seed_all(0, gpus=False)
        network = borrowed(classes).cpu()
        if not (trained := [x for x in network.parameters() if x.requires_grad]):
            raise VitlibError(
                "No parameter of the network requires a gradient, so none would train."
            )
        try:
            network = (network.double() if precision == "float64" else network).train()
            optimizer = torch.optim.Adam(trained)
            for _ in range(steps):
                optimizer.zero_grad()
                labels = torch.arange(_IMAGES) % classes
                torch.nn.functional.cross_entropy(forward(), labels).backward()
                size = sum(float(x.grad.square().sum()) for x in trained if x.grad is not None)
                values.append(float(np.log1p(size)) / 10)
                optimizer.step()
            network.eval()
            with torch.no_grad():
                forward()
        except VitlibError:
            raise
        except Exception as error:  # whatever a user's code raises
            remedy = "Use smaller images." if is_out_of_memory(error) else ""
            raise VitlibError(
                f"The network cannot train on N×3×{side}×{side} floats. "
                f"{type(error).__name__}: {error!s:.300} {remedy}".strip()
            ) from error
    if not np.isfinite(values).all():
        raise VitlibError("The network's outputs or gradients are not finite on ordinary images.")
    return [float(f"{x:.8g}") for x in values]


@observed
def transform_trace(augment: Callable[[Any], Any], side: int, version: str) -> Trace:
    """Its outputs, as sums with fixed random weights. All pixels off by one move a sum by 1."""
    outputs, shapes = _transformed(augment, side, _SEEDS)
    if not np.array_equal(outputs[:32], _transformed(augment, side, 32)[0]):
        raise VitlibError(f"augment {_OWN_GENERATOR}")
    if len(shapes) > 1:
        raise VitlibError("augment must give images of one size.")
    values = outputs.reshape(32, -1).sum(1).round(3).tolist()
    return {
        "shape": digest([*shapes, side, version]),
        "side": side,
        "values": values,
        "tolerance": 0.25,
    }


def _transformed(
    augment: Callable[[Any], Any], side: int, seeds: int
) -> tuple[np.ndarray, set[tuple[int, ...]]]:
    import torch

    wanted = "augment must give uint8 images, as 3×H×W tensors, and gets the same"
    hint = "Leave out ToTensor and Normalize: each model scales its images itself."
    images = torch.tensor(fixed_images(_IMAGES, side)).permute(0, 3, 1, 2)
    sums, weights = [], dict[tuple[int, ...], np.ndarray]()
    with keeping_rng_states():
        for seed in range(seeds):
            seed_all(seed, gpus=False)
            try:
                out = augment(images[seed % _IMAGES].clone())
            except Exception as error:  # whatever a user's code raises
                cause = f"{type(error).__name__}: {error!s:.300}"
                raise VitlibError(f"{wanted}. At {side} px it raised {cause}\n{hint}") from error
            if not isinstance(out, torch.Tensor):
                raise VitlibError(f"{wanted}. It gave a {type(out).__name__}.")
            if out.dtype != torch.uint8 or out.ndim != 3 or len(out) not in (1, 3):
                raise VitlibError(f"{wanted}. It gave {out.dtype} of {tuple(out.shape)}. {hint}")
            if (shape := tuple(out.shape)) not in weights:
                weights[shape] = np.random.RandomState(0).randn(*shape) + 1 / out.numel() ** 0.5
            sums.append((out.numpy() * weights[shape]).sum() / out.numel() ** 0.5)
    return np.array(sums), set(weights)
