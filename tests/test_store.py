"""Stored formats. tests/formats/N holds what release N wrote, and is never regenerated."""

import csv
import json
import shutil

import pytest
import safetensors.torch

from helpers import BIN, ROOT, fake_record, run, texture
from vitlib import load_model, load_runs
from vitlib.errors import VitlibError
from vitlib.runs.frame import PUBLIC, load_with_failures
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


def test_format_1_model_opens_and_predicts_as_it_did(tmp_path):
    texture(0).save("a.png")
    model, expected = load_model(FORMAT_1), json.loads((FORMAT_1 / "expected.json").read_text())
    assert model.classes == expected["classes"]
    assert model.probabilities(["a.png"])[0] == pytest.approx(expected["probabilities"], abs=1e-3)


def test_format_1_ids_are_still_computed_alike():
    from vitlib.runs.spec import Recipe, RunSpec

    for path in FORMAT_1.glob("*/*/record.json"):
        settings = json.loads(path.read_text())["settings"]
        assert (
            RunSpec(**settings | {"recipe": Recipe(**settings["recipe"])}).run_id
            == path.parent.name
        )


def test_newer_formats_are_refused(tmp_path):
    (tmp_path / "new/x").mkdir(parents=True)
    (tmp_path / "new/x/record.json").write_text('{"format": 2}')
    safetensors.torch.save_file({}, tmp_path / "new/model.safetensors", {"vitlib": '{"format": 2}'})
    for load in (load_runs, load_model):
        with pytest.raises(VitlibError, match=r"format 2.*Upgrade vitlib"):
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


def test_runs_command_filters_and_exports(tmp_path):
    for seed, accuracy in enumerate([0.5, 0.7]):
        fake_record("runs", seed, accuracy, about={"model": "=1+1"})
    assert "60.0 ± 14.1 %" in run(BIN / "vitlib", "runs").stdout
    run(BIN / "vitlib", "runs", "--where", "seed=1", "--csv", "out.csv", check=True)
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert (row["test_accuracy"], row["model"]) == ("0.7", "'=1+1")
    assert "Did you mean 'seed'" in run(BIN / "vitlib", "runs", "--where", "sede=1").stdout
