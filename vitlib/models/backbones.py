"""timm and transformers backbones behind one interface: uint8 images in, features out."""

import inspect
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vitlib.errors import VitlibError
from vitlib.models.weights import BGR, POOLING, SIDE, Weights

_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as in Pillow
# transformers models that have no pooled output, and whose first token is a class token.
_CLASS_TOKEN = ("vit", "deit", "vit_mae", "vit_msn", "pvt")


# What a checkpoint may hold in vain: its old classifiers, and what only its pretraining used.
_SPARE = re.compile(
    r"^(head|fc\.|pre_logits|last_linear|logits)|classif|aux|mask_token|position_i(ds|ndex)$"
    r"|attn_mask$|num_batches_tracked$",
    re.IGNORECASE,
)


def layout(device: torch.device) -> torch.memory_format:
    """Channels-last where it is faster. On MPS, BatchNorm's gradients are wrong in it."""
    return torch.channels_last if device.type in ("cpu", "cuda") else torch.contiguous_format


def planes(images: Tensor, side: int, gray: bool) -> Tensor:
    """N×H×W×3 uint8 images as N×C×side×side floats from 0 to 255. Gray ones have one channel."""
    x = images.permute(0, 3, 1, 2).float()  # channels-last, as it lies in memory
    if gray:
        x = (x * x.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True)
    if x.shape[2:] != (side, side):
        shrinks = max(x.shape[2:]) > side
        x = functional.interpolate(x, side, mode="bicubic", antialias=shrinks).clamp(0, 255)
    return x


