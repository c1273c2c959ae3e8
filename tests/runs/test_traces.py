"""A run belongs to the code that behaves as its own did, and to no other."""

import copy
import json
import random
import shutil
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torchvision import transforms
from torchvision.transforms import v2

from helpers import ROOT
from vitlib import (
    Condition,
    Corruption,
    Experiment,
    Images,
    Network,
    Recipe,
    Settings,
    gap,
    load_model,
    load_runs,
    make_dataset,
)
from vitlib.errors import VitlibError
from vitlib.runs.traces import agree, network_trace, transform_trace

CFG, OWN = SimpleNamespace(gain=1), random.Random(0)
PIXELS = np.random.RandomState(0).randint(0, 256, (40, 16, 16, 3), np.uint8)
NOISE = make_dataset("noise", PIXELS, np.arange(40) % 2)


class Net(nn.Module):
    def __init__(self, classes, act=torch.relu, drop=0.1, detach=False, frozen=False, out=None):
        super().__init__()
        self.stem, self.branch, self.head = nn.Linear(3, 4), nn.Linear(4, 4), nn.Linear(4, classes)
        self.act, self.drop, self.detach, self.out = act, nn.Dropout(drop), detach, out
        self.gate = nn.Parameter(torch.zeros(()))
        self.stem.bias.requires_grad_(not frozen)

    def forward(self, x):
        x = self.stem(x.mean((2, 3)) * CFG.gain)
        x = x + self.gate * self.act(self.branch(x.detach() if self.detach else x))
        logits = self.head(self.drop(x.detach() + 0 * x if self.detach else x))
        return self.out(logits) if self.out else logits


def study(arm, seeds=1, tests=None, **settings):
    task = Images(NOISE, image_size=16, tests=tests or {})
    return Experiment("mine", [Condition(task, arm)], Settings(seeds, 2, **settings))


@pytest.mark.parametrize(
    "edit", [{"act": torch.tanh}, {"drop": 0.11}, {"detach": True}, {"frozen": True}]
)
def test_a_small_edit_moves_the_trace(edit):
    plain, again, edited = (
        network_trace(x, 2, 16, "") for x in (Net, lambda k: Net(k), partial(Net, **edit))
    )
    assert agree(plain, again) and not agree(plain, edited)
    assert not agree(plain, network_trace(Net, 2, 16, "2"))


def test_a_setting_or_a_checkpoint_that_changes_makes_new_runs(monkeypatch):
    def build(classes):
        (net := Net(classes)).load_state_dict(torch.load("weights.pt"))
        return net

    torch.save(Net(2).state_dict(), "weights.pt")
    experiment = study(arm := Network("Mine", build))
    ids = [experiment.run()["run_id"].item() for _ in range(2)]
    torch.save(Net(2).state_dict(), "weights.pt")
    assert gap(load_runs(), arm) is None
    ids.append(experiment.run()["run_id"].item())
    monkeypatch.setattr(CFG, "gain", 2)
    ids.append(experiment.run()["run_id"].item())
    assert ids[0] == ids[1] and len(set(ids)) == 3
    assert gap(load_runs(), Network("Renamed", build)).a == experiment.run()["test_accuracy"].item()


def test_a_trace_that_another_processor_rounded_otherwise_is_the_same(tmp_path):
    arm = Network("Mine", Net, Recipe(augment=v2.RandomRotation(20)))
    (folder,) = study(arm).run()["folder"]
    record = json.loads((path := tmp_path / folder / "record.json").read_text())
    for trace in record["about"]["traces"].values():
        trace["values"] = [x + trace["tolerance"] / 2 for x in trace["values"]]
    path.write_text(json.dumps(record))
    assert study(arm).run_ids == {record["run_id"]} and gap(load_runs(), arm) is not None
    other = Network("Mine", Net, Recipe(augment=v2.RandomRotation(21)))
    assert study(other).run_ids != {record["run_id"]} and gap(load_runs(), other) is None


def test_a_rare_branch_of_a_transform_is_seen():
    rare, never = (transform_trace(v2.RandomInvert(p), 16, "") for p in (0.02, 0))
    assert agree(never, transform_trace(lambda x: x, 16, "")) and not agree(rare, never)


