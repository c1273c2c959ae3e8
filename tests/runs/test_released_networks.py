"""A user's network whose run the last release stored, under an id that said less than today's."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from torch import nn

from helpers import ROOT
from vitlib import (
    Condition,
    Experiment,
    Images,
    Mha2d,
    Network,
    Settings,
    gap,
    load_runs,
    make_dataset,
)
from vitlib.errors import VitlibError


def attending(classes, slope):
    return nn.Sequential(Mha2d(3, 4, 4, 4), nn.PReLU(init=slope), nn.Flatten(), nn.Linear(64, 2))


def experiment(*arms, seed=0):
    pixels = np.random.RandomState(seed).randint(0, 255, (40, 16, 16, 3), np.uint8)
    data = Images(make_dataset("noise", pixels, np.arange(40) % 2), image_size=16)
    return Experiment("mine", [Condition(data, arm) for arm in arms], Settings(1, 1, device="cpu"))


def net(name="Mine", slope=0.5):
    return Network(name, partial(attending, slope=slope))


@pytest.fixture
def stored():
    shutil.copytree(ROOT / "tests/formats/network", "runs")
    (folder,) = Path("runs").iterdir()
    return folder.name


def test_it_is_found_by_its_name_and_not_trained_again(stored, capsys):
    runs = experiment(net()).run()
    assert runs["run_id"].tolist() == [stored]
    said = capsys.readouterr().out
    assert "0 runs to train" in said and "rename the network" in said
    assert gap(runs, net()).a == runs["test_accuracy"].item()


def test_its_kin_never_get_its_run(stored):
    assert stored not in experiment(net("Other", 0.9)).run_ids
    assert gap(experiment(net()).run(), net("Other", 0.9)) is None
    with pytest.raises(VitlibError, match="fit two of these networks"):
        experiment(net(), net(slope=0.9)).run()


def test_one_builder_is_one_network_although_its_cache_fills(stored, monkeypatch):
    from vitlib.runs import arms

    ids, identify = iter("ab"), arms.identify
    monkeypatch.setattr(arms, "identify", lambda *given: identify(*given)._replace(id=next(ids)))
    arm = net()
    assert stored in experiment(arm, replace(arm, lr=0.01)).run_ids


@pytest.mark.slow
def test_its_new_runs_are_found_too(stored):
    runs = experiment(net(), seed=1).run()
    assert gap(runs, net()).a == runs["test_accuracy"].item()


def test_two_names_for_one_former_id_keep_their_own_runs(stored):
    record = Path("runs", stored, "record.json").read_text()
    Path("runs/other").mkdir()
    other = record.replace("Mine", "Other").replace(stored, "other").replace("0.001", "0.01")
    Path("runs/other/record.json").write_text(other)
    arms = net(), replace(net("Other", 0.9), lr=0.01)
    assert {job.spec.weights for job in experiment(*arms).jobs} == set(load_runs()["weights"])
    assert gap(load_runs(), net("Other", 0.9)) is None
    with pytest.raises(VitlibError, match="Other would get the runs of Mine"):
        experiment(net("Other", 0.9)).run()
