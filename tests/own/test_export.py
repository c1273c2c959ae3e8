"""`vitlib export`, on the folders of runs."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image
from torch import nn
from typer.testing import CliRunner

import vitlib
from families import hub_weights, timm_weights
from helpers import ROOT, texture
from vitlib.cli import app
from vitlib.data.tensors import as_floats
from vitlib.errors import VitlibError
from vitlib.models.backbones import Backbone
from vitlib.models.classifier import Classifier, Head
from vitlib.saved.files import FILE, save_model
from vitlib.saved.model import Plain, SavedModel

pytestmark = pytest.mark.slow
IMAGES = torch.tensor(np.stack([texture(n, 32, (15 * n, 0, 90 - 15 * n)) for n in range(7)]))


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def exported(model, scale=None):
    save_model(Path("run", FILE), SavedModel(model, ["blue", "red"], scale=scale), "id")
    return command("export", "run", "--onnx", "model.onnx")


@pytest.mark.parametrize(
    "weights",
    [
        hub_weights("dinov2", patch_size=14).at(32),
        hub_weights("swin", depths=[2], num_heads=[2], image_size=32),
        timm_weights("test_resnet"),
    ],
    ids=lambda weights: weights.name,
)
@torch.no_grad()
def test_onnx_file_gives_the_models_probabilities(weights):
    torch.manual_seed(0)
    backbone = Backbone(weights, 32)
    model, features = Classifier(backbone, Head(backbone.width, 2)), backbone(as_floats(IMAGES))
    model.head.standardise(features)
    model.head.linear.weight.copy_(2 * (features[[0, -1]] - model.head.centre) * model.head.scale)
    Path("model.onnx").write_bytes(b"\x08\x0a\x12\x06vitlib, from an earlier export")
    assert "ONNX Runtime 1.16 or later" in exported(model)
    content = Path("model.onnx").read_bytes()
    assert content[2:10] == b"\x12\x06vitlib" and b"site-packages" not in content
    proto = onnx.load_from_string(content)
    assert proto.ir_version <= 9 and proto.opset_import[0].version <= 19  # what 1.16 reads
    session = onnxruntime.InferenceSession(content)
    assert session.get_inputs()[0].shape == ["N", 32, 32, 3]
    facts = session.get_modelmeta().custom_metadata_map
    assert len(facts.pop("model")) > 30 and facts == {
        "classes": '["blue", "red"]',
        "image_size": "32",
    }
    (found,) = session.run(None, {"images": IMAGES.numpy()})
    assert found == pytest.approx(model(as_floats(IMAGES)).softmax(1).numpy(), abs=1e-3)
    assert np.ptp(found[:, 0]) > 0.5


def test_a_network_predicts_and_exports_without_its_code_as_the_docs_say_for_deep_images():
    net = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2, bias=False))
    net[2].weight.data = torch.tensor([[0.0] * 3, [1.0] * 3])
    assert "read_image(path, scale)" in exported(Plain(net, "Mine", 8), {"integer": [0, 4095]})
    Image.fromarray(np.full((12, 20), 819, np.uint16)).save("new.png")  # a fifth of white
    red = 1 / (1 + np.exp(-3 / 5))
    assert command("predict", "run", "new.png").split()[1] == f"new.png,red,{red:.4f}"
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/your-images.md").read_text(), re.S)
    names = {"onnxruntime": onnxruntime, "Image": Image, "np": np, "json": json, "vitlib": vitlib}
    exec(next(b for b in blocks if "InferenceSession" in b).replace("new.jpg", "new.png"), names)
    assert names["probabilities"][0, 1] == pytest.approx(red, abs=1e-4)


def test_an_export_that_disagrees_is_not_written(monkeypatch):
    monkeypatch.setattr("vitlib.saved.graph.Graph.forward", lambda _, x: torch.zeros(len(x), 1))
    with pytest.raises(VitlibError, match=r"off by .*\nSo nothing was written"):
        command("export", ROOT / "tests/formats/1", "--onnx", "model.onnx")
    assert not Path("model.onnx").exists()
