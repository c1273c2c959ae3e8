import csv
import shutil

import numpy as np
import pandas as pd
import pytest

from helpers import BIN, class_folders, papermill_command, run, texture
from vitlib import compare, load_model, load_runs
from vitlib.errors import VitlibError
from vitlib.own.report import Arm, verdict
from vitlib.runs.store import read_predictions
from vitlib.training.features import Extractor

MARKUP = "<img src=x onerror=alert(1)>"


def snapshot(root):
    return {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}


def test_compare_report_and_predict(tiny, tmp_path, page):
    root = class_folders(tmp_path / "own", ("=1+1", MARKUP))
    texture(777, tint=(100, 0, 0)).save(root / MARKUP / "mislabelled.png")
    (root / "=1+1/broken.jpg").write_text("no")
    before = snapshot(root)
    with pytest.raises(VitlibError, match=r"broken\.jpg"):
        compare(root, out="out", **tiny)
    assert not (tmp_path / "out").exists()

    result = compare(root, out="out", skip_unreadable=True, learning_curve=True, epochs=5, **tiny)
    assert snapshot(root) == before
    runs = load_runs("out")
    assert len(runs) == 2 * 5 * 4 and len(pd.read_csv("out/results.csv")) == 10
    for _, own in runs.groupby("condition"):
        tested = np.concatenate([read_predictions(folder)["index"] for folder in own["folder"]])
        assert sorted(tested) == list(range(31))

    page.goto(result.report.as_uri())
    text = page.inner_text("body")
    assert result.verdict in text and MARKUP in text and "broken.jpg" in text
    assert "mislabelled.png" in page.inner_text(".vl-pictures")
    assert (
        page.locator("img[onerror]").count() == 0
        and page.locator(".scatterlayer .trace").count() == 2
    )
    assert not page.faults

    texture(900, tint=(100, 0, 0)).save("red.png")
    texture(901, tint=(0, 0, 100)).save("blue.jpg")
    assert load_model("out").predict(["red.png", "blue.jpg"])["class"].tolist() == ["=1+1", MARKUP]
    output = run(BIN / "vitlib", "predict", "out", "red.png", check=True).stdout
    (row,) = csv.DictReader(output.splitlines())
    assert row["class"] == "'=1+1" and 0.5 < float(row["probability"]) <= 1


def test_groups_and_copies_never_straddle_and_only_a_changed_image_is_recomputed(
    tiny, tmp_path, monkeypatch
):
    root = class_folders(tmp_path / "own", count=16)
    shutil.copy(root / "red/0.png", root / "red/copy.png")
    files = sorted(root.glob("*/*.png"), key=str)
    patients = [f"p{index // 2}" for index in range(len(files))]
    rows = (
        f"{f.relative_to(root)},{f.parent.name},{p}" for f, p in zip(files, patients, strict=True)
    )
    (tmp_path / "s.csv").write_text("\n".join(["file,label,patient", *rows]))
    compare(root, "s.csv", "out", group="patient", epochs=1, **tiny)
    fold = {
        i: r.seed
        for r in load_runs("out").itertuples()
        for i in read_predictions(r.folder)["index"]
    }
    assert len({(patient, fold[index]) for index, patient in enumerate(patients)}) == len(
        set(patients)
    )
    assert fold[files.index(root / "red/0.png")] == fold[files.index(root / "red/copy.png")]

    seen, forward = [], Extractor.forward
    monkeypatch.setattr(Extractor, "forward", lambda s, x: seen.append(len(x)) or forward(s, x))
    texture(4242).save(root / "blue/3.png")
    result = compare(root, "s.csv", "out", group="patient", epochs=1, **tiny)
    assert seen == [1, 1] and len(result.results) == 10 and len(load_runs("out")) == 20


def test_fine_tuned_model_is_saved_whole(tiny, tmp_path):
    root = class_folders(tmp_path / "own", count=6)
    own = shutil.copytree(tiny["cnn"], tmp_path / "weights")
    compare(root, out="out", arms="scratch", epochs=1, folds=3, **tiny | {"cnn": str(own)})
    shutil.rmtree(own)
    assert load_model("out").probabilities([root / "red/0.png"]).sum() == pytest.approx(1)


def test_output_inside_the_images_is_refused(tmp_path):
    with pytest.raises(VitlibError, match="never writes"):
        compare(class_folders(tmp_path / "own"), out="own/result")


@pytest.mark.parametrize(
    "second, words",
    [
        ([0.5, 0.52, 0.51, 0.5, 0.49], "A is the best choice"),
        ([0.8, 0.95, 0.85, 0.9, 0.9], "Too close to call"),
        ([0.9, 0.91, 0.92, 0.9, 0.93], "Too close to call"),
    ],
)
def test_verdict_in_plain_words(second, words):
    facts = {"seed": range(5), "split": "folds", "n_train": 64, "n_val": 16, "n_test": 20}
    arms = [
        Arm(name, pd.DataFrame(facts | {"test_accuracy": scores, "majority_accuracy": 0.95}), None)
        for name, scores in (("A", [0.9, 0.91, 0.92, 0.9, 0.93]), ("B", second))
    ]
    assert verdict(arms).startswith(words) and "no model is clearly better" in verdict(arms)


def test_check_command(tmp_path):
    root = class_folders(tmp_path / "own", count=5)
    assert "red: 5" in run(BIN / "vitlib", "check", root, check=True).stdout
    (root / "red/0.png").unlink()
    result = run(BIN / "vitlib", "check", root)
    assert (
        result.returncode == 1
        and "red: 4 images" in result.stdout
        and "Traceback" not in result.stdout
    )


def test_notebook_without_a_folder_uses_a_marked_standin(tiny):
    result = run(*papermill_command("your_images", epochs=1, **tiny))
    assert result.returncode == 0, result.stdout
    assert len(load_runs()) == 10 and load_runs()["synthetic"].all()
