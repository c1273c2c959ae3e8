from types import SimpleNamespace

import pytest
import torch
from torch import nn

from vitlib import Digits, LeNet, Recipe
from vitlib.errors import VitlibError
from vitlib.launch.attention_maps import _two_queries
from vitlib.training import loop
from vitlib.training.feed import OnDevice
from vitlib.training.loop import Diverged, Trainer, evaluate
from vitlib.training.pipeline import Pipeline

CPU, META = torch.device("cpu"), torch.device("meta")


def problem(count=21):
    torch.manual_seed(0)
    x, labels = torch.randn(count, 4), torch.randint(3, (count,))
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))
    trainer = Trainer(model, Recipe("adam", 0.05, batch_size=5), CPU)
    return trainer, OnDevice(lambda i: x[i], labels)


@pytest.fixture
def reads(monkeypatch):
    """A meta tensor has no values: reading one, or copying it to the host, raises an error.

    Only ``tolist`` is let through, and each call is noted.
    """
    calls, tolist = [], torch.Tensor.tolist

    def invented(tensor):
        if not tensor.is_meta:
            return tolist(tensor)
        calls.append(tensor)
        return [1 / len(calls)] * len(tensor)

    monkeypatch.setattr(torch.Tensor, "tolist", invented)
    return calls


def test_digits_stay_on_the_device_and_are_read_by_the_epoch(reads):
    pipeline, handed = Pipeline(LeNet("Mha2d").module(10, 20), META), set()
    plain, val, _ = map(pipeline.feed, Digits(size=400, image_size=20).datasets())
    train = OnDevice(lambda i: handed.add(i.device) or plain.inputs(i), plain.labels)
    history = Trainer(pipeline.trained_part, Recipe("adam"), META).fit(train, val, 2, watched=val)
    assert history.best_epoch == len(history.test_accuracy) == 2
    assert len(reads) == 4  # the watched test is read by itself, so that its time can be left out
    assert handed == {META}


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_data_on_the_host_is_indexed_there(reads, optimizer):
    x, labels = torch.randn(9, 4).numpy(), torch.randint(3, (9,))
    examples = OnDevice(lambda i: torch.from_numpy(x[i.numpy()]).to(META), labels)
    trainer = Trainer(nn.Linear(4, 3), Recipe(optimizer, 0.1, batch_size=4, clip=1), META)
    trainer.fit(examples, examples, 3)
    assert len(reads) == 3


@pytest.mark.parametrize("count, sizes", [(3, [3]), (6, [6]), (10, [5, 5]), (12, [5, 5, 2])])
def test_an_epoch_visits_every_example_once_and_never_alone(count, sizes):
    (trainer, examples), batches = problem(count), []
    train = OnDevice(lambda i: batches.append(i) or examples.inputs(i), examples.labels)
    trainer.fit(train, examples, 1)
    assert [len(batch) for batch in batches] == sizes
    assert sorted(torch.cat(batches).tolist()) == list(range(count))


def test_checkpoints_follow_the_clock_and_resume_exactly(tmp_path, monkeypatch):
    """Each epoch takes 12 s, so the third and sixth are saved, and the seventh is trained again."""
    monkeypatch.delenv("VITLIB_CHECKPOINT_SECONDS", raising=False)
    path, now, saved, save = tmp_path / "checkpoint.pt", [0], [], Trainer._save
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(Trainer, "_save", lambda *a: saved.append(len(a[3].lr)) or save(*a))

    def fit():
        trainer, examples = problem(count=10)

        def slowly(positions):
            now[0] += 6
            return examples.inputs(positions)

        history = trainer.fit(OnDevice(slowly, examples.labels), examples, 7, 0, path, examples)
        return (
            history.val_loss,
            history.test_accuracy,
            evaluate(trainer.model, examples, CPU, "float32", 5)[0].tolist(),
        )

    assert fit() == fit()
    assert saved == [3, 6] and now[0] == 8 * 12


@pytest.mark.parametrize("text", ["soon", "-1", "nan"])
def test_a_bad_checkpoint_interval_is_named(monkeypatch, text):
    monkeypatch.setenv("VITLIB_CHECKPOINT_SECONDS", text)
    trainer, examples = problem()
    with pytest.raises(VitlibError, match=f"VITLIB_CHECKPOINT_SECONDS .* not '{text}'"):
        trainer.fit(examples, examples, 1)


@pytest.mark.parametrize("broken", ["train", "val", "watched"])
def test_values_that_are_not_finite_end_the_run(broken):
    trainer, examples = problem()
    parts = dict.fromkeys(("train", "val", "watched"), examples)
    parts[broken] = OnDevice(lambda i: examples.inputs(i) * torch.nan, examples.labels)
    with pytest.raises(Diverged, match="training loss" if broken == "train" else "outputs"):
        trainer.fit(epochs=1, **parts)


def test_the_two_drawn_queries_lie_on_the_ink_and_off_it():
    digit = torch.zeros(16, 16, dtype=torch.uint8).numpy()
    digit[9:14, 7:12] = 255
    assert _two_queries(digit, 12) == [(9, 7), (2, 2)]
