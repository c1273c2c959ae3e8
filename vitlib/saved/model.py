"""A trained classifier as one safetensors file, with its class names and preprocessing."""

import json
import os
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.torch
import torch
from PIL.Image import fromarray
from torch import Tensor, nn

from vitlib.data.cache import chunks, in_threads
from vitlib.data.depth import Scale
from vitlib.data.images import open_rgb, resized
from vitlib.errors import VitlibError
from vitlib.files import atomic
from vitlib.models.backbones import Backbone, Classifier, Head, Plain
from vitlib.models.frozen import quickest
from vitlib.models.precision import faithfully
from vitlib.models.weights import Weights, resolve
from vitlib.observing import fixed_images
from vitlib.progress import Progress, say
from vitlib.saved.familiar import Familiar
from vitlib.saved.graph import Graph, has_onnx, to_graph
from vitlib.saved.names import State, lasting, present
from vitlib.seeding import keeping_rng_states, seed_all

FORMAT = 4
FILE = "model.safetensors"
Image = str | os.PathLike[str]
Build = Callable[[int], nn.Module]
_DESCRIPTION = ("name", "library", "config", "mean", "std")
_NO_WEIGHTS = ("references", "graph")  # the other tensors of a file


class SavedModel(Classifier):
    """A torch module from N×H×W×3 uint8 images to logits. ``predict`` takes files."""

    def __init__(
        self,
        trained: Classifier,
        classes: list[str],
        temperature: float = 1.0,
        scale: Scale | None = None,
        familiar: Familiar | None = None,
        side: int | None = None,
        shares: list[float] | None = None,
    ) -> None:
        super().__init__(trained.backbone, trained.head)
        self.classes, self.temperature = classes, temperature
        self.scale, self.familiar = scale, familiar
        self.shares = shares  # of the classes, where the logits take them for equally common
        # Where training enlarged small images, new ones take the same way.
        self.side = min(side or self.backbone.image_size, self.backbone.image_size)
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[3] not in (1, 3):
            raise VitlibError(f"The model takes N×H×W×3 uint8 images, not {tuple(images.shape)}.")
        if images.dtype != torch.uint8:
            # Scaled to 1 or standardised, an image has no value above about 3.
            peak = float(images.detach().float().abs().max())
            if 0 < peak < 4 or peak > 300:
                warnings.warn(
                    f"The model takes uint8 pixels, from 0 to 255, but these reach {peak:.3g}, so "
                    "its answers will be wrong. Read images with vitlib.read_image.",
                    stacklevel=4,
                )
        elif images.shape[1:3] != (self.side, self.side):
            # Exactly as a file's pixels are resized, in training too.
            squares = [resized(fromarray(image), self.side) for image in images.cpu().numpy()]
            images = torch.from_numpy(np.stack(squares)).to(images.device)
        return super().forward(images) / self.temperature

    @property
    def _like(self) -> Tensor:
        """A tensor of the model's type, on its device."""
        return next(self.parameters(), torch.zeros(()))

    @torch.no_grad()
    @faithfully()
    def answers(self, features: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Each image's class, and its probability of every class."""
        logits = (self.head(features.to(self._like)) / self.temperature).cpu()
        prior = logits.new_tensor(self.shares or 1).log()
        return logits.argmax(1).numpy(), (logits + prior).softmax(1).numpy()

    @torch.no_grad()
    @faithfully()
    def _features(self, images: Sequence[Image]) -> Tensor:
        def pixels(path: Image) -> np.ndarray:
            return resized(open_rgb(Path(path), self.scale), self.side)

        width = getattr(self.backbone, "width", len(self.classes))
        parts, progress = [torch.empty(0, width)], Progress("predicting", len(images))
        with quickest(self.backbone, len(images), self._like.device) as backbone:
            for paths in chunks(images, 16):
                batch = torch.from_numpy(np.stack(in_threads(pixels, paths)))
                parts.append(backbone(batch.to(self._like.device)).cpu())
                progress.advance(len(paths))
        return torch.cat(parts)

    def probabilities(self, images: Image | Sequence[Image]) -> np.ndarray:
        """Images × classes."""
        return self.answers(self._features(_listed(images)))[1]

    def predict(self, images: Image | Sequence[Image], min_probability: float = 0) -> pd.DataFrame:
        """One row per image: ``file``, its ``class``, and the ``probability`` of that.

        Below ``min_probability`` the class is left empty. The last column, ``unfamiliar``, marks
        images unlike any in training; models of format 1 and of experiments lack it.
        """
        if not 0 <= min_probability <= 1:
            raise VitlibError(f"min_probability must lie from 0 to 1, not {min_probability}.")
        paths = _listed(images)
        features = self._features(paths)
        chosen, chances = self.answers(features)
        table = pd.DataFrame(
            {
                "file": pd.Series([str(path) for path in paths], dtype=object),
                "class": [self.classes[index] for index in chosen],
                "probability": chances[np.arange(len(paths)), chosen].astype(float).round(4),
            }
        )
        table["class"] = table["class"].where(table["probability"] >= min_probability)
        if self.familiar:
            table["unfamiliar"] = self.familiar.is_unfamiliar(features)
        return table


def _listed(images: Image | Sequence[Image]) -> list[Image]:
    return [images] if isinstance(images, str | os.PathLike) else list(images)


def save_model(
    path: Path, model: SavedModel, run_id: str, trained: nn.Module | None = None, seed: int = 0
) -> None:
    """Of a pretrained backbone that lies partly outside ``trained``, only that part is stored."""
    backbone: Any = model.backbone
    about = {"format": FORMAT, "id": run_id, "name": backbone.name, "classes": model.classes}
    about |= {"image_size": backbone.image_size, "gray": backbone.gray, "scale": model.scale}
    about |= {"temperature": model.temperature, "input_size": model.side, "shares": model.shares}
    state = model.state_dict(keep_vars=True)
    if isinstance(backbone, Plain):
        about["lenet"] = backbone.lenet
        if not backbone.lenet:
            about |= {"seed": seed, "logits": _fixed_logits(backbone, model.side).tolist()}
            state |= _graph(backbone, model.side)
    else:
        weights = backbone.weights
        about |= {key: getattr(weights, key) for key in _DESCRIPTION}
        if trained is not None and weights.file is not None:
            changed = {*(p for p in trained.parameters() if p.requires_grad), *trained.buffers()}
            if not changed >= set(backbone.parameters()):
                about["base"] = {"source": weights.source, "revision": weights.revision}
                state = {k: v for k, v in state.items() if v in changed or k.startswith("head.")}
    if model.familiar:
        about |= {
            "unfamiliar_beyond": model.familiar.limit,
            "neighbours": model.familiar.neighbours,
        }
        state["references"] = model.familiar.references
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in state.items()}
    with atomic(path) as file:
        file.write(safetensors.torch.save(lasting(model, tensors), {"vitlib": json.dumps(about)}))