class Backbone(nn.Module):
    """Maps N×H×W×3 uint8 images to N×D features. Its preprocessing travels with it."""

    mean: Tensor
    std: Tensor

    def __init__(self, weights: Weights, image_size: int, gray: bool = False) -> None:
        super().__init__()
        self.name, self.image_size, self.gray = weights.name, image_size, gray
        self.weights, self._side = weights, weights.config.get(SIDE, image_size)
        self.is_timm = weights.library == "timm"
        self._bgr = weights.config.get(BGR, False)
        self._pooling = weights.config.get(POOLING)
        # A saved model, which has no revision, keeps the features that its head was trained on.
        self._saved = not weights.revision
        self.register_buffer("mean", 255 * torch.tensor(weights.mean).view(-1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(weights.std).view(-1, 1, 1))
        try:
            built = _timm(weights, self._side) if self.is_timm else _transformers(weights)
            self.net, self.unused = built  # what its file holds, apart from heads, in vain
            resizes = "interpolate_pos_encoding" in inspect.signature(self.net.forward).parameters
            self._arguments = {"interpolate_pos_encoding": True} if resizes else {}
            self.net.register_load_state_dict_post_hook(_forget)
            self.width = self.eval()._probe()
        except Exception as error:  # both libraries raise many kinds
            raise VitlibError(
                f"Cannot use the model {weights.name} at {image_size} px: {error}\n"
                "Check its files, or choose another model or image_size."
            ) from error

    @torch.no_grad()
    def _probe(self) -> int:
        """The number of features, once they have proved to be one fixed vector per image."""
        chance = torch.get_rng_state()
        features = self(torch.zeros(1, self.image_size, self.image_size, 3, dtype=torch.uint8))
        if features.ndim != 2:
            raise ValueError("it does not pool its features into one vector per image")
        if not torch.equal(chance, torch.get_rng_state()):
            raise ValueError("its features are random, even in evaluation")
        return features.shape[1]

    def forward(self, images: Tensor) -> Tensor:
        return self.features(self.normalised(images))

    def normalised(self, images: Tensor) -> Tensor:
        x = (planes(images, self._side, self.gray) - self.mean) / self.std
        return (x.flip(1) if self._bgr else x).contiguous(memory_format=layout(x.device))

    def features(self, x: Tensor) -> Tensor:
        return self.net(x) if self.is_timm else self._pooled(x)

    def _pooled(self, x: Tensor) -> Tensor:
        """What a transformers model offers as its summary, or else what its classifier takes."""
        config: Any = self.net.config
        arguments: dict[str, Any] = dict(self._arguments)
        if config.model_type == "vit_mae":  # it sorts its patches by this, or else at random
            patches = torch.arange((self._side // config.patch_size) ** 2, device=x.device)
            arguments["noise"] = patches.expand(x.shape[0], -1)
        output = self.net(pixel_values=x, **arguments)
        if self._pooling == "cls_token_value":
            return output.cls_token_value[:, 0]
        if self._pooling == "mean":
            last = output.last_hidden_state
            return last.mean((2, 3) if last.ndim == 4 else 1)
        if (pooled := getattr(output, "pooler_output", None)) is not None:
            return pooled.flatten(1)
        if config.model_type not in _CLASS_TOKEN and not self._saved:
            raise ValueError(f"a {config.model_type} model has no pooled features to classify")
        return output.last_hidden_state[:, 0]


def logits_in(output: Any) -> Tensor:
    """A network may give more: as transformers' do, or a tuple that begins with the logits."""
    if isinstance(output, Mapping):
        output = output.get("logits", output)
    output = getattr(output, "logits", output)
    if not isinstance(output := output[0] if isinstance(output, tuple | list) else output, Tensor):
        raise VitlibError(f"The network must give its logits, and gave a {type(output).__name__}.")
    return output


class Plain(nn.Module):
    """Gives N×H×W×3 uint8 images to a network that takes N×3×S×S floats from 0 to 1.

    For a LeNet, ``lenet`` holds the arguments with which ``models.lenet.lenet`` builds it again.
    """

    def __init__(
        self, net: nn.Module, name: str, image_size: int, gray: bool = False, lenet: Any = None
    ) -> None:
        super().__init__()
        self.net, self.name, self.image_size, self.gray = net, name, image_size, gray
        self.lenet = lenet

    def forward(self, images: Tensor) -> Tensor:
        x = planes(images, self.image_size, self.gray)
        return logits_in(self.net(x.expand(-1, 3, -1, -1).contiguous() / 255))


class Head(nn.Module):
    """A linear classifier, after a fixed shift and scale of the features."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, classes)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(()))

    def standardise(self, features: Tensor) -> None:
        """Give these features zero mean and unit mean length, so one rate suits any backbone."""
        self.centre.copy_(features.mean(0))
        self.scale.copy_(1 / (features - self.centre).norm(dim=1).mean().clamp_min(1e-6))

    def forward(self, features: Tensor) -> Tensor:
        return self.linear((features - self.centre) * self.scale)


class Classifier(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images))


def _forget(net: nn.Module, _: object) -> None:
    """LeViT and its kin cache their attention's biases, until they next enter training mode."""
    training = net.training
    net.train().train(training)


def _timm(weights: Weights, image_size: int) -> tuple[nn.Module, list[str]]:
    import timm

    architecture = weights.config["architecture"]
    options: dict[str, Any] = {**weights.config.get("model_args", {}), "num_classes": 0}
    default = timm.models.get_pretrained_cfg(architecture)
    if default is not None and default.fixed_input_size:
        options["img_size"] = image_size
    if weights.file is not None:
        # With any number of classes but our 0, timm drops the file's classifier if it has one.
        overlay = {"file": str(weights.file), "custom_load": False, "num_classes": 1}
        with _mismatch_in_timm() as mismatch:
            net = timm.create_model(architecture, True, pretrained_cfg_overlay=overlay, **options)
        # One that starts at a constant, such as the norm after a new pooling, does no harm.
        missing = mismatch["Missing"]
        _require([n for n, p in net.named_parameters() if n in missing and p.min() < p.max()])
        return net, [name for name in sorted(mismatch["Unexpected"]) if not _SPARE.search(name)]
    if timm.models.is_model_in_modules(architecture, ["resnet"]):
        options["zero_init_last"] = False  # torchvision's initialisation
    return timm.create_model(architecture, **options), []


@contextmanager
def _mismatch_in_timm() -> Iterator[dict[str, set[str]]]:
    """The weights that a file lacks, and those that it has to spare. timm tells only its log."""
    names: dict[str, set[str]] = {"Missing": set(), "Unexpected": set()}

    def note(record: logging.LogRecord) -> bool:
        if found := re.match(r"(Missing|Unexpected) keys \((.*?)\)", record.getMessage()):
            names[found[1]].update(found[2].split(", "))
        return False

    log = logging.getLogger("timm.models._builder")
    level = log.level
    log.setLevel(logging.INFO)
    log.addFilter(note)
    try:
        yield names
    finally:
        log.removeFilter(note)
        log.setLevel(level)


def _require(missing: list[str]) -> None:
    if missing:
        raise ValueError(f"its file lacks {len(missing)} weights, such as {missing[0]}")


def _transformers(weights: Weights) -> tuple[nn.Module, list[str]]:
    if weights.file is None:
        kind, config, options = _architecture(weights)
        return kind(config, **options).float(), []
    net, report = from_checkpoint(weights)
    # BEiT's norm after pooling starts at a constant, and self-supervised checkpoints have none.
    # Swin's index of positions is computed, and only some releases write it.
    fixed = re.compile(r"^pooler\.layernorm\.|position_index$")
    _require(sorted(name for name in report["missing_keys"] if not fixed.search(name)))
    # A checkpoint may hold more than a backbone, such as a decoder or a tower for text.
    prefix = re.compile(rf"^({net.base_model_prefix}\.|vision_model\.)*")
    parts = {prefix.sub("", name).partition(".")[0] for name in net.state_dict()}
    inside = (x for x in report["unexpected_keys"] if prefix.sub("", x).partition(".")[0] in parts)
    return net, sorted(name for name in inside if not _SPARE.search(name))


def from_checkpoint(weights: Weights, state: dict[str, Tensor] | None = None) -> tuple[Any, Any]:
    """A transformers model from ``state`` or else its file, and the report on what was missing."""
    kind, config, options = _architecture(weights)
    return kind.from_pretrained(
        weights.file.parent if weights.file and state is None else None,
        state_dict=state,
        config=config,
        dtype=torch.float32,
        use_kernels=False,  # or a GPU runs code from the Hub, which no run's id records
        output_loading_info=True,
        **options,
    )


def _architecture(weights: Weights) -> tuple[Any, Any, dict[str, bool]]:
    """A transformers model's class, its config and its further arguments."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.for_model(**weights.config)
    config = getattr(config, "vision_config", config)
    # ViT's pooler is a dense layer that classification checkpoints leave untrained.
    drops_pooler = config.model_type in ("vit", "deit")
    options = {"add_pooling_layer": False} if drops_pooler else {}
    if weights.config.get(POOLING) == "pooler":
        options["add_pooling_layer"] = True
    return transformers.MODEL_MAPPING[type(config)], config, options
