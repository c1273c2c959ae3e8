"""What earlier releases stored, brought up to date as it is read."""

import re
from collections.abc import Iterable
from typing import Any

from vitlib.files import digest

_NO_CUDA = re.compile(r", (\d+ threads?|GPU)$")  # how a CPU's name ends, and that of Apple's GPU
_BEFORE_AMPERE = re.compile(
    r"\b(Tesla|Quadro|GTX|TITAN|MX\d+|RTX 20[678]0|[VP]100S?|T4G?|T\d{3,4})\b", re.IGNORECASE
)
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


def record(stored: dict[str, Any]) -> dict[str, Any]:
    """A run's record or failure. Earlier ones hold no traces, and do not state their precision."""
    stored["about"].setdefault("traces", {})
    if (provenance := stored.get("provenance")) and "precision" not in provenance:
        asked = stored["settings"]["options"].get("precision")
        provenance["precision"] = asked or mixed_precision_on(provenance["hardware"].split(" + "))
    return stored


def refiled(stored: dict[str, Any]) -> dict[str, Any]:
    """The record of a mixed run that had the id of the float32 run, under its true id."""
    settings, ran = stored["settings"], record(stored)["provenance"]["precision"]
    settings = settings | {"options": settings["options"] | {"precision": ran}}
    return stored | {"run_id": digest(settings), "settings": settings}


def model_metadata(about: dict[str, Any], references: int) -> dict[str, Any]:
    """A saved model's, with what formats 1 to 3 lack. They held single images as ``references``."""
    absent = {"gray": False, "input_size": about["image_size"], "temperature": 1.0, "scale": None}
    absent |= {"shares": None, "readout": "default", "seed": 0, "logits": None}
    return absent | {"unfamiliar_beyond": None, "neighbours": min(5, 1 + references // 20)} | about


def mixed_precision_on(machines: Iterable[str]) -> str:
    """What these machines fine-tune in. A run on CUDA that states no precision used it too."""
    names = (name.removesuffix(", features from elsewhere") for name in machines)
    cards = [name for name in names if name and not _NO_CUDA.search(name)]
    if not cards:
        return "float32"
    return "float16" if any(map(_BEFORE_AMPERE.search, cards)) else "bfloat16"


def respelt(state: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Those of a transformers model's ``names`` that ``state`` holds in any spelling."""
    import torch

    def spelt(name: str) -> str:
        for pattern, replacement in _SPELLINGS.items():
            name = re.sub(pattern, replacement, name)
        return name

    held = {spelt(name): value for name, value in state.items()}
    for gate in [name for name in held if "mlp.gate_proj" in name]:  # two halves of one layer
        halves = held[gate], held[gate.replace("gate_proj", "up_proj")]
        held[gate.replace("gate_proj", "weights_in")] = torch.cat(halves)
    return {name: held[spelt(name)] for name in names if spelt(name) in held}
