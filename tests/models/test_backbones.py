"""A tiny random checkpoint of each family, against what its own library computes."""

import json
from dataclasses import replace

import pytest
import safetensors.torch
import timm
import torch
import transformers
from torch import nn

from families import SIZES, TOKENS, hub_weights, timm_weights
from helpers import tiny_timm
from vitlib.errors import VitlibError
from vitlib.models.backbones import Backbone
from vitlib.models.weights import resolve

BYTES = torch.randint(256, (2, 64, 64, 3), generator=torch.Generator().manual_seed(0)).byte()
IMAGES = BYTES.permute(0, 3, 1, 2).contiguous() / 255
PIXELS = (IMAGES - 0.5) / 0.25
PROCESSOR = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3, "do_normalize": True}
PROCESSOR |= {"include_top": False, "do_flip_channel_order": False}


def config_of(kind, **changes):
    return transformers.AutoConfig.for_model(**hub_weights(kind, **changes).config)


def lively(model):
    """Freshly drawn, some families give nearly the same features for every image."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        if norms := [m for m in model.eval().modules() if isinstance(m, nn.BatchNorm2d)]:
            for norm in norms:
                norm.train().momentum = 1
                norm.weight += 1 - norm.weight.mean()  # EfficientNet draws them around 0
            model(torch.cat([PIXELS, torch.randn_like(PIXELS)]))
    return model.eval()


def saved(model, folder, **options):
    model.save_pretrained(folder, **options)
    (folder / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
    return resolve(str(folder))


def input_of(layer, model):
    seen = []
    with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        model(PIXELS)
    return seen[0]


def check(weights, wanted):
    """Also as a saved model rebuilds it, from its description and state alone."""
    # The tolerances are shares of the two images' distance, which must dwarf float32's rounding.
    assert (wanted[0] - wanted[1]).norm() > 0.01 * wanted.norm()
    backbone = Backbone(weights, 64)
    features = backbone(IMAGES)
    assert features.shape == wanted.shape
    assert (features - wanted).norm() < 0.01 * (wanted[0] - wanted[1]).norm()
    rebuilt = Backbone(replace(weights, file=None, revision=""), 64)
    rebuilt.load_state_dict(backbone.state_dict())
    # Weights that are mapped from a file lie at other addresses, which can change the last bit.
    assert (rebuilt(IMAGES) - features).norm() < 1e-4 * (wanted[0] - wanted[1]).norm()


# Where the classifier has a norm of its own, the features are what enters that norm.
OWN_NORM = {"cvt": "layernorm", "poolformer": "norm", "swiftformer": "norm"}
TOKEN_FAMILIES = ["vit", "deit", "beit", "data2vec-vision", "vit_msn", "ijepa", "dinov2"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*TOKEN_FAMILIES, "dinov2_with_registers", *SIZES])
def test_transformers_features_are_the_classifiers_input(kind, tmp_path):
    config = config_of(kind)
    name = type(config).__name__.replace("Config", "ForImageClassification")
    model = lively(getattr(transformers, name)(config))
    wanted = input_of(model.get_submodule(OWN_NORM.get(kind, "classifier")), model)
    wanted = wanted.mean((2, 3)) if wanted.ndim == 4 else wanted.flatten(1)
    if kind.startswith("dinov2"):  # the class token, to which this classifier joins the mean patch
        wanted = wanted.chunk(2, 1)[0]
    check(saved(model, tmp_path), wanted)


@pytest.mark.parametrize("kind", ["clip", "siglip", "dinov3_vit"])
def test_models_without_a_trained_classifier_give_their_pooled_output(kind, tmp_path):
    text = TOKENS | {"vocab_size": 10}
    towers = TOKENS if kind == "dinov3_vit" else {"vision_config": TOKENS, "text_config": text}
    config = transformers.AutoConfig.for_model(kind, **towers)
    model = lively(transformers.AutoModel.from_config(config))
    check(saved(model, tmp_path), getattr(model, "vision_model", model)(PIXELS).pooler_output)


def test_mae_sees_every_patch(tmp_path):
    model = lively(
        transformers.ViTMAEForPreTraining(config_of("vit_mae", decoder_num_hidden_layers=1))
    )
    weights = saved(model, tmp_path)
    model.config.mask_ratio = 0.0
    check(weights, model.vit(PIXELS).last_hidden_state[:, 0])
    assert Backbone(weights, 32)(IMAGES).shape == (2, 16)


@pytest.mark.parametrize(
    ("architecture", "sizes"),
    [
        *(
            (f"test_{name}", {})
            for name in ("resnet", "convnext", "efficientnet", "nfnet", "byobnet")
        ),
        *((f"test_{name}", {"img_size": 64}) for name in ("vit", "vit2", "vit3")),
        ("mobilenetv3_small_050", {}),
        ("regnetx_002", {}),
        ("densenet121", {"block_config": [1, 1]}),
        ("swin_tiny_patch4_window7_224", {"img_size": 64, "embed_dim": 12, "depths": [1] * 4}),
        ("deit_tiny_patch16_224", {"img_size": 64, "depth": 1}),
        ("beit_base_patch16_224", {"img_size": 64, "depth": 1, "embed_dim": 24}),
        ("eva02_tiny_patch14_224", {"img_size": 64, "patch_size": 16, "depth": 1}),
    ],
)
def test_timm_features_are_the_classifiers_input(architecture, sizes, tmp_path):
    model = lively(timm.create_model(architecture, num_classes=3, **sizes))
    safetensors.torch.save_model(model, tmp_path / "model.safetensors")
    stats = {"mean": [0.5] * 3, "std": [0.25] * 3}
    config = {"architecture": architecture, "model_args": sizes, "pretrained_cfg": stats}
    (tmp_path / "config.json").write_text(json.dumps(config))
    check(resolve(str(tmp_path)), input_of(model.get_classifier(), model).flatten(1))


@pytest.mark.parametrize(
    ("kind", "processor", "settings"),
    [
        ("vit", "ViT", {"do_normalize": False}),
        ("vit", "ViT", {"image_mean": 0.4, "image_std": 0.2, "rescale_factor": 1 / 127.5}),
        ("mobilevit", "MobileViT", {}),
        ("efficientnet", "EfficientNet", {}),
        ("efficientnet", "EfficientNet", {"rescale_offset": True, "include_top": False}),
    ],
)
def test_pixels_are_those_of_the_models_own_processor(kind, processor, settings, tmp_path):
    processor = getattr(transformers, f"{processor}ImageProcessor")(**settings)
    processor.save_pretrained(tmp_path)
    config_of(kind).save_pretrained(tmp_path)
    backbone, seen = Backbone(resolve(str(tmp_path), pretrained=False), 64), {}
    backbone.net.register_forward_pre_hook(
        lambda _, __, given: seen.update(given), with_kwargs=True
    )
    backbone(IMAGES)
    theirs = processor(
        list(BYTES.numpy()), do_resize=False, do_center_crop=False, return_tensors="pt"
    )
    torch.testing.assert_close(seen["pixel_values"], theirs["pixel_values"])


def test_training_on_a_gpu_fetches_no_kernel(tmp_path, monkeypatch):
    """transformers would look for one on the Hub whenever the model changes its mode."""
    weights = saved(transformers.ViTModel(config_of("vit")), tmp_path)
    reached = []

    def refuse(*address):
        reached.append(address)
        raise OSError("no network")

    monkeypatch.setattr("socket.getaddrinfo", refuse)
    monkeypatch.setattr("socket.socket.connect", refuse)
    backbone = Backbone(weights, 64)
    monkeypatch.setattr(type(backbone.net), "device", torch.device("cuda"))
    backbone.train()(IMAGES).sum().backward()
    assert not reached and not backbone.eval().net.use_kernels


def test_every_shard_of_a_checkpoint_counts(tmp_path):
    model = lively(transformers.ResNetModel(config_of("resnet")))
    weights = saved(model, tmp_path, max_shard_size="4KB")
    check(weights, model(PIXELS).pooler_output.flatten(1))
    assert saved(lively(model), tmp_path, max_shard_size="4KB").revision != weights.revision
    last = max(tmp_path.glob("model-*"))
    last.unlink()
    with pytest.raises(VitlibError, match=f"has no {last.name}"):
        resolve(str(tmp_path))


def test_a_timm_file_that_lacks_weights_is_refused(tmp_path):
    folder = tiny_timm(tmp_path / "net", "test_resnet")
    state = safetensors.torch.load_file(f"{folder}/model.safetensors")
    del state["layer1.0.conv1.weight"]
    safetensors.torch.save_file(state, f"{folder}/model.safetensors")
    with pytest.raises(VitlibError, match=r"model net .* lacks 1 weights, such as layer1\.0"):
        Backbone(resolve(folder), 32)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (hub_weights("vitdet"), "vitdet model has no pooled features"),
        (timm_weights("test_vit", global_pool=""), "test_vit .* does not pool"),
    ],
)
def test_a_model_without_pooled_features_is_refused_by_name(weights, cause):
    with pytest.raises(VitlibError, match=cause):
        Backbone(weights, 64)


def test_a_model_saved_with_the_first_token_keeps_it():
    """Its head was trained on that token, though new runs of this family take the mean."""
    backbone = Backbone(replace(hub_weights("ijepa"), revision=""), 64)
    torch.testing.assert_close(backbone(IMAGES), backbone.net(PIXELS).last_hidden_state[:, 0])
