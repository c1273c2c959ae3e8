import copy
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from helpers import experiment_of, outcomes, texture, tiny_timm
from vitlib import Condition, Experiment, Images, Recipe, Settings, Transfer, load_runs
from vitlib.data import dataset
from vitlib.data.cache import RowCache
from vitlib.data.catalog import standin
from vitlib.data.tensors import as_floats
from vitlib.errors import VitlibError
from vitlib.launch.local import run_locally
from vitlib.launch.run import built, fit_job
from vitlib.models.backbones import Backbone
from vitlib.models.weights import resolve
from vitlib.runs.profiles import TRANSFER
from vitlib.runs.store import Store
from vitlib.training.features import Extractor
from vitlib.training.feed import OnDevice
from vitlib.training.loop import Trainer, evaluate

CPU = torch.device("cpu")


def study_of(parameters, notebook="exp1_kitti", **changes):
    defaults = {"profile": "quick", "seeds": 1, "epochs": 2, "device": "cpu"}
    return experiment_of(notebook, **defaults | parameters | changes)


def test_cached_features_train_the_same_head_as_a_plain_loop(tiny):
    job = study_of(tiny, arms="frozen", recipe="thesis").jobs[1]
    with built(job) as module:
        plain = copy.deepcopy(module).eval()
        curves = fit_job(job, module, CPU, None)

    before = plain.head.linear.weight.clone()
    files = [job.draw.data.images.paths[job.draw.data.rows[i]] for i in job.draw.split.train]
    images = torch.tensor(
        np.stack([Image.open(file).resize((32, 32), reducing_gap=3) for file in files])
    )
    labels = torch.tensor(job.draw.data.labels[job.draw.split.train])
    optimizer = torch.optim.SGD(plain.head.parameters(), lr=0.001, momentum=0.9)
    for epoch in range(1, curves["val_loss"].argmin() + 2):
        torch.manual_seed(int(np.random.SeedSequence([0, epoch]).generate_state(1)[0]))
        for batch in torch.randperm(len(labels)).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(plain(as_floats(images[batch])), labels[batch]).backward()
            optimizer.step()
    assert (plain.head.linear.weight - before).abs().max() > 1e-4
    torch.testing.assert_close(
        module.head.linear.weight, plain.head.linear.weight, atol=1e-6, rtol=0
    )


def test_plateau_halves_after_five_stops_after_seven_and_restores_the_best():
    # Validation labels are the opposite of training's, so every epoch after the first is worse.
    x, y = torch.tensor([[1.0], [-1.0]]), torch.tensor([0, 1])
    train, val = OnDevice(lambda i: x[i], y), OnDevice(lambda i: x[i], 1 - y)
    trainer = Trainer(nn.Linear(1, 2), Recipe("sgd", 0.1), CPU)
    history = trainer.fit(train, val, 100)
    assert history.lr == [0.1] * 6 + [0.05] * 2 and history.best_epoch == 1
    assert (
        nn.functional.cross_entropy(*evaluate(trainer.model, val, CPU, "float32", 2))
        == history.val_loss[0]
    )


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["thesis", "tuned"])
def test_interrupted_after_every_epoch_equals_undisturbed(tiny, tmp_path, monkeypatch, recipe):
    """With dropout, BatchNorm and optimiser state; a huge rate brings on halving and stopping."""
    images = Images("cifar10", size=60, test_share=0.04, image_size=32)
    scale = 200 if recipe == "thesis" else 20
    arms = [Transfer(tiny[name.lower()], name, "regular", recipe, scale) for name in ("ViT", "CNN")]
    settings = Settings(seeds=1, epochs=12, device="cpu")
    study = Experiment("test", [Condition(images, arm) for arm in arms], settings)
    study.run()
    monkeypatch.setenv("VITLIB_RUNS", str(tmp_path / "disturbed"))
    save = Trainer._save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "_save", save_and_stop)
    epochs = load_runs(tmp_path / "runs")["epochs"]
    for _ in range(epochs.sum()):
        with pytest.raises(KeyboardInterrupt):
            study.run()
    study.run()
    assert epochs.min() < 12
    assert outcomes(tmp_path / "disturbed") == outcomes(tmp_path / "runs")


def test_each_image_is_decoded_once_and_seen_once(tiny, tmp_path, monkeypatch):
    shutil.copytree(standin("kitti") / "kitti", tmp_path / "data/kitti")
    monkeypatch.setenv("VITLIB_CACHE", str(tmp_path / "cold"))
    decoded, seen = [], []
    resized, forward = dataset.resized, Extractor.rows_of
    monkeypatch.setattr(dataset, "resized", lambda *a: decoded.append(1) or resized(*a))
    monkeypatch.setattr(
        Extractor, "rows_of", lambda s, x, g: seen.append(len(x)) or forward(s, x, g)
    )
    for split in ("random", "grouped"):
        study_of(tiny, arms="frozen", size="all", seeds=2, split=split).run()
    assert (len(decoded), sum(seen)) == (640, 2 * 640)
    runs = load_runs()
    assert len(runs) == 24 and (runs["train_seconds"] > runs["feature_seconds"]).all()
    assert (runs["feature_seconds"] > 0).all()
    assert (runs.groupby(["setting", "seed"])["split_id"].nunique() == 1).all()


