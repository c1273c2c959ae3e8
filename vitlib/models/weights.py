"""Find a backbone's files and what identifies it, without building it."""

import json
import math
import re
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from vitlib.data.cache import file_keys
from vitlib.errors import VitlibError
from vitlib.files import digest

Readout = Literal["default", "token", "mean", "grid"]  # `backbones` explains them
# Our own keys in a config. There they enter the revision and the saved model.
POOLING, BGR, SIDE = "vitlib_pooling", "vitlib_bgr", "vitlib_side"
# Families that have a patch_size, but pad the image to it or begin with overlapping convolutions.
_ANY_SIDE = ("swin", "swinv2", "focalnet", "levit", "mobilevit", "mobilevitv2")
# timm's families whose names do not give the step of their patches.
_PATCHES = {"convnext": 4, "flexivit_": 16, "cait_": 16, "convit_": 16, "pit_b": 7, "pit_": 8}
# Families with neither a pooled output nor a class token. Their classifiers take the mean.
_AVERAGED = ("segformer", "pvt_v2", "poolformer", "swiftformer", "ijepa")
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_INDEX = ".index.json"  # lists the shards of a checkpoint


@dataclass(frozen=True)
class Weights:
    name: str  # never a path: a local folder goes by its own name
    library: str  # timm or transformers
    config: dict[str, Any] = field(hash=False)  # the architecture
    mean: tuple[float, ...]
    std: tuple[float, ...]
    file: Path | None  # None to start from scratch
    revision: str  # a hash of architecture, normalisation and weights
    source: str = field(default="", compare=False)  # the absolute path, if it is a local folder

    def at(self, image_size: int) -> "Weights":
        """These weights, set to enlarge images of that size to a whole number of patches.

        A network would otherwise never see the strips at the right and bottom that fill no patch.
        """
        side = image_size + -image_size % self._patch
        if side == image_size or SIDE in self.config:
            return self
        revision = digest([self.revision, side])
        return replace(self, config=self.config | {SIDE: side}, revision=revision)

    def require_known(self) -> None:
        """Refuse a model that more decides than its revision holds."""
        if self.file and (self.file.parent / "adapter_config.json").exists():
            raise VitlibError(
                f"{self.name} has an adapter beside its weights. Merge the two into a folder of "
                "their own, with peft's merge_and_unload().save_pretrained(...), or use a Network."
            )
        # Only a library that has been imported can have been given code.
        timm, module = sys.modules.get("timm"), self.library
        if self.library == "timm" and timm and timm.is_model(self.config["architecture"]):
            architecture = self.config["architecture"].partition(".")[0]
            module = timm.models.model_entrypoint(architecture).__module__
        if module.partition(".")[0] != self.library:
            raise VitlibError(
                f"{self.name} is built by code that {module} registered with timm, whose edits its "
                "runs could not follow. Give it as a Network, whose build calls timm.create_model."
            )

    @property
    def _patch(self) -> int:
        if self.library == "timm":
            architecture, vision = self.config["architecture"], self.config.get("model_args", {})
            named = re.search(r"(?:patch|(?:mixer|resmlp|gmlp)_[sbl])(\d+)", architecture)
            unnamed = (n for family, n in _PATCHES.items() if family in architecture)
            usual = int(named[1]) if named else next(unnamed, 1)
        else:
            vision, usual = self.config.get("vision_config") or self.config, 1
        patch = vision.get("patch_size", usual)
        return patch if isinstance(patch, int) and vision.get("model_type") not in _ANY_SIDE else 1


def resolve(name: str, pretrained: bool = True) -> Weights:
    """``name`` is a timm model, a Hugging Face repository, or a folder in either's format."""
    folder = Path(name).expanduser()
    if folder.is_dir() and ("/" in name or (folder / "config.json").is_file()):
        folder = folder.resolve()
        return replace(_from_files(name, folder.name, pretrained), source=str(folder))
    if name.startswith(("/", ".", "~")):
        raise VitlibError(f"The model folder {name} does not exist. Check the path.")
    name = name.removeprefix("timm/")
    if "/" in name:
        return _from_files(name, name, pretrained)
    import timm

    try:
        known = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:
        known = None
    if known is None:
        raise VitlibError(
            f"Unknown model {name!r}. Give a timm name such as resnet18.a1_in1k, a Hugging Face "
            "repository such as facebook/dinov2-small, or a folder with a config.json."
        )
    architecture = name.partition(".")[0]
    if not pretrained:
        return _weights(name, "timm", {"architecture": architecture}, known.mean, known.std, [])
    full_name = f"{architecture}.{known.tag}" if known.tag else name
    # Variants share the files of a plain model, whose config names that.
    return _from_files(known.hf_hub_id or f"timm/{full_name}", full_name, pretrained, architecture)


