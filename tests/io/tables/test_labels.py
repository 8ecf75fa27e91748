import json
import unicodedata

import numpy as np
import pytest

import orbitwise as ow

from support import random_images

X = random_images(3, side=4)
CLEAN = "file,label\n007.png,cat\n008.png,NA\n009.png,café\n"
PAIRS = [("007", "cat"), ("008", "NA"), ("009", "café")]

LABEL_TABLES = {
    "clean": CLEAN,
    "spreadsheet": "\ufeffMy pets;;\r\n;;\r\nID;Label;\r\n"
    "007;cat;\r\n\r\n008;NA;\r\n009;café;\r\n;;\r\n",
    "no header": "007,cat\n008,NA\n009,café",
    "zeros lost": "label,id\ncat,7\nNA,8.0\ncafé,9\n",
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "old mac": unicodedata.normalize("NFD", CLEAN.replace("\n", "\r")),
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "  "),
    "paths": CLEAN.replace("00", "C:\\data\\IMAGES\\00"),
    "other words": "Bild,Tierart\n" + CLEAN.partition("\n")[2],
    "pandas": ',image,class,notes\n9,007.png,cat,"a, b"\n8,008.png,NA,\n7,009.png,café,\n',
    "one-hot": "image,cat,NA,café\n007,1.0,0.0,0.0\n008,0.0,1.0,0.0\n009,0.0,0.0,1.0\n",
    "repeated row": CLEAN + "007.png,cat\n",
    "json lines": "\n".join(json.dumps({"file_name": f, "label": n}) for f, n in PAIRS),
    "json list": json.dumps([{"path": f, "class": n} for f, n in PAIRS], indent=1),
    "json map": json.dumps({f"{f}.png": n for f, n in PAIRS}),
}


@pytest.fixture
def folder(save, tmp_path):
    for (stem, _), image in zip(PAIRS, X, strict=True):
        save(f"images/{stem}.png", image)
    return tmp_path / "images"


def names(data):
    return [data.classes[i] for i in data.y]


@pytest.mark.parametrize("kind", LABEL_TABLES)
def test_label_tables_agree(folder, save, kind):
    data = ow.load(folder, save("labels.csv", LABEL_TABLES[kind]))
    assert (names(data), data.skipped) == (["cat", "NA", "café"], ())
    assert np.array_equal(data.x, X)


def test_a_workbook(folder, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read the other sheet"])
    sheet = book.create_sheet("labels")
    for row in (["Pets"], [], ["File", "Label"], [7, 1], ["008.png", 2.0], [9, "=1+1"]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    data = ow.load(folder, tmp_path / "a.xlsx")
    assert (names(data), [s.file for s in data.skipped]) == (["1", "2"], ["009.png"])


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["кошка", "собака", "лошадь"]),
        ("cp1252", ["ação", "maçã", "Süß"]),
        ("cp932", ["ネコ", "イヌ", "飛行機"]),
    ],
)
def test_a_guessed_encoding_is_printed_and_can_be_set(folder, save, encoding, words):
    text = "".join(f"{stem},{word}\n" for (stem, _), word in zip(PAIRS, words, strict=True))
    table = save("labels.csv", text.encode(encoding))
    guessed, told = ow.load(folder, table), ow.load(folder, table, encoding=encoding)
    assert names(guessed) == names(told) == words
    assert f"text taken to be {encoding} (--encoding changes that)" in guessed.notes


def test_rows_with_no_file_and_files_with_no_row_are_listed(folder, save):
    data = ow.load(folder, save("l.csv", "file,label\n001.png,cat\n007.png,cat\n008.png,#N/A\n"))
    reasons = {skipped.file: skipped.reason for skipped in data.skipped}
    assert data.files == ("007.png",)
    assert "line 2" in reasons["001.png"]
    assert "no label" in reasons["008.png"]
    assert "not in the label table" in reasons["009.png"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("file,colour,shape\n007,red,round\n", ["colour, shape", "--label-column"]),
        ("file,patient\n007,1\n", ["--label-column"]),
        (CLEAN + "007.png,dog\n", ["line 2", "line 5", "one label"]),
        ("file,label\nx.png,cat\n", ["no row names"]),
        ("file,label\n007,big, cat\n008,dog\n", ["line 2", "quotes"]),
        ('file,label\n007,"cat\n008,dog\n', ["line 2", "quotes"]),
        ("", ["empty"]),
    ],
)
def test_an_unclear_table_is_refused(folder, save, cli, table, words):
    assert cli("inspect", folder, "--labels", save("l.csv", table)).is_one_error("l.csv", *words)


def test_columns_for_labels_groups_and_splits(folder, save, cli):
    table = save(
        "l.csv", "f,Coat,Owner,split\n007,red,al,train\n008,tan,bo,train\n009,tan,al,test\n"
    )
    data = ow.load(folder, table, label_column="coat", group="owner")
    assert (names(data), names(data.test)) == (["red", "tan"], ["tan"])
    assert (data.groups.tolist(), data.test.groups.tolist()) == ([0, 1], [0])
    flags = ["--labels", table, "--label-column", "2", "--group", "vet"]
    assert cli("inspect", folder, *flags).is_one_error("'vet'", "Owner", "--group")


def test_a_training_table_does_not_label_test_files_of_the_same_name(save, tmp_path):
    for i, name in enumerate(("train/1", "train/2", "test/1")):
        save(f"root/{name}.png", X[i])
    data = ow.load(tmp_path / "root", save("train.csv", "id,label\n1,a\n2,b\n"))
    assert (data.files, data.test) == (("train/1.png", "train/2.png"), None)


@pytest.mark.parametrize(
    "table",
    ["big cat\ny\nbig cat\n", "Pet\nbig cat\ny\nbig cat", ",label\n0,big cat\n1,y\n2,big cat"],
)
def test_a_table_labels_an_array_by_position(save, table):
    assert names(ow.load(X, save("y.csv", table))) == ["big cat", "y", "big cat"]
