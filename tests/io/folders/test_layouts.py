"""Folders as Kaggle, Roboflow, ImageNet and mmpretrain hand them out."""

import shutil

import numpy as np
import pytest

import orbitwise as ow


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def name_of(path):
    return path.rpartition("/")[2]


def stem_of(path):
    return name_of(path).rpartition(".")[0]


@pytest.mark.parametrize("hidden", ["test/{i}.png", "test/unknown/{i}.png", "test/test/{i}.png"])
def test_a_labelled_val_beats_an_unlabelled_test(album, tmp_path, hidden):
    album.fill("train/{name}/{i}.png", 6)
    album.fill(hidden, 4)
    assert ow.load(tmp_path).test.y is None
    album.fill("val/{name}/{i}.png", 3)
    data = ow.load(tmp_path)
    assert (album.right(data), album.right(data.test)) == (6, 3)
    assert "test/ not used, since it has no labels" in data.notes


@pytest.mark.parametrize(
    ("train", "test", "other"),
    [
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred/seg_pred/{i}.png"),
        ("train", "test", "train_extra/{name}/{i}.png"),
        ("set/Training", "set/Testing", "figures/{i}.png"),
        ("train", None, "holdout/{name}/{i}.png"),
        ("train", None, "unlabeled/{i}.png"),
    ],
)
def test_other_folders_are_kept_apart(album, tmp_path, train, test, other):
    album.fill(train + "/{name}/{i}.png", 6)
    album.fill(other, 3)
    if test:
        album.fill(test + "/{name}/{i}.png", 3)
    data = ow.load(tmp_path)
    assert (album.right(data), data.test and album.right(data.test)) == (6, test and 3)
    assert f"{other.partition('/')[0]}/ not used" in data.notes


def test_classes_may_sound_like_splits_or_masks(album, tmp_path):
    names = ("bullet_train", "mask", "no_mask", "test_tube")
    for name in names:
        album.fill(name + "/{i}.png", 2)
    album.fill("unlabelled/{i}.png", 2)
    data = ow.load(tmp_path)
    assert (data.classes, len(data), len(data.skipped)) == (names, 8, 2)


def test_splits_inside_the_classes(album, tmp_path):
    album.fill("{name}/train/{i}.png", 6)
    album.fill("{name}/test/{i}.png", 3)
    data = ow.load(tmp_path)
    assert (album.right(data), album.right(data.test)) == (6, 3)


def test_nested_classes_are_noted_and_can_be_chosen(album, tmp_path):
    for folder in ("e/elm", "e/elder", "o/oak", "o/olive"):
        album.fill(folder + "/{i}.png", 1)
    merged = ow.load(tmp_path)
    assert merged.classes == ("e", "o")
    assert "4 subfolders, such as e/elder, merged" in merged.notes[0]
    assert ow.load(tmp_path, label_column="folder").classes == ("elder", "elm", "oak", "olive")


def test_splits_with_unknown_names_are_not_taken_for_classes(album, tmp_path):
    album.fill("apprentissage/{name}/{i}.png", 3)
    album.fill("essai/{name}/{i}.png", 2)
    with pytest.raises(ow.Error, match=r"same subfolders.*--label-column.*--test"):
        ow.load(tmp_path)
    assert album.right(ow.load(tmp_path, label_column="folder")) == 5
    assert ow.load(tmp_path, label_column="top-folder").classes == ("apprentissage", "essai")


@pytest.mark.parametrize("given", [None, "train/_classes.csv", "test/_classes.csv"])
def test_a_one_hot_table_in_each_split(album, save, tmp_path, given):
    for split, count in (("train", 6), ("valid", 4), ("test", 3)):
        rows = album.fill(split + "/{i}_jpg.rf.0a1b2c.jpg", count)
        album.add(f"{split}/none.jpg", None)
        flags = [[name_of(f), *(str(int(n == k)) for k in album.NAMES), "0"] for f, n in rows]
        head = "filename, ash, elm, oak, Unlabeled"
        save(f"{split}/_classes.csv", lines(head, *map(", ".join, flags), "none.jpg, 0, 0, 0, 1"))
    data = ow.load(tmp_path, given and tmp_path / given)
    assert (album.right(data), album.right(data.test)) == (6, 3)


@pytest.mark.parametrize("packed", [False, True])
def test_a_competition(album, save, tmp_path, packed):
    train = album.fill("c/train_images/{i}.png", 6)
    album.fill("c/test_images/{i}.png", 8)
    save("c/train.csv", lines("id,label", *(f"{stem_of(f)},{n}" for f, n in train), "7,oak"))
    save("c/test.csv", lines("id", *range(8)))
    save("c/sample_submission.csv", lines("id,label", *(f"{i},ash" for i in range(8))))
    root = shutil.make_archive(tmp_path / "a", "zip", tmp_path, "c") if packed else tmp_path / "c"
    data = ow.load(root)
    assert (album.right(data), len(data.test), data.test.y) == (6, 8, None)
    assert "train.csv" in data.notes[0]


@pytest.mark.parametrize("given", [False, True])
def test_class_folders_and_a_table_for_a_flat_val(album, save, tmp_path, given):
    album.fill("d/train/{name}/{i}.png", 6)
    rows = [f"{stem_of(f)},{n}" for f, n in album.fill("d/val/{i}.png", 4)[::-1]]
    table = save("val.csv" if given else "d/val.csv", lines("ImageId,Class", *rows))
    data = ow.load(
        tmp_path / "d", table if given else None, label_column="Class" if given else None
    )
    assert (album.right(data), album.right(data.test)) == (6, 4)


