"""A classifier's weights under names that last.

transformers renames its layers between releases, but keeps reading and writing the names of the
published checkpoints. So those are the names that are stored.
"""

import re
import tempfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from vitlib.models.backbones import Backbone, from_checkpoint

State = dict[str, Tensor]
_NET = "backbone.net."
# Formats 1 and 2 hold the layers' names of their day. These rules spell a weight alike in every
# release from 5.0 to 5.27, and in its published checkpoint.
_SPELLINGS = {
    r"^(vision_)?model\.": "",
    r"^encoder\.layer\.": "layers.",
    r"^encoder\.relative_position_bias": "shared_position_bias",
    r"^encoder\.(patch_embeddings|block|layer_norm)\.(\d+)": r"stages.\2.\1",
    r"\.block\.": ".blocks.",
    r"attention\.(attention|self)\.": "attention.",
    r"attention\.(q|k|v)(uery|ey|alue)\.": r"attention.\1_proj.",
    r"attention\.output\.dense": "attention.o_proj",
    r"(attention\.)?(relative_position_bias\.)?(relative_position_bias_table)": r"\3",
    r"attention\.sr\.": "attention.sequence_reduction.",
    r"attention\.sequence_reduction\.(?=sequence_reduction|layer_norm)": "attention.",
    r"intermediate\.dense|mlp\.dense1": "mlp.fc1",
    r"output\.dense|mlp\.dense2": "mlp.fc2",
    r"mlp\.weights_out": "mlp.down_proj",
    r"layer_norm_1": "layernorm_before",
    r"layer_norm_2": "layernorm_after",
}


def lasting(model: nn.Module, state: State) -> State:
    """``state``, which is all or part of the model's, as it is stored."""
    inner, rest = _split(model, state)
    return rest | _prefixed(_published(model.backbone, inner) if inner else {})


def present(model: nn.Module, stored: State) -> State:
    """Stored weights under the names that the installed libraries give to the model's."""
    inner, rest = _split(model, stored)
    if stored.keys() <= model.state_dict().keys() or not inner:
        return stored
    backbone: Any = model.backbone
    with torch.random.fork_rng([]):
        net, report = from_checkpoint(backbone.weights, dict(inner))
        if report["unexpected_keys"]:
            names = _published(backbone, backbone.net.state_dict())
            net, report = from_checkpoint(backbone.weights, _respelt(inner, list(names)))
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


def _respelt(state: State, names: list[str]) -> State:
    """Those of ``names`` that ``state`` holds in any spelling."""

    def spelt(name: str) -> str:
        for pattern, replacement in _SPELLINGS.items():
            name = re.sub(pattern, replacement, name)
        return name

    held = {spelt(name): value for name, value in state.items()}
    for gate in [name for name in held if "mlp.gate_proj" in name]:  # two halves of one layer
        halves = held[gate], held[gate.replace("gate_proj", "up_proj")]
        held[gate.replace("gate_proj", "weights_in")] = torch.cat(halves)
    return {name: held[spelt(name)] for name in names if spelt(name) in held}