def _find(source: str, names: tuple[str, ...]) -> Path:
    """The first of ``names`` in a folder, in the hub's cache, or else on the hub."""
    remedy = "Check the name, the connection and HF_HOME, or give a folder that holds the model."
    folder = Path(source).expanduser()
    if folder.is_dir():
        for name in names:
            if (folder / name).is_file():
                return folder / name
        raise VitlibError(f"The model folder {source} has no {names[0]}. Add it, or name another.")
    from huggingface_hub import hf_hub_download

    cause = ""
    for offline in (True, False):
        for name in names:
            try:
                return Path(hf_hub_download(source, name, local_files_only=offline))
            except Exception as error:  # the hub's client raises many kinds
                cause = getattr(error, "strerror", None) or type(error).__name__
    raise VitlibError(f"Cannot get {names[0]} of the model {source!r} ({cause}). {remedy}")


def _from_files(source: str, name: str, pretrained: bool, architecture: str = "") -> Weights:
    try:
        config = json.loads(_find(source, ("config.json",)).read_text())
        if "architecture" in config:
            library, stats = "timm", config.get("pretrained_cfg", config)
            mean, std = stats["mean"], stats["std"]
            config = {key: config[key] for key in ("architecture", "model_args") if config.get(key)}
            config |= {"architecture": architecture} if architecture else {}
        else:
            library = "transformers"
            stats = json.loads(_find(source, _PROCESSOR_FILES).read_text())
            stats = stats.get("image_processor", stats)
            mean, std = _normalisation(config["model_type"], stats)
            config |= _reading(config, stats)
            for key in ("_name_or_path", "id2label", "label2id", "transformers_version"):
                config.pop(key, None)
        files = _checkpoint(source) if pretrained else []
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise VitlibError(
            f"{source} does not describe a timm or transformers image model ({error!r})."
        ) from error
    return _weights(name, library, config, mean, std, files)


def _checkpoint(source: str) -> list[Path]:
    """The file of weights, or else an index and its shards."""
    file = _find(source, (*_WEIGHT_FILES, *(name + _INDEX for name in _WEIGHT_FILES)))
    if not file.name.endswith(_INDEX):
        return [file]
    shards = sorted(set(json.loads(file.read_text())["weight_map"].values()))
    return [file, *(_find(source, (shard,)) for shard in shards)]


def _normalisation(kind: str, processor: dict[str, Any]) -> tuple[list[float], list[float]]:
    """All that a transformers image processor does to values from 0 to 1, as one mean and std."""
    mean, std = [0.0] * 3, [1.0] * 3
    if processor.get("do_normalize", not kind.startswith("mobilevit")):
        given = (processor["image_mean"], processor["image_std"])
        mean, std = (value if isinstance(value, list) else [value] * 3 for value in given)
    if processor.get("include_top", kind == "efficientnet"):  # it divides once more
        std = [a * b for a, b in zip(std, processor["image_std"], strict=True)]
    factor = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    offset = 1 if processor.get("rescale_offset") else 0
    if offset or not math.isclose(255 * factor, 1, rel_tol=1e-3):
        return [(m + offset) / (255 * factor) for m in mean], [s / (255 * factor) for s in std]
    return mean, std


def _reading(config: dict[str, Any], processor: dict[str, Any]) -> dict[str, Any]:
    """What the config needs, for the model to give pooled features of the whole image."""
    kind, vision = config["model_type"], config.get("vision_config") or config
    if kind == "vit_mae":
        return {"mask_ratio": 0.0}
    if kind == "data2vec-vision":  # it has one, but builds it only when asked
        return {POOLING: "pooler"}
    if kind == "cvt" and config.get("cls_token", [True])[-1]:
        return {POOLING: "cls_token_value"}
    if kind in (*_AVERAGED, "cvt") or vision.get("vision_use_head") is False:
        return {POOLING: "mean"}
    flips = kind.startswith("mobilevit") and processor.get("do_flip_channel_order", True)
    return {BGR: True} if flips else {}


def _weights(
    name: str, library: str, config: dict[str, Any], mean: Any, std: Any, files: list[Path]
) -> Weights:
    file = files[0] if files else None
    content = b"".join(file_keys(file, files)).hex() if file else None
    revision = digest([library, config, list(mean), list(std), content])
    return Weights(name, library, config, tuple(mean), tuple(std), file, revision)
