"""Build a timm or transformers network, and make sure that its checkpoint fits it."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from vitlib.models.weights import POOLING, Weights

# What a checkpoint may hold in vain: its old classifiers, and what only its pretraining used.
_SPARE = re.compile(
    r"^(head|fc\.|pre_logits|last_linear|logits)|classif|aux|mask_token|position_i(ds|ndex)$"
    r"|attn_mask$|num_batches_tracked$",
    re.IGNORECASE,
)


def build(weights: Weights, image_size: int) -> tuple[nn.Module, list[str]]:
    """The network without a classifier, and the weights in its file that it does not use."""
    is_timm = weights.library == "timm"
    net, unused = _timm(weights, image_size) if is_timm else _transformers(weights)
    net.register_load_state_dict_post_hook(_forget)
    return net, unused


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
