"""Find a backbone's files and what identifies it, without building it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vitlib.data.cache import file_keys
from vitlib.errors import VitlibError
from vitlib.files import digest

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_PRETRAINING = {
    "vit_large_patch32_224.orig_in21k": "ImageNet-21k",
    "google/vit-base-patch16-224": "ImageNet-21k, then 1k",
    "facebook/dinov2-small": "LVD-142M, without labels",
    "microsoft/resnet-50": "ImageNet-1k",
}


@dataclass(frozen=True)
class Weights:
    name: str  # never a path: a local folder goes by its own name
    library: str  # timm or transformers
    config: dict[str, Any] = field(hash=False)  # the architecture
    mean: tuple[float, ...]
    std: tuple[float, ...]
    file: Path | None  # None to start from scratch
    revision: str  # a hash of architecture, normalisation and weights

    @property
    def pretraining(self) -> str:
        if self.file is None:
            return "none"
        tag = self.name.rpartition(".")[2]
        by_tag = "ImageNet-1k" if tag in ("a1_in1k", "tv_in1k") else "see the model card"
        return _PRETRAINING.get(self.name, by_tag)


def resolve(name: str, pretrained: bool = True) -> Weights:
    """``name`` is a timm model, a Hugging Face repository, or a folder in either's format."""
    folder = Path(name).expanduser()
    if folder.is_dir() and ("/" in name or (folder / "config.json").is_file()):
        return _from_files(name, folder.resolve().name, pretrained)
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
        return _weights(name, "timm", {"architecture": architecture}, known.mean, known.std, None)
    full_name = f"{architecture}.{known.tag}" if known.tag else name
    return _from_files(known.hf_hub_id or f"timm/{full_name}", full_name, pretrained)


def _find(source: str, names: tuple[str, ...]) -> Path:
    """The first of ``names`` in a folder, in the hub's cache, or else on the hub."""
    remedy = "Check the name and the connection, or give a folder that holds the model."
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
                cause = type(error).__name__
    raise VitlibError(f"Cannot get {names[0]} of the model {source!r} ({cause}). {remedy}")


def _from_files(source: str, name: str, pretrained: bool) -> Weights:
    try:
        config = json.loads(_find(source, ("config.json",)).read_text())
        if "architecture" in config:
            library, stats = "timm", config.get("pretrained_cfg", config)
            mean, std = stats["mean"], stats["std"]
            config = {key: config[key] for key in ("architecture", "model_args") if config.get(key)}
        else:
            library = "transformers"
            stats = json.loads(_find(source, ("preprocessor_config.json",)).read_text())
            mean, std = stats["image_mean"], stats["image_std"]
            for key in ("_name_or_path", "id2label", "label2id", "transformers_version"):
                config.pop(key, None)
    except (json.JSONDecodeError, KeyError) as error:
        raise VitlibError(
            f"{source} does not describe a timm or transformers image model ({error!r})."
        ) from error
    file = _find(source, _WEIGHT_FILES) if pretrained else None
    return _weights(name, library, config, mean, std, file)


def _weights(
    name: str, library: str, config: dict[str, Any], mean: Any, std: Any, file: Path | None
) -> Weights:
    content = file_keys(file, [file])[0].hex() if file else None
    revision = digest([library, config, list(mean), list(std), content])
    return Weights(name, library, config, tuple(mean), tuple(std), file, revision)
