import shlex
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw
from typer.testing import CliRunner

from helpers import class_folders, texture, write_images
from vitlib import load_dataset
from vitlib.cli import app
from vitlib.errors import VitlibError
from vitlib.inputs import scan
from vitlib.inputs.folder import read_folder
from vitlib.inputs.naming import label_hint
from vitlib.own.check.audit import audit


def labels_of(root, **options):
    data = load_dataset(root, **options)
    names = (path.relative_to(root).as_posix() for path in data.images.paths)
    return {name: data.classes[label] for name, label in zip(names, data.labels, strict=True)}


def test_class_folders_among_clutter(tmp_path):
    names = [
        "10/a.PNG",
        "2/a.jpeg",
        "猫 ね/deep/a",
        "2/.hidden.png",
        "__MACOSX/2/._a.png",
        ".git/x/a.png",
        *(f"{bin}/2/a.png" for bin in ("#recycle", "@Recycle", "$RECYCLE.BIN", "lost+found")),
        *(
            f"{bin}/a.png"
            for bin in ("RECYCLER", "Network Recycle Bin 1", "FOUND.000", "@Transcode")
        ),
        *(f"2/{old}/a.png" for old in ("#snapshot", "~snapshot", "@Recently-Snapshot", "@eaDir")),
    ]
    root = write_images(tmp_path / "own", names)
    (root / "2/notes.docx").write_text("x")
    (root / "2/loop").symlink_to(root)
    (root / "10/up").symlink_to(tmp_path)
    (root / "linked").symlink_to(write_images(tmp_path / "elsewhere", ["z.png"]))
    assert load_dataset(root).classes == ["2", "10", "linked", "猫 ね"]
    assert set(labels_of(root)) == {*names[:3], "linked/z.png"}


def test_splits_are_pooled_even_with_a_class_missing(tmp_path):
    root = write_images(tmp_path / "own", ["Train/a/1.png", "Train/b/1.png", "val/b/2.png"])
    assert labels_of(root) == {"Train/a/1.png": "a", "Train/b/1.png": "b", "val/b/2.png": "b"}
    assert "pooled" in " ".join(read_folder(root).notes)
    write_images(root, ["extra/3.png"])
    with pytest.raises(VitlibError, match=r"(?s)ambiguous.*extra"):
        load_dataset(root)


def test_train_can_be_a_class_and_loose_images_are_reported(tmp_path):
    root = write_images(tmp_path / "own", ["train/1.png", "car/1.png", "logo.png"])
    with pytest.warns(UserWarning, match="logo.png"):
        assert load_dataset(root).classes == ["car", "train"]


def test_file_limit(tmp_path, monkeypatch):
    flat = write_images(tmp_path / "own", ["a/1.png", "a/2.png", "b/3.png"])
    monkeypatch.setattr(scan, "MAX_FILES", 2)
    with pytest.raises(VitlibError, match="limit"):
        load_dataset(flat)


def test_audit_finds_copies_and_nothing_else(tmp_path):
    root = class_folders(tmp_path / "own")
    shutil.copy(root / "red/0.png", root / "blue/copy.png")
    texture(1, tint=(100, 0, 0)).resize((50, 50)).save(root / "red/small.jpg", quality=70)
    (root / "red/cut.png").write_bytes((root / "red/2.png").read_bytes()[:200])
    (root / "red/dead.png").symlink_to("nowhere")
    found = audit(read_folder(root))
    assert found.exact == [["blue/copy.png", "red/0.png"]]
    assert found.near == [["red/1.png", "red/small.jpg"]]
    assert found.conflicts == [["blue/copy.png (blue)", "red/0.png (red)"]]
    assert [line.split(":")[0] for line in found.unreadable] == ["red/cut.png", "red/dead.png"]
    assert len(set(found.dataset.groups)) == 30
    with pytest.raises(VitlibError, match=r"(?s)cut.png.*--skip-unreadable"):
        found.require_usable(5, skip_unreadable=False)


@pytest.mark.parametrize(
    "classes, count, message", [(["a"], 9, "only one class"), (["a", "b"], 3, "b: 3 images")]
)
def test_audit_refuses_what_cannot_be_split(tmp_path, classes, count, message):
    with pytest.raises(VitlibError, match=message):
        audit(read_folder(class_folders(tmp_path / "own", classes, count))).require_usable(5, False)


@pytest.mark.parametrize(
    "above",
    [
        "training_set test_set",
        "TrainData ValData hold-out",
        "train2017 val2017",
        "train/train test",
        "seg_train/seg_train seg_test/seg_test",
        "seg_train/seg_train",
        "archive/Data/train archive/Data/eval",
        "train/images valid/images",
        "fold1/train fold1/val fold2/train",
        "train_augmented test",
    ],
)
def test_splits_are_never_classes(tmp_path, above):
    names = {f"{split}/{label}/1.png": label for split in above.split() for label in "ab"}
    assert labels_of(write_images(tmp_path / "own", names)) == names


@pytest.mark.parametrize("folders", ["train test", "Train_Images val_images", "train/train test1"])
def test_splits_without_classes_need_a_sheet(tmp_path, folders):
    root = write_images(tmp_path / "own", [f"{name}/1.png" for name in folders.split()])
    (root / "train.csv").touch()
    with pytest.raises(VitlibError, match=r"no labels.*splits.*--labels.*train\.csv"):
        load_dataset(root)


