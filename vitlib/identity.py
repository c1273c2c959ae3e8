"""A hash of a callable and of all that it takes or captures, which is the same in every process."""

import dis
import inspect
import io
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from hashlib import sha256
from itertools import pairwise
from types import CodeType
from typing import Any

import numpy as np

from vitlib.errors import VitlibError
from vitlib.files import digest

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def transform_id(transform: Any) -> str:
    """A library's code enters by its name, and the user's by its bytecode, without comments."""
    return digest(_described(transform, ()))


def is_users(thing: Any) -> bool:
    """Whether a module, class or function is from a script or notebook, and not from a library."""
    if inspect.isfunction(thing):
        name = thing.__globals__.get("__name__", "__main__")
    else:
        name = thing.__name__ if inspect.ismodule(thing) else thing.__module__
    if name == "__main__" or name not in sys.modules:
        return True
    path = getattr(sys.modules[name.partition(".")[0]], "__file__", None)
    own = not path.startswith(_INSTALLED) if path else name not in sys.builtin_module_names
    return own and name.partition(".")[0] != "vitlib"


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _steps(step.argval) if isinstance(step.argval, CodeType) else [step]


def captured(function: Any) -> dict[str, Any]:
    """What a function reads from around it: its closure, and the user's globals and modules."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    found = {name: cell.cell_contents for name, cell in cells if name != "__class__"}
    steps = list(_steps(function.__code__)) if is_users(function) else []
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    found |= {name: function.__globals__[name] for name in names & set(function.__globals__)}
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    for name, module in list(found.items()):
        if inspect.ismodule(module) and is_users(module):
            found |= {f"{name}.{x}": vars(module)[x] for x in attributes & set(vars(module))}
    # A list to which it adds, such as of the networks that it has built, is a log and no setting.
    appended = (x for x, then in pairwise(steps) if then.argval == "append")
    logs = {x.argval for x in appended if x.opname in ("LOAD_GLOBAL", "LOAD_DEREF")}
    return {k: x for k, x in sorted(found.items()) if not (k in logs and isinstance(x, list))}


def members(kind: type) -> dict[str, Any]:
    """The methods and constants that a user wrote in a class and its bases."""
    special = ["__call__", *([] if is_dataclass(kind) else ["__init__"]), "__post_init__"]
    return {
        f"{depth}.{name}": getattr(member, "__func__", getattr(member, "fget", member))
        for depth, base in enumerate(filter(is_users, kind.__mro__))
        for name, member in vars(base).items()
        if name in special or not name.startswith(("__", "_abc"))
        if not inspect.ismemberdescriptor(member)
    }


def _described(thing: Any, within: tuple[int, ...]) -> Any:
    def parts(*several: Any) -> list[Any]:
        return [_described(part, (*within, id(thing))) for part in several]

    if id(thing) in within:
        return ["again", within.index(id(thing))]
    if thing is None or type(thing) in (bool, int, float, str, bytes):
        return repr(thing)
    if isinstance(thing, list | tuple):
        return parts(*thing)
    if isinstance(thing, set | frozenset):
        return sorted(parts(*thing), key=str)
    if isinstance(thing, Mapping):  # an empty private entry is a library's bookkeeping
        kept = (x for x in thing.items() if not (str(x[0])[:1] == "_" and _is_empty(x[1])))
        return parts(*kept)
    if "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Tensor):
        return parts(thing.detach().cpu().double().numpy(), thing.dtype, thing.requires_grad)
    if isinstance(thing, np.ndarray) and thing.dtype != object:
        return [str(thing.dtype), thing.shape, sha256(thing.tobytes()).hexdigest()]
    if inspect.ismodule(thing):
        return thing.__name__
    if isinstance(thing, CodeType):
        return parts(thing.co_code, thing.co_consts, thing.co_names)
    if inspect.isfunction(thing) and (is_users(thing) or "<" in thing.__code__.co_qualname):
        code = thing.__code__ if is_users(thing) else thing.__code__.co_qualname
        return parts(code, thing.__defaults__, thing.__kwdefaults__, captured(thing))
    if inspect.isclass(thing) and is_users(thing):
        return parts(thing.__bases__, members(thing))
    if inspect.isclass(thing) or inspect.isfunction(thing) or inspect.isbuiltin(thing):
        return f"{thing.__module__}.{thing.__qualname__}"
    writes = isinstance(thing, io.IOBase) and (thing.closed or not thing.readable())
    if writes or type(thing).__module__ == "_thread":  # a log or a lock, which decides nothing
        return type(thing).__name__
    if hasattr(thing, "__wrapped__"):
        return parts(thing.__wrapped__)
    try:  # any other object is what pickle would store of it
        stored = thing.__reduce_ex__(2)
    except (TypeError, RuntimeError):
        raise VitlibError(
            f"A {type(thing).__name__} cannot enter a run's id, so two that differ would share "
            "their runs. Let your function take or capture only numbers, text, arrays, layers "
            "and functions."
        ) from None
    if isinstance(stored, str):
        return stored
    return parts(*(list(part) if isinstance(part, Iterator) else part for part in stored))


def _is_empty(thing: Any) -> bool:
    return thing is None or (isinstance(thing, dict | set | list) and not thing)
