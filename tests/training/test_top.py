"""The arms that train part of a backbone, against plain uncached PyTorch."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from families import hub_weights, timm_weights
from helpers import class_folders
from vitlib import Recipe, Transfer, load_dataset
from vitlib.data.tensors import as_floats
from vitlib.errors import VitlibError
from vitlib.launch.estimate import dry_run
from vitlib.launch.run import built, fit_job, shared_backbone
from vitlib.models.backbones import Backbone
from vitlib.models.top import Top
from vitlib.models.weights import resolve
from vitlib.runs.job import Job
from vitlib.runs.splits import Split
from vitlib.runs.store import Store
from vitlib.runs.tasks.task import Draw
from vitlib.training.features import Extractor
from vitlib.training.pipeline import Pipeline

CPU = torch.device("cpu")
TOKENS = {"embed_dim": 16, "depth": 8, "num_heads": 2}
# Each with the first block of its top quarter, counted by hand from the sizes given.
CUTS = [
    (hub_weights, "vit", {"num_hidden_layers": 12}, "layers.9"),
    (hub_weights, "vit", {"num_hidden_layers": 1, "qkv_bias": False}, "layers.0"),
    (hub_weights, "deit", {"num_hidden_layers": 8}, "layers.6"),
    (hub_weights, "dinov2", {"num_hidden_layers": 8}, "encoder.layer.6"),
    (hub_weights, "dinov2_with_registers", {"num_hidden_layers": 8}, "encoder.layer.6"),
    (hub_weights, "resnet", {"depths": [3, 4, 6, 3]}, "encoder.stages.2.layers.5"),
    (timm_weights, "test_vit", TOKENS, "blocks.6"),
    (timm_weights, "test_vit", TOKENS | {"global_pool": "avg"}, "blocks.6"),
    (timm_weights, "test_vit", TOKENS | {"qk_norm": True}, "blocks.6"),
    (timm_weights, "test_resnet", {"layers": [3, 4, 6, 3]}, "layer3.5"),
    (timm_weights, "test_convnext", {"depths": [1, 2, 4, 1]}, "stages.2.blocks.3"),
    (timm_weights, "test_efficientnet", {}, "blocks.4.0"),
    (timm_weights, "regnetx_002", {}, "s4.b5"),
    (
        timm_weights,
        "swin_tiny_patch4_window7_224",
        {"embed_dim": 12, "depths": [2, 2, 3, 1], "drop_path_rate": 0},
        "layers.2.blocks.2",
    ),
]


@pytest.mark.parametrize(("make", "name", "sizes", "first"), CUTS)
def test_the_top_gives_the_whole_backbones_features_and_gradients(make, name, sizes, first):
    torch.manual_seed(0)
    backbone = Backbone(make(name, **sizes), 64)
    with torch.no_grad():  # no bias at zero and no scale at one, where a mistake could hide
        for parameter in backbone.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    images, top = torch.rand(3, 3, 64, 64), Top(backbone)
    assert top.first == first
    ours, theirs = top(top.below(images).detach()), backbone(images)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)

    names = [name for name, _ in backbone.net.named_parameters()]
    start = next(i for i, name in enumerate(names) if name.startswith(f"{first}."))
    trained = list(backbone.net.parameters())[start:]
    assert set(trained) == set(top.parameters())
    direction = torch.randn_like(ours)
    slopes = (
        torch.autograd.grad(y, trained, direction, materialize_grads=True) for y in (ours, theirs)
    )
    a, b = (torch.cat([slope.flatten() for slope in each]) for each in slopes)
    assert (a - b).norm() < 1e-4 * b.norm()


@pytest.mark.parametrize(
    ("name", "sizes"), [("test_byobnet", {}), ("test_vit", {"global_pool": "map"})]
)
def test_other_backbones_are_refused_by_name(name, sizes):
    with pytest.raises(VitlibError, match=f"`top` cannot cut the model {name}"):
        Top(Backbone(timm_weights(name, **sizes), 32))


@pytest.fixture
def job(tmp_path, tiny, monkeypatch):
    # Each test draws other random weights under the same revision, so none may share a cache.
    monkeypatch.setenv("VITLIB_CACHE", str(tmp_path / "cache"))
    shared_backbone.cache_clear()
    data = load_dataset(class_folders(tmp_path / "set", count=8))
    order = np.random.default_rng(0).permutation(len(data))
    draw = Draw(data, Split(order[:8], order[8:12], order[12:]), "", "random", 0.25, "", 64)

    def make(mode, weights=None, precision="float32", **options):
        arm = Transfer("net", "CNN", mode, "thesis", precision=precision, **options)
        return Job(
            draw, arm, 0, Recipe("sgd", 0.01, batch_size=8), 3, weights or resolve(tiny["cnn"])
        )

    return make


def module_of(job):
    with built(job) as module:
        return module


def feeds(job):
    pipeline = Pipeline(module_of(job), CPU, job.precision)
    return [pipeline.feed(part) for part in job.draw.datasets()]


def plain_training(model, job, trained, in_training_mode):
    """The weights after each epoch, of one batch."""
    rows = job.draw.split.train
    images, labels = (
        as_floats(torch.tensor(job.draw.data.pixels(64)(rows))),
        torch.tensor(job.draw.data.labels[rows]),
    )
    model.requires_grad_(False).eval()
    for module in trained:
        module.requires_grad_(True)
    for module in in_training_mode:
        module.train()
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    for _ in range(3):
        optimizer.zero_grad()
        functional.cross_entropy(model(images), labels.long()).backward()
        optimizer.step()
        yield deepcopy(model.state_dict())


@pytest.mark.parametrize("arm", ["ViT top", "CNN top", "BatchNorm"])
def test_training_equals_a_plain_loop_with_the_rest_frozen(job, arm):
    if arm == "BatchNorm":
        job = job("frozen", batch_norm="train")
    else:
        job = job("top", hub_weights("vit", num_hidden_layers=8) if arm == "ViT top" else None)
    module = module_of(job)
    plain, before = deepcopy(module), deepcopy(module.state_dict())
    net, trained = plain.backbone.net, [plain.head]
    if arm != "BatchNorm":
        trained += [*net.layers[6:], net.layernorm] if arm == "ViT top" else [net.layer4]
    states = list(plain_training(plain, job, trained, [plain] if arm == "BatchNorm" else trained))

    best, after = fit_job(job, module, CPU, None)["val_loss"].argmin(), module.state_dict()
    torch.testing.assert_close(after, states[best], atol=1e-4, rtol=1e-3)
    assert any(not torch.equal(after[k], before[k]) for k in after if k.startswith("backbone."))
    torch.testing.assert_close(module_of(job).state_dict(), before)


def test_activations_are_computed_once_for_all_seeds_splits_and_tasks(job, tmp_path, monkeypatch):
    first = job("top")
    feeds(first)
    seen, forward, draw = [], Extractor.rows_of, first.draw
    monkeypatch.setattr(Extractor, "rows_of", lambda s, x, g: seen.append(x) or forward(s, x, g))
    split, data = Split(draw.split.test, draw.split.val, draw.split.train), draw.data
    other = replace(
        first, seed=1, draw=replace(draw, data=replace(data, labels=1 - data.labels), split=split)
    )
    assert [len(each) for each in feeds(other)] == [4, 4, 8]
    assert dry_run([other, job("frozen", batch_norm="train")], Store(tmp_path / "runs"), "cpu") > 0
    assert not seen


def test_activations_that_cannot_fit_the_disk_are_refused_before_any_is_made(job, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 100}))
    with pytest.raises(VitlibError, match="Set VITLIB_CACHE to a larger disk"):
        feeds(job("top", timm_weights("test_convnext")))


@pytest.mark.parametrize("mode", ["frozen", "top", "regular"])
def test_bfloat16_is_another_run_that_stays_close_to_float32(job, mode):
    weights = hub_weights("vit", num_hidden_layers=8)
    jobs = job(mode, weights), job(mode, weights, precision="bfloat16")
    assert jobs[0].run_id != jobs[1].run_id
    found = []
    for each in jobs:  # float32 first, whose cached rows must not serve the second
        pipeline = Pipeline(module_of(each), CPU, each.precision)
        val = pipeline.feed(each.draw.datasets()[1])
        fit_job(each, pipeline.module, CPU, None)
        found.append((next(val.batches([torch.arange(4)])), pipeline.logits(val)))
    (inputs, exact), (rounded_inputs, rounded) = found
    assert torch.equal(inputs, rounded_inputs) == (mode == "regular")
    assert torch.equal(rounded, rounded.bfloat16().float()) and not torch.equal(exact, rounded)
    torch.testing.assert_close(rounded, exact, atol=0.05, rtol=0.05)
