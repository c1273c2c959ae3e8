"""What records of earlier releases leave unsaid."""

import re
from collections.abc import Iterable

_NO_CUDA = re.compile(r", (\d+ threads?|GPU)$")  # how a CPU's name ends, and that of Apple's GPU
_BEFORE_AMPERE = re.compile(
    r"\b(Tesla|Quadro|GTX|TITAN|MX\d+|RTX 20[678]0|[VP]100S?|T4G?|T\d{3,4})\b", re.IGNORECASE
)


def unstated_precision(machines: Iterable[str]) -> str:
    """Of a run that asked for no precision and recorded none. On CUDA, all such runs were mixed."""
    names = (name.removesuffix(", features from elsewhere") for name in machines)
    cards = [name for name in names if name and not _NO_CUDA.search(name)]
    if not cards:
        return "float32"
    return "float16" if any(map(_BEFORE_AMPERE.search, cards)) else "bfloat16"