@torch.no_grad()
@faithfully()
@keeping_rng_states()
def _fixed_logits(network: nn.Module, side: int) -> np.ndarray:
    """By these, a network that is built again is known to be the one that was kept."""
    seed_all(0, gpus=False)
    device = next(network.parameters(), torch.zeros(())).device
    return network.eval()(torch.tensor(fixed_images(3, side), device=device)).cpu().numpy()


def _rebuilt(path: Path, build: Build, about: dict[str, Any], graph: Graph | None) -> Plain:
    """Before format 4 no logits were stored, and the ``graph`` gives them."""
    name, side = about["name"], about["input_size"]
    seed_all(about.get("seed", 0), gpus=False)  # as in its run, for what no file holds
    network, again = (build(len(about["classes"])) for _ in range(2))
    if {*network.parameters()} & {*again.parameters()}:  # the caller's own must keep its weights
        network = deepcopy(network)
    restore(path, plain := Plain(network, name, about["image_size"], about["gray"]))
    wanted = _fixed_logits(graph, side) if graph else about.get("logits")
    if wanted is not None and np.abs(_fixed_logits(plain, side) - wanted).max() > 1e-3 * (
        1 + np.abs(wanted).max()
    ):
        raise VitlibError(
            f"With this build, {name} does not give the answers that it gave when it was kept. "
            "Build it as it was then, or leave out build to get its graph."
        )
    return plain


