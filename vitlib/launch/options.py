"""Notebook parameters: collected, checked, and completed from a profile."""

import ast
import math
from collections.abc import Mapping
from typing import Any

from vitlib.errors import VitlibError, check_choice

_FLAGS = ("train", "dry_run", "static", "learning_curve", "skip_unreadable")
_LEAST = {
    "seeds": 1,
    "epochs": 1,
    "depth_epochs": 1,
    "subset": 20,
    "image_size": 16,
    "folds": 2,
    "slurm_gpus": 0,
    "slurm_cpus": 1,
    "slurm_minutes": 1,
    "slurm_memory_gb": 1,
}
_CHOICES = {
    "profile": ("auto", "paper", "laptop", "quick"),
    "data": ("auto", "real", "synthetic"),
    "split": ("random", "grouped"),
    "recipe": ("thesis", "tuned"),
    "executor": ("local", "slurm"),
}
_WORDS = {"image_size": "native", "subset": "all"}
COMMON: dict[str, Any] = {
    "profile": "auto",
    "data": "auto",
    "device": "auto",
    "executor": "local",
    "train": True,
    "dry_run": False,
    "slurm_partition": None,
    "slurm_account": None,
    "slurm_gpus": 1,
    "slurm_cpus": 4,
    "slurm_minutes": 240,
    "slurm_memory_gb": None,
}


def notebook_parameters(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a notebook's typed parameters. Pass ``globals()``.

    papermill injects any name it is given, so a misspelt one is caught here, from the source of
    the cells that have run.
    """
    declared = list(namespace.get("__annotations__", ()))  # a notebook exported as a script
    injected: list[str] = []
    for source in namespace.get("In", ()):
        try:
            body = ast.parse(source).body
        except SyntaxError:
            continue
        for node in body:
            if isinstance(node, ast.AnnAssign):
                declared.append(ast.unparse(node.target))
            elif isinstance(node, ast.Assign) and source.startswith("# Parameters\n"):
                injected.append(ast.unparse(node.targets[0]))
    for name in injected:
        if not name.startswith("PAPERMILL_"):
            check_choice("parameter", name, dict.fromkeys(declared))
    return {name: namespace[name] for name in declared if name in namespace}


def flag(name: str, value: object) -> bool:
    """papermill passes ``false`` as a string, which Python would take for true."""
    text = str(value).lower()
    check_choice(f"value of {name}", text, ("true", "false", "yes", "no", "1", "0"))
    return text in ("true", "yes", "1")


def whole(name: str, value: object, least: int, word: str = "") -> int:
    if not str(value).isdecimal() or int(str(value)) < least:
        other = f", or {word!r}" if word else ""
        raise VitlibError(f"{name} must be a whole number from {least} up{other}, not {value!r}.")
    return int(str(value))


def items(name: str, value: object, choices: Any = None) -> list[str]:
    """A comma-separated list, or a real one. With choices, ``all`` means each of them."""
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    found = list(dict.fromkeys(str(part).strip() for part in parts if str(part).strip()))
    if choices is not None and found == ["all"]:
        return list(choices)
    if not found:
        raise VitlibError(f"{name} is empty. Give one or more values, separated by commas.")
    for part in found if choices is not None else ():
        check_choice(name, part, choices)
    return found


def checked(values: Mapping[str, Any]) -> dict[str, Any]:
    """Without those left at None, which the profile fills."""
    options = {name: value for name, value in values.items() if value is not None}
    for name, value in options.items():
        if name in _FLAGS:
            options[name] = flag(name, value)
        elif name in _LEAST and value != _WORDS.get(name):
            options[name] = whole(name, value, _LEAST[name], _WORDS.get(name, ""))
        elif name in _CHOICES:
            check_choice(name, value, _CHOICES[name])
        elif name == "lr_scale" and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise VitlibError(f"lr_scale must be a positive number, not {value!r}.")
    return options
