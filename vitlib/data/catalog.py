"""Find a built-in data set by name: the real one, or its stand-in."""

import pkgutil
import shutil
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from vitlib.data import sets
from vitlib.data.dataset import Dataset
from vitlib.data.samples import Random
from vitlib.data.source import Source
from vitlib.errors import VitlibError, check_choice
from vitlib.files import cache_dir, data_dir, locked

STANDINS = 1  # raise when a stand-in's drawing changes, to retire the cached ones
_MODULES = (f"{sets.__name__}.{module.name}" for module in pkgutil.iter_modules(sets.__path__))
SOURCES: dict[str, Source] = {
    source.name: source
    for module in map(import_module, _MODULES)
    for source in getattr(module, "SOURCES", None) or [module.SOURCE]
}


def is_present(name: str) -> bool:
    return SOURCES[name].locate(data_dir()) is not None


def require_no_namesake(name: str) -> None:
    """A user's folder may have the name of a built-in data set."""
    if Path(name).is_dir() and Path().resolve() != data_dir().resolve():
        raise VitlibError(
            f"{name!r} is both a folder here and a built-in data set. For the folder, use "
            f'load_dataset("./{name}"). For the built-in one, give data="real" or "synthetic".'
        )


def built_in(name: str, task: str | None = None, data: str = "auto") -> Dataset:
    source = SOURCES[name]
    task = task or source.tasks[0]
    check_choice(f"{source.title} task", task, source.tasks)
    check_choice("data", data, ("auto", "real", "synthetic"))
    if data != "synthetic" and (place := source.locate(data_dir())):
        return replace(source.read(place, task), built_in=True)
    if data == "real":
        raise VitlibError(
            f"{source.title} is not under {data_dir()}. Run `vitlib fetch {name}`, or set "
            "VITLIB_DATA to the folder that holds it."
        )
    place = source.locate(standin(name))
    assert place is not None
    caveat = f"generated stand-in, not {source.title}"
    return replace(source.read(place, task), synthetic=True, caveat=caveat, built_in=True)


def read_and_tell(name: str, task: str | None, data: str, tell: Callable[[str], None]) -> Dataset:
    """As ``built_in``, and ``tell`` hears if that is a stand-in or a lossy copy."""
    dataset = built_in(name, task, data)
    if dataset.synthetic and data == "auto":
        require_no_namesake(name)
    if dataset.caveat:
        fetch = f" `vitlib fetch {name}` gets the real one." if dataset.synthetic else ""
        tell(f"Data: {dataset.caveat}.{fetch}")
    return dataset


def standin(name: str) -> Path:
    """A data root that holds the stand-in for ``name``, drawn on first use."""
    root = cache_dir() / f"standins-{STANDINS}"
    if not (root / name).exists():
        with locked(root / f".{name}.lock"):
            if not (root / name).exists():
                partial = root / f".{name}.partial"
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                SOURCES[name].draw_standin(partial, Random(0))
                partial.rename(root / name)
    return root
