"""Each answer is joined to its file. The folder of a file is its label, which is the check."""

from pathlib import Path

import pytest

from helpers import ROOT, class_folders, experiment_of, texture
from planned import net, task
from vitlib import (
    Blur,
    Condition,
    Experiment,
    Images,
    Settings,
    VitlibError,
    load_dataset,
    load_predictions,
    load_runs,
)


def trained(images):
    return Experiment("x", [Condition(images, net())], Settings(2, 1)).run()


@pytest.fixture
def folders(tmp_path):
    for number in range(6):
        (folder := tmp_path / "other" / ("red", "blue")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        texture(900 + number).save(folder / f"{number}.png")
    return load_dataset(class_folders(tmp_path / "set", count=25)), load_dataset(tmp_path / "other")


@pytest.mark.parametrize(
    "options", [{}, {"size": 30}, {"size": 30, "split": "unused"}, {"size": 30, "split": "folds"}]
)
def test_answers_are_joined_to_their_files(folders, options):
    data, other = folders
    images = Images(data, image_size=16, tests={"blur": Blur(every=2), "far": other}, **options)
    runs = trained(images)
    table = load_predictions(runs, images)
    assert table.equals(load_predictions(runs, [data, other]))
    assert table.drop(columns="file").equals(load_predictions(runs))
    assert [Path(file).parent.name for file in table["file"]] == table["label"].tolist()
    for seed, run in runs.iterrows():
        own = dict(list(table[table["run_id"] == run["run_id"]].groupby("test")))
        assert own["test"]["file"].tolist() == [*map(str, images.datasets(seed)[2].data.files)]
        assert set(own["blur"]["file"]) < set(own["test"]["file"])
        for name, rows in own.items():
            assert (rows["label"] == rows["predicted"]).mean() == run[f"{name}_accuracy"]
    alone = load_predictions(runs, data)
    assert alone["file"].isna().equals(alone["test"] == "far")


def test_a_given_test_set_needs_its_task_and_other_images_are_refused(folders):
    data, other = folders
    runs = trained(images := Images(data, test=other, size=30, image_size=16))
    assert load_predictions(runs, images)["file"].tolist() == 2 * [*map(str, other.files)]
    with pytest.raises(VitlibError, match="other images than these"):
        load_predictions(runs, other)


def test_images_in_memory_are_given_by_their_position():
    images = task(size=50)
    table = load_predictions(trained(images), images.source)
    assert (table["file"] % 2).astype(str).tolist() == table["label"].tolist()
    assert table["file"].max() > 50


def test_a_published_run_finds_its_frames(real_data):
    real_data("kitti")
    runs = load_runs(ROOT / "results").query("experiment == 'exp1_kitti' and task == 'vehicle4'")
    data = load_dataset("kitti")
    table = load_predictions(runs, data)
    labels = dict(zip(map(str, data.files), data.labels, strict=True))
    assert [data.classes[labels[file]] for file in table["file"]] == table["label"].tolist()


def test_two_tasks_on_one_folder_have_their_own_names(tmp_path):
    root = class_folders(tmp_path / "set", count=10)
    by_number = load_dataset(root, name="numbers", labels=r"name:(\d)")
    assert (by_number.name, load_dataset(root).name) == ("numbers", "set")


def test_a_transfer_notebook_takes_a_folder(folders, tiny):
    experiment = experiment_of("exp1_kitti", folder="set", arms="frozen", size="all", **tiny)
    runs = experiment.run()
    assert len(runs) == 2 * 3 and set(runs["dataset"]) == {"set"} and set(runs["n_test"]) == {10}
