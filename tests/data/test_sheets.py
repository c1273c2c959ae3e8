import csv
import io
import json
import re
from datetime import datetime, time

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from test_folders import labels_of

from helpers import texture, write_images
from vitlib import load_dataset
from vitlib.errors import VitlibError
from vitlib.inputs.xlsx import shown
from vitlib.report.export import to_csv

ABA = {"1.png": "a", "sub/b c.JPG": "b", "3.png": "a"}


@pytest.fixture
def flat(tmp_path):
    return write_images(tmp_path / "flat", list(ABA))


def write(path, text):
    path.write_text(text)
    return path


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
    assume(not any(re.match("' *[=+]", label) for label in rows.values()))  # reads as escaped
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
        ('file,label,note\n1.png,a,"odd\n3.png,b,\n', "line 2: a quote is left open.*3.png"),
        ('"My study\nfile,label\n1.png,a\n"\n3.png,b', "line 1: a quote is left open"),
        ("my gone.png,a\n1.png,a\n3.png,b", "line 1: my gone.png"),
        ("99,a\n1,a\n3,b", "line 1: 99"),
        ("file,label\nx/1.png,a\ny/1.png,a", r"(?s)contradict.*line 3"),
        ("file,label\nsub/1.png,a", r"(?s)another folder.*line 2"),
        ("image_id,Bild,label\n1,3,a\n3,1,b", "'image_id' and 'Bild' both name the files"),
        ("image,a,b\n1,1,1\n3,0,1", r"(?s)several classes.*line 2"),
        ("image,a,b\n1,0,0\n3,0,1\nb c,1,0", r"(?s)lack a label.*line 2"),
        ("image,a,b\n" + "1,1,0\n" * 5 + "3,?,1", r"(?s)neither 0 nor 1.*line 7"),
        ("file,species,is_train,is_test\n1,a,1,0\n3,b,0,1\nb c,a,0,1", "--label-column"),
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


@pytest.mark.parametrize(
    "text",
    [
        ",file,species\n0,1.png,a\n1,b c.JPG,b\n0,3.png,a",  # pandas, after a concat
        "Unnamed: 0,id,species\n1,1.0,a\n2,b c,b\n3,3.0,a",
        ",label,site\n1.png,a,x\nb c.JPG,b,x\n3.png,a,y",  # pandas, with the names as its index
        "0,1\n1.png,a\nb c.JPG,b\n3.png,a",
        '"","file","dx"\n"1","3.png","a"\n"2","1.png","a"\n"3","b c.JPG","b"',  # R's write.csv
        '"file" "dx"\n"1" "3.png" "a"\n"2" "1.png" "a"\n"3" "b c.JPG" "b"',  # R's write.table
        "image,a,b,UNK\n1,1.0,0.0,0.0\nb c,0.0,1.0,0.0\n3,1.0,0.0,0.0",  # ISIC
        "filename, a, b\n1.png, 1, 0\nb c.JPG, 0, 1\n3.png, 1, 0",  # Roboflow
        "annotator,choice,id,image\n1,a,7,/data/upload/3/5eed0001-1.png\n"  # Label Studio
        "1,b,8,/data/upload/3/5eed0002-b_c.JPG\n1,a,9,/data/local-files/?d=flat/3.png",
        "file,label\nhttps://example.org/1.png?x=1,a\ns3://bucket/sub/b%20c.JPG,b\n3.png,a",
        'file,label,note\n1.png,a,"as\n3, but darker"\nb c,b,\n3,a,',
    ],
)
def test_sheets_as_programs_export_them(flat, tmp_path, text):
    assert labels_of(flat, labels=write(tmp_path / "s.csv", text)) == ABA


def test_json_sheets(flat, tmp_path):
    records = [{"file_name": name, "label": [label], "id": 1.50} for name, label in ABA.items()]
    lines = write(tmp_path / "metadata.jsonl", "\n".join(map(json.dumps, records)))
    assert labels_of(flat, labels=lines) == ABA
    assert labels_of(flat, labels=write(tmp_path / "s.json", json.dumps(records, indent=1))) == ABA
    with pytest.raises(VitlibError, match="line 4"):
        load_dataset(flat, labels=write(lines, lines.read_text() + "\n{oops"))


@pytest.mark.parametrize(
    "words, encoding",
    [
        ("niño árbol", "cp1252"),
        ("żółw łoś", "cp1250"),
        ("кошка собака", "cp1251"),
        ("γάτα σκύλος", "cp1253"),
        ("正常①です 異常あり", "cp932"),
        ("正常 缺陷", "gb18030"),
        ("고양이 강아지", "cp949"),
        ("猫 犬", "utf-16"),
    ],
)
def test_legacy_encodings(flat, tmp_path, words, encoding):
    first, second = words.split()
    (tmp_path / "s.csv").write_bytes(f"1.png,{first}\n3.png,{second}\nb c,x".encode(encoding))
    expected = {"1.png": first, "3.png": second, "sub/b c.JPG": "x"}
    assert labels_of(flat, labels="s.csv") == expected
    assert labels_of(flat, labels="s.csv", encoding=encoding) == expected


def test_an_index_is_no_file_name(tmp_path):
    root = write_images(tmp_path / "own", [f"{i}.png" for i in range(4)])
    pd.DataFrame({"nr": [3, 2, 1, 0], "dx": list("aabb")}).to_csv(tmp_path / "s.csv")
    assert list(labels_of(root, labels="s.csv").values()) == list("bbaa")
    pd.DataFrame({"label": [2, 2, 1, 0]}).to_csv(tmp_path / "s.csv")  # here only the index fits all
    with pytest.raises(VitlibError, match="--file-column"):
        load_dataset(root, labels="s.csv")


