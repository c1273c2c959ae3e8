"""Saved and kept models: what is stored, and that it comes back."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from torch import nn

from families import hub_weights, timm_weights
from helpers import ROOT, texture
from vitlib import LeNet, load_model
from vitlib.data.tensors import as_floats
from vitlib.errors import VitlibError
from vitlib.models.backbones import Backbone
from vitlib.models.classifier import Classifier, Head
from vitlib.models.lenet import lenet
from vitlib.models.top import Top
from vitlib.models.weights import resolve
from vitlib.saved.files import FILE, restore, save_model
from vitlib.saved.model import Plain, SavedModel

IMAGES = torch.tensor(np.stack([texture(seed, 32) for seed in range(3)]))
CLASSES = ["a", "b"]
NAMINGS = json.loads((ROOT / "tests/formats/namings/expected.json").read_text())


def classifier(weights, side=32, gray=False):
    backbone = Backbone(weights, side)
    return SavedModel(Classifier(backbone, Head(backbone.width, 2)), CLASSES, gray=gray)


def keep(model, trained):
    """Change every weight and statistic of ``trained``, and keep the model. Returns its logits."""
    torch.manual_seed(0)
    for value in trained.state_dict().values():
        if value.is_floating_point():
            value += 0.1 * torch.rand_like(value)
    save_model(Path("run", FILE), model, "id", trained)
    return model.eval()(IMAGES)


def stored():
    return safetensors.torch.load_file(f"run/{FILE}")


@pytest.mark.parametrize("family", ["vit", "cnn"])
@pytest.mark.parametrize("part", ["head", "top", "whole"])
def test_only_what_trained_is_stored_and_the_model_comes_back(family, part, tiny):
    weights = resolve(tiny[family])
    model = classifier(weights, gray=True)
    parts = {"head": model.head, "top": nn.Sequential(Top(model.backbone), model.head)}
    trained = parts.get(part, model)
    logits = keep(model, trained)
    assert len(stored()) == len(trained.state_dict())
    loaded, fresh = load_model("run"), classifier(weights, gray=True)
    restore(Path("run", FILE), fresh)
    torch.testing.assert_close(loaded(IMAGES), logits)
    torch.testing.assert_close(fresh.eval()(IMAGES), logits)


def test_a_head_refuses_a_backbone_that_is_gone_or_changed(tiny):
    shutil.copytree(tiny["cnn"], "models/net")
    model = classifier(resolve("models/net"))
    logits = keep(model, model.head)
    Path("models").rename("elsewhere")
    with pytest.raises(VitlibError, match=r"models.net, which is gone"):
        load_model("run")
    shutil.copytree("elsewhere/net", "net")
    torch.testing.assert_close(load_model("run")(IMAGES), logits)
    state = safetensors.torch.load(Path("net", FILE).read_bytes())
    safetensors.torch.save_file(state | {"bn1.bias": state["bn1.bias"] + 1}, Path("net", FILE))
    with pytest.raises(VitlibError, match="changed since"):
        load_model("run")


def test_a_stored_weight_that_has_no_place_is_never_dropped(tiny):
    model = classifier(resolve(tiny["vit"]))
    keep(model, nn.Sequential(Top(model.backbone), model.head))
    content = Path("run", FILE).read_bytes()
    Path("run", FILE).write_bytes(content.replace(b"layernorm_after", b"layernorm_later"))
    with pytest.raises(VitlibError, match="do not fit tiny-vit"):
        load_model("run")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("whole", [True, False])
def test_a_loaded_model_keeps_no_file_mapped(whole, tiny, tmp_path):
    model = classifier(resolve(shutil.copytree(tiny["vit"], "./net")))
    keep(model, model if whole else model.head)
    shutil.copytree(ROOT / "tests/formats/3", "compared")
    del model
    loaded = [load_model("run"), load_model("compared")]
    assert loaded[1].familiar and str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_weights_are_stored_under_the_names_of_the_published_checkpoints():
    model = classifier(hub_weights("dinov2"))
    keep(model, model)
    name = "backbone.net.encoder.layer.1.attention.attention.query.weight"  # as in facebook's
    assert name in stored()


@pytest.mark.parametrize("name", NAMINGS)
def test_a_model_opens_whichever_release_of_transformers_named_its_weights(name):
    """Each file was written, and its logits were computed, under the release in its name."""
    images = torch.randint(256, (2, 64, 64, 3), generator=torch.Generator().manual_seed(0)).byte()
    logits = load_model(ROOT / f"tests/formats/namings/{name}.safetensors")(images)
    torch.testing.assert_close(logits, torch.tensor(NAMINGS[name]), atol=2e-3, rtol=0)


def test_small_images_are_enlarged_as_in_training():
    model = classifier(timm_weights("test_resnet"), 96)
    model.head.standardise(features := model.backbone(as_floats(IMAGES)).detach())
    model.side = 32
    save_model(Path("run", FILE), model, "id")
    torch.testing.assert_close(load_model("run")(IMAGES), model.head(features))


def test_a_lenet_comes_back_as_a_module():
    made = {"layer": "Conv2d", "side": 20, "options": LeNet("Conv2d").options}
    model = SavedModel(Plain(net := lenet(**made), "LeNet", 20), list("0123456789"))
    keep(model, model)
    loaded, images = load_model("run"), IMAGES[:, :20, :20]
    torch.testing.assert_close(loaded(images), net(images.permute(0, 3, 1, 2) / 255))
    assert all(parameter.requires_grad for parameter in loaded.parameters())


class Picky(nn.Linear):
    """It branches on its input's values, which no graph can follow."""

    def forward(self, x):
        return super().forward(x.mean((2, 3)) if x.max() > 0 else x[..., 0, 0])


