"""Open recipes, further tests and kept models."""

import math

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from torch import nn
from torchvision.transforms import v2

from helpers import outcomes
from vitlib import (
    Blur,
    Condition,
    Digits,
    Experiment,
    Images,
    LeNet,
    Network,
    Noise,
    Recipe,
    Settings,
    Transfer,
    features,
    load_model,
    make_dataset,
)
from vitlib.analysis.scores import scores
from vitlib.errors import VitlibError
from vitlib.files import runs_dir
from vitlib.launch import estimate, run
from vitlib.models.lenet import lenet
from vitlib.runs.splits import around
from vitlib.runs.store import Store, read_predictions
from vitlib.runs.tasks.task import Draw, Scheme, Task
from vitlib.training.loop import Trainer

CPU = torch.device("cpu")


def tints(count=90, seed=0):
    labels = np.arange(count) % 5 // 2  # 2 : 2 : 1
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 200, (count, 32, 32, 3)) + 12 * np.eye(3)[labels][:, None, None]
    return make_dataset("tints", pixels.astype(np.uint8), [str(label) for label in labels])


def linear(classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, classes))


def study(arm, task=None, **settings):
    task = task or Images(tints(), image_size=32)
    settings = {"seeds": 1, "epochs": 3, "device": "cpu"} | settings
    return Experiment("test", [Condition(task, arm)], Settings(**settings))


def test_a_dry_run_charges_a_kept_model_for_its_tests_alone(monkeypatch):
    monkeypatch.setattr(estimate, "per_image", lambda *_: (1000.0, 1.0))
    arm = Network("Line", linear)
    tested = study(arm, Images(tints(), image_size=32, tests={"other": tints(30, seed=1)}))
    assert estimate.dry_run(tested.jobs, Store(runs_dir()), "cpu") > 1000
    images = study(arm, keep_models=True).run()["n_test"].item()
    assert estimate.dry_run(tested.jobs, Store(runs_dir()), "cpu") == images + 30


def test_a_recipe_steps_as_plain_pytorch_does():
    recipe, seen = Recipe("sgd", 0.5, "cosine", batch_size=100, weight_decay=0.1), []
    experiment = study(Network("Linear", linear, recipe), on_epoch=seen.append)
    (curves,), (job,) = experiment.run()["curves"], experiment.jobs
    torch.manual_seed(0)
    model, train = linear(3), job.draw.data.take(job.draw.split.train)
    x = torch.tensor(train.pixels(32)(np.arange(len(train)))).permute(0, 3, 1, 2) / 255
    optimizer = torch.optim.SGD(model.parameters(), 0.5, momentum=0.9, weight_decay=0.1)
    schedule, losses = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 3), []
    for _ in range(3):
        optimizer.zero_grad()
        (loss := nn.functional.cross_entropy(model(x), torch.tensor(train.labels))).backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    assert curves["train_loss"] == pytest.approx(losses, rel=1e-4)
    assert [(now["epoch"], now["lr"]) for now in seen] == [
        (1, 0.5),
        (2, pytest.approx(0.375)),
        (3, pytest.approx(0.125)),
    ]


@pytest.mark.parametrize("mode", ["frozen", "top"])
def test_augmentation_passes_the_cache_and_survives_a_resume(tiny, tmp_path, monkeypatch, mode):
    def arm(augment):
        return Transfer(tiny["cnn"], "CNN", mode, Recipe(lr=0.01, augment=augment))

    def stop(now):
        raise KeyboardInterrupt

    plain, never, jitter = (
        study(arm(each)).run()["curves"].item()["train_loss"]
        for each in (None, v2.RandomInvert(0), v2.RandomInvert(0.5))
    )
    assert never == pytest.approx(plain, rel=1e-3) and jitter != pytest.approx(plain, rel=1e-3)
    monkeypatch.setenv("VITLIB_RUNS", str(tmp_path / "resumed"))
    with pytest.raises(KeyboardInterrupt):
        study(arm(v2.RandomInvert(0.5)), on_epoch=stop).run()
    seen = []
    study(arm(v2.RandomInvert(0.5)), on_epoch=seen.append).run()
    assert [now["epoch"] for now in seen] == [2, 3]
    ((run_id, resumed),) = outcomes(tmp_path / "resumed").items()
    assert resumed == outcomes(tmp_path / "runs")[run_id]


def test_a_probe_is_scikit_learns_at_the_penalty_it_chose(tiny):
    task = Images(tints(), image_size=32, shots=5)
    (job,) = study(Transfer(tiny["cnn"], "Any name", recipe=Recipe("probe")), task).jobs
    with run.built(job) as module:
        curves, head, train = (
            run.fit_job(job, module, CPU, None),
            module.head,
            job.draw.datasets()[0],
        )
    x = ((torch.tensor(features(tiny["cnn"], train, 32)) - head.centre) * head.scale).numpy()
    assert len(curves) == 8 and x.shape[1] > 30  # so it is solved in the images' span
    penalty = 10.0 ** (curves["val_loss"].argmin() - 2)
    theirs = LogisticRegression(C=penalty, tol=1e-8, max_iter=5000).fit(x, train.labels).coef_
    ours = head.linear.weight.detach().numpy()
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.99  # a temperature scales ours