def test_half_written_cache_rows_are_recomputed(tmp_path, monkeypatch):
    monkeypatch.setenv("VITLIB_CACHE", str(tmp_path))
    keys = [bytes([n]) * 16 for n in range(4)]
    RowCache("c", (2,), np.uint8).put({keys[0]: np.array([0, 0])})
    for name, litter in (("rows", b"\7\7\7"), ("keys", keys[1][:9])):
        with (tmp_path / "c" / name).open("ab") as file:
            file.write(litter)
    cache = RowCache("c", (2,), np.uint8)
    cache.fill(keys, lambda todo: np.array([[n, n] for n in todo]), "")
    assert cache.read(keys).tolist() == [[n, n] for n in range(4)]


def test_ids_follow_content_and_not_paths(tiny, tmp_path, monkeypatch):
    def ids(**changes):
        return [job.run_id for job in study_of(tiny, **changes).jobs]

    shutil.copytree(standin("kitti") / "kitti", tmp_path / "data/kitti")
    before = ids(size="large")
    monkeypatch.setenv("VITLIB_DATA", str((tmp_path / "data").rename(tmp_path / "moved")))
    assert ids(size="large", cnn=str(shutil.copytree(tiny["cnn"], tmp_path / "renamed"))) == before
    assert not set(ids(size="large", epochs=3)) & set(before)
    texture(0).save(tmp_path / "moved/kitti/training/image_2/000007.png")
    assert not set(ids(size="large")) & set(before)


def test_truncated_frame_stops_before_training(tiny, tmp_path):
    frames = shutil.copytree(standin("kitti") / "kitti", tmp_path / "data/kitti")
    frame = frames / "training/image_2/000600.png"
    frame.write_bytes(frame.read_bytes()[:500])
    with pytest.raises(VitlibError, match=r"000600\.png.*Replace"):
        study_of(tiny, size="large").run()
    assert load_runs().empty


def test_damaged_weights_stop_before_training(tiny, tmp_path):
    import safetensors.torch

    folder = shutil.copytree(tiny["vit"], tmp_path / "partial")
    safetensors.torch.save_file({"other": torch.zeros(1)}, folder / "model.safetensors")
    with pytest.raises(VitlibError, match=r"Cannot use the model partial.*lacks"):
        study_of(tiny, vit=str(folder)).run()
    assert load_runs().empty


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"size": "smal"}, "Did you mean 'small'"),
        ({"cnn": "resnet19"}, "Unknown model 'resnet19'"),
        ({"vit": "./nowhere"}, "does not exist"),
        ({"seeds": 0}, "seeds should be greater than or equal to 1; it is 0"),
        ({"epochs": 1.5}, "epochs should be a valid integer"),
        ({"arms": "frozen,warm"}, "Unknown arms 'warm'"),
        ({"train": "maybe"}, "train should be a valid boolean"),
        ({"image_size": "native"}, "one square size"),
        ({"data": "real"}, "vitlib fetch kitti"),
        ({"device": "cuda:9"}, "No device"),
    ],
)
def test_bad_parameters(tiny, changes, message):
    with pytest.raises(VitlibError, match=message):
        study_of(tiny, **changes).run()


def test_gray_is_pillows_and_scratch_starts_as_torchvision():
    assert (Backbone(resolve("resnet18", pretrained=False), 32).net.layer1[0].bn2.weight == 1).all()
    image = texture(0, 32)
    ours = as_floats(torch.tensor(np.array(image))[None], gray=True)
    theirs = torch.tensor(np.array(image.convert("L"))).expand(1, 3, -1, -1) / 255
    torch.testing.assert_close(ours, theirs, atol=0.51 / 255, rtol=0)


@pytest.mark.slow
def test_paper_profile_on_the_real_architectures(tmp_path, monkeypatch):
    """ViT-L/32 and ResNet-152 at 224 px, with untrained weights and a few images."""
    monkeypatch.setenv("VITLIB_CHECKPOINT_SECONDS", "3600")  # one would take 2 GB
    slow_draw = "timm.models.vision_transformer.trunc_normal_"
    monkeypatch.setattr(slow_draw, lambda weight, **_: weight.data.zero_())
    paper = TRANSFER["paper"]
    folders = {key: tiny_timm(tmp_path / key, paper[key].split(".")[0]) for key in ("vit", "cnn")}
    study = study_of(folders, profile="paper", epochs=1)
    few, jobs = np.arange(4), []
    for job in study.jobs:
        assert (job.draw.image_size, job.recipe) == (224, Recipe("sgd", 0.001, batch_size=32))
        split = replace(job.draw.split, train=few[:2], val=few[2:3], test=few[3:])
        jobs.append(replace(job, draw=replace(job.draw, data=job.draw.data.take(few), split=split)))
    run_locally(jobs, Store(tmp_path / "runs"), ["cpu"])
    runs = load_runs()
    millions = runs.groupby("family")["parameters"].mean().round(-5) / 1e6
    assert len(runs) == 5 and millions.to_dict() == {"CNN": 58.2, "ViT": 305.5}
    shutil.rmtree(folders["vit"])


def test_dry_run_lists_the_five_arms_and_stores_nothing(tiny, tmp_path, capsys):
    study_of(tiny, dry_run="true").run()
    assert "0 done, 0 partial, 5 missing. Up to" in capsys.readouterr().out
    assert not (tmp_path / "runs").exists()
