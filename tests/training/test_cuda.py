"""What only a CUDA device can show. Nothing here needs a download."""

import copy
import gc

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.transforms import v2

from helpers import class_folders, experiment_of, tiny_timm
from literal_mha2d import literal
from vitlib import (
    Condition,
    Digits,
    Experiment,
    Images,
    LeNet,
    Mha2d,
    Recipe,
    Settings,
    Transfer,
    compare,
    load_model,
    load_runs,
)
from vitlib.models import attention
from vitlib.models.lenet import lenet
from vitlib.models.precision import full_float32
from vitlib.runs.store import Store
from vitlib.training import loop
from vitlib.training.device import hardware
from vitlib.training.feed import OnDevice
from vitlib.training.loop import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
GPU, CPU = torch.device("cuda:0"), torch.device("cpu")


@pytest.fixture(autouse=True)
def as_runs_compute():
    with full_float32():
        yield


def error(ours, truth):
    return ((ours.cpu().double() - truth.cpu()).norm() / truth.norm()).item()


@pytest.mark.parametrize("half, tolerance", [(False, 2e-5), (True, 3e-2)])
@pytest.mark.parametrize("width, heads", [(6, 1), (6, 6), (16, 1), (16, 4)])
def test_mha2d_matches_the_literal_layer(width, heads, half, tolerance):
    torch.manual_seed(0)
    layer = Mha2d(3, width, 5, num_head=heads, pos_encoding=True, layer_norm=True, residual=True)
    exact, x = copy.deepcopy(layer).double(), torch.randn(4, 3, 20, 17)
    with torch.autocast("cuda", enabled=half):
        ours = layer.to(GPU)(x.to(GPU))
    theirs = literal(exact, x.double())
    push = torch.randn_like(theirs)
    ours.backward(push.to(ours))
    theirs.backward(push)
    assert error(ours, theirs) < tolerance
    assert error(layer.qkv.weight.grad, exact.qkv.weight.grad) < tolerance


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("heads", [1, 6])
def test_mha2d_holds_no_score_matrix(heads, half):
    layer, x = Mha2d(3, 6, 1, num_head=heads).to(GPU), torch.randn(4, 3, 100, 100, device=GPU)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with torch.autocast("cuda", enabled=half):
        out = layer(x)
    out.sum().backward()
    assert torch.cuda.max_memory_allocated() - before < 4 * 10_000**2  # half of it in 16 bits


@pytest.mark.parametrize("window", [3, 7])
def test_local_attention_is_as_on_a_cpu(window):
    torch.manual_seed(0)
    layer, x = Mha2d(3, 6, 5, window=window), torch.randn(4, 3, 20, 17)
    exact = copy.deepcopy(layer).double()
    ours, theirs = layer.to(GPU)(x.to(GPU)), exact(x.double())
    ours.square().sum().backward()
    theirs.square().sum().backward()
    assert error(ours, theirs) < 2e-5
    assert error(layer.qkv.weight.grad, exact.qkv.weight.grad) < 2e-5


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize(
    "arm", [LeNet("Conv2d"), LeNet("Mha2d"), LeNet("Mha2d", window=3, pos_encoding=True)]
)
def test_a_replayed_step_is_a_plain_one(arm, optimizer, monkeypatch):
    """The rate changes in every epoch, and the last batch is short."""
    torch.manual_seed(0)
    x, labels = torch.rand(200, 3, 20, 20, device=GPU), torch.randint(10, (200,), device=GPU)
    examples, model = OnDevice(lambda i: x[i], labels), lenet(arm.layer, 20, arm.options)
    recipe = Recipe(optimizer, 0.003, "cosine", 16)
    replayed = Trainer(copy.deepcopy(model), recipe, GPU)
    monkeypatch.setattr(loop, "replayed", lambda step, _: step)
    plain = Trainer(copy.deepcopy(model), recipe, GPU)
    assert (replayed.step.__name__, plain.step.__name__) == ("replay", "step")
    for trainer in (replayed, plain):
        trainer.fit(examples, examples, 4)
    start, ours, theirs = (
        nn.utils.parameters_to_vector(p.cpu().contiguous() for p in m.parameters()).detach()
        for m in (model, replayed.model, plain.model)
    )
    assert error(ours - start, (theirs - start).double()) < 0.1


@pytest.mark.parametrize("recipe", ["thesis", "tuned"])
@pytest.mark.parametrize("name, side", [("test_resnet", 32), ("test_vit", 64)])
def test_a_replayed_backbone_learns_as_a_plain_one(name, side, recipe, tmp_path, monkeypatch):
    torch.manual_seed(0)
    arm = Transfer(tiny_timm(tmp_path / name, name), "CNN", "regular", recipe, precision="float32")
    conditions, graphs = [Condition(Images("cifar10", size=300, image_size=side), arm)], []
    replay = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda x: graphs.append(1) or replay(x))

    def losses(folder):
        monkeypatch.setenv("VITLIB_RUNS", str(tmp_path / folder))
        (curves,) = Experiment("test", conditions, Settings(1, 4)).run()["curves"]
        return curves["train_loss"] + curves["val_loss"], len(graphs)

    ours, replays = losses("replayed")
    monkeypatch.setattr(loop, "is_static", lambda _: False)
    theirs, in_all = losses("plain")
    assert replays == in_all > 20
    np.testing.assert_allclose(ours, theirs, rtol=2e-3)


