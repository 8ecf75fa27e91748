"""Label tables as labelling tools and training frameworks write them."""

import json

import numpy as np
import pytest

import orbitwise as ow
from orbitwise._io.options import Settings
from orbitwise._io.tables.rows import read_table


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


@pytest.mark.parametrize(
    ("pattern", "address"),
    [
        ("{i}.png", "/data/upload/3/1234567{i}-{i}.png"),
        ("shot{i}.png", "/data/upload/3/ab12cd3{i}-shot{i}.png"),
        ("my shot ({i}).png", "/data/upload/3/ab12cd3{i}-my_shot_{i}.png"),
        ("my shot {i}.png", "/data/local-files/?d=photos/my%20shot%20{i}.png"),
        ("{i}.png", "https://example.com/photos/{i}.png?signature=a"),
    ],
)
def test_label_studio_is_joined_by_the_address_and_not_the_task(
    album, save, tmp_path, pattern, address
):
    rows = list(enumerate(album.fill("d/" + pattern, 6)))[::-1]
    cells = [f"{t},1,{n},{t},{address.format(i=i)}" for t, (i, (_, n)) in enumerate(rows)]
    table = save("export.csv", lines("annotation_id,annotator,kind,id,image", *cells))
    for column in (None, "kind"):
        assert album.right(ow.load(tmp_path / "d", table, label_column=column)) == 6


def test_a_task_number_never_stands_in_for_names_that_match_nothing(album, save, tmp_path):
    album.fill("d/{i}.png", 3)
    table = save("l.csv", lines("id,image,label", *(f"{i},x_{2 - i}.png,a" for i in range(3))))
    with pytest.raises(ow.Error, match=r"x_0\.png.*'id' may only count"):
        ow.load(tmp_path / "d", table)


def test_the_column_about_images_beats_a_plain_id(album, save, tmp_path):
    rows = list(enumerate(album.fill("d/{i}.png", 6)))
    table = save("l.csv", lines("id,image_id,label", *(f"{5 - i},{i},{n}" for i, (_, n) in rows)))
    assert album.right(ow.load(tmp_path / "d", table)) == 6


def task(file, *results):
    annotations = [{"was_cancelled": False, "result": [result]} for result in results]
    return {
        "id": 1,
        "data": {"image": f"/data/upload/1/0a1b2c3d-{file}"},
        "annotations": annotations,
    }


def test_label_studios_json(album, save, tmp_path):
    def choice(name):
        return {"from_name": "tree", "type": "choices", "value": {"choices": [name]}}

    tasks = [task(file[2:], choice(n), choice(n)) for file, n in album.fill("d/{i}.png", 4)]
    tasks[3] = task("3.png")
    assert album.right(ow.load(tmp_path / "d", save("l.json", json.dumps(tasks)))) == 3
    boxes = [task("0.png", {"type": "rectanglelabels", "value": {"x": 1}})]
    with pytest.raises(ow.Error, match=r"rectanglelabels.*COCO"):
        ow.load(tmp_path / "d", save("l.json", json.dumps(boxes)))


@pytest.mark.parametrize(
    ("odd", "separator"),
    [("p0 copy.png", " "), ("my set/p 0 (1).png", " "), ("p0, copy.png", ","), ("p,0.png", ",")],
)
def test_a_name_may_hold_the_separator(album, save, tmp_path, odd, separator):
    album.add(f"d/{odd}", "oak")
    rows = [(f"d/{odd}", "oak"), *album.fill("d/p{i}.png", 5)]
    table = save("train.txt", lines(*(f"{f[2:]}{separator}{n}" for f, n in rows)))
    assert album.right(ow.load(tmp_path / "d", table)) == 6


def test_a_lists_label_may_hold_spaces(album, save, tmp_path):
    names = ("ash", "wych elm", "holm oak")
    album.fill("d/{i}.png", 6)
    table = save("l.txt", lines(*(f"{i}.png {names[i % 3]}" for i in range(6))))
    assert album.right(ow.load(tmp_path / "d", table), names) == 6


def records(labels):
    return lines(
        *(json.dumps({"file_name": f"{i}.png", "labels": n}) for i, n in enumerate(labels))
    )


def column(*labels):
    return lines("image,labels", *(f'{i}.png,"{label}"' for i, label in enumerate(labels)))


