"""The parameters that notebooks share: declared once, with their checks."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import Field

from vitlib.errors import VitlibError, check_choice
from vitlib.launch.cells import assignments
from vitlib.runs.arms import Precision
from vitlib.runs.modes import MODES
from vitlib.runs.recipes import RecipeName
from vitlib.runs.settings import Settings
from vitlib.runs.tasks.images import SplitName
from vitlib.runs.tasks.task import Subset
from vitlib.values import Count, Side, check

SHARED: dict[str, Any] = {
    **{field.name: field.type for field in fields(Settings)},
    "profile": Literal["auto", "paper", "laptop", "quick"],
    "split": SplitName,
    "recipe": RecipeName,
    "precision": Precision,
    "subset": Subset | Literal["all"],
    "image_size": Side | Literal["native"],
    **dict.fromkeys(("vit", "cnn"), str),
    "projection": Literal["direct", "embedded"],
    **dict.fromkeys(("depth_epochs", "head_backgrounds", "depth_backgrounds"), Count),
    "folds": Annotated[int, Field(ge=2)],
    **dict.fromkeys(("static", "learning_curve", "skip_unreadable", "near_duplicates"), bool),
}
# Every experiment takes these, whether or not its notebook declares them.
IMPLIED = [
    field.name for field in fields(Settings) if field.name not in ("flags", "on_epoch", "store")
]


def notebook_defaults(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters as the notebook states them, before papermill's."""
    found, given = [*assignments(namespace.get("In", ()))], notebook_parameters(namespace, IMPLIED)
    injected = {each.name for each in found if each.injected and each.name in IMPLIED}
    written = {each.name: each.constant[0] for each in found if each.annotation and each.constant}
    return {name: x for name, x in given.items() if name not in injected} | written


def notebook_parameters(
    namespace: Mapping[str, Any], implied: Iterable[str] = ()
) -> dict[str, Any]:
    """The values of a notebook's typed parameters. Pass ``globals()``.

    The ``implied`` ones need no declaration: papermill may just set them.
    papermill injects any name it is given, so a misspelt one is caught here, from the source of
    the cells that have run.
    """
    found = [*assignments(namespace.get("In", ()))]
    given = list(namespace.get("__annotations__", ()))  # a notebook exported as a script
    given += [each.name for each in found if each.annotation]
    known = dict.fromkeys([*given, *implied])
    for name, _, constant, injected, beside_typed in found:
        if injected and not name.startswith("PAPERMILL_"):
            check_choice("parameter", name, known)
        # Without a type, a name such as `data` or `train` is likely a variable of the user's own.
        plainly_ours = beside_typed and constant and name.startswith(("slurm_", "keep_"))
        if name in known and (injected or plainly_ours):
            given.append(name)
    return {name: namespace[name] for name in given if name in namespace}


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
    return {
        name: check(name, SHARED[name], value) if name in SHARED else value
        for name, value in values.items()
        if value is not None
    }


def modes(arms: object) -> list[str]:
    """The modes that an ``arms`` option lists, the cheapest first."""
    every = ("frozen", "regular", "scratch")  # what `all` has always meant
    listed = every if items("arms", arms) == ["all"] else items("arms", arms, tuple(MODES))
    return [mode for mode in MODES if mode in listed]
