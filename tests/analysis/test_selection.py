"""A value finds exactly its own runs. The runs are planned for real, with made-up scores."""

from dataclasses import replace

import numpy as np
import pytest

from planned import level, net, store, task
from vitlib import (
    Best,
    Chapter,
    Claim,
    Condition,
    Digits,
    Experiment,
    Images,
    Network,
    Recipe,
    Settings,
    Transfer,
    gap,
    load_runs,
    make_dataset,
    mean_gap,
)
from vitlib.analysis.selection import _edges, find
from vitlib.errors import VitlibError
from vitlib.report.outcomes import outcome

PROBE = Recipe("probe")


SCRIPT = """from torch import nn
class Gained(nn.Module):
    built, log, shift = 0, [], [%s]
    def __init__(self, classes):
        super().__init__()
        Gained.built += 1
        self.log.append(Gained.built)
        self.line, self.gain = nn.Linear(3, classes), %s
    def forward(self, x):
        return self.line(x.mean((2, 3)) * self.gain + self.shift[0])
def build(classes):
    return Gained(classes)
"""


@pytest.mark.parametrize("edit", [(0, 2), (1, 1)])
def test_an_edit_that_no_layer_prints_never_gets_the_old_scores(tmp_path, edit):
    def edited(number, values):
        (path := tmp_path / f"{number}.py").write_text(SCRIPT % values)
        exec(compile(path.read_text(), path, "exec"), names := {"__name__": "__main__"})
        return Network("Mine", names["build"])

    first, commented, changed = map(edited, range(3), [(0, 1), (0, "1  # one"), edit])
    before = store(task(), first, 0.9)
    assert level(commented, task()) == 0.9 and level(changed, task()) is None
    same, other = (replace(before, conditions=[Condition(task(), x)]) for x in (commented, changed))
    assert same.run_ids == before.run_ids and len(same.run()) == 3
    assert not other.run_ids & before.run_ids


def test_names_do_not_matter_and_contents_do():
    store(task(), net(), 0.9)
    store(task(flip=True), net(), 0.1)
    store(task(), net(gain=2), 0.7)
    store(task(), net(lr=0.1), 0.6)
    assert level(net("Tiny"), task("renamed")) == level(net(), task(image_size="native")) == 0.9
    assert level(net(), task(flip=True)) == 0.1
    assert (level(net(gain=2), task()), level(net(lr=0.1), task())) == (0.7, 0.6)
    assert level(net(gain=3), task()) is level(net(), task(seed=1)) is None
    assert gap(load_runs(), net(), net(lr=0.1), task()).mean_diff == pytest.approx(0.3)
    assert gap(load_runs(), task(), task(flip=True), net()).mean_diff == pytest.approx(0.8)
    with pytest.raises(VitlibError, match="the same runs"):
        gap(load_runs(), net(), net("Tiny"), task())


@pytest.mark.parametrize(
    "data, arm, column",
    [({"flip": True}, {}, "data_id"), ({}, {"gain": 2}, "weights"), ({}, {"lr": 0.1}, "lr")],
)
def test_a_name_for_two_things_is_refused_and_a_chapter_takes_its_own(data, arm, column, displayed):
    store(task(), net(), 0.1)
    experiment = store(task(**data), net(**arm), [0.9, 0.925, 0.95])
    claim = Claim("good", "", {"family": "Mine"}, 0.5)
    with pytest.raises(VitlibError, match=f"differ in {column}"):
        claim.judge(load_runs())
    if column != "lr":
        assert Chapter(experiment, [claim]).verdict("good").word == "supported"


@pytest.mark.slow
def test_an_alias_finds_the_runs_of_its_weights(tiny, monkeypatch):
    from vitlib.runs import finding

    store(task(), Transfer(tiny["cnn"], "CNN"), 0.9)
    runs, found = load_runs().assign(model="resnet18.a1_in1k"), finding.resolve(tiny["cnn"])
    monkeypatch.setattr(finding, "resolve", lambda *_: found)
    assert gap(runs, Transfer("resnet18", "Small"), where=task()).a == pytest.approx(0.9)
    assert gap(runs, Transfer("resnet18.tv_in1k", "CNN"), where=task()) is None


def test_a_grids_edge_is_among_the_numbers_that_were_searched():
    rates = (Transfer("x", "CNN", recipe=Recipe(lr=lr)) for lr in (1e-6, 1e-5, 1e-4))
    search = Best([Transfer("x", "CNN", recipe=PROBE), *rates])
    assert _edges(search) == ["", "lr = 1e-06", "", "lr = 0.0001"]
    assert _edges(Best(net(gain=n) for n in (1, 2, 3))) == ["gain = 1", "", "gain = 3"]


