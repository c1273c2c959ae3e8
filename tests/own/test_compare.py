import csv
import re
import shlex
import shutil
from html import unescape
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from PIL import Image
from typer.testing import CliRunner

from helpers import BIN, ROOT, class_folders, papermill_command, run, texture, write_images
from vitlib import compare, load_model, load_runs, read_image
from vitlib.analysis.pooled import wilson
from vitlib.cli import app
from vitlib.errors import VitlibError
from vitlib.inputs.sheet import Labelling
from vitlib.own.compared import Compared, apart
from vitlib.own.holdout import read_holdout
from vitlib.own.page import heat_maps
from vitlib.own.page.report import _for_windows
from vitlib.runs.store import read_predictions
from vitlib.training.features import Extractor

MARKUP = "<img src=x onerror=alert(1)>"


def snapshot(root):
    return {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def tinted(root, counts, seed=0, strength=100):
    for index, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True)
        for number in range(count):
            picture = texture([seed, index, number], tint=np.roll([strength, 0, 0], -index))
            picture.save(root / name / f"{number}.png")
    return root


@pytest.mark.slow
def test_compare_report_and_predict(tiny, tmp_path, page):
    root = class_folders(tmp_path / "own", ("=1+1", MARKUP))
    texture(777, tint=(100, 0, 0)).save(root / MARKUP / "mislabelled.png")
    (root / "=1+1/broken.jpg").write_text("no")
    before = snapshot(root)
    with pytest.raises(VitlibError, match=r"broken\.jpg"):
        compare(root, out="out", **tiny)
    assert not (tmp_path / "out").exists()

    result = compare(root, out="out", skip_unreadable=True, learning_curve=True, folds=3, **tiny)
    assert snapshot(root) == before and result.test_accuracy is None
    runs = load_runs("out")
    assert len(runs) == 2 * 3 * 4 and len(pd.read_csv("out/results.csv")) == 6
    for _, own in runs.groupby("condition"):
        tested = np.concatenate([read_predictions(folder)["index"] for folder in own["folder"]])
        assert sorted(tested) == list(range(31))
    review = pd.read_csv("out/review.csv")
    assert list(review) == ["file", "label", "predicted", "label_probability"] and len(review) == 31
    assert review.iloc[0].tolist()[:3] == [f"{MARKUP}/mislabelled.png", MARKUP, "'=1+1"]
    assert review["label_probability"].is_monotonic_increasing

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(result.report.as_uri())
    text = page.inner_text("body")
    assert f"commonest error is to take “{MARKUP}” for “=1+1”: 1 of its 1 error." in text
    assert result.verdict in text and MARKUP in text and "broken.jpg" in text
    assert "†" not in text and "shortcut" not in text.lower()
    assert "mislabelled.png" in page.inner_text(".vl-pictures")
    assert page.locator("img[onerror]").count() == 0 and not page.faults
    assert page.locator(".vl-forest circle").count() == 2 * 4  # learning curves: arms × shares
    assert page.locator("img[alt^='for ']").count() == 2 * 3  # heat maps: backbones × examples
    too_wide = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).length"
    assert page.eval_on_selector_all("html, .vl-scroll", too_wide) == 0
    latex, bibtex, _ = page.locator("pre").all_inner_texts()
    cited = ",".join(re.findall(r"\\cite\{(.*?)\}", latex)).split(",")
    assert set(cited) == set(re.findall(r"@\w+\{(\w+),", bibtex)) and not re.search(
        r"[^\\]%", latex
    )

    texture(900, tint=(100, 0, 0)).save("red.png")
    texture(901, tint=(0, 0, 100)).save("blue.jpg")
    Image.new("RGB", (40, 40), "lime").save("other.png")
    table = load_model("out").predict(["red.png", "blue.jpg", "other.png"])
    assert table["class"].tolist()[:2] == ["=1+1", MARKUP]
    assert table["unfamiliar"].tolist() == [False, False, True]
    for least, name in ((0.5, "'=1+1"), (1, "")):
        output = command("predict", "out", "red.png", "--min-probability", least).stdout
        (row,) = csv.DictReader(output.splitlines())
        assert list(row) == ["file", "class", "probability", "unfamiliar"]
        assert row["class"] == name and 0.5 < float(row["probability"]) < 1


@pytest.mark.slow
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
    compare(root, "s.csv", "out", group="patient", **tiny)
    fold = {
        i: r.seed
        for r in load_runs("out").itertuples()
        for i in read_predictions(r.folder)["index"]
    }
    assert len({(patient, fold[index]) for index, patient in enumerate(patients)}) == len(
        set(patients)
    )
    assert fold[files.index(root / "red/0.png")] == fold[files.index(root / "red/copy.png")]

    seen, forward = [], Extractor.rows_of
    monkeypatch.setattr(
        Extractor, "rows_of", lambda s, x, g: seen.append(len(x)) or forward(s, x, g)
    )
    texture(4242).save(root / "blue/3.png")
    result = compare(root, "s.csv", "out", group="patient", **tiny)
    assert seen == [1, 1] and len(result.results) == 10 and len(load_runs("out")) == 20


