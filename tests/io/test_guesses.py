"""Each guess is in sight, and its flag undoes it. Two plausible readings stop the command."""

import numpy as np
import pytest
import torch

import orbitwise as ow
from orbitwise._samples.summary import summarise

from support import random_images

X, Y = random_images(12, side=8), np.arange(12) % 3
KINDS = ["Fruit/Apple/Gala", "Fruit/Apple/Fuji", "Fruit/Lime", "Veg/Leek", "Veg/Kale"]


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def flags(*data, **options):
    return [guess.flag for guess in summarise(ow.load(*data, **options), 0).assumed]


@pytest.mark.parametrize("row", ["{f}, {fine}, {coarse}", "{f} {fine}", "{f}\t{coarse}\t{fine}"])
def test_nested_folders_with_a_list_of_finer_classes(album, save, tmp_path, cli, row):
    rows = [
        row.format(f=file, fine=fine, coarse=max(fine, 1))
        for fine, kind in enumerate(KINDS)
        for file, _ in album.fill(f"train/{kind}/{fine}_{{i}}.png", 3)
    ]
    table = save("train.txt", lines(*rows))
    assert cli("rank", tmp_path).is_one_error(
        f"--labels {table}", "--label-column top-folder (2 classes)", "--label-column folder (5"
    )
    column = {"{f} {fine}": None, "{f}\t{coarse}\t{fine}": 3}.get(row, 2)
    assert len(ow.load(tmp_path, table, label_column=column).classes) == 5
    assert ow.load(tmp_path, label_column="top-folder").classes == ("Fruit", "Veg")


@pytest.mark.parametrize("folder", ["images/", "", "train/", "data/images/"])
@pytest.mark.parametrize(("name", "head"), [("labels.csv", []), ("info.csv", ["file,tree,site"])])
def test_a_table_with_two_columns_of_labels(album, save, tmp_path, cli, folder, name, head):
    rows = album.fill(folder + "p{i}.png", 6)
    cells = [f"p{i}.png,{tree},{'NS'[i % 2]}" for i, (_, tree) in enumerate(rows)]
    save(name, lines(*head, *cells))
    column = "tree" if head else "2"
    assert cli("rank", tmp_path).is_one_error(
        name, "holds ash, elm, oak", "holds N, S", f"--label-column {column}", "--label-column none"
    )
    assert album.right(ow.load(tmp_path, label_column=column)) == 6
    unlabelled = ow.load(tmp_path, label_column="none")
    assert (len(unlabelled), unlabelled.y) == (6, None)


def test_a_broken_table_of_labels_stops_and_other_tables_do_not(album, save, tmp_path):
    album.fill("images/{i}.png", 6)
    save("sizes.csv", lines("file,bytes,ratio", *(f"{i}.png,{i},x{i}" for i in range(6))))
    assert len(ow.load(tmp_path)) == 6
    save("labels.csv", 'file,label\n0.png,"ash\n1.png,elm\n')
    with pytest.raises(ow.Error, match=r"labels\.csv, line 2.*quotes"):
        ow.load(tmp_path)
    save("labels.csv", "file,label\na.png,ash\nb.png,elm\n")
    with pytest.raises(ow.Error, match=r"such as images/0\.png\. It has 'a\.png'"):
        ow.load(tmp_path)
    save("labels.csv", "ash\nelm\n")
    assert flags(tmp_path) == ["--labels", "--labels"]


@pytest.mark.parametrize(("name", "head"), [("labels.csv", []), ("metadata.csv", ["file_name,x"])])
def test_folders_and_a_table_that_disagree(album, save, tmp_path, name, head):
    rows = album.fill("one/a{i}.png", 6) + album.fill("two/b{i}.png", 6)
    table = save(name, lines(*head, *map(",".join, rows)))
    with pytest.raises(ow.Error, match=r"--labels .*\(3 classes.*top-folder \(2 classes"):
        ow.load(tmp_path)
    assert album.right(ow.load(tmp_path, table)) == 12
    assert ow.load(tmp_path, label_column="top-folder").classes == ("one", "two")


def test_folders_give_the_labels_and_a_table_the_groups(album, save, tmp_path):
    rows = album.fill("d/{name}/{i}.png", 6)
    table = save("t.csv", lines("f,who", *(f"{i}.png,{i // 3}" for i in range(len(rows)))))
    data = ow.load(tmp_path / "d", table, label_column="top-folder", group="who")
    assert (album.right(data), data.groups.tolist()) == (6, [0, 1] * 3)


@pytest.mark.parametrize("scale", [1, 1 / 255])
def test_flattened_images_need_their_layout(scale):
    images = np.repeat(random_images(12, side=8)[:, 0, :1], 8, axis=1)
    flat = images.reshape(12, 64) * scale
    with pytest.raises(ow.Error, match=r"--layout NL for signals, or NHW for images"):
        ow.load(flat, Y)
    data = ow.load({"x": flat, "y": Y, "x_test": flat[:2]}, layout="NHW")
    assert np.array_equal(torch.cat([data.x, data.test.x])[:, 0], [*images, *images[:2]])
    assert ow.load(flat, layout="NL").x.shape == (12, 1, 64)


def test_plain_data_needs_no_guess(album, save, tmp_path):
    rows = album.fill("train/{name}/{i}.png", 6) + album.fill("test/{name}/{i}.png", 3)
    table = save("l.csv", lines("file,label", *map(",".join, rows)))
    assert flags(tmp_path) == flags(tmp_path, table) == flags(X, Y) == flags(X / 255, Y) == []


