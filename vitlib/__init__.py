"""When does attention beat convolution in vision?

The names in ``__all__`` are the public surface; every submodule is internal. They load on first
use, so that reading results never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vitlib.analysis.stats import paired_test
    from vitlib.data.images import read_image
    from vitlib.models.mha2d import Mha2d
    from vitlib.models.saved import load_model
    from vitlib.own.comparison import compare
    from vitlib.own.loading import load_dataset
    from vitlib.runs.frame import load_runs

__all__ = [
    "Mha2d",
    "compare",
    "load_dataset",
    "load_model",
    "load_runs",
    "paired_test",
    "read_image",
]

_HOMES = {
    "Mha2d": "models.mha2d",
    "compare": "own.comparison",
    "load_dataset": "own.loading",
    "load_model": "models.saved",
    "load_runs": "runs.frame",
    "paired_test": "analysis.stats",
    "read_image": "data.images",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vitlib' has no attribute {name!r}")
    return getattr(import_module(f"vitlib.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
