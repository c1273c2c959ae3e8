"""The public core, as a PyTorch user meets it, against plain PyTorch and against the runs."""

import copy
import pickle
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision.datasets import FakeData, ImageFolder
from torchvision.transforms import v2

from helpers import ROOT, class_folders, texture
from vitlib import (
    Condition,
    Digits,
    Experiment,
    Images,
    LeNet,
    Recipe,
    Settings,
    Transfer,
    VitlibError,
    fit,
    load_dataset,
    make_dataset,
)


@pytest.fixture
def photos(tmp_path):
    return load_dataset(class_folders(tmp_path / "photos", count=20))


def points(count=40):
    x = torch.randn(count, 4, generator=torch.Generator().manual_seed(count))
    return TensorDataset(x, (x[:, 0] > 0).long())


def test_the_readmes_example_runs_without_data(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert len(code.splitlines()) <= 10 and "size=2000" in code
    exec(code.replace("size=2000", "size=200"), names := {})
    assert len(names["curves"]) > 1 and "stand-in" in capsys.readouterr().out


@pytest.mark.slow
def test_the_examples_of_the_librarys_page_run(photos, tiny):
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.S))
    small = {"facebook/dinov2-small": tiny["vit"], "resnet18.a1_in1k": tiny["cnn"], "=224": "=32"}
    for real, stand_in in small.items():
        assert real in code
        code = code.replace(real, stand_in)
    exec(code, names := {})
    assert len(names["answers"]) == 3 * 8 and names["runs"]["test_accuracy"].min() > 0.8


def test_a_data_set_gives_pillow_images_and_its_tensors_are_those(photos):
    image, label = photos[25]
    assert photos.classes[label] == "red" and image.size == (64, 64) and len(list(photos)) == 40
    train, val, test = Images(photos, image_size=64).datasets(3)
    assert (len(train), len(val), len(test)) == (26, 6, 8)
    images, labels = next(iter(DataLoader(pickle.loads(pickle.dumps(test)), 8)))
    wanted = np.stack([np.asarray(picture) for picture, _ in test.data])
    assert torch.equal(images, torch.tensor(wanted).permute(0, 3, 1, 2) / 255)
    assert labels.tolist() == test.labels.tolist()


@pytest.mark.parametrize(
    "task",
    [
        Digits(2, size=100, image_size=20),
        Images("cifar10", size=100, image_size=40, gray=True, split="folds"),
        Images("cifar10", size=100, image_size=16, shots=3),
    ],
)
def test_the_core_repeats_a_run_of_an_experiment(task):
    arm, recipe = LeNet("Conv2d"), Recipe("adam", schedule="constant", batch_size=64)
    run = Experiment("x", [Condition(task, arm)], Settings(7, 2, device="cpu")).run().iloc[6]
    train, val, test = task.datasets(6)
    torch.manual_seed(6)
    net = arm.module(10, task.image_size)
    curves = fit(net, train, val, recipe, epochs=2, seed=6, device="cpu")
    assert curves["val_loss"].tolist() == pytest.approx(run["curves"]["val_loss"], rel=1e-5)
    images, labels = next(iter(DataLoader(test, len(test))))
    assert images.shape[1:] == (3, task.image_size, task.image_size)
    assert (net(images).argmax(1) == labels).double().mean() == pytest.approx(run["test_accuracy"])


@pytest.mark.parametrize("mode", ["frozen", "top", "regular"])
def test_the_cache_changes_nothing_and_frozen_layers_stay_as_they_were(photos, tiny, mode):
    train, val, _ = Images(photos, image_size=32).datasets()
    ours = Transfer(tiny["cnn"], "CNN", mode).module(2, 32)
    before, plain = copy.deepcopy(ours.backbone.state_dict()), copy.deepcopy(ours)
    quick = fit(ours, train, val, Recipe("sgd", 0.01), 2)
    slow = fit(plain, *(Subset(x, range(len(x))) for x in (train, val)), Recipe("sgd", 0.01), 2)
    assert quick["val_loss"].tolist() == pytest.approx(slow["val_loss"].tolist(), rel=1e-3)
    changed = {k for k, x in ours.backbone.state_dict().items() if not torch.equal(x, before[k])}
    assert ("net.bn1.running_mean" in changed) == (mode == "regular")
    assert any("layer4" in name for name in changed) == (mode != "frozen")


