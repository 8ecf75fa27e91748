"""YOLO, as Ultralytics resolves it."""

import builtins
import io
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import orbitwise as ow

from exporters import (
    NAMES,
    boxes_of,
    require_boxes,
    require_masks,
    save_images,
    scenes,
    yolo,
    yolo_lines,
)

ITEMS = scenes()


@pytest.fixture
def two_parts(save):
    """Their folders' words say the opposite of what the data.yaml will."""
    yolo(save, ITEMS[:4], split="val")
    folder = yolo(save, ITEMS[4:], split="train")
    (folder / "data.yaml").unlink()
    return folder


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("yolo/data.yaml", "train: images/val\nvalidation: images/train"),
        ("yolo/data.yaml", "train: ../images/val\nval: ../images/train"),
        ("yolo/data.yaml", "path: /content/gone\ntrain: images/val\nval: images/train\ntest:"),
        ("yolo/data.yaml", "train: C:\\me\\images\\val\nval: /home/me/images/train"),
        ("yolo/data.yaml", "path: images\ntrain: val\nval: [train, val]"),
        ("yolo/data.yaml", "train: a.txt\nval: b.txt"),
        ("data.yaml", "path: yolo\ntrain: images/val\nval: images/train"),
        ("configs/my.yaml", "path: ../yolo\ntrain: a.txt\nval: images/train"),
        ("configs/my.yaml", "path: {root}\ntrain: images/val\nval: images/train"),
        ("configs/my.yaml", "train: {root}/images/val\nval: {root}/b.txt"),
    ],
)
def test_the_splits_are_where_the_data_yaml_says(save, two_parts, file, text):
    save("yolo/a.txt", "".join(f"./images/val/{scene.name}.png\n" for scene in ITEMS[:4]))
    save("yolo/b.txt", f"{two_parts}/images/train/p04.png\r\n{two_parts}/images/train/p05.png")
    path = save(file, f"{text.format(root=two_parts)}\nnames:\n  1: dog\n  0: cat\n")
    for data in map(ow.load, (path, path.parent)):
        require_boxes(data, ITEMS[:4])
        require_boxes(data.test, ITEMS[4:])


def test_path_tells_two_copies_apart(save, tmp_path):
    folder = yolo(save, ITEMS[:3])
    shutil.copytree(folder, tmp_path / "small", ignore=shutil.ignore_patterns("*.yaml"))
    yolo(save, ITEMS)
    given = save("yolo/data.yaml", "path: ../small\ntrain: images/train\nnames: [cat, dog]")
    require_boxes(ow.load(given), ITEMS[:3])
    require_boxes(ow.load(folder), ITEMS)


def test_several_folders_and_a_list_from_another_machine(save, two_parts):
    save("yolo/a.txt", "data/images/train/p04.png\n/gone/images/train/p05.png\n/gone/p99.png")
    data = ow.load(save("yolo/data.yaml", "train: [images/val, a.txt]\nnames: [cat, dog]"))
    require_boxes(data, ITEMS[4:] + ITEMS[:4])
    assert "1 of the images in a.txt are missing" in data.notes


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("nc: 3", ("class_0", "class_1", "class_2")),
        ("nc: 1000000000", ("class_0", "class_1")),
        ("names: [no, 007]", ("no", "007")),
        ("names: {0: a, 1: b, 2: c, 99999: z}", ("a", "b", "c", "z")),
        (f"names: {[f'c{i}' for i in range(1500)]}", ("c0", "c1")),
    ],
    ids=range(5),
)
def test_names_and_classes_that_nothing_uses(save, text, classes):
    yolo(save, ITEMS)
    assert ow.load(save("yolo/data.yaml", f"train: images/train\r{text}\r")).classes == classes


def test_a_huge_class_number_costs_nothing_in_files_or_in_memory(save):
    folder = yolo(save, ITEMS)
    (folder / "data.yaml").unlink()
    save("yolo/labels/train/p00.txt", "99999 0.5 0.5 0.2 0.2")
    assert ow.load(folder).classes == ("0", "1", "99999")
    data = ow.load(np.stack([s.image for s in ITEMS]), [np.array([[1, 1, 5, 5, 99999]])] * 6)
    assert (data.classes, boxes_of(data)[0]) == (("99999",), [[1, 1, 5, 5, 0]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("nc: 3\nnames: [cat, dog]", "nc: 3, and 2 names"),
        ("names: cat dog", "no list of classes"),
        ("names: {cat: 0}", "whole numbers"),
        ("names: [cat]", r"p02\.txt \(line 1 has the class 1"),
        ("names: &a [*a]", "alias stands inside itself"),
    ],
)
def test_a_data_yaml_that_cannot_be_right_is_refused(save, text, words):
    yolo(save, ITEMS)
    with pytest.raises(ow.Error, match=words):
        ow.load(save("yolo/data.yaml", f"train: images/train\n{text}"))


