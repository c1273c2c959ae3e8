"""Copies and shortcuts: the two ways in which a label leaks across a split."""

import shlex

import numpy as np
import pytest
from PIL import Image
from scipy.sparse.csgraph import connected_components

from helpers import class_folders, texture
from vitlib.inputs import duplicates
from vitlib.inputs.custom import make_dataset
from vitlib.inputs.folder import read_folder
from vitlib.inputs.overlap import copies
from vitlib.inputs.sheet import Labelling
from vitlib.own.check.audit import audit


def together(groups):
    return groups[:, None] == groups


def test_every_flip_and_quarter_turn_is_a_copy():
    photos = [texture(seed).resize((90, 60)) for seed in range(3)]
    images = [turned for p in photos for turned in (p, *map(p.transpose, Image.Transpose))]
    groups = duplicates.near_groups(np.float32([duplicates.signature(i) for i in images]))
    assert (together(groups) == together(np.arange(24) // 8)).all()


def test_the_search_finds_what_comparing_all_pairs_does(monkeypatch):
    """Many windows of images that all resemble each other, with pairs about the threshold."""
    rng = np.random.default_rng(0)
    patterns = np.repeat(rng.normal(size=(1000, 144)) + rng.normal(size=144), 2, 0)
    patterns += rng.normal(0, 0.245, patterns.shape)
    patterns = np.float32(patterns / np.linalg.norm(patterns, axis=1, keepdims=True))
    monkeypatch.setattr(duplicates, "usual_likeness", lambda patterns: 0.0)
    expected = connected_components(patterns @ patterns.T > duplicates.LIKENESS)[1]
    assert 1200 < len(set(expected)) < 1800
    groups = duplicates.near_groups(np.pad(patterns, ((0, 0), (0, 2))))
    assert (together(groups) == together(expected)).all()


def test_look_alikes_are_no_copies_among_their_like():
    """Parts of one make, each with a faint grain of its own. Among photographs two would pair."""
    parts = [Image.blend(texture(0), texture(seed), 0.08) for seed in range(1, 21)]
    copy = parts[3].resize((48, 48)).resize((64, 64)).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    groups = duplicates.copy_groups(make_dataset("parts", np.stack([*parts, copy]), [0] * 21))
    assert (together(groups) == together(np.r_[:20, 3])).all()
    mixed = np.stack([*map(texture, range(30, 50)), *parts[:2]])
    groups = duplicates.copy_groups(make_dataset("mixed", mixed, [0] * 22))
    assert (together(groups) == together(np.r_[:21, 20])).all()


def test_files_and_arrays_have_the_same_copies(tmp_path):
    blank = Image.new("RGB", (64, 64))
    images = [texture(0), blank, texture(1), texture(0).rotate(90), blank]
    paths = [tmp_path / f"{number}.png" for number in range(5)]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    for given in (paths, np.stack(images)):
        groups = duplicates.copy_groups(make_dataset("five", given, [0] * 5))
        assert (together(groups) == together(np.array([0, 1, 2, 0, 1]))).all()


def test_names_that_declare_an_augmented_copy():
    uuid = "0a1b2c3d-0000-4000-8000-0123456789ab"
    families = [
        [f"train/x_jpg.rf.{'0' * 32}.jpg", f"valid/x_jpg.rf.{'f' * 32}.jpg"],
        ["7.jpg", "7_aug2.jpg", "7_rot90.png", "aug_3_7.jpg", f"a_original_7.jpg_{uuid}.jpg"],
        *[[name] for name in ("p/1.jpg", "q/1.jpg", "7_rotten.jpg", "5_aug_1.jpg", "5_aug_2.jpg")],
    ]
    names = [name for family in families for name in family]
    expected = np.repeat(np.arange(len(families) + 1), [*map(len, families), 1])
    groups = duplicates.name_groups([*names, names[0]], ["a"] * len(names) + ["b"])
    assert (together(groups) == together(expected)).all()


def test_copies_across_folders(tmp_path):
    train, test = class_folders(tmp_path / "train", count=3), tmp_path / "test" / "red"
    test.mkdir(parents=True)
    (test / "a.png").write_bytes((train / "red/2.png").read_bytes())
    Image.open(train / "blue/1.png").rotate(90).save(test / "b.jpg")
    texture(999).save(test / "c.png")
    found, held_out = audit(read_folder(train)), audit(read_folder(test.parent))
    for near, wanted in ((True, [1, 5]), (False, [5])):
        ours, theirs = np.split(
            copies(found.dataset, held_out.dataset, near=near), [len(found.dataset)]
        )
        assert np.isin(ours, theirs).nonzero()[0].tolist() == wanted


def exif(code, value):
    tags = Image.Exif()
    tags[code] = value
    return tags


def shortcuts(root, make, group=None):
    """``make`` is given the class, the number and a source that fits the class 9 times in 10."""
    for number in range(40):
        label = ("cats", "great dane")[number // 20]
        options = {"name": f"{number}.jpg", "side": 32} | make(
            label, number, (number // 20) ^ (number % 10 == 0)
        )
        path = root / label / options.pop("name")
        path.parent.mkdir(parents=True, exist_ok=True)
        texture(number, options.pop("side")).save(path, **options)
    return audit(read_folder(root, Labelling(group=group))).shortcuts


@pytest.mark.parametrize(
    "cue, make",
    [
        ("image size", lambda label, n, source: {"side": 32 + 8 * source}),
        ("image size", lambda label, n, source: {"side": 32 + n + 50 * source}),
        ("file format", lambda label, n, source: {"name": f"{n}.{'png' if source else 'jpg'}"}),
        ("file format", lambda label, n, source: {"quality": 70 + 20 * source}),
        ("camera", lambda label, n, source: {"exif": exif(272, f"EOS {source}")}),
        ("date", lambda label, n, source: {"exif": exif(306, f"{1980 + n}:01:01 10:00:00")}),
        ("file name", lambda label, n, source: {"name": f"{'DSC' if source else 'IMG'}_{n}.jpg"}),
        ("sub-folder", lambda label, n, source: {"name": f"site{source}/{n}.jpg"}),
    ],
)
def test_a_shortcut_is_named(tmp_path, cue, make):
    (warning,) = shortcuts(tmp_path / "own", make)
    assert warning.startswith(f"The {cue} is a shortcut") and "--group" in warning


def test_the_accuracy_of_a_shortcut(tmp_path):
    (warning,) = shortcuts(tmp_path / "own", lambda label, n, source: {"side": 32 + source})
    assert "90% of the time" in warning


@pytest.mark.parametrize("name", ["p{}_slice{}.jpg", "p{}/{}.jpg"])
def test_the_suggested_group_ends_the_warning(tmp_path, name):
    def make(label, number, source):
        return {"name": name.format(number // 4, number)}

    (warning,) = shortcuts(tmp_path / "own", make)
    (group,) = shlex.split(warning.partition("--group ")[2].partition(", or score")[0])
    assert not shortcuts(tmp_path / "own", make, group)


@pytest.mark.parametrize(
    "make",
    [
        lambda label, n, source: {"name": f"{n * 7}.jpg"},
        lambda label, n, source: {"name": f"{label}_{n % 20:03}.jpg"},
        lambda label, n, source: {"name": f"{label[:3].title()}.{n}.jpg"},
        lambda label, n, source: {"name": f"{n // 20}_{n}.jpg"},
        lambda label, n, source: {"name": f"n0{n // 20}44_{n}.jpg"},
        lambda label, n, source: {"name": f"{'train' if n % 3 else 'test'}/{n}.jpg"},
        lambda label, n, source: {"side": 32 + n * 7 % 11, "exif": exif(272, f"EOS {n % 2}")},
    ],
)
def test_ordinary_folders_get_no_warning(tmp_path, make):
    assert not shortcuts(tmp_path / "own", make)
