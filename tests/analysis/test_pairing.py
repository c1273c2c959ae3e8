"""Which runs may stand against each other, and which a chapter or a view takes."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from torch import nn

from planned import Line, level, net, store, task
from vitlib import (
    Best,
    Chapter,
    Claim,
    Condition,
    Corruption,
    Experiment,
    LeNet,
    Network,
    Recipe,
    Settings,
    Transfer,
    gap,
    load_runs,
    views,
)
from vitlib.errors import VitlibError
from vitlib.report.listing import overview

HIGH, LOW = [0.9, 0.925, 0.95], [0.1, 0.125, 0.2]


def test_a_lenet_meets_an_arm_of_another_kind():
    store(task(), LeNet("Conv2d"), 0.9)
    store(task(), net(), 0.6)
    assert gap(load_runs(), LeNet("Conv2d"), net(), task()).mean_diff == pytest.approx(0.3)


def test_arms_meet_across_a_rename_of_their_data():
    store(task("old"), net(), 0.9, val=0.9)
    store(task("new"), net(gain=2), 0.6)
    assert gap(load_runs(), net(), net(gain=2), task("new")).mean_diff == pytest.approx(0.3)
    with pytest.warns(UserWarning, match="edge"):
        assert level(Best([net(), net(gain=2)]), task("new")) == 0.9


@pytest.mark.parametrize(
    "few, more, sides",
    [
        ({"shots": 2}, {"shots": 20}, [{"shots": 20}, {"shots": 2}]),
        ({"size": 100}, {}, [{"size": "200 images"}, {"size": "100 images"}]),
    ],
)
def test_a_task_is_found_by_its_images_where_the_sides_vary_it(few, more, sides):
    store(task(**few), net(), 0.6)
    store(task(**more), net(), 0.9)
    assert gap(load_runs(), *sides, task("renamed")).mean_diff == pytest.approx(0.3)
    assert gap(load_runs(), *sides, task(flip=True)) is None


def test_other_groups_are_paired_only_where_the_sides_name_them():
    source = task().source
    old, new = (
        replace(task(split="grouped"), source=replace(source, groups=groups))
        for groups in (np.arange(200) // 4, np.arange(200) % 25)
    )
    store(old, net(), 0.9)
    store(new, net(gain=2), 0.6)
    with pytest.raises(VitlibError, match="differ in split_id"):
        gap(load_runs(), net(), net(gain=2), {"dataset": "noise"})
    pair = [{"weights": each} for each in set(load_runs()["weights"])]
    assert "differ in split_id" in views.tests(load_runs(), [pair])[-1].html
    assert gap(load_runs(), Condition(old, net()), Condition(new, net(gain=2))).mean_diff > 0.25
    assert "90.0" in overview(load_runs())
    sides = Condition(old, net()), net(gain=2)
    assert gap(load_runs(), *sides, new).mean_diff == -gap(load_runs(), *sides[::-1], new).mean_diff
    store(new, net(), 0.6)
    assert "no mean" in overview(load_runs()) and "75.0" not in overview(load_runs())


def test_another_way_to_split_may_hold_out_another_share():
    data = replace(task().source, groups=np.arange(200) // 10)
    shuffled = replace(task(test_share=0.1, shuffle=True), source=data)
    store(shuffled, net(), 0.9)
    store(replace(task(split="grouped"), source=data), net(), 0.6)
    found = gap(load_runs(), shuffled, {"split": "grouped"}, net())
    assert found.mean_diff == pytest.approx(0.3)
    found = gap(load_runs(), replace(task(), source=data), {"split": "random"}, net())
    assert found.mean_diff == pytest.approx(-0.3)


def test_a_network_whose_file_is_absent_goes_by_its_name():
    def build(classes):
        return Line(classes, float(Path("gain.txt").read_text()))

    Path("gain.txt").write_text("2")
    experiment = store(task(), Network("Loaded", build), 0.9)
    store(task(), net(), 0.6)
    Path("gain.txt").unlink()
    with pytest.warns(UserWarning, match="Loaded cannot be built here.*gain.txt"):
        assert level(Network("Loaded", build), task()) == 0.9
        assert len(replace(experiment, settings=Settings(3, 20, train=False)).run()) == 3


def test_a_network_is_not_run_at_anothers_size_unless_its_layers_are_lazy():
    sides = []

    class Spy(Line):
        def forward(self, x):
            sides.append(x.shape[-1])
            return super().forward(x)

    def lazy(classes):
        return nn.Sequential(nn.Flatten(), nn.LazyLinear(classes))

    store(task(), Network("Spy", partial(Spy, gain=1)), 0.9)
    store(task(image_size=64), Network("Lazy", lazy), 0.6)
    assert level(Network("Spy", partial(Spy, gain=1)), None) == 0.9 and set(sides) == {16}
    assert level(Network("Renamed", lazy), None) == 0.6


class Dim(Corruption):
    def __init__(self, factor):
        self.factor = factor

    def apply(self, image, rng):
        return image.point(lambda value: value * self.factor)


@pytest.mark.slow
def test_two_tests_of_one_name_are_each_scored_and_never_paired():
    conditions = [Condition(task(tests={"dim": Dim(n)}), net(gain=n + 1)) for n in (0, 1)]
    experiment = Experiment("x", conditions, Settings(1, 1))
    assert [job.draw.tests["dim"].pixels(16)([0]).any() for job in experiment.jobs] == [False, True]
    with pytest.raises(VitlibError, match="all called 'dim'"):
        gap(experiment.run(), net(), net(gain=2), metric="dim_accuracy")


def test_a_chapter_judges_its_experiments_runs_and_not_larger_old_ones(displayed):
    store(task(), net(), HIGH)
    experiment = store(task(size=100), net(), LOW)
    claim = Claim("good", "", net(), 0.5)
    with pytest.raises(VitlibError, match="differ in size"):
        claim.judge(load_runs())
    chapter = Chapter(experiment, [claim])
    assert chapter.verdict("good").word == "contradicted"
    assert chapter.verdict(replace(claim, where=task())).word == "supported"


def test_a_chapter_that_only_reports_judges_runs_of_other_epochs(displayed):
    experiment = store(task(), net(), HIGH)
    in_the_book = replace(experiment, settings=Settings(seeds=3, epochs=3, train=False))
    assert Chapter(in_the_book).verdict(Claim("k", "", net(), 0.5, task())).word == "supported"


def test_an_experiment_that_only_reports_finds_its_runs_by_what_they_are():
    settings = replace(store(task(), net(), 0.9).settings, train=False)

    def found(data, arm):
        return len(Experiment("x", [Condition(data, arm)], settings).run())

    assert found(task("renamed", image_size="native"), net("Tiny")) == 3
    assert found(task(flip=True), net()) == found(task(), net(gain=2)) == 0


def test_views_take_values_and_any_frame_of_runs():
    arms = net(), net(recipe=Recipe(lr=0.1))
    store(task(), arms[0], HIGH)
    store(task(), arms[1], LOW)
    runs = load_runs()
    assert "92.5" in views.accuracy(runs)[0].html and "78.3" in views.tests(runs, [arms])[0].html
    runs["train_seconds"] = np.where(runs["recipe"] == "tuned", 5.0, 2.0)
    assert views.interval(Claim("k", "", *arms, metric="train_seconds").judge(runs)) == "3.0"


def test_a_chapter_reaches_beyond_its_experiment_once_that_is_run(displayed):
    store(task(), net("Other", 2), HIGH, val=0.9)
    store(task(size=100), net(), LOW)
    experiment = store(task(), net(), HIGH)
    search = Claim("search", "", Best([net(), net(gain=2)]), 0.5, task())
    with pytest.warns(UserWarning, match="edge"):
        assert Chapter(experiment).verdict(search).word == "supported"
    untrained = replace(experiment, conditions=[Condition(task(size=50), net())])
    assert Chapter(untrained).verdict(Claim("k", "", net(), 0.5)).word == "not run"


def test_a_side_without_a_task_never_takes_any_that_is_stored():
    store(task(), net(), HIGH)
    store(task("other", seed=1), net(gain=2), LOW)
    verdict = Claim("k", "", Condition(task(), net()), net(gain=2), task()).judge(load_runs())
    assert verdict.word == "not run"
    store(task(), net(gain=2), 0.6)
    store(task(gray=True), net(gain=2), 0.7)
    runs, own = load_runs(), Condition(task(), net())
    assert gap(runs, own, net(gain=2)).b == pytest.approx(0.6)
    assert gap(runs, own, net(gain=2), task(gray=True)).b == pytest.approx(0.7)
    assert gap(runs, task(gray=True), {"gray": False}, net(gain=2)).b == pytest.approx(0.6)


def test_frames_may_be_joined_as_they_are():
    store(task(), net(), 0.9)
    store(task(), net("Other", 2), 0.6)
    parts = [own.reset_index(drop=True) for _, own in load_runs().groupby("model")]
    assert gap(pd.concat(parts), net(), net("Other", 2)).mean_diff == pytest.approx(0.3)


def test_a_builder_is_not_held_to_the_classes_of_other_runs():
    def two(classes):
        assert classes == 2
        return Line(classes, 1)

    store(task(), Network("Two", two), 0.9)
    runs = load_runs()
    three = runs.assign(classes=[list("abc")] * 3, weights="other", run_id="other")
    assert gap(pd.concat([runs, three]), Network("Two", two)).a == pytest.approx(0.9)


@pytest.mark.slow
def test_a_local_vit_is_found_at_a_size_between_its_patches(tiny):
    arm, data = Transfer(tiny["vit"], "ViT"), task(image_size=21)
    store(data, arm, 0.9)
    assert level(arm, data) == 0.9


def test_a_check_that_a_side_overrides_is_not_run():
    store(task(), net(), HIGH)
    claim = Claim("k", "", net(), 0.5, task(), checks={"slower": {"lr": 0.01}})
    assert claim.judge(load_runs()).checks["slower"].word == "not run"


class Remembering(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.line = nn.Linear(3, classes)

    def forward(self, x):
        self.last = x.mean((2, 3))
        return self.line(self.last)


def test_a_network_that_changes_as_it_runs_is_found():
    arm = Network("Mine", partial(Remembering))
    store(task(), arm, 0.9)
    assert level(arm, task()) == 0.9