def test_a_training_split_that_is_not_there_is_a_warning(save):
    yolo(save, ITEMS)
    found = ow.inspect(save("yolo/data.yaml", "train: gone.txt\nnames: [cat, dog]"))
    assert "gone.txt" in found.warnings[0]


def test_images_without_labels_are_background_but_a_split_without_any_is_not(save):
    folder = yolo(save, ITEMS[:5])
    (folder / "labels/train/p03.txt").unlink()
    save_images(save, "yolo/images/train/empty", ITEMS[:1])
    save_images(save, "yolo/images/test", ITEMS[5:])
    data = ow.load(
        save("yolo/data.yaml", "train: images/train\ntest: images/test\nnames: [cat, dog]")
    )
    require_boxes(data, ITEMS[:1] + ITEMS[:5])
    assert data.test is None


@pytest.mark.parametrize("labels", ["labels", "Annotations"])
@pytest.mark.parametrize("name", ["train/p03_old", "train/p01.bak", "train/copy_p03", "val/p03"])
def test_a_label_file_with_a_near_name_is_an_orphan(save, tmp_path, labels, name):
    save_images(save, "images/train", ITEMS[:5])
    save_images(save, "images/val", ITEMS[5:])
    for scene, split in zip(ITEMS, ["train"] * 5 + ["val"], strict=True):
        if scene.things:
            save(f"{labels}/{split}/{scene.name}.txt", yolo_lines(scene))
    save(f"{labels}/{name}.txt", "1 0.5 0.5 0.9 0.9")
    save("obj.names", "cat\ndog\n")
    data = ow.load(tmp_path)
    require_boxes(data, ITEMS[:5])
    assert [(s.file, s.reason) for s in data.skipped] == [
        (f"{labels}/{name}.txt", "its image is missing")
    ]


def test_labels_beside_their_images_or_with_a_word_added_to_all(save, tmp_path):
    for root, pattern in (("a", "{}.TXT"), ("b", "gt/gt_{}.txt")):
        save_images(save, root, ITEMS)
        save(f"{root}/classes.txt", "cat\ndog\n".encode("utf-16"))
        for scene in ITEMS:
            save(f"{root}/{pattern.format(scene.name)}", yolo_lines(scene))
        require_boxes(ow.load(tmp_path / root), ITEMS)


@pytest.mark.parametrize(
    ("line", "more"),
    [
        ("0 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5", ""),  # an oriented box
        ("0 0.5 0.5 0.5 0.5 0.93", ""),
        ("0.0 0,5 0,5 0,5 0,5\n0.0 0,5 0,5 0,5 0,5", ""),
        ("0 0.5 0.5 0.5 0.5 0.4 0.4 2 0 0 0", ""),
        ("0 0.5 0.5 0.5 0.5 0.4 0.4 0.6 0.6", "kpt_shape: [2, 2]"),
    ],
)
def test_kinds_of_lines(save, line, more):
    yolo(save, ITEMS[:1])
    save("yolo/labels/train/p00.txt", line)
    data = ow.load(
        save("yolo/data.yaml", f"train: images/train\nnames: [cat]\n{more}"), task="detection"
    )
    assert boxes_of(data) == [[[8, 6, 24, 18, 0]]]


@pytest.mark.parametrize(("folder", "key"), [("truth", "masks_dir: truth"), ("masks", "")])
def test_ultralytics_masks_with_a_mapping_of_labels(save, folder, key):
    save_images(save, "images/train", ITEMS)
    for scene in ITEMS:
        save(f"{folder}/train/{scene.name}.png", scene.mask + 7)
    text = f"train: images/train\n{key}\nnames: [road, cat, dog]\n"
    file = save("data.yaml", text + "label_mapping: {-1: ignore_label, 7: 0, 8: 1, 9: 2}")
    for given in (file, file.parent):
        require_masks(ow.load(given), ITEMS, ("road", *NAMES))


def test_rank_reads_each_label_file_once_and_detects_no_encoding(save, monkeypatch):
    import charset_normalizer

    folder, reads, detected = yolo(save, scenes(24)), Counter(), []
    plain_open, detect = io.open, charset_normalizer.from_bytes

    def counting(file, *arguments, **options):
        reads[Path(str(file)).name] += 1
        return plain_open(file, *arguments, **options)

    for module in (io, builtins):
        monkeypatch.setattr(module, "open", counting)
    monkeypatch.setattr(
        charset_normalizer, "from_bytes", lambda b, **o: detected.append(b) or detect(b, **o)
    )
    ow.rank(folder, transforms=["hflip"], views=2)
    assert [reads[f"{name}.txt"] for name, _, _ in scenes(24)] == [1] * 24
    assert not detected
