"""timm and transformers backbones behind one interface: uint8 images in, features out."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vitlib.errors import VitlibError
from vitlib.models.weights import Weights

_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as in Pillow


class Backbone(nn.Module):
    """Maps N×H×W×3 uint8 images to N×D features. Its preprocessing travels with it."""

    mean: Tensor
    std: Tensor

    def __init__(self, weights: Weights, image_size: int, gray: bool = False) -> None:
        super().__init__()
        self.name, self.image_size, self.gray = weights.name, image_size, gray
        self.is_timm = weights.library == "timm"
        self.register_buffer("mean", 255 * torch.tensor(weights.mean).view(-1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(weights.std).view(-1, 1, 1))
        try:
            self.net = _timm(weights, image_size) if self.is_timm else _transformers(weights)
            resizes = "interpolate_pos_encoding" in inspect.signature(self.net.forward).parameters
            self._arguments = {"interpolate_pos_encoding": True} if resizes else {}
            with torch.no_grad():
                probe = torch.zeros(1, image_size, image_size, 3, dtype=torch.uint8)
                self.width = self.eval()(probe).shape[1]
        except Exception as error:  # both libraries raise many kinds
            raise VitlibError(
                f"Cannot use the model {weights.name} at {image_size} px: {error}\n"
                "Check its files, or choose another model or image_size."
            ) from error

    def forward(self, images: Tensor) -> Tensor:
        x = images.permute(0, 3, 1, 2).float()  # channels-last, as it lies in memory
        if self.gray:
            x = (x * x.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True)
        if x.shape[-1] != self.image_size:
            shrinks = x.shape[-1] > self.image_size
            x = functional.interpolate(x, self.image_size, mode="bicubic", antialias=shrinks)
            x = x.clamp(0, 255)
        x = ((x - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        if self.is_timm:
            return self.net(x)
        output = self.net(pixel_values=x, **self._arguments)
        pooled = getattr(output, "pooler_output", None)
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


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


def _timm(weights: Weights, image_size: int) -> nn.Module:
    import timm

    architecture = weights.config["architecture"]
    options: dict[str, Any] = {**weights.config.get("model_args", {}), "num_classes": 0}
    default = timm.models.get_pretrained_cfg(architecture)
    if default is not None and default.fixed_input_size:
        options["img_size"] = image_size
    if weights.file is not None:
        overlay = {"file": str(weights.file), "custom_load": False}
        return timm.create_model(architecture, True, pretrained_cfg_overlay=overlay, **options)
    if timm.models.is_model_in_modules(architecture, ["resnet"]):
        options["zero_init_last"] = False  # torchvision's initialisation
    return timm.create_model(architecture, **options)


def _transformers(weights: Weights) -> nn.Module:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.for_model(**weights.config)
    config = getattr(config, "vision_config", config)
    kind = transformers.MODEL_MAPPING[type(config)]
    # ViT's pooler is a dense layer that classification checkpoints leave untrained.
    drops_pooler = config.model_type in ("vit", "deit")
    options = {"add_pooling_layer": False} if drops_pooler else {}
    if weights.file is None:
        return kind(config, **options).float()
    net, report = kind.from_pretrained(
        weights.file.parent, config=config, dtype=torch.float32, output_loading_info=True, **options
    )
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"its file lacks {len(missing)} weights, such as {missing[0]}")
    return net