def test_a_search_chooses_for_each_seed_on_validation_alone():
    arms = [net(recipe=Recipe(lr=lr)) for lr in (0.01, 0.1, 1)]
    store(task(), arms[0], 1.0, val=[0.9, 0.6, 0.6])
    store(task(), arms[1], [0.5, 0.6, 0.8], val=0.8)
    assert level(Best(arms), task()) is None  # until all are run
    assert "arm 3 lacks runs" in Claim("k", "", Best(arms), 0.5, task()).judge(load_runs()).reason
    store(task(), arms[2], 1.0, val=0.7)
    assert level(Best(arms), task()) == 0.8
    assert not gap(load_runs(), Best(arms), arms[2], task()).marks
    with pytest.warns(UserWarning, match="lr = 0.1, at the edge"):
        verdict = Claim("k", "", Best(arms[1:]), arms[0], task()).judge(load_runs())
    assert "at the grid's edge" in verdict.qualifiers


@pytest.mark.parametrize(
    "changes, reason",
    [({}, ""), ({"val": [0.7, 0.71, 0.69]}, "10.0 points below"), ({"loss": 0.6}, "not fitted")],
)
@pytest.mark.slow
def test_an_under_trained_arm_supports_only_a_sources_claim(tiny, changes, reason):
    vit, cnn = Transfer(tiny["vit"], "ViT", "top"), Transfer(tiny["cnn"], "CNN", "top")
    store(task(), vit, [0.9, 0.925, 0.95])
    store(task(), cnn, 0.6, **changes)
    store(task(), Transfer(tiny["cnn"], "CNN", recipe=Recipe("probe")), 0.8)
    ours, theirs = (
        Claim("k", "", vit, cnn, task(), thesis=x).judge(load_runs()) for x in ("", "yes")
    )
    assert (ours.word, theirs.word) == ("inconclusive" if reason else "supported", "supported")
    assert reason in ours.reason and ours.marks == theirs.marks == ("under-trained",) * bool(reason)


def test_a_flaw_of_both_sides_of_one_backbone_is_said_once(tiny):
    arms = [Transfer(tiny["cnn"], "CNN", "top", Recipe(lr=lr)) for lr in (0.1, 0.01)]
    for each, scores in zip(arms, ([0.9, 0.925, 0.95], 0.6), strict=True):
        store(task(), each, scores, loss=0.6)
    assert Claim("k", "", *arms, task()).judge(load_runs()).reason.count("not fitted") == 1


@pytest.mark.slow
def test_an_under_trained_arm_confirms_no_verdict_of_ours(tiny):
    vit, cnn = Transfer(tiny["vit"], "ViT", "top"), Transfer(tiny["cnn"], "CNN", "top")
    fitted, unfitted = task("fitted"), task("unfitted", 1)
    for data, loss in ((fitted, 0.1), (unfitted, 0.6)):
        store(data, vit, [0.9, 0.925, 0.95], val=[0.9, 0.91, 0.92])
        store(data, cnn, 0.6, val=0.6, loss=loss)
    checks, runs = {"elsewhere": {"dataset": "unfitted"}}, load_runs()
    ours, theirs = (
        Claim("k", "", vit, cnn, {"dataset": "fitted"}, thesis=x, checks=checks).judge(runs)
        for x in ("", "yes")
    )
    assert ours.word == theirs.word == "supported" and ours.fragile and not theirs.fragile
    assert outcome(ours).checks["elsewhere"].startswith("inconclusive (under-trained), ")
    weak = Claim("k", "", vit, cnn, unfitted).judge(runs)
    assert weak.checks["on the validation images"].word == "inconclusive"


@pytest.mark.parametrize("changes", [{"backgrounds": 1}, {"blend": "invert"}])
@pytest.mark.slow
def test_an_arm_is_held_against_the_probe_of_its_own_backgrounds(tiny, changes):
    ours, other = Digits(size=100), Digits(size=100, **changes)
    top, probe = Transfer(tiny["cnn"], "CNN", "top"), Transfer(tiny["cnn"], "CNN", recipe=PROBE)
    store(ours, top, 0.6, val=[0.7, 0.71, 0.69])
    store(other, probe, 0.6, val=0.9)
    assert not gap(load_runs().assign(synthetic=False), top, where=ours).marks
    store(ours, probe, 0.6, val=0.9)
    assert gap(load_runs().assign(synthetic=False), top, where=ours).marks == ("under-trained",)