@pytest.mark.parametrize(
    "table",
    [
        column("rot", "rot spot", "spot"),
        column("rot", "rot|spot", "spot"),
        column("rot", "spot, rot", "spot"),
        column("['rot']", "['rot', 'spot']", "['spot']"),
        records([["rot"], ["rot", "spot"], ["spot"]]),
        records(["rot", {"choices": ["rot", "spot"]}, "spot"]),
        lines("image,rot,spot", "0.png,1,0", "1.png,1,1", "2.png,0,1"),
    ],
)
def test_tags_however_they_are_listed(album, save, tmp_path, table):
    album.fill("d/{i}.png", 3)
    data = ow.load(tmp_path / "d", save("l.txt", table))
    assert (data.task, data.classes) == ("multilabel", ("rot", "spot"))
    assert data.targets.values.tolist() == [[1, 0], [1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("table", "options", "numbers"),
    [
        (column("0.5", "-1.25", "2e1"), {}, [[0.5], [-1.25], [20]]),
        (lines("image;angle", "0.png;0,5", "1.png;-1,25", "2.png;2"), {}, [[0.5], [-1.25], [2]]),
        (column(3, 70, 41), {"task": "regression"}, [[3], [70], [41]]),
        (
            lines("image,x,y", "0.png,0.5,1", "1.png,2,3", "2.png,4,5"),
            {"label_column": "x,y"},
            [[0.5, 1], [2, 3], [4, 5]],
        ),
    ],
)
def test_numbers_to_predict(album, save, tmp_path, table, options, numbers):
    album.fill("d/{i}.png", 3)
    data = ow.load(tmp_path / "d", save("l.txt", table), **options)
    assert (data.task, data.targets.values.tolist()) == ("regression", numbers)


@pytest.mark.parametrize(
    ("table", "what"),
    [
        (records([[{"x": 1, "width": 2}], []]), "boxes"),
        (column("rot 1 2 3 4", "spot 1 2 3 5 rot 0 0 2 2"), "boxes"),
        (lines("ImageId,EncodedPixels", "0.png,1 3 9 2", "1.png,"), "masks"),
    ],
)
def test_regions_in_a_table_are_refused_with_the_formats_that_serve(
    album, save, tmp_path, table, what
):
    album.fill("d/{i}.png", 4)
    with pytest.raises(ow.Error, match=rf"(?i)l\.txt.*{what}.*COCO"):
        ow.load(tmp_path / "d", save("l.txt", table))


@pytest.mark.parametrize(
    ("table", "options", "classes"),
    [
        (records([["ash"], ["elm"], []]), {}, ("ash", "elm")),
        (records([[0, 1], [1, 0]]), {}, ("0", "1")),
        (column("lion", "sea lion", "[other]"), {}, ("[other]", "lion", "sea lion")),
        (column("a", "b", "a b"), {"label_column": "labels"}, ("a", "a b", "b")),
    ],
)
def test_what_only_looks_like_tags(album, save, tmp_path, table, options, classes):
    album.fill("d/{i}.png", 3)
    assert ow.load(tmp_path / "d", save("l.txt", table), **options).classes == classes


@pytest.mark.parametrize("words", ["cão gato", "maçã pêra", "ação não", "été hiver", "Bär Löwe"])
@pytest.mark.parametrize("count", [4, 30])
def test_short_western_tables(words, count):
    labels = [words.split()[i % 2] for i in range(count)]
    content = lines(*(f"img{i}.png,{label}" for i, label in enumerate(labels))).encode("cp1252")
    assert [row.cells[1] for row in read_table(content, "t", Settings.of({})).rows] == labels


def test_a_word_among_measurements_is_named(album, save, tmp_path):
    album.fill("d/{i}.png", 6)
    with pytest.raises(ow.Error, match=r"'about 2\.5', which is no number"):
        ow.load(tmp_path / "d", save("l.csv", column(0.5, 1.5, "about 2.5", 3.5, 4.5, 5.5)))


@pytest.mark.parametrize(
    "rows",
    [
        ("1,-1,", "1,1,", "-1,1,"),
        ("x,,blurry", "X,x,", ",x,"),
        ("1,,", "1,1,", ",1,"),
        ("1,0,see 2.png", "1,1,", "0,1,", "#N/A,1,", ",0,"),
    ],
)
def test_columns_of_tags_as_people_mark_them(album, save, tmp_path, rows):
    album.fill("d/{i}.png", 5)
    table = lines("image,rot,spot,Remarks", *(f"{i}.png,{row}" for i, row in enumerate(rows)))
    data = ow.load(tmp_path / "d", save("l.csv", table))
    assert (data.classes, data.files) == (("rot", "spot"), ("0.png", "1.png", "2.png"))
    assert data.targets.values.tolist() == [[1, 0], [1, 1], [0, 1]]


def test_one_column_of_labels_may_hold_a_separator(save):
    table = save("y.csv", lines("label", "a;b", "c", "c", "d"))
    assert ow.load(np.ones((4, 2)), table).classes == ("a;b", "c", "d")


@pytest.mark.parametrize("form", ["stems", "pairs", "numbered"])
def test_one_json_object_of_files_and_labels(album, save, tmp_path, form):
    rows = album.fill("data/p{i}.png", 6)
    stems = {file[5:-4]: name for file, name in rows}
    numbers = {stem: album.NAMES.index(name) for stem, name in stems.items()}
    forms = {"pairs": {"labels": rows}, "numbered": {"classes": album.NAMES, "labels": numbers}}
    save("labels.json", json.dumps(forms.get(form, stems)))
    assert album.right(ow.load(tmp_path)) == 6