def test_a_val_list_with_a_box_beside_each_class(album, save, tmp_path):
    for file, name in album.fill("train/{name}/images/t{i}.png", 6):
        save(f"train/{name}/{name}_boxes.txt", f"{name_of(file)}\t0\t1\t5\t6\n")
    rows = album.fill("val/images/v{i}.png", 3)
    album.fill("test/images/x{i}.png", 2)
    save("val/val_annotations.txt", lines(*(f"{name_of(f)}\t{n}\t0\t1\t5\t6" for f, n in rows)))
    data = ow.load(tmp_path)
    assert (album.right(data), album.right(data.test)) == (6, 3)


@pytest.mark.parametrize("key", ["sorted", "classes.txt", "train.txt"])
def test_class_numbers_in_a_val_list_get_the_folders_names(album, save, tmp_path, key):
    order = album.NAMES if key == "sorted" else ("oak", "ash", "elm")
    train, val = album.fill("train/{name}/t{i}.png", 6), album.fill("val/v{i}.png", 3)
    save("meta/val.txt", lines(*(f"{name_of(f)} {order.index(n)}" for f, n in val)))
    if key == "classes.txt":
        save(key, lines(*order))
    if key == "train.txt":
        save("meta/train.txt", lines(*(f"{f[6:]} {order.index(n)}" for f, n in train)))
    data = ow.load(tmp_path)
    assert (album.right(data), album.right(data.test)) == (6, 3)


def test_lists_divide_one_folder(album, save, tmp_path):
    rows = [f"{file} {album.NAMES.index(n)}" for file, n in album.fill("images/{i}.png", 9)]
    for name, part in (("train", rows[:6]), ("trainval", rows), ("val", rows[6:])):
        save(f"{name}.txt", lines(*part))
    data = ow.load(tmp_path)
    assert (album.right(data, "012"), album.right(data.test, "012")) == (6, 3)


def test_a_table_that_contradicts_the_folders_is_a_question(album, save, tmp_path):
    rows = album.fill("part_1/a{i}.png", 6) + album.fill("part_2/b{i}.png", 6)
    table = save("info.csv", lines("image_id,dx", *(f"{stem_of(f)},{n}" for f, n in rows)))
    with pytest.raises(ow.Error, match=r"info\.csv.*--labels.*--label-column top-folder"):
        ow.load(tmp_path)
    assert album.right(ow.load(tmp_path, table)) == 12
    assert album.right(ow.load(tmp_path, label_column="dx")) == 12
    assert ow.load(tmp_path, label_column="top-folder").classes == ("part_1", "part_2")


def test_stray_tables_label_nothing(album, save, tmp_path):
    rows = album.fill("{i}.png", 6)
    save("log.csv", lines("epoch,phase", *(f"{i},{'ab'[i % 2]}" for i in range(6))))
    save("blurry.csv", lines("file,label", "1.png,yes", "2.png,no"))
    save("sources.txt", lines(*(f"{file} by photographer {file[0]}" for file, _ in rows)))
    save("1.txt", "a caption")
    data = ow.load(tmp_path)
    assert (len(data), data.y) == (6, None)


MASK = np.eye(8, dtype=np.uint8)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{i}.png", "masks/{i}.png"),
        ("JPEGImages/{i}.jpg", "SegmentationClass/{i}.png"),
        ("images/training/{i}.png", "annotations/training/{i}.png"),
        ("train/{i}.png", "train_masks/{i}_mask.png"),
        ("p{i}.png", "p{i}_mask.png"),
        ("one/{i}.png", "two/{i}.png"),
    ],
)
def test_masks_are_found(album, save, tmp_path, image, mask):
    album.fill(image, 4)
    for i in range(4):
        save(mask.format(i=i), MASK)
    data = ow.load(tmp_path)
    assert (data.task, data.targets.values.tolist()) == ("segmentation", [MASK.tolist()] * 4)


@pytest.mark.parametrize(
    ("image", "mask"),
    [("{name}/images/{i}.png", "{name}/masks/{i}.png"), ("{name}/{i}.png", "{name}/{i}_mask.png")],
)
def test_masks_beside_classes_are_left_out(album, save, tmp_path, image, mask):
    for i, (_, name) in enumerate(album.fill(image, 6)):
        save(mask.format(i=i, name=name), MASK)
    data = ow.load(tmp_path)
    assert (album.right(data), {s.reason for s in data.skipped}) == (6, {"a mask"})


def test_boxes_in_a_table_are_refused(album, save, tmp_path):
    album.fill("train/images/{i}.png", 4)
    save("train.csv", lines("filename,class,xmin", *(f"{i // 2}.png,ash,{i}" for i in range(8))))
    with pytest.raises(ow.Error, match=r"train\.csv.*Boxes.*COCO"):
        ow.load(tmp_path)


def test_inspect_names_the_reading_and_shows_examples(album, tmp_path, cli):
    album.fill("train/{name}/{i}.png", 6)
    album.fill("val/{name}/{i}.png", 3)
    found = ow.inspect(tmp_path)
    assert found.reading == "train/ as the data: class folders"
    assert [e.split for e in found.examples] == ["data"] * 4 + ["test"] * 2
    assert all(e.item.startswith(f"{e.label}/") for e in found.examples)
    out = cli("inspect", tmp_path).out
    assert "Read as: train/" in out
    assert found.examples[0].item in out
