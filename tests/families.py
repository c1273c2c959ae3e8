"""Tiny random backbones of each family, described without files."""

from vitlib.files import digest
from vitlib.models.weights import Weights

TOKENS = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
TOKENS |= {"intermediate_size": 16, "image_size": 64, "patch_size": 16}
_STAGES = {"hidden_sizes": [8, 8, 16, 24], "depths": [1] * 4, "image_size": 64}
_WINDOWS = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 4}
SIZES = {  # the others take TOKENS
    **dict.fromkeys(("convnext", "convnextv2", "poolformer"), _STAGES),
    **dict.fromkeys(("segformer", "pvt", "pvt_v2"), _STAGES | {"num_attention_heads": [1] * 4}),
    **dict.fromkeys(("swin", "swinv2"), _WINDOWS | {"image_size": 64}),
    **dict.fromkeys(("mobilenet_v1", "mobilenet_v2"), {"depth_multiplier": 0.1}),  # noqa: RUF024
    "resnet": _STAGES | {"embedding_size": 8},
    "regnet": _STAGES | {"embedding_size": 8, "groups_width": 8},
    "bit": _STAGES | {"embedding_size": 8, "num_groups": 2},
    "focalnet": {"embed_dim": 8, "depths": [1] * 4, "image_size": 64},
    "hiera": {"embed_dim": 8, "depths": [1] * 4, "image_size": [64, 64]},
    "cvt": {"embed_dim": [8, 8, 16], "num_heads": [1] * 3, "depth": [1, 2, 3]},
    "levit": {"hidden_sizes": [16, 32, 48], "depths": [1] * 3, "image_size": 64},
    "swiftformer": {"embed_dims": [8, 8, 16, 24], "depths": [1] * 4},
    "mobilevit": {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7},
    "mobilevitv2": {"width_multiplier": 0.125},
    "efficientnet": {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128},
}


def _weights(name, library, config):
    return Weights(name, library, config, (0.5,) * 3, (0.25,) * 3, None, digest(config))


def hub_weights(kind, **sizes):
    return _weights(kind, "transformers", {"model_type": kind} | SIZES.get(kind, TOKENS) | sizes)


def timm_weights(architecture, **sizes):
    return _weights(architecture, "timm", {"architecture": architecture, "model_args": sizes})
