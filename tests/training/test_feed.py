"""Batches do not depend on who prepares them, and no work is done twice."""

import random

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from vitlib import Condition, Corruption, Experiment, Images, Settings, Transfer
from vitlib.errors import VitlibError
from vitlib.launch import local
from vitlib.training.feed import Augmented, FromHost

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8)


def chancy(image):
    """It draws from all three generators."""
    return v2.RandomResizedCrop(8)(image) // random.randint(1, 9) // np.random.randint(1, 9)


def augmented(workers, change=chancy):
    return Augmented(
        np.zeros(12), PIXELS.__getitem__, change, lambda x: x, torch.device("cpu"), 12, workers
    )


def epoch(examples, order, size, seed):
    batches = list(examples.batches(order.split(size), seed))
    assert all(batch.is_contiguous() for batch in batches)
    return torch.cat(batches)[order.argsort()]


def test_an_image_changes_by_its_own_seed_whatever_the_workers_and_its_batch():
    alone, order = augmented(0), torch.randperm(12, generator=torch.Generator().manual_seed(0))
    first, second = (epoch(alone, torch.arange(12), 12, seed) for seed in (1, 2))
    assert not any(map(torch.equal, first, second))
    for examples in (alone, augmented(1), augmented(2)):
        states = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1:]
        assert torch.equal(epoch(examples, order, 5, 1), first)
        assert torch.equal(epoch(examples, order, 1, 2), second)
        after = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1:]
        np.testing.assert_equal(after, states)


def test_no_two_images_or_generators_draw_alike():
    drawn = []

    def note(image):
        drawn.extend([torch.rand(1, dtype=torch.float64).item(), random.random(), np.random.rand()])
        return image

    unchanged = epoch(augmented(0, note), torch.arange(12), 4, 0)
    assert len(set(drawn)) == 36 and np.array_equal(unchanged, PIXELS)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_transform_that_scales_gets_a_plain_message(workers):
    with pytest.raises(VitlibError, match=r"^augment must give uint8"):
        epoch(augmented(workers, lambda image: image / 255), torch.arange(12), 4, 0)


@pytest.mark.parametrize("size", [1, 5, 12])
def test_reading_ahead_keeps_the_order(size):
    examples = FromHost(np.zeros(12), PIXELS.__getitem__, lambda x: x, torch.device("cuda"))
    assert np.array_equal(epoch(examples, torch.arange(12).flip(0), size, 0), PIXELS)


class Inverted(Corruption):
    def apply(self, image, rng):
        return image.point(lambda value: 255 - value)


def study(tiny, *modes, **task):
    images = Images("cifar10", size=100, image_size=32, **task)
    arms = [Transfer(tiny[x], x.upper(), mode) for mode in modes for x in ("vit", "cnn")]
    return Experiment("test", [Condition(images, arm) for arm in arms], Settings(2, 1))


def test_an_image_is_corrupted_once_for_all_backbones(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("VITLIB_CACHE", str(tmp_path / "cache"))
    experiment, calls = study(tiny, "frozen", "regular", tests={"inverted": Inverted()}), []
    tests = [job.draw.tests["inverted"] for job in experiment.jobs]
    monkeypatch.setattr("vitlib.runs.corruptions.Random", lambda key: calls.append(bytes(key)))
    experiment.run()
    assert {calls.count(key) for test in tests for key in test.keys} == {1}
    clean = experiment.jobs[0].draw.data.take(experiment.jobs[0].draw.split.test)
    assert np.array_equal(tests[0].pixels(32)([0, 1]), 255 - clean.pixels(32)([0, 1]))


@pytest.mark.parametrize("workers", [2, 3, 4])
def test_each_worker_begins_with_a_backbone_of_its_own(tiny, workers):
    jobs = study(tiny, "regular", "frozen").jobs
    orders = [local.own_first(jobs, rank, workers) for rank in range(workers)]
    assert [order[0].arm.family for order in orders] == ["VIT", "CNN", "VIT", "CNN"][:workers]
    for order in orders:
        assert [job.arm.mode for job in order] == ["frozen"] * 2 + ["regular"] * 4 + ["frozen"] * 2


def test_a_long_job_says_how_long_before_it_trains(tiny, capsys, monkeypatch):
    study(tiny, "frozen").run()
    assert "This takes" not in capsys.readouterr().out
    monkeypatch.setattr(local, "LONG_PIXELS", 100 * 32**2)
    study(tiny, "regular").run()
    before, _, after = capsys.readouterr().out.partition("[1/4")
    assert "This takes up to" in before and "test accuracy" in after