def test_very_low_scores_leave_mixed_gradients_finite():
    torch.backends.cuda.enable_cudnn_sdp(True)  # as it is for a user of the layer alone
    qkv = torch.randn(2, 576, 3, 1, 16, device=GPU, dtype=torch.bfloat16)
    qkv[:, :, 0, :, 0], qkv[:, :, 1, :, 0] = 22, -22
    attention.attend(qkv.requires_grad_(), 24, 7).sum().backward()
    assert qkv.grad.isfinite().all()


def test_finished_runs_leave_the_device_without_the_collector():
    def held_after(seeds):
        Experiment("test", [Condition(Digits(size=400), LeNet("Conv2d"))], Settings(seeds, 2)).run()
        return torch.cuda.memory_allocated()

    gc.collect()
    gc.disable()
    try:
        assert held_after(2) == held_after(5)
    finally:
        gc.enable()


def test_workers_augment_as_a_cpu_does(tiny, tmp_path, monkeypatch):
    crop = v2.RandomResizedCrop(32)
    arm = Transfer(tiny["cnn"], "CNN", "top", Recipe(augment=crop), precision="float32")
    for where in ("cpu", "cuda:0"):
        monkeypatch.setenv("VITLIB_RUNS", str(tmp_path / where[:4]))
        task = Images("cifar10", size=200, image_size=32)
        Experiment("test", [Condition(task, arm)], Settings(1, 2, device=where)).run()
    losses = (load_runs(tmp_path / name)["curves"][0]["train_loss"] for name in ("cpu", "cuda"))
    np.testing.assert_allclose(*losses, rtol=1e-3)


def test_a_checkpoint_moves_between_cpu_and_gpu(tmp_path):
    def fit(where, epochs, checkpoint=None):
        torch.manual_seed(0)
        x, labels = torch.randn(100, 8).to(where), torch.randint(10, (100,)).to(where)
        examples = OnDevice(lambda i: x[i], labels)
        trainer = Trainer(nn.Linear(8, 10), Recipe("adam", 0.01, batch_size=16), where)
        return trainer.fit(examples, examples, epochs, 0, checkpoint)

    for epochs, where in enumerate((CPU, GPU, CPU, GPU), 1):
        moved = fit(where, epochs, tmp_path / "checkpoint.pt")
    assert moved.hardware == [hardware(CPU), hardware(GPU)] * 2
    np.testing.assert_allclose(moved.val_loss, fit(CPU, 4).val_loss, rtol=0.005)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_every_arm_learns_as_on_a_cpu(tiny, tmp_path, monkeypatch, precision):
    """float16, with loss scaling, is what GPUs from before Ampere get."""
    chosen = {"cpu": "float32", "cuda:0": precision}
    monkeypatch.setattr("vitlib.training.device.mixed_precision", chosen.get)
    for where in ("cpu", "cuda:0"):
        monkeypatch.setenv("VITLIB_RUNS", str(tmp_path / where[:4]))
        monkeypatch.setenv("VITLIB_CACHE", str(tmp_path / f"{where[:4]}-cache"))
        options = {"profile": "quick", "seeds": 1, "epochs": 2, "device": where}
        study = experiment_of("exp1_kitti", **tiny, **options)
        study.run()
        study.finish()
    cpu, gpu = (load_runs(tmp_path / name) for name in ("cpu", "cuda"))
    assert len(gpu) == 5 and set(gpu["hardware"]) == {torch.cuda.get_device_name(GPU)}
    assert list(gpu["precision"]) == [
        "float32" if x == "frozen" else precision for x in gpu["mode"]
    ]
    assert list(gpu["run_id"] == cpu["run_id"]) == list(gpu["precision"] == "float32")
    losses = np.array([[curves["train_loss"] for curves in runs["curves"]] for runs in (gpu, cpu)])
    np.testing.assert_allclose(*losses, rtol=0.03)  # dropout draws differently there
    np.testing.assert_allclose(*losses[:, gpu["mode"] == "frozen"], rtol=2e-4)


def test_digits_with_two_workers_and_a_dry_run(capsys):
    options = {"profile": "quick", "seeds": 2, "subset": "all", "device": "cuda:0,cuda:0"}
    for dry_run in (True, False):
        study = experiment_of("exp4_backgrounds", backgrounds="1", dry_run=dry_run, **options)
        study.run()
        study.finish()
    assert f"on {torch.cuda.get_device_name(GPU)}" in capsys.readouterr().out
    losses = [curves["train_loss"] for curves in load_runs()["curves"]]
    assert len(losses) == 4 and all(loss[-1] < loss[0] for loss in losses)


def test_a_run_that_lacks_memory_fails_alone(tiny, tmp_path):
    arm = Transfer(tiny["cnn"], "CNN", "regular")
    tasks = (Images("cifar10", size=200, image_size=side) for side in (1024, 32))
    study = Experiment("test", [Condition(x, arm) for x in tasks], Settings(1, 1, device="cuda:0"))
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(GPU).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**29) / total)
    try:
        study.run()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "out of memory" in Store(tmp_path / "runs").failure(study.jobs[0].run_id)["cause"]
    assert list(load_runs()["run_id"]) == [study.jobs[1].run_id]


def test_a_model_compared_on_a_gpu_predicts(tiny, tmp_path):
    root = class_folders(tmp_path / "own")
    compare(root, out="out", epochs=5, device="cuda:0", **tiny)
    assert load_runs("out")["hardware"].str.contains(torch.cuda.get_device_name(GPU)).all()
    predicted = load_model("out").predict([root / "red/0.png", root / "blue/0.png"])
    assert list(predicted["class"]) == ["red", "blue"]
