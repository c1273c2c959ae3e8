"""A saved model as one safetensors file. docs/formats.md describes it."""

import json
import os
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import nn

from vitlib import upgrade
from vitlib.errors import VitlibError
from vitlib.files import atomic
from vitlib.models.backbones import Backbone
from vitlib.models.classifier import Classifier, Head
from vitlib.models.lenet import Layers, lenet
from vitlib.models.precision import full_float32
from vitlib.models.weights import Weights, resolve
from vitlib.observing import fixed_images
from vitlib.progress import say
from vitlib.saved.familiar import Familiar
from vitlib.saved.graph import Graph, has_onnx, to_graph
from vitlib.saved.model import Plain, SavedModel
from vitlib.saved.names import State, from_stored, to_stored
from vitlib.seeding import keeping_rng_states, seed_all

FORMAT = 4
FILE = "model.safetensors"
Build = Callable[[int], nn.Module]
_DESCRIPTION = ("name", "library", "config", "mean", "std")
_NO_WEIGHTS = ("references", "graph")  # the other tensors of a file


def save_model(
    path: Path, model: SavedModel, run_id: str, trained: nn.Module | None = None, seed: int = 0
) -> None:
    """Of a pretrained backbone that lies partly outside ``trained``, only that part is stored."""
    backbone = model.backbone
    about = {"format": FORMAT, "id": run_id, "name": backbone.name, "classes": model.classes}
    about |= {"image_size": backbone.image_size, "gray": model.gray, "scale": model.scale}
    about |= {"temperature": model.temperature, "input_size": model.side, "shares": model.shares}
    state = model.state_dict(keep_vars=True)
    if isinstance(backbone, Plain):
        about["lenet"] = backbone.net.arguments if isinstance(backbone.net, Layers) else None
        if not about["lenet"]:
            about |= {"seed": seed, "logits": _fixed_logits(model).tolist()}
            state |= _graph(model)
    else:
        weights = backbone.weights
        about |= {key: getattr(weights, key) for key in _DESCRIPTION}
        about["readout"] = backbone.readout
        if trained is not None and weights.file is not None:
            changed = {*(p for p in trained.parameters() if p.requires_grad), *trained.buffers()}
            if not changed >= set(backbone.parameters()):
                about["base"] = {"source": weights.source, "revision": weights.revision}
                state = {k: v for k, v in state.items() if v in changed or k.startswith("head.")}
    if familiar := model.familiar:
        about |= {"unfamiliar_beyond": familiar.limit, "neighbours": familiar.neighbours}
        state["references"] = familiar.references
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in state.items()}
    with atomic(path) as file:
        file.write(safetensors.torch.save(to_stored(model, tensors), {"vitlib": json.dumps(about)}))


@torch.no_grad()
@full_float32()
@keeping_rng_states()
def _fixed_logits(model: SavedModel) -> np.ndarray:
    """By these, a network that is built again is known to be the one that was kept."""
    seed_all(0, gpus=False)
    device = next(model.parameters(), torch.zeros(())).device
    return model.eval()(torch.tensor(fixed_images(3, model.side), device=device)).cpu().numpy()


def _graph(model: SavedModel) -> State:
    """What lets a network be opened without its code."""
    try:
        proto, _ = to_graph(deepcopy(model).cpu().eval(), model.backbone.name, model.side)
    except Exception as error:  # whatever a user's code raises, its training must not be lost
        say(f"{error}\nThe weights are kept, but only load_model(folder, build=...) opens them.")
        return {}
    return {"graph": torch.frombuffer(bytearray(proto.SerializeToString()), dtype=torch.uint8)}


def restore(path: Path, model: SavedModel) -> None:
    """Put the weights in the file into a model that was built as the saved one was."""
    is_part = "base" in read_about(path)
    try:
        stored, own = safetensors.torch.load_file(path), model.state_dict()
        state = from_stored(model, {k: v for k, v in stored.items() if k not in _NO_WEIGHTS})
        # Whether an index of positions counts as a weight depends on the library's release.
        optional = [name for name in own if is_part or name.endswith("position_index")]
        model.load_state_dict({name: own[name] for name in optional} | state)
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise VitlibError(
            f"The weights in {path} do not fit {model.backbone.name}: {error!s:.300}\n"
            "Build the network as it was when it trained, with the same versions of its libraries."
        ) from error


