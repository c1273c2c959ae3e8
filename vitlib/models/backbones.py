"""Backbones behind one interface: N×3×H×W floats from 0 to 1 in, N×D features out.

The *readout* says how a backbone's last positions become one vector:

    default   what the backbone itself offers to a classifier
    token     its class token                                     D values
    mean      the mean over the positions                         D values
    grid      the means of 2×2 cells, which keep where a thing is 4·D values
"""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vitlib.data.tensors import resize
from vitlib.errors import VitlibError, listing
from vitlib.models import checkpoints
from vitlib.models.borrowed import borrowing
from vitlib.models.placement import AsBuilt, layout
from vitlib.models.weights import BGR, POOLING, SIDE, Weights, resolve
from vitlib.seeding import keeping_rng_states, seed_all

# transformers models that have no pooled output, and whose first token is a class token.
_CLASS_TOKEN = ("vit", "deit", "vit_mae", "vit_msn", "pvt")
Source = str | Weights | Callable[[], nn.Module]
Positions = tuple[Tensor | None, Tensor]  # the class token N×D if there is one, and a map N×D×H×W


class Encoder(nn.Module):
    """What every backbone shares: its readout, and a trial that finds its ``width``."""

    width: int
    # The key of its features in the cache. It holds while the cached layers keep their weights.
    revision = ""

    def __init__(self, name: str, image_size: int, readout: str) -> None:
        super().__init__()
        self.name, self.image_size, self.readout = name, image_size, readout

    def pooled(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def positions(self, images: Tensor) -> Positions:
        raise NotImplementedError

    def readouts(self, images: Tensor) -> dict[str, Tensor]:
        """All that the backbone has, apart from the default, from one pass."""
        token, maps = self.positions(images)
        cells = functional.adaptive_avg_pool2d(maps, 2)  # N×D×2×2; an odd side shares its middle
        spatial = {"mean": maps.mean((2, 3)), "grid": cells.flatten(1)}
        return spatial if token is None else spatial | {"token": token}

    def forward(self, images: Tensor) -> Tensor:
        if self.readout == "default":
            return self.pooled(images)
        return self.readouts(images)[self.readout]

    @torch.no_grad()
    def _measure_width(self) -> int:
        """The number of features, once they have proved to be one fixed vector per image."""
        rng_state = torch.get_rng_state()
        black = torch.zeros(1, 3, self.image_size, self.image_size)
        black = black.to(next(self.parameters(), black))
        if self.readout != "default":
            token, maps = self.positions(black)
            if self.readout == "token" and token is None:
                raise ValueError("it has no class token; its readouts are 'mean' and 'grid'")
            if self.readout == "grid" and min(maps.shape[2:]) < 2:
                raise ValueError("its last layer has one position, too few for the readout 'grid'")
        features = self(black)
        if features.ndim != 2 or len(features) != 1:
            raise ValueError("it does not pool its features into one vector per image")
        if not torch.equal(rng_state, torch.get_rng_state()):
            raise ValueError("its features are random, even in evaluation")
        return features.shape[1]


def _as_positions(output: Tensor, registers: int = 0) -> Positions:
    """Of a map, or of N×T×D tokens: a class token and ``registers``, if any, and then a square."""
    if output.ndim == 4:
        return None, output
    if output.ndim != 3:
        raise ValueError("it gives only pooled features, so leave out readout")
    side = math.isqrt(output.shape[1] - registers)
    maps = output[:, -(side**2) :].mT.unflatten(2, (side, side))  # N×D×side×side
    return output[:, 0] if output.shape[1] > side**2 else None, maps


class Backbone(Encoder):
    """A timm or transformers model. It resizes and normalises its images itself."""

    mean: Tensor
    std: Tensor

    def __init__(self, weights: Weights, image_size: int, readout: str = "default") -> None:
        super().__init__(weights.name, image_size, readout)
        self.weights, self._side = weights, weights.config.get(SIDE, image_size)
        self.is_timm = weights.library == "timm"
        self.register_buffer("mean", 255 * torch.tensor(weights.mean).view(-1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(weights.std).view(-1, 1, 1))
        self.net: Any
        try:
            self.net, self.unused = checkpoints.build(weights, self._side)
            resizes = "interpolate_pos_encoding" in inspect.signature(self.net.forward).parameters
            self._arguments = {"interpolate_pos_encoding": True} if resizes else {}
            self.width = self.eval()._measure_width()
        except Exception as error:  # both libraries raise many kinds
            raise VitlibError(
                f"Cannot use the model {weights.name} at {image_size} px: {error}\n"
                "Check its files, or choose another model or image_size."
            ) from error

    def normalised(self, images: Tensor) -> Tensor:
        x = (resize(255 * images, self._side) - self.mean) / self.std
        x = x.flip(1) if self.weights.config.get(BGR) else x
        return x.contiguous(memory_format=layout(x.device))

    def pooled(self, images: Tensor) -> Tensor:
        """What the model offers as its summary, or else what its own classifier takes."""
        if self.is_timm:
            return self.net(self.normalised(images))
        output, pooling = self._output(images), self.weights.config.get(POOLING)
        if pooling == "cls_token_value":
            return output.cls_token_value[:, 0]
        if pooling == "mean":
            last = output.last_hidden_state
            return last.mean((2, 3) if last.ndim == 4 else 1)
        if (pooled := getattr(output, "pooler_output", None)) is not None:
            return pooled.flatten(1)
        # A saved model, which has no revision, keeps the features that its head was trained on.
        if (kind := self.net.config.model_type) not in _CLASS_TOKEN and self.weights.revision:
            raise ValueError(f"a {kind} model has no pooled features to classify")
        return output.last_hidden_state[:, 0]

    def positions(self, images: Tensor) -> Positions:
        if not self.is_timm:
            registers = getattr(self.net.config, "num_register_tokens", 0)
            return _as_positions(self._output(images).last_hidden_state, registers)
        last = self.net.forward_features(self.normalised(images))
        if getattr(self.net, "output_fmt", "") == "NHWC":  # Swin and its kin
            last = last.permute(0, 3, 1, 2)
        token, maps = _as_positions(last, getattr(self.net, "num_prefix_tokens", 0))
        return token if getattr(self.net, "has_class_token", True) else None, maps

    def _output(self, images: Tensor) -> Any:
        config = self.net.config
        arguments: dict[str, Any] = dict(self._arguments)
        if config.model_type == "vit_mae":  # it sorts its patches by this, or else at random
            patches = torch.arange((self._side // config.patch_size) ** 2, device=images.device)
            arguments["noise"] = patches.expand(images.shape[0], -1)
        return self.net(pixel_values=self.normalised(images), **arguments)


class CustomBackbone(Encoder):
    """Any module from N×3×S×S floats to N×D features, N×T×D tokens or an N×D×H×W map."""

    def __init__(self, net: nn.Module, name: str, image_size: int, readout: str) -> None:
        super().__init__(name, image_size, readout)
        self.net = AsBuilt(net)
        try:
            self.width = self.eval()._measure_width()
        except Exception as error:  # whatever a user's code raises
            cause = f"{error!s:.300}".rstrip(".")
            raise VitlibError(
                f"Cannot use the backbone {name} on N×3×{image_size}×{image_size} floats: {cause}."
            ) from error

    def _output(self, images: Tensor) -> Tensor:
        if images.shape[2:] != (self.image_size, self.image_size):
            images = resize(255 * images, self.image_size) / 255
        return self.net(images)

    def pooled(self, images: Tensor) -> Tensor:
        if (output := self._output(images)).ndim <= 2:
            return output
        token, maps = _as_positions(output)
        return maps.mean((2, 3)) if token is None else token

    def positions(self, images: Tensor) -> Positions:
        return _as_positions(self._output(images))


@keeping_rng_states()
def load_backbone(
    model: Source, image_size: int, readout: str = "default", pretrained: bool = True
) -> Encoder:
    """From a name that ``resolve`` knows, or from a function that returns a module.

    The function is called under a fixed seed, so that it gives one backbone and not one per call.
    """
    if callable(model):
        seed_all(0, gpus=False)
        if not isinstance(net := model(), nn.Module):
            raise VitlibError(f"A backbone is a torch.nn.Module, not a {type(net).__name__}.")
        return CustomBackbone(net, type(net).__name__, image_size, readout)
    weights = resolve(model, pretrained).at(image_size) if isinstance(model, str) else model
    weights.require_known()
    backbone = Backbone(weights, image_size, readout)
    if backbone.unused:
        raise VitlibError(
            f"{weights.name} holds weights that its network does not use, so it is not the model "
            f"that was trained:{listing(backbone.unused, 5)}\nState in its config.json how it was "
            "built (for timm, in model_args), or use a Network."
        )
    return backbone


@contextmanager
def private_backbone(model: Source, image_size: int, readout: str = "default") -> Iterator[Encoder]:
    """A backbone for vitlib's own use.

    Nobody else can alter a named one, so its revision is the key of its cached features. A user's
    module is borrowed, and put back as it was on leaving; a named one stays valid after that.
    """
    with borrowing(model, image_size) if callable(model) else nullcontext(model) as source:
        backbone = load_backbone(source, image_size, readout)
        if isinstance(backbone, Backbone):
            backbone.revision = backbone.weights.revision
        yield backbone
