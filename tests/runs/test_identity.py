import inspect
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn

from vitlib.errors import VitlibError
from vitlib.files import digest
from vitlib.identity import transform_id
from vitlib.runs.identity import identify

GAIN = 1


def network_id(*arguments):
    return identify(*arguments).id


class Scaled(nn.Module):
    def __init__(self, classes, gain=10):
        super().__init__()
        self.line, self.gain = nn.Linear(3, classes), gain

    def forward(self, x):
        return self.line(x.mean((2, 3)) * self.gain)


def fixed(classes, gain=3):
    return Scaled(classes, gain)


def from_global(classes):
    return Scaled(classes, GAIN)


def layers(classes, width=4, std=None, frozen=False, heads=None):
    net = nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, classes))
    if std:
        nn.init.normal_(net[0].weight, std=std)
    net[0].requires_grad_(not frozen)
    return net.append(nn.MultiheadAttention(4, heads)) if heads else net


def between(classes, kind, **settings):
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), kind(**settings), nn.Linear(4, classes))


def released_id(build, *own):
    network = build(2)
    code = [inspect.getsource(each) for each in own]
    return digest([repr(network), [list(p.shape) for p in network.parameters()], sorted(code)])


def test_ids_that_were_right_stay():
    assert network_id(fixed, 2, 16) == released_id(fixed, fixed, Scaled.forward)
    assert network_id(Scaled, 2, 16) == released_id(Scaled, Scaled, Scaled.forward)
    wide = partial(layers, width=8)
    assert network_id(wide, 2, None) == released_id(wide)
    for kind, settings in [(nn.AvgPool2d, {"kernel_size": 2}), (nn.Dropout, {"p": 0.1})]:
        printed = partial(between, kind=kind, **settings)
        assert network_id(printed, 2, None) == released_id(printed)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: partial(Scaled, gain=n),
        lambda n: lambda classes: Scaled(classes, n),
        lambda n: lambda classes, n=n: Scaled(classes, n),
        lambda n: partial(Scaled, gain=torch.tensor(n)),
        lambda n: partial(layers, std=n),
        lambda n: partial(layers, frozen=n == 1),
        lambda n: partial(layers, heads=n),
        lambda n: partial(between, kind=nn.PReLU, init=n),
        lambda n: partial(between, kind=nn.Upsample, size=4, align_corners=n == 1),
        lambda n: partial(between, kind=nn.AvgPool2d, kernel_size=3, count_include_pad=n == 1),
        lambda n: [lambda c: Scaled(c, 1), lambda c: Scaled(c, 2)][n - 1],
    ],
)
def test_what_a_builder_takes_enters_its_id(make):
    one, again, two = (network_id(make(n), 2, None) for n in (1, 1, 2))
    assert one == again != two


def test_a_global_enters_the_id(monkeypatch):
    before = network_id(from_global, 2, 16)
    monkeypatch.setitem(globals(), "GAIN", 2)
    assert network_id(from_global, 2, 16) != before


def test_what_cannot_be_hashed_is_refused():
    with Path(__file__).open() as file, pytest.raises(VitlibError, match="cannot enter a run's id"):
        network_id(partial(Scaled, gain=file), 2, None)


def test_a_captured_list_is_no_log_for_sharing_an_attributes_name():
    def make(gains):
        class Net(nn.Linear):
            def __init__(self, classes):
                super().__init__(3, classes)
                self.gains = []
                for gain in gains:
                    self.gains.append(gain)

        return Net

    assert network_id(make([0]), 2, None) != network_id(make([1]), 2, None)


def test_a_builders_logs_and_locks_leave_its_id_alone(tmp_path):
    built, lock = [], threading.Lock()
    with (tmp_path / "log").open("w") as log:

        def build(classes):
            with lock:
                print(classes, file=log)
                built.append(Scaled(classes))
            return built[-1]

        assert network_id(build, 2, 16) == network_id(build, 2, 16)


@dataclass(frozen=True)
class Shift:
    by: int

    def __call__(self, x):
        return x + self.by if x not in {"a", "b", "c"} else x


def transforms():
    from torchvision.transforms import v2

    crops = [v2.Compose([v2.RandomResizedCrop(n), v2.RandAugment()]) for n in (8, 9)]
    own = [Shift(1), Shift(2), v2.Lambda(lambda x: x + 1), v2.Lambda(lambda x: x + 2)]
    return [transform_id(x) for x in (*crops, *own, v2.ColorJitter(0.1), v2.ColorJitter(0.2))]


@pytest.mark.slow
def test_a_transform_has_its_own_id_in_every_process():
    script = f"import runpy; print(runpy.run_path({__file__!r})['transforms']())"
    env = os.environ | {"PYTHONHASHSEED": "7"}
    other = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert other.strip() == str(transforms())
    assert len(set(transforms())) == 8
