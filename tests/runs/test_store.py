"""Stored formats. tests/formats holds what each release wrote, and is never regenerated."""

import csv
import json
import shutil

import pytest
import safetensors.torch

from helpers import BIN, ROOT, fake_record, run, texture
from vitlib import compare, load_model, load_predictions, load_runs
from vitlib.errors import VitlibError
from vitlib.report.listing import filtered
from vitlib.runs.frame import PUBLIC, load_with_failures
from vitlib.runs.recipes import COLLE, as_stored
from vitlib.runs.store import read_predictions

FORMAT_1 = ROOT / "tests/formats/1"


def test_format_1_records_open():
    runs = load_runs(FORMAT_1)
    assert sorted(runs["dataset"]) == ["kitti", "mnist"] and runs[PUBLIC].notna().all().all()
    for run_ in runs.itertuples():
        arrays = read_predictions(run_.folder)
        assert (arrays["label"] == arrays["predicted"]).mean() == run_.test_accuracy
    assert load_with_failures(FORMAT_1)["cause"].dropna().str.startswith("diverged").tolist() == [
        True
    ]


@pytest.mark.parametrize("number, more", [("1", []), ("2", ["unfamiliar"]), ("3", ["unfamiliar"])])
def test_a_model_of_each_format_opens_and_predicts_as_it_did(number, more):
    texture(0).save("a.png")
    folder = FORMAT_1.with_name(number)
    model, expected = load_model(folder), json.loads((folder / "expected.json").read_text())
    assert model.classes == expected["classes"]
    assert model.probabilities(["a.png"])[0] == pytest.approx(expected["probabilities"], abs=1e-3)
    assert list(model.predict("a.png")) == ["file", "class", "probability", *more]


def test_a_comparison_of_format_1_opens_and_is_left_whole_by_a_new_one(tmp_path):
    shutil.copytree(FORMAT_1.with_name("compare-1"), tmp_path, dirs_exist_ok=True)
    out, files = tmp_path / "runs/compare-images", sorted(tmp_path.glob("images/*/*"))
    before, chances = load_runs(out), load_model(out).probabilities(files)
    assert len(before) == 4 * 3 and chances.shape == (len(files), 3)
    assert len(load_predictions(before)) == 4 * len(files)
    options = {"image_size": 16, "folds": 3, "epochs": 2, "arms": "frozen,regular"}
    result = compare("images", vit="./net", cnn="./net", keep="cnn,frozen", **options)
    after = load_runs(out).set_index("run_id").loc[before["run_id"]]
    assert result.out == out and after["curves"].tolist() == before["curves"].tolist()
    assert len((out / "review.csv").read_text().splitlines()) == 1 + len(files)

    # Another folder of that name leaves it alone, although the store names no source.
    (out / ".source").unlink()
    other = shutil.copytree("images", "other/images", ignore=shutil.ignore_patterns("5.png"))
    assert compare(other, vit="./net", cnn="./net", image_size=16, folds=2).out != out


def test_newer_formats_are_refused(tmp_path):
    (tmp_path / "new/x").mkdir(parents=True)
    (tmp_path / "new/x/record.json").write_text('{"format": 9}')
    safetensors.torch.save_file({}, tmp_path / "new/model.safetensors", {"vitlib": '{"format": 9}'})
    for load in (load_runs, load_model):
        with pytest.raises(VitlibError, match=r"format 9.*Upgrade vitlib"):
            load(tmp_path / "new")


@pytest.mark.parametrize("content", ["", '{"format": 1', '{"format": 1}', "[]", "null"])
def test_damaged_record_is_named_and_left_out(tmp_path, content):
    fake_record("store", 0, 0.5)
    broken = fake_record("store", 1, 0.5) / "record.json"
    broken.write_text(content)
    with pytest.warns(UserWarning, match=broken.parent.name):
        assert load_runs("store")["seed"].tolist() == [0]


def test_merged_stores_count_a_run_once_and_keep_other_data_apart():
    for seed in (0, 1):
        fake_record("store", seed, 0.5)
    shutil.copytree("store", "copy")
    shutil.move("copy", "store/copy")
    fake_record("store", 0, 0.9, settings={"data_id": "another copy"})
    assert sorted(load_runs("store").groupby("condition").size()) == [1, 2]


def test_empty_store_has_the_public_columns():
    assert load_runs().empty and set(PUBLIC) <= set(load_runs().columns)
    assert "0 finished runs" in run(BIN / "vitlib", "runs").stdout


@pytest.mark.slow
def test_runs_command_filters_and_exports(tmp_path):
    for seed, accuracy in enumerate([0.5, 0.7]):
        fake_record("runs", seed, accuracy, about={"model": "=1+1"})
    assert "60.0 ± 14.1 %" in run(BIN / "vitlib", "runs").stdout
    run(BIN / "vitlib", "runs", "--where", "seed=1", "--csv", "out.csv", check=True)
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert (row["test_accuracy"], row["model"]) == ("0.7", "'=1+1")
    assert "Did you mean 'seed'" in run(BIN / "vitlib", "runs", "--where", "sede=1").stdout


@pytest.mark.parametrize("typed, count", [("0.001", 1), ("1e-3", 1), ("0.0010", 1), ("0.01", 0)])
def test_a_filter_compares_numbers_as_numbers(typed, count):
    fake_record("runs", 0, 0.5, settings={"recipe": as_stored(COLLE, "thesis", 1)})
    assert len(filtered(None, [f"lr={typed}"])) == count


def test_modes_never_share_a_condition():
    for mode in ("frozen", "regular"):
        fake_record("runs", 0, 0.5, about={"model": "x", "family": "x"}, settings={"mode": mode})
    assert load_runs()["condition"].nunique() == 2


def test_two_copies_of_a_data_set_are_named_in_words(tmp_path):
    for caveat in ("", "lossy copy"):
        fake_record(tmp_path, 0, 0.5, about={"caveat": caveat}, settings={"data_id": caveat})
    endings = [setting.rpartition(", ")[2] for setting in load_runs(tmp_path)["setting"]]
    assert endings == ["lossy copy", "original files"]
