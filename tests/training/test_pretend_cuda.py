"""Each kind of job, through the CUDA branches, on a machine without a GPU."""

import gc
import json
import shutil
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.transforms import v2

from helpers import class_folders
from pretend_cuda import GPU, NAME, PretendCuda
from vitlib import (
    Blur,
    Claim,
    Condition,
    Digits,
    Experiment,
    Images,
    LeNet,
    Mha2d,
    Network,
    Recipe,
    Settings,
    Transfer,
    compare,
    fit,
    load_model,
    load_runs,
)
from vitlib.errors import VitlibError
from vitlib.runs.store import read_predictions
from vitlib.training import loop

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="test_cuda.py has the real one")
PHOTOS = Images("cifar10", size=200, image_size=32, tests={"blur": Blur()})
DIGITS = Digits(size=400, image_size=20)
FLIP = Recipe(augment=v2.RandomHorizontalFlip())
EXACT, MIXED = (None, False, False), (torch.bfloat16, False, False)


@pytest.fixture
def cuda(monkeypatch):
    with PretendCuda(monkeypatch) as mode:
        yield mode


def study(*arms, task=PHOTOS, seeds=1, **settings):
    conditions = [Condition(task, arm) for arm in arms]
    return Experiment("test", conditions, Settings(seeds, 2, **settings))


def small(classes):
    return nn.Sequential(Mha2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(64, classes))


def test_it_refuses_what_cuda_would(cuda):
    there, here = torch.ones(2, device=GPU), torch.ones(2)
    assert (there + here.to(GPU)).is_cuda and there[torch.tensor([0])].is_cuda and here.is_cpu
    for mistake in (lambda: there + here, lambda: here[there.long()], there[1:].numpy):
        with pytest.raises((RuntimeError, TypeError), match=r"same device|no CUDA tensor"):
            mistake()


def test_a_batch_that_is_left_on_the_host_is_caught(cuda, monkeypatch):
    monkeypatch.setattr("vitlib.training.pipeline.upload", lambda batch, device: batch)
    with pytest.raises(RuntimeError, match="same device"):
        study(Network("small", small)).run()


@pytest.mark.parametrize("backbone", ["vit", "cnn"])
@pytest.mark.parametrize(
    "mode, options, precision",
    [
        ("frozen", {}, "float32"),
        ("frozen", {"recipe": Recipe("probe")}, "float32"),
        ("frozen", {"recipe": FLIP}, "float32"),
        ("frozen", {"batch_norm": "train"}, "float32"),
        ("frozen", {"precision": "bfloat16"}, "bfloat16"),
        ("top", {}, "bfloat16"),
        ("top", {"recipe": FLIP}, "bfloat16"),
        ("regular", {"precision": "float32"}, "float32"),
        ("scratch", {}, "bfloat16"),
    ],
)
def test_a_backbone_computes_in_the_precision_that_its_run_names(
    cuda, tiny, tmp_path, monkeypatch, backbone, mode, options, precision
):
    monkeypatch.setenv("VITLIB_CACHE", str(tmp_path / "cache"))
    arm = Transfer(tiny[backbone], backbone.upper(), mode, **options)
    (run,) = study(arm, keep_models=True).run().to_dict("records")
    assert (run["hardware"], run["precision"]) == (NAME, precision) and run["blur_accuracy"] >= 0
    assert cuda.products == {EXACT if precision == "float32" else MIXED}
    as_on_a_cpu = study(arm, device="cpu").run_ids == {run["run_id"]}
    assert as_on_a_cpu == (precision == "float32" or "precision" in options)
    assert list(study(arm, train=False).run()["run_id"]) == [run["run_id"]]
    assert torch.backends.cudnn.allow_tf32 and torch.backends.cuda.cudnn_sdp_enabled()  # as before


@pytest.mark.parametrize(
    "task, arm",
    [
        (DIGITS, LeNet("Conv2d")),
        (DIGITS, LeNet("Mha2d", pos_encoding=True, residual=True, layer_norm=True)),
        (DIGITS, LeNet("Mha2d", window=3, recipe=FLIP)),
        (PHOTOS, Network("small", small)),
    ],
)
def test_other_networks_are_estimated_and_trained_in_float32(cuda, task, arm):
    study(arm, task=task, dry_run=True).run()
    runs = study(arm, task=task).run()
    assert list(runs["precision"]) == ["float32"] and cuda.products == {EXACT}
    assert set(runs["run_id"]) == study(arm, task=task, device="cpu").run_ids
    assert bool(cuda.captures) == isinstance(arm, LeNet) and gc.isenabled()