@pytest.mark.slow
def test_shares_are_pooled_over_images_when_one_group_is_large_and_hard(tiny, tmp_path):
    root = tinted(tmp_path / "own", {"red": 12, "blue": 12})
    for number in range(36):
        texture(500 + number).save(root / ("red", "blue", "blue")[number % 3] / f"big_{number}.png")
    result = compare(root, out="out", group=r"name:(big|\d+)", folds=3, **tiny)
    runs = result.results[result.results["arm"] == result.results["arm"][0]]
    for column, phrase in (
        ("test_accuracy", "{} of images right"),
        ("majority_accuracy", "gets {}"),
    ):
        pooled = np.average(runs[column], weights=runs["n_test"])
        assert abs(pooled - runs[column].mean()) > 0.03
        assert phrase.format(f"{pooled:.1%}") in result.verdict


@pytest.mark.slow
def test_advice_model_and_pictures_agree_and_keep_overrides(tiny, tmp_path):
    import safetensors.torch

    blind = shutil.copytree(tiny["cnn"], tmp_path / "blind") / "model.safetensors"
    weights = safetensors.torch.load_file(blind)
    safetensors.torch.save_file({name: 0 * value for name, value in weights.items()}, blind)
    root, options = class_folders(tmp_path / "own"), tiny | {"cnn": str(blind.parent), "folds": 3}
    for keep, name, opening in (
        (None, "ViT frozen (tiny-vit)", "is the best choice"),
        ("cnn", "CNN frozen (blind)", "is the saved model, as you chose"),
    ):
        result = compare(root, out="out", keep=keep, **options)
        assert result.verdict.startswith(f"{name} {opening}")
        assert "by 50.0 points of accuracy, and won 3 of 3 folds" in result.verdict
        assert ("50.0%, and the saved model is not clearly better." in result.verdict) == bool(keep)
        assert not re.search(r"  | [.,;]|[^.\n]\n", result.verdict)
        assert f"({load_model('out').backbone.name})" in name
        assert f"{name}, class by class" in result.report.read_text()
    with pytest.raises(VitlibError, match="fits no model"):
        compare(root, out="out", keep="cnn,scratch", **options)


@pytest.mark.slow
def test_hold_out_inside_the_folder_is_scored_and_never_trained_on(tiny, tmp_path):
    tinted(tmp_path / "own/train", {"a": 15, "b": 15, "c": 15}, strength=15)
    test = tinted(tmp_path / "own/test", {"a": 1, "b": 10, "c": 10}, seed=1, strength=15)
    shutil.rmtree(test / "a")  # so that its classes are numbered otherwise
    read = Image.open("own/train/b/3.png")
    read.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(test / "b/flipped.png")
    result = compare("own", out="out", test=test, folds=3, **tiny)
    assert result.results["n_test"].sum() == 2 * 44

    files = sorted(test.glob("*/*"))
    right = load_model("out").predict(files)["class"] == [path.parent.name for path in files]
    assert result.test_accuracy == pytest.approx(right.mean()) and 0.4 < right.mean() < 1
    assert f"hold-out of 21, the saved model gets {right.mean():.1%}" in result.verdict
    assert "a copy or the group of 1 of the training images" in result.verdict
    assert ">train/b/3.png</td>" in result.report.read_text()

    page = result.report.read_text()
    shown = re.findall(r'alt="(.*)\n\w"', page.partition("backbone looked at")[2])
    answers = load_model("out").predict([test / name for name in shown])["class"].tolist()
    assert re.findall(r'alt="for (\w)"', page) == 2 * answers and answers[-1] != shown[-1][0]

    rows = [f"{path.parent.name}/{path.name},{'bc'[path.parent.name == 'b']}" for path in files]
    Path("swapped.csv").write_text("\n".join(["file,label", *rows]))
    model = Path("out/model.safetensors").read_bytes()
    swapped = compare("own", out="out", test=test, test_labels="swapped.csv", folds=3, **tiny)
    assert swapped.test_accuracy <= 1 - result.test_accuracy + 1e-9
    assert Path("out/model.safetensors").read_bytes() == model
    assert re.search(
        r"\n\nWarning: .* points lower than .* believe the hold-out\.$", swapped.verdict
    )

    (test / "c").rename(test / "d")
    with pytest.raises(VitlibError, match=r"training images lack:\s+d"):
        compare("own", out="new", test=test, **tiny)
    assert not Path("new").exists()