def _graph(plain: Plain, side: int) -> State:
    """What lets a network be opened without its code."""
    try:
        proto, _ = to_graph(deepcopy(plain).cpu().eval(), plain.name, side)
    except Exception as error:  # whatever a user's code raises, its training must not be lost
        say(f"{error}\nThe weights are kept, but only load_model(folder, build=...) opens them.")
        return {}
    return {"graph": torch.frombuffer(bytearray(proto.SerializeToString()), dtype=torch.uint8)}


def _as_classifier(model: Classifier | Plain) -> Classifier:
    """A plain network ends in its own head."""
    parts: Any = (model, nn.Identity())
    return model if isinstance(model, Classifier) else Classifier(*parts)


def keep_model(
    folder: Path,
    model: Classifier | Plain,
    trained: nn.Module,
    run_id: str,
    classes: list[str],
    scale: Scale | None = None,
    native: int | None = None,
    seed: int = 0,
) -> None:
    """Store a run's model. ``trained`` is the module that was fitted: all of it, or a part."""
    saved = SavedModel(_as_classifier(model), classes, scale=scale, side=native)
    save_model(folder / FILE, saved, run_id, trained, seed)


def restore(path: Path, model: Classifier | Plain) -> None:
    """Put the weights in the file into a model that was built as the saved one was."""
    whole, is_part = _as_classifier(model), "base" in read_about(path)
    try:
        stored, own = safetensors.torch.load_file(path), whole.state_dict()
        state = present(whole, {k: v for k, v in stored.items() if k not in _NO_WEIGHTS})
        # Whether an index of positions counts as a weight depends on the library's release.
        optional = [name for name in own if is_part or name.endswith("position_index")]
        whole.load_state_dict({name: own[name] for name in optional} | state)
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise VitlibError(
            f"The weights in {path} do not fit {whole.backbone.name}: {error!s:.300}\n"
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
    name, side, gray = about["name"], about["image_size"], about.get("gray", False)
    classes, taken = about["classes"], about.get("input_size", side)
    model: Any

    def graph() -> Graph:
        return Graph(held["graph"].numpy().tobytes(), name, taken)

    if "library" in about:
        backbone = _backbone(about, gray)
        restore(path, model := Classifier(backbone, Head(backbone.width, len(classes))))
    elif about["lenet"]:
        from vitlib.models.lenet import lenet

        restore(path, model := Plain(lenet(**about["lenet"]), name, side, gray))
    elif build is not None:
        asked = "logits" not in about and "graph" in held and has_onnx()
        model = _rebuilt(path, build, about, graph() if asked else None)
    elif "graph" in held:
        model = graph()
    else:
        raise VitlibError(f"{name} was kept without a graph. Use load_model(folder, build=...).")
    limit = about.get("unfamiliar_beyond")
    familiar = None
    if limit is not None:  # before format 4, the references were single images
        neighbours = about.get("neighbours", min(5, 1 + len(held["references"]) // 20))
        familiar = Familiar(held["references"], limit, neighbours)
    temperature, scale = about.get("temperature", 1.0), about.get("scale")
    return SavedModel(
        _as_classifier(model), classes, temperature, scale, familiar, taken, about.get("shares")
    )


def _backbone(about: dict[str, Any], gray: bool) -> Backbone:
    name, side = about["name"], about["image_size"]
    if "base" not in about:
        described = {key: about[key] for key in _DESCRIPTION}
        return Backbone(Weights(**described, file=None, revision=""), side, gray)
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
    return deepcopy(Backbone(weights, side, gray))  # the original keeps its file mapped
