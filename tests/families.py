"""Tiny random backbones of each family, described without files."""

from vitlib.files import digest
from vitlib.models.weights import Weights

TOKENS = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
TOKENS |= {"intermediate_size": 16, "image_size": 64, "patch_size": 16}
SIZES = {"resnet": {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 24], "depths": [1] * 4}}


def _weights(name, library, config):
    return Weights(name, library, config, (0.5,) * 3, (0.25,) * 3, None, digest(config))


def hub_weights(kind, **sizes):
    return _weights(kind, "transformers", {"model_type": kind} | SIZES.get(kind, TOKENS) | sizes)


def timm_weights(architecture, **sizes):
    return _weights(architecture, "timm", {"architecture": architecture, "model_args": sizes})