def test_a_reused_module_starts_fresh_and_is_left_as_it_was():
    body = nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.Flatten()).eval()
    before = copy.deepcopy(body)

    def arm(get):
        return Network("Mine", lambda classes: nn.Sequential(get(), nn.LazyLinear(classes)))

    shared = study(arm(lambda: body), seeds=2).run()
    torch.testing.assert_close(body.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert not body.training and body[0].weight.grad is None
    shutil.rmtree("runs")
    copied = study(arm(lambda: copy.deepcopy(before)), seeds=2).run()
    assert list(shared["curves"]) == list(copied["curves"])


@pytest.mark.parametrize(
    "out", [lambda x: SimpleNamespace(logits=x), lambda x: {"logits": x}, lambda x: (x, None)]
)
def test_logits_may_come_with_more(out):
    assert (
        study(Network("Mine", partial(Net, out=out))).run()["run_id"].item()
        in study(Network("Plain", Net)).run_ids
    )


class InPlace(Net):
    def forward(self, x):
        return super().forward(x).sigmoid().mul_(2)


@pytest.mark.parametrize(
    "arm, message",
    [
        (Network("Mine", InPlace), "cannot train on N×3×16×16"),
        (
            Network("Mine", partial(Net, out=lambda x: x * np.random.default_rng().random())),
            "other results",
        ),
        (Network("Mine", Net, Recipe(augment=transforms.ToTensor())), "Leave out ToTensor"),
        (Network("Mine", Net, Recipe(augment=v2.ToPILImage())), "It gave a Image"),
        (
            Network("Mine", Net, Recipe(augment=lambda x: x // OWN.randint(1, 9))),
            "other results",
        ),
    ],
)
def test_what_cannot_train_or_repeat_is_refused_before_any_epoch(arm, message):
    with pytest.raises(VitlibError, match=message):
        study(arm, on_epoch=pytest.fail).run()


class Scaled(Corruption):
    def apply(self, image, rng):
        return image.point(lambda x: x // CFG.divisor)


def test_a_refit_gives_the_records_answers_or_adds_nothing(monkeypatch):
    monkeypatch.setattr(CFG, "divisor", 1, raising=False)
    arm = Network(
        "Mine",
        Net,
        Recipe(lr=0.1, augment=lambda x: x // random.randint(1, 3) // np.random.randint(1, 3)),
    )
    study(arm).run()
    run = study(arm, tests={"same": Scaled()}).run().iloc[0]
    assert run["same_accuracy"] == run["test_accuracy"]
    arrays = dict(np.load(path := f"{run['folder']}/predictions.npz"))
    np.savez(path, **arrays | {"predicted": 1 - arrays["predicted"]})
    later = study(arm, tests={"later": Scaled()})
    assert "later_accuracy" not in later.run()
    with pytest.raises(VitlibError, match="other answers than its record on 8 of 8"):
        later.finish()


def test_a_changed_test_never_shows_its_old_score(monkeypatch):
    monkeypatch.setattr(CFG, "divisor", 1, raising=False)
    arm, tests = Network("Mine", Net), {"dim": Scaled()}
    study(arm, tests=tests).run()
    shutil.move(shutil.copytree("runs", "copy"), "runs/from_cluster")
    monkeypatch.setattr(CFG, "divisor", 4)
    for settings in ({"train": False}, {"dry_run": True}):
        assert study(arm, tests=tests, **settings).run()["dim_accuracy"].isna().all()
    assert study(arm, tests=tests).run()["dim_accuracy"].notna().all()


def test_a_test_that_breaks_the_model_costs_no_training(monkeypatch):
    class Dividing(Net):
        def forward(self, x):
            return super().forward(x / x.std((1, 2, 3), keepdim=True))

    monkeypatch.setattr(CFG, "divisor", 256, raising=False)
    experiment = study(Network("Mine", Dividing), seeds=2, tests={"black": Scaled()})
    assert len(experiment.run()) == 2
    with pytest.raises(VitlibError, match="on the test 'black'"):
        experiment.finish()
    monkeypatch.setattr(CFG, "divisor", 0)
    with pytest.raises(VitlibError, match=r"Scaled fails at 16 px\. ZeroDivisionError"):
        experiment.run()


def test_a_kept_network_opens_only_with_a_build_that_gives_its_answers(monkeypatch):
    class Unstored(Net):
        def __init__(self, classes, gain=1):
            super().__init__(classes, out=lambda x: x + self.shift * gain)
            self.register_buffer("shift", torch.randn(classes), persistent=False)

    monkeypatch.setattr("vitlib.saved.files._graph", lambda *_: {})
    folder = study(Network("Mine", Unstored), seeds=2, keep_models=True).run()["folder"][1]
    stored = np.load(f"{folder}/predictions.npz")
    logits = load_model(folder, build=Unstored)(torch.tensor(PIXELS[stored["index"]]))
    assert logits.argmax(1).tolist() == stored["predicted"].tolist()
    with pytest.raises(VitlibError, match="does not give the answers"):
        load_model(folder, build=partial(Unstored, gain=2))


def test_a_released_networks_run_still_opens():
    (run,) = load_runs(ROOT / "tests/formats/network").itertuples()
    assert gap(load_runs(ROOT / "tests/formats/network"), {"model": "Mine"}).a == run.test_accuracy


def test_runs_of_two_machines_that_named_one_trace_otherwise_count_once(monkeypatch):
    arm = Network("Mine", Net)
    study(arm, seeds=2).run()
    shutil.move("runs", "first")
    monkeypatch.setattr("vitlib.launch.planner.digest", lambda trace: "elsewhere")
    alone = gap(study(arm, seeds=3).run(), arm)
    shutil.move("first", "runs/first")
    assert len(load_runs()) == 5 and gap(load_runs(), arm) == alone
