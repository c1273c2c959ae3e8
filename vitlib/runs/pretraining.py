"""What a backbone was pretrained on, as a record says it."""

from vitlib.models.weights import Weights

_BY_NAME = {
    "vit_large_patch32_224.orig_in21k": "ImageNet-21k",
    "google/vit-base-patch16-224": "ImageNet-21k, then 1k",
    "facebook/dinov2-small": "LVD-142M, without labels",
    "microsoft/resnet-50": "ImageNet-1k",
}
_BY_TAG = {
    **dict.fromkeys(("a1_in1k", "tv_in1k", "fb_in1k", "ms_in1k"), "ImageNet-1k"),
    **dict.fromkeys(("fb_in22k_ft_in1k", "ms_in22k_ft_in1k"), "ImageNet-21k, then 1k"),
}


def pretraining_of(weights: Weights) -> str:
    if weights.file is None:
        return "none"
    by_tag = _BY_TAG.get(weights.name.rpartition(".")[2], "see the model card")
    return _BY_NAME.get(weights.name, by_tag)
