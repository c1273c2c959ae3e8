import csv
import io
import shutil

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from helpers import class_folders, texture, write_images
from vitlib import load_dataset
from vitlib.errors import VitlibError
from vitlib.own import scan
from vitlib.own.audit import audit
from vitlib.own.folder import read_folder


def labels_of(root, **options):
    data = load_dataset(root, **options)
    names = (path.relative_to(root).as_posix() for path in data.images.paths)
    return {name: data.classes[label] for name, label in zip(names, data.labels, strict=True)}


@pytest.fixture
def flat(tmp_path):
    return write_images(tmp_path / "flat", ["1.png", "sub/b c.JPG", "3.png"])


def test_class_folders_among_clutter(tmp_path):
    names = [
        "10/a.PNG",
        "2/a.jpeg",
        "猫 ね/deep/a",
        "2/.hidden.png",
        "__MACOSX/2/._a.png",
        ".git/x/a.png",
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


def test_file_limit(flat, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILES", 2)
    with pytest.raises(VitlibError, match="limit"):
        load_dataset(flat)


@pytest.mark.parametrize(
    "text, encoding",
    [
        ("file,label\n1.png,NA\nsub/b c.JPG,007\n3.png,Größe\n", "utf-8-sig"),
        (
            "My study;;\r\n;;\r\nNr;Datei;KLASSE\r\n"
            "1;1.png;NA\r\n\r\n2;b c.jpg;007\r\n3;3.png;Größe\r\n",
            "cp1252",
        ),
        ("Label\tImage\nNA\tC:\\me\\flat\\1.png\n007\t.\\sub\\b c.JPG\nGröße\t3.png\n", "utf-16"),
        ("1.png,NA\rb c,007\r3,Größe\0", "utf-8"),
        ("1.png,NA\nb c,007\n3,Größe", "utf-16-le"),
        ('sep=|\n File Name | Class \n"1.png"| NA \nsub/b c.JPG|007\n3.png|Gro\u0308ße\n', "utf-8"),
    ],
)
def test_sheets_as_people_save_them(flat, tmp_path, text, encoding):
    (tmp_path / "s.csv").write_bytes(text.encode(encoding))
    assert labels_of(flat, labels="s.csv") == {
        "1.png": "NA",
        "sub/b c.JPG": "007",
        "3.png": "Größe",
    }


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text("aZ09é猫,;\"'=+ |", min_size=1).filter(str.strip), min_size=3, max_size=3),
    st.sampled_from(",;\t"),
)
def test_any_label_survives_a_csv_writer(flat, tmp_path, labels, separator):
    rows = dict(zip(["1.png", "sub/b c.JPG", "3.png"], map(str.strip, labels), strict=True))
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("file", "label"), *rows.items()])
    (tmp_path / "s.csv").write_bytes(text.getvalue().encode())
    assert labels_of(flat, labels="s.csv") == rows


def test_xlsx_cells_read_as_shown(flat, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet("data")
    for cells in (
        ["Title"],
        [],
        ["file", "label", "Patient"],
        [1, 7, "p"],
        ["b c.jpg", "NA", "q"],
        [3, 2.0, "p"],
    ):
        sheet.append(cells)
    sheet["B4"].number_format = "000"
    book.save(tmp_path / "s.xlsx")
    assert labels_of(flat, labels="s.xlsx") == {"1.png": "007", "sub/b c.JPG": "NA", "3.png": "2"}
    assert load_dataset(flat, labels="s.xlsx", group="patient").groups.tolist() == ["p", "p", "q"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("file,label\ngone.png,a\n1.png,a\nlost.png,b", r"(?s)line 2: gone.png.*line 4: lost.png"),
        ("x,y\n99,a\n1,a\n3,b", "line 2: 99"),
        ("file,label\n1.png,a\nother/b c.JPG,a", "name no image"),
        ("file,label\n1.png,a\n3.png,", "lack a label"),
        ("file,label\n1.png,a\n1.png,b", "contradict"),
        ("file,label\n1.png,a\n3.png,1,5", "do not fit"),
        ('file,label\n1.png,"a\n3.png,b', "line 2: a quote is left open"),
        ("file,colour,shape\n1.png,a,b", "--label-column"),
        ("file,label,patient\n1.png,,p\n3.png,,q", "lack a label"),
        ("file,label\n1.png,a\n\x1b[2J.png,a", r"\\x1b\[2J"),
        ("", "empty"),
    ],
)
def test_doubtful_sheets_are_refused(flat, tmp_path, text, message):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(VitlibError, match=message):
        load_dataset(flat, labels="s.csv")


def test_one_name_for_two_files_is_refused(tmp_path):
    root = write_images(tmp_path / "own", ["a/1.png", "b/1.png"])
    (tmp_path / "s.csv").write_text("file,label\n1.png,x")
    with pytest.raises(VitlibError, match="several files"):
        load_dataset(root, labels="s.csv")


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