def test_splits_that_reuse_names(tmp_path):
    root = write_images(tmp_path / "own", [f"{s}/{i}.png" for s in ("test", "train") for i in "12"])
    texts = {"train": "file,label\n1.png,a\n2.png,b", "test": "file,label\n1.png,c\n2.png,d"}
    beside = [write(root / split / "metadata.csv", text) for split, text in texts.items()]
    above = [write(root / f"{split}_labels.csv", text) for split, text in texts.items()]
    for sheets in (beside, above):
        assert list(labels_of(root, labels=sheets).values()) == list("cdab")
    with pytest.raises(VitlibError, match="another folder"):
        load_dataset(root / "train", labels=beside[1])
    with pytest.raises(VitlibError, match="another folder"):
        load_dataset(root / "train", labels=write(tmp_path / "s.csv", "D:\\x\\Testing\\1.png,a"))
    (root / "train/2.png").unlink()
    with pytest.raises(VitlibError, match=r"(?s)another folder.*line 3"):
        load_dataset(root, labels=beside[0])


def test_a_path_may_name_the_original_but_not_a_namesake(tmp_path):
    write_images(tmp_path, ["north/1.png", "south/1.png"])
    (tmp_path / "small").mkdir()
    texture(0).resize((40, 40)).save(tmp_path / "small/1.png")
    sheet = write(tmp_path / "s.csv", "file,label\nnorth/1.png,a")
    assert labels_of(tmp_path / "small", labels=sheet) == {"1.png": "a"}
    with pytest.raises(VitlibError, match="another folder"):
        load_dataset(tmp_path / "south", labels=sheet)


def test_groups_spelt_alike_are_reported(flat, tmp_path):
    write(tmp_path / "s.csv", "file,label,folder\n1,a,P 01\n3,b,p01\nb c,a,P2")
    with pytest.warns(UserWarning, match="groups differ only in case.*'P 01' and 'p01'"):
        data = load_dataset(flat, labels="s.csv", group="folder")
    assert data.groups.tolist() == ["P 01", "p01", "P2"]


@pytest.mark.parametrize(
    "value, code, text",
    [
        (0.1 + 0.2, "General", "0.3"),
        (-7, "General", "-7"),
        (12345678901234567, "General", "12345678901234567"),
        (7, "@", "7"),
        (1.1, "0.00", "1.10"),
        (2.5, "0", "3"),
        (0.5, "0%", "50%"),
        (0.25, "#.0#", ".25"),
        (1234567, "#,##0", "1,234,567"),
        (7, '"P"000', "P007"),
        (12345, r"000\-000", "012-345"),
        (5, '0" mg"', "5 mg"),
        (-5, "0.0_);[Red](0.0)", "(5.0)"),
        (5, "0 [$€-407]", "5 €"),
        (datetime(2024, 3, 5), "mm-dd-yy", "2024-03-05"),
        (datetime(2024, 3, 5, 9), "mmm-yy", "Mar-24"),
        (datetime(2024, 3, 5, 14, 7), r"dd\.mm\.yyyy hh:mm", "05.03.2024 14:07"),
        (time(14, 7), "h:mm AM/PM", "2:07 PM"),
    ],
)
def test_number_formats(value, code, text):
    assert shown(value, code) == text


def test_a_merged_cell_labels_all_its_rows(flat, tmp_path):
    book = openpyxl.Workbook()
    for cells in (["file", "label"], ["1.png", "a"], ["3.png"], ["b c.JPG", "b"]):
        book.active.append(cells)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "s.xlsx")
    assert labels_of(flat, labels="s.xlsx") == ABA


def test_what_vitlib_writes_it_reads_back(tmp_path):
    rows = {"+ve/1.png": "+ve", "-ve/1.png": "-1", "@/1.png": "=a", "'t/1.png": "'t Hooft"}
    table = pd.DataFrame(rows.items(), columns=["file", "label"])
    sheet = write(tmp_path / "review.csv", to_csv(table))
    assert labels_of(write_images(tmp_path / "own", rows), labels=sheet) == rows


@pytest.mark.parametrize(
    "file, cell",
    [("{:03}.png", "{}"), ("x/{:03}.png", "x\\{}.png"), ("{}.png", "{:04}"), ("{:02}.png", "{}.0")],
)
def test_numbers_match_whatever_their_zeros(tmp_path, file, cell):
    rows = {0: "a", 7: "b", 10: "c", 100: "d"}
    root = write_images(tmp_path / "own", map(file.format, rows))
    text = "\n".join(["id,label", *(f"{cell.format(n)},{label}" for n, label in rows.items())])
    expected = {file.format(n): label for n, label in rows.items()}
    assert labels_of(root, labels=write(tmp_path / "s.csv", text)) == expected


def test_zeros_count_where_they_tell_columns_or_files_apart(tmp_path):
    root = write_images(tmp_path / "own", ["01.png", "02.png", "2.png"])
    sheet = write(tmp_path / "s.csv", "nr,code,label\n0,2,c\n1,02,b\n3,01,a")
    assert labels_of(root, labels=sheet) == {"01.png": "a", "02.png": "b", "2.png": "c"}


@pytest.mark.parametrize("number", [3, "3", "column 3"])
def test_a_column_by_its_number(flat, tmp_path, number):
    sheet = write(tmp_path / "s.csv", "1,0.5,a\n3,0.0,a\nb c,0.5,b")
    assert labels_of(flat, labels=sheet, file_column=1, label_column=number) == ABA
