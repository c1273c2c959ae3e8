"""What `check`, `compare` and `predict` say of a folder holds for it."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image, ImageDraw
from typer.testing import CliRunner

from helpers import ROOT, class_folders, texture, write_images
from vitlib import (
    Chapter,
    Condition,
    Experiment,
    Images,
    Settings,
    Transfer,
    compare,
    load_dataset,
    load_model,
    views,
)
from vitlib.analysis.pooled import share
from vitlib.cli import app
from vitlib.errors import VitlibError
from vitlib.models.weights import resolve
from vitlib.saved.export import export_onnx
from vitlib.saved.familiar import Familiar


def tinted(root, count, seed, name=lambda n: f"{n}.png"):
    """One image in five is rare, and a little redder. Returns the files, and which are rare."""
    rng, rare = np.random.default_rng(seed), np.arange(count) % 5 == 0
    files = [Path(root, "rare" if rare[n] else "ok", name(n)) for n in range(count)]
    for n, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        texture(seed + n, 32, (rng.integers(60) + 20 * rare[n], 0, 0)).save(file)
    return files, rare


@pytest.mark.slow
def test_balanced_probabilities_hold_and_an_export_follows_its_model(tiny):
    tinted("own", 200, 0)
    compare("own", out="out", **tiny)
    export_onnx(Path("out"), Path("out/model.onnx"))
    compare("own", out="out", metric="balanced", **tiny)
    (files, rare), model = tinted("new", 400, 1000), load_model("out")
    table = model.predict(files)
    called = (table["class"] == "rare").to_numpy()
    assert called.mean() > 0.25 and table["probability"][called].mean() == pytest.approx(
        rare[called].mean(), abs=0.1
    )
    pixels = np.stack([Image.open(file) for file in files[:8]])
    (exported,) = onnxruntime.InferenceSession("out/model.onnx").run(None, {"images": pixels})
    np.testing.assert_allclose(exported, model.probabilities(files[:8]), atol=1e-3)


@pytest.mark.parametrize("patients", [4, None])
def test_a_hold_out_of_few_or_unknown_groups_gets_their_interval(tiny, patients):
    tinted("own", 60, 0, lambda n: f"p{n // 2}_{n}.png")
    files, rare = tinted(
        "aside", 80, 500, lambda n: f"p{100 + n // 20}_{n}.png" if patients else f"{n}.png"
    )
    result = compare("own", out="out", test="aside", group=r"name:^(p\d+)_", **tiny)
    right = (load_model("out").predict(files)["class"] == "rare").to_numpy() == rare
    wanted = share(right, np.arange(80) // 20 if patients else np.zeros(80))
    assert f"interval {wanted.low:.1%} to {wanted.high:.1%}). Always guessing its" in result.verdict
    assert "commonest class gets 80.0%" in result.verdict
    assert ("--group does not fit" in result.verdict) == (not patients)
    assert "Each arm, trained as the saved model was" in result.report.read_text("utf-8")


def test_a_class_of_one_image_is_left_out(tiny):
    write_images(class_folders(Path("own")), ["green/1.png"])
    said = CliRunner().invoke(app, ["check", "own"]).output
    assert "green have under 3 images" in said and "Ready" in said
    compare("own", out="out", **tiny)
    assert load_model("out").classes == ["blue", "red"]


def test_masks_and_dummy_folders_are_no_images_of_a_class():
    for split in ("train", "valid"):
        class_folders(Path("own", split), count=3)
    write_images(Path("own"), ["test/unknown/1.png"])
    ImageDraw.Draw(mask := Image.new("L", (64, 64))).ellipse((9, 9, 50, 40), fill=255)
    Path("own/train/red/maps").mkdir()
    mask.save("own/train/red/maps/0-map.png")
    with pytest.warns(UserWarning, match="Left out"):
        data = load_dataset("own")
    assert data.classes == ["blue", "red"] and len(data) == 12
    predicted = CliRunner().invoke(app, ["predict", str(ROOT / "tests/formats/4"), "own/train/red"])
    assert predicted.stdout.count(".png") == 3 and "masks of other images" in predicted.stderr


def test_labels_that_list_other_labels_are_remarked():
    write_images(Path("own"), [f"{n}.png" for n in range(3)])
    Path("s.csv").write_text("file,label\n0.png,mildew\n1.png,spot\n2.png,mildew spot")
    with pytest.warns(UserWarning, match="several labels.*'mildew spot'"):
        load_dataset("own", labels="s.csv")


@pytest.mark.parametrize("frames", [1, 20])
def test_a_model_holds_no_single_image_and_still_knows_strangers(frames):
    torch.manual_seed(0)
    middles = 2 * torch.randn(4, 64)

    def sample(count):
        return middles[torch.arange(count) % 4] + torch.randn(count, 64)

    features, groups = sample(100).repeat_interleave(frames, 0), np.arange(100).repeat(frames)
    familiar = Familiar.fit(features, groups, features, groups)
    likeness = torch.cosine_similarity(features[:, None], familiar.references.float(), dim=2)
    assert len(familiar.references) <= 10 and likeness.max() < 0.97
    assert familiar.is_unfamiliar(sample(1000)).mean() < 0.07
    assert familiar.is_unfamiliar(2 * torch.randn(100, 64)).all()


def test_format_4_gives_its_stored_answers():
    expected = json.loads((ROOT / "tests/formats/4/expected.json").read_text())
    write_images(Path("new"), names := [f"{n}.png" for n in range(4)])
    table = load_model(ROOT / "tests/formats/4").predict([Path("new", name) for name in names])
    assert table["probability"].tolist() == pytest.approx(expected.pop("probability"), abs=2e-4)
    assert table[[*expected]].to_dict("list") == expected


@pytest.mark.parametrize(
    "backbone, added, message",
    [
        ("cnn", "layer1.0.gate.weight", "does not use"),
        ("vit", "embeddings.register_tokens", "does not use"),
        ("cnn", "fc.weight", None),
        ("vit", "classifier.weight", None),
        ("vit", "adapter_config.json", "has an adapter"),
    ],
)
def test_a_checkpoint_runs_whole_or_not_at_all(tiny, backbone, added, message):
    path = Path(shutil.copytree(tiny[backbone], "net"), "model.safetensors")
    if added.endswith(".json"):
        path.with_name(added).write_text("{}")
    else:
        state = {k: v.clone() for k, v in safetensors.torch.load_file(path).items()}
        safetensors.torch.save_file(state | {added: torch.ones(2, 2)}, path, {"format": "pt"})
    condition = Condition(Images("cifar10", size=40, image_size=32), Transfer("./net", "CNN"))
    experiment = Experiment("mine", [condition], Settings(1, 1))
    if message:
        with pytest.raises(VitlibError, match=message):
            experiment.run()
    else:
        assert len(experiment.run()) == 1


def test_a_variant_never_runs_as_the_model_whose_files_it_shares(tiny, monkeypatch):
    folder = Path(tiny["cnn"])
    monkeypatch.setattr("vitlib.models.weights._find", lambda source, names: folder / names[0])
    name = "vit_base_patch16_clip_quickgelu_224"
    weights = resolve(f"{name}.openai")
    assert weights.config["architecture"] == name
    weights.require_known()
    monkeypatch.setitem(timm.models._registry._model_entrypoints, name, lambda **_: None)
    with pytest.raises(VitlibError, match="registered with timm"):
        weights.require_known()


def test_a_chapter_displays_any_view_and_keeps_its_name_as_text(tiny, displayed):
    task = Images("cifar10", size=40, image_size=32)
    conditions = [Condition(task, Transfer(tiny[x.lower()], x)) for x in ("ViT", "CNN")]
    runs = (experiment := Experiment('3" pipes', conditions, Settings(2, 1))).run()
    Chapter(experiment).display(
        *(view(runs) for view in (views.accuracy, views.times, views.tests))
    )
    assert displayed().count("<table") >= 3 and 'download="3&quot; pipes-' in displayed()