@pytest.mark.parametrize(
    "train, test, given",
    [
        ("own/train/{}_1.png", "own/test/{}_2.png", None),
        ("own/{}_1.png", "apart/{}_2.png", None),
        ("own/{}_1.png", "apart/{}/2.png", "folder:1"),
    ],
)
def test_a_hold_out_is_read_by_the_rule_of_the_folder(tmp_path, train, test, given):
    write_images(tmp_path, [name.format(label) for name in (train, test) for label in "ab"])
    root = tmp_path / test.partition("/{")[0]
    held = read_holdout(root, Labelling.of(given), tmp_path / "own", Labelling.of("name:(.)_"))
    assert held.images.paths == [tmp_path / test.format(label) for label in "ab"]
    assert held.dataset.classes == ["a", "b"]


@pytest.mark.slow
def test_one_sheet_labels_both_and_leaks_are_named_in_the_verdict(tiny, tmp_path):
    rows = ["file,label,patient"]
    for number in range(48):
        name, label = f"{'test' if number < 8 else 'train'}/{number}.png", number % 2
        Path("own", name).parent.mkdir(parents=True, exist_ok=True)
        texture(number, side=40 + 30 * label).save(Path("own", name))
        rows.append(f"{name},{'ab'[label]},p{number // 3}")
    Path("all.csv").write_text("\n".join(rows))
    result = compare("own", "all.csv", test="own/test", group="patient", folds=2, **tiny)
    assert result.results["n_test"].sum() == 2 * 39 and "hold-out of 8," in result.verdict
    assert "a copy or the group of 1 of the training images" in result.verdict
    assert re.search(r"Warning: .*size.*--group", result.verdict)


@pytest.mark.parametrize("recipe", ["tuned", "thesis"])
@pytest.mark.slow
def test_balanced_metric_finds_the_rare_class(recipe, tiny, tmp_path):
    root = tinted(tmp_path / "own", {"common": 72, "rare": 8}, strength=8)
    found = {}
    for metric in ("accuracy", "balanced"):
        result = compare(root, out="out", metric=metric, recipe=recipe, epochs=10, folds=2, **tiny)
        found[metric] = (pd.read_csv("out/review.csv")["predicted"] == "rare").sum()
    assert found["balanced"] > found["accuracy"] and "balanced accuracy" in result.verdict
    assert load_runs("out").groupby("condition").size().tolist() == [2] * 4


@pytest.mark.parametrize("mode", ["top", "scratch"])
@pytest.mark.slow
def test_trained_backbone_is_saved_whole(mode, tiny, tmp_path):
    root, test = class_folders(tmp_path / "own", count=6), tmp_path / "test"
    files = sorted(tinted(test, {"red": 4, "blue": 4}).glob("*/*"))
    own = shutil.copytree(tiny["cnn"], tmp_path / "weights")
    options = tiny | {"cnn": str(own), "epochs": 1, "folds": 2}
    result = compare(root, out="out", arms=mode, keep="cnn", test=test, **options)
    shutil.rmtree(own)
    right = load_model("out").predict(files)["class"] == [path.parent.name for path in files]
    assert result.test_accuracy == right.mean() and set(result.results["mode"]) == {mode}


@pytest.mark.slow
def test_the_model_keeps_the_scale_of_deep_images(tiny, tmp_path):
    """Scaled one by one, 900 of 10 bits and 3,600 of 12 would look alike."""
    rng = np.random.default_rng(0)
    for name, level in (("dim", 900), ("bright", 3600)):
        Path("own", name).mkdir(parents=True)
        for number in range(6):
            pixels = level * rng.uniform(0.7, 1, (32, 32))
            tifffile.imwrite(f"own/{name}/{number}.tif", pixels.astype(np.uint16))
    compare("own", out="out", folds=2, **tiny)
    table = load_model("out").predict(["own/dim/0.tif", "own/bright/0.tif"])
    assert table["class"].tolist() == ["dim", "bright"]


@pytest.mark.parametrize("shape", [(300, 90), (300, 32), (9, 20), (32, 32)])
def test_a_tensor_and_its_file_agree(shape):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)).save("a.png")
    model = load_model(ROOT / "tests/formats/1")
    direct = model(torch.tensor(read_image("a.png"))[None]).softmax(1).detach().numpy()
    assert direct == pytest.approx(model.probabilities(["a.png"]), abs=1e-6)


def test_predict_names_the_files_that_it_ignores(tmp_path):
    root = class_folders(tmp_path / "new", count=1)
    (root / "scan.dcm").write_bytes(bytes(128) + b"DICM")
    result = command("predict", ROOT / "tests/formats/1", root)
    assert len(result.stdout.splitlines()) == 3 and "scan.dcm" in result.stderr


