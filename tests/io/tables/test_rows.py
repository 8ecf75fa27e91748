import pytest

import orbitwise as ow
from orbitwise._io.options import Settings
from orbitwise._io.tables.rows import read_table

ROWS = [["file", "label"], ["1.png", "cat"], ["2.png", "Süß"], ["3.png", "café"]]


def read(content, **reading):
    content = content.encode() if isinstance(content, str) else content
    return read_table(content, "t.csv", Settings.of(reading))


def cells(table):
    return [row.cells for row in table.rows]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_what_spreadsheets_save(separator, encoding):
    table = read("".join(separator.join(row) + "\r\n" for row in ROWS).encode(encoding))
    assert (cells(table), len(table.notes)) == (ROWS, encoding == "cp1252")


@pytest.mark.parametrize("words", [["ação", "maçã", "Süß"], ["→★", "😀"]])
def test_valid_utf_8_is_never_taken_for_a_code_page(words):
    table = read("".join(f"00{i},{word}\n" for i, word in enumerate(words)))
    assert ([row[1] for row in cells(table)], table.notes) == (words, ())


def test_the_flag_names_a_code_page_that_is_not_guessed():
    content = "1,고양이\n2,강아지\n".encode("cp949")
    assert cells(read(content, encoding="cp949")) == [["1", "고양이"], ["2", "강아지"]]
    with pytest.raises(ow.Error, match=r"t\.csv is not utf-8.*--encoding"):
        read(content, encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("a;0,5;1\nb;2;3\nc;1,5;2,5\n", ["c", "1,5", "2,5"]),
        ("f\tl\tnote\n1\ta\n2\tb\tx, y\n3\ta\n", ["3", "a", ""]),
        ("Made on 1 May, 2020\nf;l\n1;a\n2;b\n3;a\n4;big cat\n", ["4", "big cat"]),
        ('f,l\n1,"a; b"\n2,"c; d"\n3,"e; f"\n', ["3", "e; f"]),
        ("f,l,tags\n1,a,x;y\n2,b,x;z\n3,a,y;z\n4,b,x;y\n", ["4", "b", "x;y"]),
        ("  1   0.5  -2\n  2 -10.5   3\n", ["2", "-10.5", "3"]),
        ("label\ncat\nNA\n", ["NA"]),
    ],
)
def test_the_separator_is_found_in_uneven_rows(text, last):
    assert cells(read(text))[-1] == last


def test_line_numbers_count_empty_lines_and_breaks_in_a_cell():
    table = read('title\n\nf,l\n1,"a\nb"\n2,c\n')
    assert [row.line for row in table.rows] == [1, 3, 4, 6]


def test_a_stray_quote_does_not_swallow_a_row():
    with pytest.raises(ow.Error, match=r"line 2.*quotes"):
        read('f,l\n1,"cat\n2,"dog"\n')