@pytest.mark.slow
def test_a_network_without_a_graph_keeps_its_weights(capsys):
    model = SavedModel(Plain(Picky(3, 2), "Picky", 32), CLASSES)
    logits = keep(model, model)
    assert "The weights are kept" in "".join(capsys.readouterr())
    with pytest.raises(VitlibError, match="build="):
        load_model("run")
    torch.testing.assert_close(load_model("run", lambda n: Picky(3, n))(IMAGES), logits)
    with pytest.raises(VitlibError, match="do not fit Picky"):
        load_model("run", lambda n: Picky(4, n))


@pytest.mark.parametrize("prepare", [lambda x: x / 255, lambda x: x / 64 - 2, lambda x: x * 257.0])
def test_pixels_on_another_scale_draw_a_warning(prepare):
    with pytest.warns(UserWarning, match="uint8 pixels, from 0 to 255"):
        load_model(ROOT / "tests/formats/2")(prepare(IMAGES))


@pytest.mark.filterwarnings("error:The model takes")
def test_floats_to_255_are_taken_and_channels_first_are_refused():
    model = load_model(ROOT / "tests/formats/2")
    side = model.backbone.image_size
    images = IMAGES[:, :side, :side]
    torch.testing.assert_close(model(images.float()), model(images))
    with pytest.raises(VitlibError, match="N×H×W×3"):
        model(IMAGES.permute(0, 3, 1, 2))


@pytest.mark.parametrize(
    "weights",
    [
        hub_weights("dinov2", patch_size=14),
        hub_weights("vit"),
        hub_weights("vit_mae", mask_ratio=0.0),
        hub_weights("convnext", patch_size=4),
        timm_weights("vit_tiny_patch16_224", depth=1),
        timm_weights("test_convnext"),
        timm_weights("flexivit_small", depth=1),
        timm_weights("cait_xxs24_224", depth=1),
        timm_weights("convit_tiny", depth=2, local_up_to_layer=1),
        timm_weights("pit_ti_224", depth=[1, 1, 1]),
    ],
    ids=lambda weights: weights.name,
)
def test_the_last_row_and_column_are_seen_at_any_size(weights):
    model = classifier(weights.at(35), 35)
    keep(model, model)
    image = torch.tensor(np.array(texture(0, 35)))[None].float().requires_grad_()
    load_model("run")(image)[0, 0].backward()
    assert image.grad[0, -1].any() and image.grad[0, :, -1].any()
    assert weights.at(35).revision != weights.revision == weights.at(224).revision


def test_a_folder_saved_with_a_whole_processor_is_read(tmp_path):
    images = transformers.CLIPImageProcessor(image_mean=[0.1, 0.2, 0.3])
    transformers.CLIPProcessor(images, transformers.CLIPTokenizer()).save_pretrained(tmp_path)
    transformers.CLIPConfig().save_pretrained(tmp_path)
    assert resolve(str(tmp_path), pretrained=False).mean == (0.1, 0.2, 0.3)
