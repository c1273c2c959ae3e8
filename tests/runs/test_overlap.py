"""Under default settings, no test image is seen in training, and each score is of what it names."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from helpers import class_folders, texture
from vitlib import (
    Blur,
    Condition,
    Experiment,
    Images,
    Network,
    Settings,
    gap,
    load_dataset,
    load_model,
    load_runs,
    make_dataset,
)
from vitlib.data.catalog import built_in
from vitlib.errors import VitlibError
from vitlib.inputs.duplicates import copy_groups
from vitlib.report.browser.answers import Answers
from vitlib.report.browser.payload import to_json

PIXELS = np.stack([texture(seed, 32) for seed in range(120)])
LABELS = np.arange(120) % 2


def draws(data, **options):
    return Images(data, image_size=32, **options).draws(built_in, range(5))


def line(classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, classes))


def trained(task, *builds, seeds=1, **settings):
    conditions = [Condition(task, Network(build.__name__, build, lr=0.1)) for build in builds]
    return Experiment("mine", conditions, Settings(seeds, 2, **settings)).run()


@pytest.mark.parametrize("tie", ["group", "identical", "mirrored"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"split": "folds"},
        {"split": "grouped"},
        {"split": "unused", "size": 80},
        {"test": make_dataset("aside", PIXELS[100:], LABELS[100:])},
    ],
)
def test_no_split_divides_a_group_or_copies(tie, options):
    second = {"group": PIXELS[50:100], "identical": PIXELS[:50], "mirrored": PIXELS[:50, :, ::-1]}
    family = np.arange(100) % 50
    data = make_dataset(
        "mine", np.r_[PIXELS[:50], second[tie]], family % 2, family if tie == "group" else None
    )
    if options.get("split") == "unused" and tie == "group":
        options = options | {"size": 60}
    for draw in draws(data, **options):
        parts = [
            draw.split.train,
            draw.split.val,
            *([] if "test" in options else [draw.split.test]),
        ]
        families = [set(family[draw.data.rows[part]]) for part in parts]
        assert sum(map(len, families)) == len(set().union(*families))
    assert Images(data, **options).where["split"] == draw.scheme


def test_other_data_and_those_who_ask_keep_the_plain_split():
    plain = draws(make_dataset("mine", PIXELS, LABELS, np.arange(120)))[0]
    asked = draws(make_dataset("mine", PIXELS, LABELS, np.arange(120) // 4), shuffle=True)[0]
    assert plain.scheme == asked.scheme == Images(load_dataset("kitti")).where["split"] == "random"
    assert plain.split.fingerprint == asked.split.fingerprint


@pytest.mark.parametrize("further", [False, True])
def test_images_that_overlap_a_test_do_not_train(further):
    data = make_dataset("mine", PIXELS[:100], LABELS[:100], [*"abcd", *[None] * 96])
    test = make_dataset("aside", PIXELS[90:, ::-1], LABELS[90:], ["c", *[None] * 29])
    for draw in draws(data, **{"tests": {"aside": test}} if further else {"test": test}):
        used = {*draw.split.train, *draw.split.val}
        assert not used & {2, *range(90, 100)} and draw.note.startswith("11 images")
    assert further or len(used) == 89
    with pytest.raises(VitlibError, match="leaves too few"):
        draws(data, tests={"itself": data})


@pytest.mark.parametrize("box", [(4, 4, 200, 200), (0, 10, 190, 200), (6, 3, 192, 196)])
def test_trimmed_copies_are_found(box):
    rng = np.random.default_rng(0)
    images = [
        Image.fromarray(rng.integers(0, 256, (10, 10, 3), np.uint8)).resize((200, 200))
        for _ in range(30)
    ]
    images += [image.crop(box).resize((200, 200)) for image in images[:10]]
    groups = copy_groups(make_dataset("mine", images, np.arange(40) % 2))
    assert list(groups[30:]) == list(groups[:10]) and len(set(groups)) == 30


def test_a_stand_in_never_passes_for_real_images():
    class_folders(Path("flowers"), count=5)
    with pytest.raises(VitlibError, match=r"both a folder here and a built-in"):
        load_dataset("flowers")
    assert len(load_dataset("./flowers")) == 10
    with pytest.raises(VitlibError, match="vitlib fetch mnist"):
        draws(make_dataset("mine", PIXELS, np.arange(120) % 10), tests={"mnist": Images("mnist")})


def test_every_class_is_tested_or_there_is_no_balanced_score():
    data = make_dataset("mine", PIXELS[:100], np.arange(100) % 5)
    assert np.bincount(Blur(every=5).of(data).labels).tolist() == [4] * 5
    lacking = make_dataset("aside", PIXELS[100:], np.arange(20) % 4)
    run = trained(Images(data, image_size=32, tests={"aside": lacking}), line).iloc[0]
    assert np.isnan(run["aside_balanced_accuracy"]) and run["balanced_accuracy"] >= 0
    assert "aside_balanced" not in to_json(Answers({"": Path("runs")}).read())
    with pytest.raises(VitlibError, match="has one class"):
        draws(make_dataset("mine", PIXELS, ["all"] * 120))


def test_a_further_test_is_prepared_as_predict_prepares_it(monkeypatch):
    class Grain(nn.Linear):
        def __init__(self, classes):
            super().__init__(1, classes)

        def forward(self, x):
            seen.append(x.diff(dim=3).abs().mean((1, 2, 3)))
            return super().forward(seen[-1][:, None])

    monkeypatch.setattr("vitlib.saved.files._graph", lambda *_: {})
    seen, rng = [], np.random.default_rng(0)
    files = [Path(f"{n}.png") for n in range(6)]
    for file in files:
        Image.fromarray(rng.integers(0, 256, (48, 40, 3), np.uint8)).save(file)
    small = make_dataset("small", rng.integers(0, 256, (40, 8, 8, 3), np.uint8), LABELS[:40])
    task = Images(small, image_size=32, tests={"large": make_dataset("large", files, LABELS[:6])})
    (folder,) = trained(task, Grain, keep_models=True)["folder"]
    tested = seen[-1]
    load_model(folder, build=Grain).predict(files)
    torch.testing.assert_close(seen[-1], tested)


@pytest.mark.parametrize("name", ["record.json", "predictions.npz", "tests.json", "tests.npz"])
def test_a_damaged_file_is_named_and_no_interval_stands_in(name):
    data = make_dataset("mine", PIXELS, LABELS)
    task = Images(data, image_size=32, split="folds", tests={"blur": Blur()})
    runs, arm = trained(task, line, seeds=5), {"model": "line"}
    whole, path = gap(runs, arm, metric="blur_accuracy"), Path(runs["folder"][0], name)
    path.write_bytes(path.read_bytes()[:50])
    if name.endswith(".json"):
        with pytest.warns(UserWarning, match=f"{name} is damaged"):
            assert list(load_runs()["seed"]) == [1, 2, 3, 4]
    else:
        with pytest.raises(VitlibError, match=f"no interval: .*{name} is missing or damaged"):
            gap(load_runs(), arm, metric="blur_accuracy")
    assert gap(trained(task, line, seeds=5), arm, metric="blur_accuracy") == whole


def test_a_table_from_before_a_test_changed_is_refused():
    def task(test):
        return Images(
            make_dataset("mine", PIXELS[:99], LABELS[:99]), image_size=32, tests={"aside": test}
        )

    earlier = trained(task(make_dataset("aside", PIXELS[99:], LABELS[99:])), line, seeds=3)
    trained(task(make_dataset("aside", PIXELS[99:], 1 - LABELS[99:])), line, seeds=3)
    with pytest.raises(VitlibError, match="Load the runs again"):
        gap(earlier, {"model": "line"}, metric="aside_accuracy")


def test_each_style_has_its_own_count():
    assert Images("pacs", "sketch").where["size"] == "3,929 images"


def test_sizes_past_their_limits_are_refused():
    for make in (lambda: Images("mnist", image_size=2049), lambda: Settings(seeds=1001)):
        with pytest.raises(VitlibError, match="less than or equal"):
            make()


@pytest.mark.parametrize(
    "form",
    [
        torch.tensor,
        lambda x: torch.tensor(x).permute(0, 3, 1, 2),
        list,
        lambda x: [*map(Image.fromarray, x)],
    ],
)
def test_images_in_memory_as_pytorch_users_have_them(form):
    data = make_dataset("mine", form(PIXELS), torch.tensor(LABELS))
    assert data.fingerprint == make_dataset("mine", PIXELS, LABELS).fingerprint


def test_a_named_size_is_the_same_images_with_a_given_test_and_none_of_them_trains():
    whole = built_in("kitti", data="synthetic")
    read, given = lambda *_: whole, whole.take(np.arange(0, len(whole), 5))
    (plain,) = Images("kitti", size="small").draws(read, [0])
    (draw,) = Images("kitti", size="small", test=given).draws(read, [0])
    learnt = draw.data.take(np.r_[draw.split.train, draw.split.val])
    assert set(learnt.keys) == set(plain.data.keys) - set(given.keys)
