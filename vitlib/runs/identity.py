"""What a user's network is, apart from its name."""

import ast
import inspect
import re
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vitlib.errors import VitlibError
from vitlib.files import digest
from vitlib.identity import captured, is_users, members, transform_id


class Identity(NamedTuple):
    id: str
    methods: str  # a hash of all the code of the user's layers, some of which no id has ever held
    former: str  # its id in the releases that hashed nothing which a builder takes or captures


def goes_by_name(runs: pd.DataFrame, name: str, former: str) -> bool:
    """Whether such a release trained a network of this name. Only that tells it from its kin."""
    alike = runs[(runs["model"] == name) & (runs["weights"] == former)]
    return len(alike) > 0 and bool(alike["methods"].isna().any())


def same_methods(now: str, stored: str | None) -> bool:
    """An older record has no such hash, and nor has code that was typed at a prompt."""
    return now == stored or pd.isna(stored) or not (now and stored)


def identify(build: Callable[[int], Any], classes: int, side: int | None) -> Identity:
    """A hash of the network's layers and of its own code, so that an edit makes new runs.

    What ``build`` takes or captures enters too, unless the printed layers already say it all.
    It also tries the network once, so that a wrong shape stops us before any training.
    """
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = build(classes)
    if not isinstance(network, torch.nn.Module):
        raise VitlibError(f"build must return a torch.nn.Module, not {type(network).__name__}.")
    if side is not None:
        with torch.no_grad(), torch.random.fork_rng([]):
            shape = tuple(network.eval()(torch.zeros(2, 3, side, side)).shape)
        if shape != (2, classes):
            raise VitlibError(f"For 2 images the network must give (2, {classes}), not {shape}.")
    kinds = {type(layer) for layer in network.modules()}
    forwards = [kind.forward for kind in kinds if kind.__module__[:6] != "torch."]
    code = sorted(filter(None, map(_source, (build, *forwards))))
    shapes = [list(x.shape) for x in network.parameters()]
    seen = [repr(network), shapes, code]
    unseen = [each for each in forwards if is_users(each) and _is_open(each)]
    if _is_open(build) and not _prints_in_full(network):
        unseen.append(build)
    found = digest([*seen, *sorted(map(transform_id, unseen))])
    methods = [_statements(x) for kind in kinds for x in members(kind).values() if callable(x)]
    methods += [text for kind in kinds for text in _constants(kind)]
    return Identity(found, digest(sorted(methods)) if any(methods) else "", digest(seen))


def _constants(kind: type) -> list[str]:
    """What a user's class sets beside its methods, except what those change, such as a counter."""
    own = members(kind)
    code = " ".join(_source(x) for x in own.values() if inspect.isfunction(x))
    changed = re.findall(r"\.(\w+)(?:\[.*\])?(?: *[-+*|]?=[^=]|\.(?:app|add|ext|upd|setd))", code)
    plain = int | float | str | tuple | list | dict | type
    return [
        f"{name} = {transform_id(each)}"
        for name, each in own.items()
        if isinstance(each, plain) or hasattr(each, "shape") or inspect.isbuiltin(each)
        if name.partition(".")[2] not in changed
    ]


def _statements(function: Any) -> str:
    """Its source without comments or layout. Unlike bytecode, it outlasts a version of Python."""
    source = _source(function) if inspect.isfunction(function) else ""
    try:
        return source and ast.unparse(ast.parse(f"if 1:\n{source}" if source[0] == " " else source))
    except SyntaxError:  # a lambda, whose source is whatever shares its lines
        return source


def _source(function: Any) -> str:
    if getattr(function, "__module__", "") == "vitlib.models.mha2d":
        # Ids hash this text in place of Mha2d's `forward`, so that we can edit the layer.
        return Path(__file__).with_name("mha2d_id.txt").read_text("utf-8")
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # typed at a prompt, which keeps no source; or no function
        return ""


def _is_open(build: Any) -> bool:
    """Whether anything but its own source text, and the classes it names, decides its result."""
    source = _source(build)
    if not source or source.count("lambda") > 1 or inspect.ismethod(build):
        return True
    if inspect.isclass(build):
        return _reads_values(build, set())
    written = (
        re.search(rf"\b{name}\b[^=,]*= ?{re.escape(repr(x.default))}", source.replace('"', "'"))
        for name, x in inspect.signature(build).parameters.items()
        if x.default is not x.empty
    )
    return not all(written) or _reads_values(inspect.unwrap(build), set())


def _reads_values(thing: Any, seen: set[type]) -> bool:
    """Whether a function, or a class that it names, reads more than libraries and classes."""
    if inspect.isclass(thing):
        methods = [] if thing in seen else filter(inspect.isfunction, members(thing).values())
        seen.add(thing)
        return any(_reads_values(inspect.unwrap(method), seen) for method in methods)

    def is_value(name: str, each: Any) -> bool:
        if inspect.ismodule(each):
            return False
        if getattr(each, "__name__", None) != name.rpartition(".")[2]:  # such as act = nn.ReLU
            return True
        if inspect.isclass(each):
            return _reads_values(each, seen)
        return inspect.isfunction(each) and is_users(each)

    return any(is_value(*each) for each in captured(thing).items())


def _leaves_out(layer: Any, settings: set[str]) -> bool:
    """Whether a setting is off its default and unprinted, such as Upsample's align_corners."""
    return any(
        name in settings
        and x.default is not x.empty
        and name not in layer.extra_repr()
        and set(np.ravel(getattr(layer, name))) != set(np.ravel(x.default))
        for name, x in inspect.signature(type(layer)).parameters.items()
    )


def _prints_in_full(network: Any) -> bool:
    """Whether it is torch's layers as they come: nothing frozen, set by hand or left unprinted."""
    import torch

    blank = vars(torch.nn.Module())
    for layer in network.modules():
        printed = type(layer).__module__[:6] == "torch." and layer.extra_repr()
        more = set(vars(layer)) - set(blank) - {"inplace"}
        hooks = layer._forward_hooks or layer._forward_pre_hooks
        held = [*layer.parameters(False), *layer.buffers(False)]
        if hooks or ((more or held) and not printed) or (more and _leaves_out(layer, more)):
            return False
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        fresh = deepcopy(network)
        for layer in fresh.modules():
            getattr(layer, "reset_parameters", lambda: None)()
    same = map(torch.equal, network.state_dict().values(), fresh.state_dict().values())
    return all(same) and all(each.requires_grad for each in network.parameters())