@pytest.mark.parametrize(
    "names",
    [
        "valid/1 invalid/1",
        "freight_train/x/1 bullet_train/x/1",
        "positive_test/1 negative_test/1",
        "test1/x/1 control/x/1",
        "fold/x/1 crease/x/1",
        "recycle/1 trash/1 snapshot/1 #1/1",
        "cat/train/1 cat/test/1 dog/train/1",
        "cat/p1/1 cat/p2/1",
        "mask/1 no_mask/1 no_mask/1_mask",
    ],
)
def test_classes_that_only_sound_like_something_else(tmp_path, names):
    expected = {f"{name}.png": name.split("/")[0] for name in names.split()}
    assert labels_of(write_images(tmp_path / "own", expected)) == expected


def test_a_hold_out_inside_the_folder(tmp_path):
    root = write_images(
        tmp_path / "own", [f"{s}/{k}/1.png" for s in ("train", "test") for k in "ab"]
    )
    assert "--test" in " ".join(read_folder(root).notes)
    for without in (root / "test", read_folder(root / "test").images.paths):
        folder = read_folder(root, without=without)
        assert folder.images.paths == [root / "train/a/1.png", root / "train/b/1.png"]
        assert not folder.notes


@pytest.mark.parametrize(
    "photo, mask",
    [
        ("{}/x.jpg", "{}/x.png"),
        ("{}/x.png", "{}/x_mask_1.png"),
        ("{}/images/x.png", "{}/masks/x.jpg"),
        ("images/train/{}/x.png", "masks/train/{}/x.png"),
    ],
)
def test_masks_are_left_out(tmp_path, photo, mask):
    photos = {photo.format(label): label for label in "ab"}
    root = write_images(tmp_path / "own", [*photos, *map(mask.format, "ab")])
    disc = Image.new("L", (64, 64))
    ImageDraw.Draw(disc).ellipse((10, 10, 40, 30), 255)
    for label in "ab":
        disc.save(root / mask.format(label), quality=95)
    with pytest.warns(UserWarning, match="masks"):
        assert labels_of(root) == photos


def test_groups_from_paths(tmp_path):
    names = ["test/a/p2/v3_1.png", "train/a/p1/x/v1_1.png", "train/b/p1/v2_1.png"]
    root = write_images(tmp_path / "own", names)
    assert load_dataset(root, group="folder").groups.tolist() == ["p2", "p1", "p1"]
    assert load_dataset(root, group=r"name:^(v\d+)_").groups.tolist() == ["v3", "v1", "v2"]
    with pytest.warns(UserWarning, match="no group.*v3_1"):
        assert len(set(load_dataset(root, group="name:v[12]").groups)) == 3
    refusals = {"name:(": "regular expression", "name:z": "finds nothing", "patient": "--labels"}
    for group, message in refusals.items():
        with pytest.raises(VitlibError, match=message):
            load_dataset(root, group=group)


def test_check_suggests_balanced_accuracy_for_uneven_classes(tmp_path):
    root = class_folders(tmp_path / "own", count=12)
    even = CliRunner().invoke(app, ["check", str(root)]).output
    assert "Ready" in even and "balanced" not in even and "shortcut" not in even.lower()
    for number in range(7):
        (root / f"red/{number}.png").unlink()
    assert "--metric balanced" in CliRunner().invoke(app, ["check", str(root)]).output


@pytest.mark.parametrize(
    "name, classes",
    [
        ("{}_{}.png", ["crazing", "rolled-in_scale"]),
        ("train/{1}_{0}.png", ["frog", "truck"]),
        ("IMAGES/{}.{}.png", ["cat", "dog"]),
        ("{}_{:04}.png", ["3", "7"]),
        ("PACS/sketch/{}/{}.png", ["dog", "horse"]),
    ],
)
def test_the_suggested_labels_are_the_classes(tmp_path, name, classes):
    names = {name.format(classes[number % 2], number): classes[number % 2] for number in range(10)}
    root = write_images(tmp_path / "own", names)
    with pytest.raises(VitlibError, match="With --labels") as refusal:
        audit(read_folder(root)).require_usable(5, False)
    (rule,) = shlex.split(str(refusal.value).partition("With --labels")[2].partition(", the")[0])
    assert labels_of(root, labels=rule) == names
    assert "Ready" in CliRunner().invoke(app, ["check", str(root), "--labels", rule]).output


def test_cameras_are_not_suggested_as_classes():
    assert label_hint([f"{camera}_{n}.jpg" for camera in ("IMG", "DSC") for n in range(9)]) == ""


def test_labels_from_deeper_folders(tmp_path):
    names = ["test/Fruit/Kiwi/1.png", "train/Fruit/Apple/Gala/1.png", "train/Milk/Oat/Plain/1.png"]
    root = write_images(tmp_path / "own", names)
    for rule, classes in (("folder", "Kiwi Gala Plain"), ("folder:2", "Kiwi Apple Oat")):
        assert [*labels_of(root, labels=rule).values()] == classes.split()
    data = load_dataset(root, labels="folder", group="folder")
    assert data.groups.tolist() == ["Fruit", "Fruit", "Milk"]
    with pytest.warns(UserWarning, match="do not fit folder:3.*Kiwi"):
        assert len(load_dataset(root, labels="folder:3")) == 2
    for labels, message in (("folder:4", "finds nothing"), (["folder", "s.csv"], "alone")):
        with pytest.raises(VitlibError, match=message):
            load_dataset(root, labels=labels)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_loaded_folder_keeps_one_scale(tmp_path, suffix):
    """Scaled one by one, both would be white."""
    root = write_images(tmp_path / "own", ["a/plain.png"])
    (root / "a/broken.tif").write_text("no")
    for level in (1023, 4095):
        Image.fromarray(np.full((8, 8), level, "u2")).save(root / f"a/{level}.{suffix}")
    data = load_dataset(root)
    assert [data.picture(i).getpixel((0, 0))[0] for i in (0, 1)] == [64, 255]