def test_an_edited_backbone_never_gets_the_cached_features_of_the_original(photos, tiny):
    train, val, _ = Images(photos, image_size=32).datasets()
    first, edited = (Transfer(tiny["cnn"], "CNN").module(2, 32) for _ in range(2))
    edited.backbone.net.conv1[0].weight.data *= -1
    images = torch.stack([image for image, _ in train])
    for module in (first, edited):
        assert len(fit(module, train, val, Recipe("probe"))) == 8
        torch.testing.assert_close(module.head.centre, module.backbone(images).mean(0))


def test_fit_steps_as_plain_pytorch_and_leaves_the_best_epoch_and_the_callers_generator():
    train, net = points(), nn.Linear(4, 2)
    val, plain = TensorDataset(train.tensors[0], 1 - train.tensors[1]), copy.deepcopy(net)
    state = torch.get_rng_state()
    curves = fit(net, train, val, Recipe("sgd", 0.5, batch_size=64, patience=2), 30)
    assert curves["epoch"].tolist() == [1, 2, 3] and torch.equal(state, torch.get_rng_state())
    nn.functional.cross_entropy(plain(train.tensors[0]), train.tensors[1]).backward()
    torch.testing.assert_close(net.weight, plain.weight - 0.5 * plain.weight.grad)
    assert not net.training


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"train": DataLoader(points())}, "must be a Dataset"),
        ({"val": Subset(points(), [])}, "val is empty"),
        ({"train": FakeData(4)}, "Pillow images"),
        ({"train": TensorDataset(torch.zeros(4, 4), torch.zeros(4))}, "A label is a class number"),
        ({"train": TensorDataset(torch.zeros(4, 4))}, "an input and its class number"),
        ({"recipe": Recipe("probe")}, "needs fixed features"),
        ({"recipe": Recipe(head_lr=0.1)}, "head_lr is unused"),
        ({"recipe": Recipe(augment=v2.Identity())}, "Give yours a transform"),
        ({"recipe": "tuned"}, "recipe should be"),
        ({"epochs": 0}, "epochs should be"),
        ({"module": nn.Identity()}, "No parameter"),
        ({"device": "cuda:9"}, "No device"),
    ],
)
def test_fit_names_what_is_wrong(changes, message):
    with pytest.raises(VitlibError, match=message):
        fit(**{"module": nn.Linear(4, 2), "train": points(), "val": points(8)} | changes)


@pytest.mark.parametrize("form", ["files", "subset", "tensors", "sizes"])
def test_a_torchvision_data_set_gives_the_same_images_as_its_folder(tmp_path, form):
    root = class_folders(tmp_path / "set", count=3)
    if form == "sizes":
        texture(7).resize((90, 50)).save(root / "red/1.png")
    to_tensor = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    given = ImageFolder(root, to_tensor if form == "tensors" else None)
    data = make_dataset("set", given if form == "files" else Subset(given, range(6)))
    folder = load_dataset(root)
    assert (data.classes, data.labels.tolist()) == (folder.classes, folder.labels.tolist())
    np.testing.assert_array_equal(*(x.pixels(64)(np.arange(6)) for x in (data, folder)))


@pytest.mark.parametrize(
    "transform, message",
    [
        (v2.RandomCrop(32), "random transforms"),
        (v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([9], [2])]), "Normal"),
    ],
)
def test_a_data_set_whose_pixels_are_not_its_images_is_refused(tmp_path, transform, message):
    with pytest.raises(VitlibError, match=message):
        make_dataset("set", ImageFolder(class_folders(tmp_path / "set", count=3), transform))


@pytest.mark.parametrize("absent", [1, 2])
def test_a_balanced_fit_bears_a_class_that_only_validates(absent):
    x, labels = points(60).tensors[0], torch.arange(60) % 3
    train = TensorDataset(x[labels != absent], labels[labels != absent])
    curves = fit(nn.Linear(4, 3), train, TensorDataset(x, labels), epochs=2, balanced=True)
    assert len(curves) == 2 and np.isfinite(curves["val_loss"]).all()


@pytest.mark.parametrize("other", [{"seed": 1}, {"recipe": Recipe(lr=0.1)}, {"train": points(50)}])
def test_a_checkpoint_resumes_only_the_fit_that_wrote_it(other, tmp_path, monkeypatch):
    monkeypatch.setenv("VITLIB_CHECKPOINT_SECONDS", "0")
    asked = {"train": points(), "val": points(20), "checkpoint": tmp_path / "state.pt"}
    first = fit(nn.Linear(4, 2), epochs=2, **asked)
    with pytest.raises(VitlibError, match="another recipe, seed or number of examples"):
        fit(nn.Linear(4, 2), epochs=3, **asked | other)
    assert fit(nn.Linear(4, 2), epochs=3, **asked).iloc[:2].equals(first)
