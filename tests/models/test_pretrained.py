"""Real weights, which are downloaded on first use."""

import pytest
import torch

from helpers import experiment_of, texture
from vitlib import Condition, Experiment, Images, Settings, Transfer, load_runs
from vitlib.errors import VitlibError
from vitlib.models.backbones import Backbone
from vitlib.models.weights import resolve

pytestmark = pytest.mark.slow


def weights_or_skip(name):
    try:
        return resolve(name)
    except VitlibError as error:
        pytest.skip(f"needs pretrained weights: {error}")


def test_features_are_those_of_each_librarys_own_pipeline():
    import timm
    import transformers
    from torchvision.transforms import functional

    image = texture(0, 224)
    pixels = functional.to_tensor(image)[None]
    x = functional.normalize(
        functional.to_tensor(image), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    )
    cnn, vit = weights_or_skip("resnet18.a1_in1k"), weights_or_skip("facebook/dinov2-small")
    theirs = timm.create_model(cnn.name, pretrained=True, num_classes=0).eval()(x[None])
    torch.testing.assert_close(Backbone(cnn, 224)(pixels), theirs, atol=1e-3, rtol=0)
    theirs = transformers.AutoModel.from_pretrained(vit.name)(x[None]).pooler_output
    torch.testing.assert_close(Backbone(vit, 224)(pixels), theirs, atol=1e-3, rtol=0)


def test_every_pretrained_arm_of_quick_learns():
    for name in ("resnet18.a1_in1k", "facebook/dinov2-small"):
        weights_or_skip(name)
    experiment_of("exp1_kitti", profile="quick", seeds=1, arms="frozen,regular").run()
    accuracies = [max(curves["val_accuracy"]) for curves in load_runs()["curves"]]
    assert len(accuracies) == 4 and min(accuracies) > 0.6  # the commonest class is a third


def test_weights_that_cannot_be_had_are_an_error(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(VitlibError, match=r"Cannot get config\.json of the model 'nobody/nothing'"):
        resolve("nobody/nothing")


def test_frozen_resnet18_on_real_kitti_agrees_with_an_independent_script(real_data):
    """That script's mean of five seeds is 74.2%, with 80% of the frames to train on; we use 64%."""
    real_data("kitti")
    cnn = Transfer(weights_or_skip("resnet18.a1_in1k").name, "CNN", recipe="thesis")
    Experiment("test", [Condition(Images("kitti", size="small"), cnn)], Settings(epochs=30)).run()
    accuracy = load_runs()["test_accuracy"].mean()
    print(f"frozen ResNet-18: {accuracy:.1%}")
    assert accuracy == pytest.approx(0.742, abs=0.03)
