"""The table of what is not run: its grid against the notebooks', and its cost on paper."""

import nbformat
import pytest

from helpers import ROOT, fake_record
from vitlib import load_runs
from vitlib.analysis.protocol import PROTOCOL, cost, read_speed
from vitlib.launch import transfer
from vitlib.models.weights import resolve
from vitlib.runs.labels import flatten
from vitlib.runs.profiles import TRANSFER

RATES = {"train_image": 0.01, "evaluate_image": 0.002, "train_head_image": 0.0001, "checkpoint": 3}
SPEED = {"hardware": "a GPU", "seconds": {TRANSFER["paper"]["vit"]: RATES, "Conv2d": RATES}}


def asked_by(command):
    """The runs that a notebook's grid makes in the paper profile."""
    name, *flags = command.split()
    cells = [c for c in nbformat.read(ROOT / "notebooks" / name, 4).cells if c.cell_type == "code"]
    space = {}
    exec(f"{cells[0].source}\n{cells[1].source}", space)
    names = set(space["__annotations__"])
    space |= {"profile": "paper", **dict(zip(flags[1::3], flags[2::3], strict=True))}
    space["parameters"] = {name: space[name] for name in names}
    grid = cells[2].source.partition("study.run()")[0]
    exec(grid.replace("notebook_parameters(globals())", "parameters"), space)
    study = space["study"]
    return {
        job.spec.run_id: flatten(job.header["settings"], job.header["about"]) for job in study.jobs
    }


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(transfer, "resolve", lambda name, _: resolve(name, pretrained=False))


def test_cifar_in_gray_alone():
    runs = asked_by("exp2_cifar.ipynb -p colours gray").values()
    assert [run["gray"] for run in runs] == [True] * 25


def test_the_protocol_is_what_the_notebooks_ask_for():
    earlier = set()
    for command, cells in PROTOCOL.items():
        runs = asked_by(command)
        new = [run for run_id, run in runs.items() if run_id not in earlier]
        earlier |= set(runs)
        assert len(new) == sum(cell.seeds for cell in cells), command
        for cell in cells:  # a stand-in has fewer images, which only KITTI's size does not count
            keys = [k for k in cell.where if k != "size" or cell.where.get("dataset") == "kitti"]
            found = [run for run in new if all(run[key] == cell.where[key] for key in keys)]
            assert len(found) == cell.seeds, cell


def test_cost_counts_only_the_missing_runs(tmp_path):
    cells = PROTOCOL["exp3_structured.ipynb"]
    frozen, tuned = cells[:1], cells[2:3]
    nothing = load_runs(tmp_path)
    # 38,880 training and 7,776 validation images: 388.8 + 15.552 + 3 seconds an epoch.
    assert cost(tuned, nothing, SPEED) == pytest.approx((5 * 8 * 407.352, 5 * 100 * 407.352))
    assert cost(frozen, nothing, SPEED) == pytest.approx((97.2 + 40 * 3.888, 97.2 + 500 * 3.888))
    lenet = PROTOCOL["exp4_backgrounds.ipynb"][:1]  # ten seeds, of 580 + 4 seconds an epoch
    assert cost(lenet, nothing, SPEED) == pytest.approx((80 * 584, 200 * 584))

    where = tuned[0].where
    about = {key: where[key] for key in ("dataset", "size", "family", "model")}
    settings = {key: where[key] for key in ("task", "mode", "image_size", "split", "test_share")}
    recipe = {"name": "thesis", "lr": 0.001, "lr_scale": 1, "epochs": 100, "batch_size": 32}
    for seed in (0, 1, 7):
        fake_record(tmp_path, seed, 0.5, about=about, settings=settings | {"recipe": recipe})
    assert cost(tuned, load_runs(tmp_path), SPEED)[1] == pytest.approx(3 * 100 * 407.352)


def test_the_published_speeds_cover_every_network():
    networks = {cell.network for cells in PROTOCOL.values() for cell in cells}
    assert set(read_speed(ROOT / "results")["seconds"]) == networks