@pytest.mark.parametrize("case", ["plain", "no room", "not known", "the user's"])
def test_a_backbone_is_replayed_only_where_that_is_safe(cuda, tiny, monkeypatch, case):
    if case == "no room":
        monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 2**33)
    family = "ViT" if case == "not known" else "CNN"
    arm = Transfer(tiny[family.lower()], family, "regular", Recipe(batch_size=4))
    if case == "the user's":
        train, val, _ = PHOTOS.datasets(0)
        fit(arm.module(10, 32), train, val, Recipe(batch_size=4), 1)
    else:
        study(arm).run()
    assert bool(cuda.captures) == (case == "plain")


def test_compare_runs_and_its_model_predicts_on_a_cpu(cuda, tiny, tmp_path):
    root = class_folders(tmp_path / "own")
    compare(root, out="out", arms="frozen,regular", folds=2, epochs=1, **tiny)
    runs = load_runs("out")
    assert set(zip(runs["mode"], runs["precision"], strict=True)) == {
        ("frozen", "float32"),
        ("regular", "bfloat16"),
    }
    assert list(load_model("out").predict([root / "red/0.png"])["class"]) == ["red"]


def test_the_precision_follows_the_card_and_the_executor(tiny, monkeypatch):
    def planned(precision="auto", **settings):
        arm = Transfer(tiny["cnn"], "CNN", "regular", precision=precision)
        return study(arm, **settings).jobs[0].precision

    assert planned() == planned(executor="slurm", slurm_gpus=0) == "float32"
    assert planned(executor="slurm") == "bfloat16"
    with pytest.raises(VitlibError, match="float16 needs CUDA"):
        planned("float16")
    with PretendCuda(monkeypatch, capability=(7, 5)):
        assert planned() == "float16"


def test_default_precisions_pair_and_say_so_and_chosen_ones_do_not(cuda, tiny):
    def verdict():
        claim = Claim("x", "Training helps", {"mode": "top"}, {"mode": "frozen"})
        return claim.judge(load_runs().assign(synthetic=False))

    study(Transfer(tiny["cnn"], "CNN"), seeds=3).run()
    study(Transfer(tiny["cnn"], "CNN", "top", precision="bfloat16"), seeds=3, device="cpu").run()
    assert verdict().word == "not run"
    for folder in load_runs().query("mode == 'top'")["folder"]:
        shutil.rmtree(folder)
    study(Transfer(tiny["cnn"], "CNN", "top"), seeds=3).run()
    assert verdict().test is not None and "bfloat16" in verdict().differences


@pytest.mark.parametrize(
    "card, ran", [("NVIDIA A100-SXM4-40GB", "bfloat16"), ("Tesla T4", "float16")]
)
def test_mixed_runs_that_were_stored_under_the_id_of_float32(
    tiny, tmp_path, monkeypatch, card, ran
):
    """They say what ran, are never taken for float32, and a fine-tuned one is not trained again."""
    arms = [Transfer(tiny["cnn"], "CNN", mode) for mode in ("frozen", "top")]
    study(*arms).run()
    for path in tmp_path.glob("runs/*/record.json"):
        record = json.loads(path.read_text())
        del record["provenance"]["precision"]
        record["provenance"]["hardware"] = card
        path.write_text(json.dumps(record))
    old = study(*arms, train=False).run()
    answers = [read_predictions(folder) for folder in old["folder"]]
    assert list(old["precision"]) == [ran, ran] and old["arm"].str.endswith(ran).all()

    with PretendCuda(monkeypatch, (8, 0) if ran == "bfloat16" else (7, 5)):
        new = study(*arms).run()
    assert list(new["precision"]) == ["float32", ran] and new["hardware"].iloc[1] == card
    kept = load_runs().query("hardware == @card")
    assert list(kept["curves"]) == list(old["curves"]) and not {*kept["run_id"]} & {*old["run_id"]}
    np.testing.assert_equal([read_predictions(folder) for folder in kept["folder"]], answers)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_finished_run_is_freed_without_the_collector(cuda, tiny, monkeypatch, device):
    made, make = [], loop._optimizer

    def noted(model, *rest):
        optimizer = make(model, *rest)
        made.extend(map(weakref.ref, (optimizer, model)))
        return optimizer

    arms = Transfer(tiny["cnn"], "CNN", "regular", FLIP), LeNet("Conv2d")
    study(*arms, device=device).run()  # the first imports of torch leave frames behind
    monkeypatch.setattr(loop, "_optimizer", noted)
    gc.disable()
    try:
        study(*arms, seeds=2, device=device).run()
        assert [each() for each in made] == [None] * 4  # of the two new runs
    finally:
        gc.enable()