def test_data_sets_are_the_unit_of_a_mean_gap():
    tasks = [task(f"set {n}", n) for n in range(3)]
    for data, score in zip(tasks, (0.6, 0.7, 0.8), strict=True):
        store(data, net(), score)
        store(data, net(gain=2), 0.5)
    found = mean_gap(load_runs(), net(), net(gain=2), tasks)
    assert (found.n, found.mean_diff, found.ci_high) == pytest.approx(
        (3, 0.2, 0.2 + 0.4303 / 3**0.5), abs=1e-4
    )
    assert mean_gap(load_runs(), net(), net(gain=2), [*tasks, task(seed=9)]) is None


def test_a_shared_test_set_counts_its_images_and_other_metrics_are_found():
    data = task(size=100, split="unused")
    store(data, net(), [0.80, 0.81, 0.82])
    store(data, net(gain=2), [0.78, 0.79, 0.79])
    runs = load_runs()
    claim = Claim("k", "", net(), net(gain=2), data)
    assert claim.judge(runs).contrast.test(corrected=False).p < 0.05 < claim.judge(runs).test.p
    assert level(net(), data, metric="balanced_accuracy") == 0.81  # the classes are equal
    assert (
        "no sketch_accuracy"
        in Claim("k", "", net(), 0.5, metric="sketch_accuracy").judge(runs).reason
    )
    with pytest.raises(VitlibError, match="Did you mean 'test'"):
        gap(runs, net(), metric="testt_accuracy")


@pytest.mark.slow
def test_further_tests_and_folds_of_real_runs():
    from vitlib.runs.corruptions import Blur

    data = task(split="folds", tests={"unbalanced": task(seed=1).source, "blur": Blur(every=2)})
    arms = net(), net(gain=2)
    runs = Experiment("x", [Condition(data, x) for x in arms], Settings(epochs=1)).run()
    for metric, images, fixed in [
        ("test_accuracy", 200, 0),
        ("balanced_accuracy", 200, 0),
        ("blur_accuracy", 100, 0),
        ("unbalanced_accuracy", 200, 200),
        ("unbalanced_balanced_accuracy", 200, 200),
    ]:
        side = Claim("k", "", *arms, data, metric=metric).judge(runs).contrast.scores[0]
        assert (len(side.images.groups), side.reuse.fixed) == (images, fixed)
        assert side.mean == pytest.approx(side.values.mean())


def test_a_baseline_meets_an_arm_among_several_recipes():
    data = task(split="folds")
    for arm in (net(), net(recipe="thesis"), net(recipe=Recipe())):
        store(data, arm, [0.7, 0.8, 0.9])
    found = gap(load_runs(), net(), {"family": "Majority class"}, data)
    assert (found.a, found.b, found.mean_diff) == pytest.approx((0.8, 0.5, 0.3))


@pytest.mark.parametrize("metric", ["test_accuracy", "first_accuracy", "balanced_accuracy"])
def test_without_runs_nothing_is_run(metric):
    search = Best([net(), net(lr=0.1)])
    for _ in range(2):  # an empty store, then one with other runs
        assert gap(load_runs(), search, net(), task(), metric) is None
        assert gap(load_runs(), task(), where=search, metric=metric) is None
        store(task(seed=1), net(), 0.9)


@pytest.mark.slow
def test_a_further_test_is_known_by_what_it_is():
    from vitlib import Blur, Noise

    def tested(**tests):
        return task(tests=tests)

    other = task(seed=1).source
    conditions = [Condition(tested(blur=Blur(1), far=other), net())]
    runs = Experiment("x", conditions, Settings(3, 1)).run()
    for name, same, others in [
        ("blur", Blur(1), [Blur(9), Blur(1, every=2), Noise(1), other]),
        ("far", task("renamed", seed=1).source, [task(seed=2).source, Blur(1)]),
    ]:
        metric = f"{name}_accuracy"
        for data in (task(), tested(**{name: same})):
            assert gap(runs, net(), None, data, metric).a == pytest.approx(runs[metric].mean())
        for test in others:
            assert gap(runs, net(), None, tested(**{name: test}), metric) is None


def test_a_built_in_set_with_another_test_set_has_other_runs():
    def mine(seed):
        pixels = np.random.default_rng(seed).integers(0, 255, (20, 28, 28, 3), np.uint8)
        return make_dataset("mine", pixels, [str(n % 10) for n in range(20)])

    own, first, second = (
        Images("mnist", size=100, split="publisher", image_size=16, test=test)
        for test in (None, mine(0), mine(1))
    )
    store(first, net(), 0.5)
    assert [len(find(load_runs(), each)) for each in (own, first, second)] == [0, 3, 0]
    store(own, net(), 0.9)
    found = [set(find(load_runs(), x)["test_accuracy"].round(1)) for x in (own, first)]
    assert found == [{0.9}, {0.5}]