@pytest.mark.parametrize("kind", ["top", "probe", "lenet"])
def test_a_later_test_uses_the_kept_model(tiny, monkeypatch, kind):
    arm = {
        "top": Transfer(tiny["cnn"], "CNN", "top"),
        "probe": Transfer(tiny["cnn"], "CNN", recipe=Recipe("probe")),
        "lenet": LeNet("Conv2d"),
    }[kind]
    data, other = tints(), tints(30, seed=1)
    first = study(arm, Images(data, image_size=32), keep_models=True).run().iloc[0]
    monkeypatch.setattr(run, "fit", None)
    tests = {"other": other, "same": Blur(1e-6)}
    later = study(arm, Images(data, image_size=32, tests=tests)).run().iloc[0]
    assert later["run_id"] == first["run_id"] and later["same_accuracy"] == first["test_accuracy"]
    arrays = read_predictions(later["folder"])
    assert arrays["index_same"].tolist() == arrays["index"].tolist()
    with torch.no_grad():
        answers = load_model(later["folder"])(torch.tensor(other.pixels(32)(np.arange(30))))
    assert arrays["predicted_other"].tolist() == answers.argmax(1).tolist()
    balanced = balanced_accuracy_score(other.labels, answers.argmax(1))
    assert later["other_balanced_accuracy"] == pytest.approx(balanced)


def test_a_changed_test_is_scored_again_and_the_record_stays(tmp_path):
    def scored(**tests):
        task = Images(tints(), image_size=32, tests=tests)
        row = study(Network("Linear", linear, lr=0.3), task, epochs=20).run().iloc[0]
        return row, (tmp_path / "runs" / row["run_id"] / "record.json").read_bytes()

    (mild, before), (harsh, after) = scored(noise=Noise(1), blur=Blur(1)), scored(noise=Noise(5000))
    assert mild["noise_accuracy"] > harsh["noise_accuracy"] and before == after
    assert harsh["blur_accuracy"] == mild["blur_accuracy"]
    tasks = [Images(tints(), image_size=32, tests={"noise": Noise(sd)}) for sd in (1, 2)]
    with pytest.raises(VitlibError, match="Two different tests of one run"):
        Experiment("test", [Condition(task, LeNet("Conv2d")) for task in tasks]).run()


def test_uniform_attention_stays_uniform_while_it_trains():
    arm = LeNet("Mha2d", uniform=True, window=3)
    model, x = lenet("Mha2d", 16, arm.options), torch.rand(8, 3, 16, 16)
    trainer = Trainer(model, Recipe("adam", 0.1), CPU)
    for _ in range(3):
        trainer.step(x, torch.arange(8))
    inside = model[0](x, return_attention=True)[1][0, 0, 12 * 5 + 5]
    assert inside[inside > 0].tolist() == pytest.approx([1 / 9] * 9)


def test_uniform_attention_trains_as_the_plain_layer_with_no_queries_and_keys():
    ours, plain = (lenet("Mha2d", 16, LeNet("Mha2d", uniform=u).options) for u in (True, False))
    plain.load_state_dict(ours.state_dict())
    x = torch.rand(8, 3, 16, 16)
    for model in (ours, plain):
        trainer = Trainer(model, Recipe("sgd", 0.1), CPU)
        for _ in range(3):
            trainer.step(x, torch.arange(8))
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_a_new_kind_of_task_brings_its_own_split_words_and_interval():
    class LastTen(Task):
        image_size, tests, where = 16, {}, {"split": "last ten"}
        schemes = {"last ten": Scheme("the last ten", same_test=True, given_test=True)}  # noqa: RUF012

        def draws(self, read, seeds):
            data = tints()
            rest, test = np.split(np.arange(len(data)), [-10])
            drawn = (around(test, rest, data.labels, seed, 5) for seed in seeds)
            return [Draw(data, x, data.fingerprint, "last ten", 0.1, "all", 16) for x in drawn]

    runs = study(Network("Linear", linear), LastTen(), seeds=2, epochs=1).run()
    assert "the last ten, 16 px" in runs["condition"].iloc[0]
    assert scores(runs).reuse.fixed == 10


def test_a_network_on_digits_is_tested_on_all_three_backgrounds():
    row = study(Network("Linear", linear), Digits(1, size=100), epochs=1).run().iloc[0]
    assert not any(math.isnan(row[f"{name}_accuracy"]) for name in ("test", "seen", "swapped"))
    assert row["trained_parameters"] == 3 * 10 + 10 and row["arm"] == "Linear"