@pytest.mark.parametrize(
    "options, words",
    [
        ({"out": "own/result"}, "never writes"),
        ({"test": "held", "out": "held/result"}, "never writes"),
        ({"test_labels": "s.csv"}, "Name their folder"),
        ({"test": "absent"}, "--test: There is no folder"),
        ({"metric": "balance"}, "Did you mean 'balanced'"),
    ],
)
def test_bad_options_stop_before_any_work(options, words, tmp_path):
    with pytest.raises(VitlibError, match=words):
        compare(class_folders(tmp_path / "own", count=1), **options)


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


def test_notebook_takes_every_option_of_compare():
    import inspect

    import papermill

    taken = papermill.inspect_notebook(str(ROOT / "notebooks/your_images.ipynb"))
    assert set(taken) - {"profile", "train"} == set(inspect.signature(compare).parameters)


@pytest.mark.slow
def test_notebook_without_a_folder_uses_a_marked_standin(tiny):
    result = run(*papermill_command("your_images", near_duplicates="false", folds=2, **tiny))
    assert result.returncode == 0, result.stdout
    assert len(load_runs()) == 4 and load_runs()["synthetic"].all()
    sample = (ROOT / "vitlib/own/page/sample.html").read_text("utf-8")
    (report,) = Path().rglob("report.html")
    headings = (re.findall(r"<h2>([\w ,]+)</h2>", x) for x in (sample, report.read_text("utf-8")))
    assert next(headings) == next(headings), "docs/your-images.md says how to renew the sample"


@pytest.mark.slow
def test_advice_on_uneven_classes_and_its_commands(tiny, tmp_path):
    """The large class is missed more often, but eight more images would hardly change it."""
    Path("my images").mkdir()
    for number in range(36):
        name = "rare" if number < 6 else "common"
        tint = (100, 0, 0) if number < 5 or number > 33 else (0, 0, 100)
        texture(number, tint=tint).save(f"my images/{name}_{number}.png")
    Path("my images/common_99.png").write_text("broken")
    torch.manual_seed(7)
    state = torch.get_rng_state()
    options = {"folds": 2, "near_duplicates": False, "keep": "cnn", "skip_unreadable": True} | tiny
    page = compare("my images", r"name:(\D+)_", "it's out", **options).report.read_text("utf-8")
    assert torch.equal(state, torch.get_rng_state())
    assert "begin with “rare”: it has 6" in page
    again, predict, export = (shlex.split(unescape(x)) for x in re.findall("<code>(.*?)<", page))
    assert export == ["vitlib", "export", "it's out", "--onnx", "it's out/model.onnx"]
    assert len(command(*predict[1:]).stdout.splitlines()) == 37
    assert "balanced accuracy" in command(*again[1:]).stdout and "--no-near-duplicates" in again
    assert load_runs("it's out")["data_id"].nunique() == 1 and len(load_runs("it's out")) == 8


def test_words_are_quoted_for_windows():
    words = [r"out\model.onnx", r"name:^(\D+)_", "R&D\\", "my images"]
    quoted = [r"out\model.onnx", r'"name:^(\D+)_"', r'"R&D\\"', '"my images"']
    assert [*map(_for_windows, words)] == quoted


def test_a_tiny_class_without_errors_needs_images_before_a_large_one():
    labels = np.repeat([0, 1], [400, 8])
    kept = SimpleNamespace(labels=labels, right=np.arange(408) >= 40)
    found = SimpleNamespace(dataset=SimpleNamespace(classes=["large", "tiny"]))
    assert Compared.neediest_class.fget(SimpleNamespace(kept=kept, found=found)) == ("tiny", 1)


def test_scores_are_apart_where_newcombe_s_interval_says_so():
    from statsmodels.stats.proportion import confint_proportions_2indep

    for right in range(20, 60):
        low, high = confint_proportions_2indep(right, 80, 113, 200, method="newcomb")
        gap, sure = apart(wilson(right / 80, 80), wilson(0.565, 200))
        assert gap == pytest.approx(right / 80 - 0.565) and sure == (low > 0 or high < 0)


@pytest.mark.slow
def test_heat_maps_need_a_head_for_few_classes_only(tiny, tmp_path, monkeypatch):
    trained, train = [], heat_maps.train_whole
    monkeypatch.setattr(heat_maps, "_CLASSES", 6)
    monkeypatch.setattr(heat_maps, "train_whole", lambda *x: trained.append(x[0]) or train(*x))
    root = tinted(tmp_path / "own", dict.fromkeys("abcdefgh", 3))
    answers = re.findall(r'alt="for (\w)"', compare(root, folds=2, **tiny).report.read_text())
    assert [len(job.draw.data) for job in trained] == [18] and answers == 2 * answers[
        : len(answers) // 2
    ]
