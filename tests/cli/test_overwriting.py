"""No command overwrites what it did not write, and a comparison's files change together."""

import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from helpers import ROOT, class_folders, fake_record, texture
from vitlib import compare, load_model, load_runs
from vitlib.cli import app
from vitlib.errors import VitlibError

FILES = ("model.safetensors", "report.html", "results.csv", "review.csv")


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def contents(out):
    return [Path(out, name).read_bytes() for name in FILES]


@pytest.fixture
def quick(tiny):
    return tiny | {"folds": 2}


@pytest.mark.parametrize("target", ["model.safetensors", "a.png", "sheet.csv", "link.csv", "."])
def test_commands_refuse_files_that_are_not_theirs(target):
    shutil.copy(ROOT / "tests/formats/1/model.safetensors", ".")
    texture(0).save("a.png")
    Path("sheet.csv").write_text("file,class,probability,checked by\r\na.png,red,1,me\r\n")
    Path("link.csv").symlink_to("sheet.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for start in ("predict . a.png --out", "runs --csv", "export . --onnx"):
        with pytest.raises(VitlibError, match=r"did not write|reads|is a folder"):
            command(*start.split(), target)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_commands_rewrite_their_own_files_and_empty_ones():
    texture(0).save("a.png")
    fake_record("runs", 0, 0.5)
    predict = ["predict", ROOT / "tests/formats/1", "a.png", "--out"]
    for start, name in ((predict, "predictions.csv"), (["runs", "--csv"], "runs.csv")):
        Path(name).touch()
        for _ in range(2):
            command(*start, name)
            assert len(Path(name).read_text().splitlines()) == 2
    with pytest.raises(VitlibError, match="did not write"):
        command(*predict, "runs.csv")


@pytest.mark.parametrize("name", FILES)
def test_compare_refuses_a_folder_with_another_file_of_that_name(name, tmp_path):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    with pytest.raises(VitlibError, match=f"{name} exists"):
        compare(class_folders(tmp_path / "own", count=1), out="out")
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]


def test_a_corrected_review_is_kept_and_serves_as_labels(quick, tmp_path):
    root = class_folders(tmp_path / "own", count=6)
    compare(root, out="out", **quick)
    review = Path("out/review.csv")
    with pytest.raises(VitlibError, match="reads"):
        compare(root, review, "out", **quick)
    review.write_bytes(review.read_bytes().replace(b"red/0.png,red", b"red/0.png,blue"))
    with pytest.raises(VitlibError, match="was edited"):
        compare(root, out="out", **quick)
    compare(root, review.rename("corrected.csv"), "out", **quick)
    assert "red/0.png,blue,red," in review.read_text().splitlines()[1]


def test_folders_of_one_name_get_a_store_each(quick, tmp_path):
    birds = class_folders(tmp_path / "birds/images", ("crow", "tit"), 5)
    fish = class_folders(tmp_path / "fish/images", ("cod", "eel"), 6)
    first, second = (compare(root, **quick).out for root in (birds, fish))
    assert first == tmp_path / "runs/compare-images" != second
    moved = birds.parent.rename(tmp_path / "moved") / "images"
    assert compare(moved, **quick).out == first and len(load_runs(first)) == 4
    for root, out, name in ((moved, first, "crow"), (fish, second, "cod")):
        texture(99).save(root / name / "new.png")
        assert compare(root, **quick).out == out and load_model(out).classes[0] == name


def test_an_interrupted_comparison_changes_all_its_files_or_none(quick, tmp_path, monkeypatch):
    root = class_folders(tmp_path / "own", count=5)
    compare(root, out="out", **quick)
    before = contents("out")
    texture(99).save(root / "red/new.png")
    replace = Path.replace

    def interrupt_before_writing(place):
        stops = [KeyboardInterrupt]

        def stopping(path, target):
            if target == tmp_path / place and stops:
                raise stops.pop()
            return replace(path, target)

        monkeypatch.setattr(Path, "replace", stopping)
        with pytest.raises(KeyboardInterrupt):
            compare(root, out="out", **quick)
        return [now == then for now, then in zip(contents("out"), before, strict=True)]

    assert all(interrupt_before_writing("out/.staged/review.csv"))
    assert not any(interrupt_before_writing("out/results.csv"))
