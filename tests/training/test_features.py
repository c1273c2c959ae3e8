"""Readouts and backbones of one's own, against the stock forward pass."""

import numpy as np
import pytest
import torch
from torch import nn

from families import hub_weights, timm_weights
from helpers import class_folders
from vitlib import (
    Condition,
    Experiment,
    Images,
    Recipe,
    Settings,
    Transfer,
    VitlibError,
    features,
    gap,
    load_dataset,
    load_model,
    load_predictions,
)
from vitlib.models.backbones import Backbone
from vitlib.training.features import Extractor

PROBE = Recipe("probe")


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setenv("VITLIB_CACHE", str(tmp_path / "cache"))
    return load_dataset(class_folders(tmp_path / "photos", count=20))


@pytest.fixture
def passes(monkeypatch):
    seen, forward = [], Extractor.rows_of
    monkeypatch.setattr(Extractor, "rows_of", lambda s, x, g: seen.extend(x) or forward(s, x, g))
    return seen


def floats(data, side=32):
    return torch.tensor(data.pixels(side)(np.arange(len(data)))).permute(0, 3, 1, 2) / 255


def small():
    return nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.ReLU())


@pytest.mark.parametrize(
    "weights, prefix, channels_last",
    [
        (hub_weights("vit"), 1, False),
        (hub_weights("deit"), 2, False),
        (hub_weights("dinov2_with_registers", num_register_tokens=20), 21, False),
        (hub_weights("swin", depths=[2], num_heads=[2], image_size=64), 0, False),
        (hub_weights("resnet"), 0, False),
        (timm_weights("test_vit"), 1, False),
        (timm_weights("test_convnext"), 0, False),
        (timm_weights("swin_tiny_patch4_window7_224", embed_dim=12, depths=[1] * 4), 0, True),
    ],
)
@torch.no_grad()
def test_each_readout_is_that_of_the_last_positions(weights, prefix, channels_last):
    backbone, images = Backbone(weights, 64, "grid"), torch.rand(2, 3, 64, 64)
    x, net = backbone.normalised(images), backbone.net
    last = net.forward_features(x) if backbone.is_timm else net(x).last_hidden_state
    if last.ndim == 3:
        side = round((last.shape[1] - prefix) ** 0.5)
        maps = last[:, prefix:].reshape(2, side, side, -1)
    else:
        maps = last if channels_last else last.permute(0, 2, 3, 1)
    cells = [cell.mean((1, 2)) for half in maps.chunk(2, 1) for cell in half.chunk(2, 2)]
    wanted = {"mean": maps.mean((1, 2)), "grid": torch.stack(cells, 2).flatten(1)}
    torch.testing.assert_close(
        backbone.readouts(images), wanted | ({"token": last[:, 0]} if prefix else {})
    )


def test_one_pass_serves_all_readouts_and_the_runs(photos, tiny, passes):
    found = {x: features(tiny["vit"], photos, 32, readout=x) for x in ("token", "mean", "grid")}
    arms = [Transfer(tiny["vit"], "ViT", recipe=PROBE, readout=x) for x in found]
    task = Images(photos, image_size=32)
    runs = Experiment("x", [Condition(task, x) for x in arms], Settings(3, keep_models=True)).run()
    assert len(passes) == 40 and runs.groupby("readout")["condition"].nunique().tolist() == [1] * 3
    for arm in arms:
        stock = arm.module(2, 32).backbone(floats(photos))
        np.testing.assert_allclose(found[arm.readout], stock, atol=1e-5)
        own = runs[runs["readout"] == arm.readout]
        assert gap(runs, arm, where=task).a == pytest.approx(own["test_accuracy"].mean())
        answers = load_predictions(own.iloc[0], photos)
        again = load_model(own["folder"].iloc[0]).predict(answers["file"])
        assert again["class"].tolist() == answers["predicted"].tolist()
    np.testing.assert_allclose(features(tiny["vit"], photos, 32), found["token"], atol=1e-5)


@pytest.mark.parametrize(
    "readout, message", [("token", "no class token"), ("grid", "one position"), ("gird", "'grid'")]
)
def test_a_readout_that_a_backbone_lacks_is_refused(photos, tiny, readout, message):
    with pytest.raises(VitlibError, match=message):
        features(tiny["cnn"], photos, 32, readout=readout)


def test_a_function_gets_the_probe_and_the_cache_and_an_edit_gets_neither(photos, passes):
    net, task = small(), Images(photos, image_size=32)
    arm = Transfer(lambda: net, "CNN", recipe=PROBE)
    experiment = Experiment("x", [Condition(task, arm)], Settings(3))
    first = experiment.run()
    assert first["test_accuracy"].min() > 0.8 and first["trained_parameters"].max() == 4 * 2 + 2
    found = features(lambda: net, photos, 32)
    assert len(passes) == 40 and net.training and net[0].weight.requires_grad
    np.testing.assert_allclose(found, net.eval()(floats(photos)).mean((2, 3)).detach(), atol=1e-6)
    assert gap(first, Transfer(lambda: net, "Mine", recipe=PROBE), where=task).n == 3
    net[1].running_mean += 0.1
    assert gap(first, arm, where=task) is None
    assert not set(experiment.run()["run_id"]) & set(first["run_id"]) and len(passes) == 80


@pytest.mark.slow
def test_a_function_is_fine_tuned_from_its_own_weights_and_kept(photos):
    net, task = small(), Images(photos, image_size=32)
    arm, before = Transfer(lambda: net, "CNN", "regular", readout="grid"), net[0].weight.clone()
    run = Experiment("x", [Condition(task, arm)], Settings(1, 3, keep_models=True)).run().iloc[0]
    assert torch.equal(net[0].weight, before) and run["trained_parameters"] == run["parameters"]
    answers = load_predictions(run, task)
    for build in (None, lambda classes: arm.module(classes, 32)):
        again = load_model(run["folder"], build).predict(answers["file"])
        assert again["class"].tolist() == answers["predicted"].tolist()
    assert torch.equal(net[0].weight, before)


@pytest.mark.parametrize(
    "model, options, message",
    [
        (small(), {}, "lambda: net"),
        (small, {"mode": "top"}, "by name"),
        (small, {"mode": "scratch"}, "Network"),
        (lambda: 3, {}, "torch.nn.Module"),
        (lambda: nn.Linear(5, 2), {}, "Cannot use the backbone Linear"),
        (nn.Flatten, {"readout": "grid"}, "only pooled features"),
        ("resnet18", {"version": "2"}, "version is unused"),
    ],
)
def test_a_backbone_that_cannot_serve_is_refused(model, options, message):
    with pytest.raises(VitlibError, match=message):
        Transfer(model, "CNN", **options).module(2, 32)


def test_the_features_of_a_split_are_at_its_own_size(photos):
    def sizes():
        return nn.Sequential(nn.AvgPool2d(8), nn.Flatten())

    train = Images(photos, image_size=32).datasets()[0]
    assert features(sizes, train).shape == (len(train), 3 * 4 * 4)
    assert features(sizes, train, image_size=16).shape[1] == 3 * 2 * 2
    assert features(sizes, photos).shape[1] == 3 * 28 * 28
