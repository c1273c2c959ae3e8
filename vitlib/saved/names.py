"""A classifier's weights under names that last.

transformers renames its layers between releases, but keeps reading and writing the names of the
published checkpoints. So those are the names that are stored.
"""

import tempfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from vitlib.models.backbones import Backbone
from vitlib.models.checkpoints import from_checkpoint
from vitlib.upgrade import respelt

State = dict[str, Tensor]
_NET = "backbone.net."


def to_stored(model: nn.Module, state: State) -> State:
    """``state``, which is all or part of the model's, as it is stored."""
    inner, rest = _split(model, state)
    return rest | _prefixed(_published(model.backbone, inner) if inner else {})


def from_stored(model: nn.Module, stored: State) -> State:
    """Stored weights under the names that the installed libraries give to the model's."""
    inner, rest = _split(model, stored)
    if stored.keys() <= model.state_dict().keys() or not inner:
        return stored
    backbone: Any = model.backbone
    with torch.random.fork_rng([]):
        net, report = from_checkpoint(backbone.weights, dict(inner))
        if report["unexpected_keys"]:
            names = _published(backbone, backbone.net.state_dict())
            net, report = from_checkpoint(backbone.weights, respelt(inner, list(names)))
    found = {k: v for k, v in net.state_dict().items() if k not in report["missing_keys"]}
    if _count(found) != _count(inner):
        raise RuntimeError(f"only {_count(found):,} of {_count(inner):,} have a place in it")
    return rest | _prefixed(found)


def _count(state: State) -> int:
    return sum(value.numel() for value in state.values() if value.is_floating_point())


def _split(model: nn.Module, state: State) -> tuple[State, State]:
    """The weights that transformers names, and the others."""
    backbone = getattr(model, "backbone", None)
    if not isinstance(backbone, Backbone) or backbone.is_timm:
        return {}, state
    inner = {k.removeprefix(_NET): v for k, v in state.items() if k.startswith(_NET)}
    return inner, {k: v for k, v in state.items() if not k.startswith(_NET)}


def _prefixed(state: State) -> State:
    return {_NET + name: value for name, value in state.items()}


def _published(backbone: Any, state: State) -> State:
    with tempfile.TemporaryDirectory() as folder:
        backbone.net.save_pretrained(folder, state_dict=dict(state))
        return safetensors.torch.load(Path(folder, "model.safetensors").read_bytes())