def read_about(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["vitlib"])
        version = int(about["format"])
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError) as error:
        raise VitlibError(
            f"{path} is damaged, or no vitlib model. Move it away, and train it again."
        ) from error
    if version > FORMAT:
        raise VitlibError(
            f"{path} has format {version}, and this vitlib reads up to {FORMAT}. Upgrade vitlib."
        )
    return about


@keeping_rng_states()  # building a network draws from the caller's generators
def load_model(folder: str | os.PathLike[str], build: Build | None = None) -> SavedModel:
    """The model in the ``--out`` folder of ``vitlib compare``, or in the folder of a run.

    A ``Network`` comes back as its ONNX graph, which has no gradients. Given its ``build``, it
    comes back as that module.
    """
    path = Path(folder).expanduser()
    path = path if path.is_file() else path / FILE
    if not path.is_file():
        raise VitlibError(
            f"There is no {path}. Name the --out folder of `vitlib compare`, or the folder of a "
            "run that was trained with Settings(keep_models=True)."
        )
    about = read_about(path)
    with safetensors.safe_open(path, "pt") as file:  # copied, or they would keep the file mapped
        held = {k: file.get_tensor(k).clone() for k in set(file.keys()) & set(_NO_WEIGHTS)}
    about = upgrade.model_metadata(about, len(held.get("references", ())))
    name, side, classes = about["name"], about["image_size"], about["classes"]
    limit = about["unfamiliar_beyond"]
    familiar = None if limit is None else Familiar(held["references"], limit, about["neighbours"])

    def saved(trained: Classifier | Plain | Graph) -> SavedModel:
        stated = {key: about[key] for key in ("gray", "scale", "temperature", "shares")}
        model = SavedModel(trained, classes, side=about["input_size"], familiar=familiar, **stated)
        if not isinstance(trained, Graph):
            restore(path, model)
        return model

    def graph() -> SavedModel:
        return saved(Graph(held["graph"].numpy().tobytes(), name, about["input_size"]))

    if "library" in about:
        backbone = _backbone(about)
        return saved(Classifier(backbone, Head(backbone.width, len(classes))))
    if about["lenet"]:
        return saved(Plain(lenet(**about["lenet"]), name, side))
    if build is None:
        if "graph" in held:
            return graph()
        raise VitlibError(f"{name} was kept without a graph. Use load_model(folder, build=...).")
    model, wanted = saved(Plain(_rebuilt(build, about), name, side)), about["logits"]
    if wanted is None and "graph" in held and has_onnx():
        wanted = _fixed_logits(graph())
    if wanted is not None:
        tolerance = 1e-3 * (1 + np.abs(wanted).max())
        if np.abs(_fixed_logits(model) - wanted).max() > tolerance:
            raise VitlibError(
                f"With this build, {name} does not give the answers that it gave when it was kept. "
                "Build it as it was then, or leave out build to get its graph."
            )
    return model


def _rebuilt(build: Build, about: dict[str, Any]) -> nn.Module:
    seed_all(about["seed"], gpus=False)  # as in its run, for what no file holds
    network, again = (build(len(about["classes"])) for _ in range(2))
    is_shared = {*network.parameters()} & {*again.parameters()}
    return deepcopy(network) if is_shared else network  # the caller's own must keep its weights


def _backbone(about: dict[str, Any]) -> Backbone:
    name, side = about["name"], about["image_size"]
    if "base" not in about:
        described = {key: about[key] for key in _DESCRIPTION}
        return Backbone(Weights(**described, file=None, revision=""), side, about["readout"])
    source = about["base"]["source"]  # empty unless it was a local folder
    if source and not Path(source).is_dir() and not Path(name).is_dir():
        raise VitlibError(
            f"This model was trained on top of the backbone in {source}, which is gone. Put it "
            f"back, or into the current folder as {name}."
        )
    source = source if source and Path(source).is_dir() else name
    weights = resolve(source).at(side)
    if weights.revision != about["base"]["revision"]:
        raise VitlibError(
            f"This model was trained on top of {source}, whose weights or settings have "
            "changed since. Restore that version of the backbone, or train the run again."
        )
    return deepcopy(Backbone(weights, side, about["readout"]))  # the original keeps its file mapped