@pytest.mark.parametrize(
    ("data", "option", "value"),
    [
        ((X[:, 0, :5], Y), "layout", "NCL"),
        ((X, Y / 2), "task", "regression"),
        ((X, np.arange(12) % 4 - 1), "missing_label", "none"),
        ((X, Y - 1), "missing_label", -1),
        ((X.astype(np.uint16) * 16, Y), "white_level", 4095),
        ((X // 128, Y), "white_level", 1),
        (({"x": X, "y": Y, "coarse": Y % 2},), "label_column", "coarse"),
        (({"x": X, "fine": Y},), "label_column", "fine"),
    ],
)
def test_a_guess_about_arrays_goes_with_its_flag(data, option, value):
    assert [flag.split()[0] for flag in flags(*data)] == ["--" + option.replace("_", "-")]
    assert flags(*data, **{option: value}) == []


def test_the_missing_label_can_be_named():
    assert ow.load(X, np.arange(12) % 4 - 1, missing_label="none").classes[0] == "-1"
    data = ow.load(X, np.array(["a", "b", "?"])[Y], missing_label="?")
    assert (data.classes, len(data)) == (("a", "b"), 8)


def test_the_white_level_scales_files_and_arrays_alike(save, tmp_path):
    x = X[:2, 0].astype(np.uint16) * 16
    for split, image in zip(("train", "test"), x, strict=True):
        save(f"{split}/a/0.png", image)
    assert flags(tmp_path) == ["--white-level"]
    for source in (tmp_path, {"x": x[:1], "x_test": x[1:]}):
        data = ow.load(source, white_level=4095)
        np.testing.assert_allclose(torch.cat([data.x, data.test.x])[:, 0], x / 4095, rtol=1e-6)


def test_classes_in_the_names_of_files(album, tmp_path):
    album.fill("train/{name}.{i}.png", 9)
    album.fill("test1/{i}.png", 2)
    assert "--label-column file-prefix" in flags(tmp_path)
    data = ow.load(tmp_path, label_column="file-prefix")
    assert (album.right(data), data.test.y) == (9, None)


def test_classes_that_sound_like_splits(album, tmp_path):
    for name in ("bullet_train", "test_tube"):
        album.fill(f"top/{name}/{{i}}.png", 2)
    assert "--label-column top-folder" in flags(tmp_path)
    assert ow.load(tmp_path, label_column="top-folder").classes == ("bullet_train", "test_tube")


def test_whole_numbered_signals_may_have_no_label(save):
    table = save("s.csv", lines(*(f"{i % 2},{i},{i + 3},{7 * i}" for i in range(6))))
    assert flags(table) == ["--label-column"]
    assert ow.load(table, label_column="none").x.shape == (6, 1, 4)


def test_results_show_the_guesses_first(album, save, tmp_path, cli):
    rows = album.fill("d/{i}.png", 6)
    cells = (f"{i}.png,{name},{i % 2}" for i, (_, name) in enumerate(rows))
    table = save("l.csv", lines("file,label,sick", *cells))
    result = ow.cover(tmp_path / "d", table, transforms="none", epsilon=1)
    guess = {"text": "labels from column 'label'", "flag": "--label-column"}
    assert result.to_dict()["data"]["assumed"] == [guess]
    line = "labels from column 'label' (--label-column overrides this)"
    assert result.data.notes[0] == line
    assert line in " ".join(cli("inspect", tmp_path / "d", "--labels", table).out.split())


def test_a_table_that_fits_the_images_badly_is_a_warning(album, save, tmp_path):
    album.fill("d/{i}.png", 6)
    rows = (f"{i}.png,{i % 2},{'test' if i < 2 else 'essai'}" for i in range(9))
    found = ow.inspect(tmp_path / "d", save("l.csv", lines("file,label,split", *rows)))
    lost, astray = found.data.warnings
    assert lost == "3 of the label table's rows name no image here, such as '6.png'."
    assert astray.startswith("4 labelled images are left out")
    assert lost in found.warnings


def test_tables_of_attributes_identities_and_splits(album, save, tmp_path):
    files = [file[4:] for file, _ in album.fill("img/{i:03}.png", 6)]
    rows = (f"{file} {i % 2 * 2 - 1:2} {i // 3 * 2 - 1:2}  1" for i, file in enumerate(files))
    table = save("list_attr.txt", lines(5, "Smiling Male Young", *rows))
    save("identity.txt", lines(*(f"{file} {i // 2}" for i, file in enumerate(files))))
    save("list_eval_partition.txt", lines(*(f"{file} {i // 4}" for i, file in enumerate(files))))
    data = ow.load(tmp_path, table)
    assert (data.classes, data.targets.values[1].tolist()) == (
        ("Smiling", "Male", "Young"),
        [1, 0, 1],
    )
    with pytest.raises(ow.Error, match=r"identity\.txt.*list_attr\.txt.*--labels"):
        ow.load(tmp_path)


def test_a_list_of_training_files_beside_class_folders(album, save, tmp_path):
    rows = album.fill("images/{name}/{i}.png", 9)
    table = save("meta/train.txt", lines(*(file[7:-4] for file, _ in rows[:6])))
    assert flags(tmp_path) == [f"--labels {table} --label-column top-folder"]
    assert album.right(ow.load(tmp_path, table, label_column="top-folder")) == 6
