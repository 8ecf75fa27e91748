"""What holds for every format of boxes and outlines."""

import json
import shutil

import numpy as np
import pytest
from matplotlib.path import Path

import orbitwise as ow
from orbitwise._io.regions.shapes import fill

from exporters import (
    HEIGHT,
    WIDTH,
    Thing,
    coco,
    coco_content,
    cvat,
    cvat_masks,
    label_studio,
    labelme,
    mmsegmentation,
    require_boxes,
    require_masks,
    save_images,
    scenes,
    voc,
    yolo,
    yolo_lines,
)

ITEMS = scenes()
OUTLINES = [(yolo, "polygon")] + [
    (write, kind) for write in (coco, labelme, cvat, label_studio) for kind in ("polygon", "mask")
]


@pytest.mark.parametrize("write", [voc, yolo, coco, labelme, cvat, label_studio])
def test_boxes_read_back_without_a_guess(save, write):
    folder = write(save, ITEMS)
    require_boxes(ow.load(folder), ITEMS)
    require_boxes(ow.load(shutil.make_archive(folder, "zip", folder.parent, folder.name)), ITEMS)
    summary = ow.inspect(folder).data
    assert (summary.assumed, summary.warnings, summary.skipped) == ((), (), ())


@pytest.mark.parametrize(("write", "kind"), OUTLINES)
def test_outlines_read_back_as_masks_and_as_boxes(save, write, kind):
    folder = write(save, ITEMS, kind)
    require_masks(ow.load(folder), ITEMS)
    require_boxes(ow.load(folder, task="detection"), ITEMS)
    twice = ow.load(folder, size=(2 * HEIGHT, 2 * WIDTH)).targets.values
    np.testing.assert_array_equal(twice[:, 1::2, ::2], [scene.mask for scene in ITEMS])
    assert [guess.flag for guess in ow.inspect(folder).data.assumed] == ["--task detection"]


@pytest.mark.parametrize("write", [mmsegmentation, cvat_masks])
def test_mask_files_read_back(save, write):
    require_masks(ow.load(folder := write(save, ITEMS)), ITEMS)
    assert ow.inspect(folder).data.assumed == ()


def test_polygons_are_filled_as_a_plain_test_of_each_pixel_does():
    rng = np.random.default_rng(0)
    centres = np.indices((9, 13))[::-1].reshape(2, -1).T + 0.5
    for _ in range(100):
        outline = rng.uniform(-5, 8, (rng.integers(3, 9), 2)) + rng.uniform(-9, 15, 2)
        fill(mask := np.zeros((9, 13), np.uint8), outline, 1)
        np.testing.assert_array_equal(mask.ravel(), Path(outline).contains_points(centres))


def test_the_format_does_not_change_the_ranking(save):
    options = {"transforms": ["hflip", "rotate:45"], "views": 2}
    first, second = (ow.rank(write(save, scenes(24)), **options) for write in (voc, yolo))
    scores = [[each.score for each in ranked.candidates] for ranked in (first, second)]
    assert scores[1] == pytest.approx(scores[0], abs=1e-4)


@pytest.mark.parametrize(
    ("write", "images", "file"),
    [
        (yolo, "", "data.yaml"),
        (coco, "images", "annotations.json"),
        (cvat, "images", "annotations.xml"),
        (label_studio, "images", "project.json"),
    ],
)
def test_the_describing_file_may_be_given_or_lie_apart(save, tmp_path, write, images, file):
    folder = write(save, ITEMS)
    require_boxes(ow.load(folder / file), ITEMS)
    require_boxes(ow.load(folder, folder / file), ITEMS)
    require_boxes(ow.load(folder / images, (folder / file).rename(tmp_path / file)), ITEMS)


def test_a_folder_of_annotations_may_lie_apart(save):
    folder = voc(save, ITEMS)
    archive = shutil.make_archive(folder, "zip", folder / "JPEGImages")
    for images in (folder, folder / "JPEGImages", archive):
        require_boxes(ow.load(images, folder / "Annotations"), ITEMS)


def test_of_two_formats_one_is_read_and_the_other_named(save):
    folder = labelme(save, ITEMS)
    for scene in ITEMS:
        save(f"labelme/{scene.name}.txt", yolo_lines(scene))
    assert [guess.flag for guess in ow.inspect(folder).data.assumed] == ["--label-format labelme"]
    require_boxes(ow.load(folder, label_format="labelme"), ITEMS)
    with pytest.raises(ow.Error, match="No cvat files"):
        ow.load(folder, label_format="cvat")


def test_folders_are_classes_only_if_the_annotations_have_them(save, tmp_path):
    for root, folders in (("a", ("batch1", "batch2")), ("b", ("cat", "dog"))):
        save_images(save, f"{root}/{folders[0]}", ITEMS[:3])
        save_images(save, f"{root}/{folders[1]}", ITEMS[3:])
        save(f"{root}/all.json", json.dumps(coco_content(ITEMS)))
    require_boxes(ow.load(tmp_path / "a"), ITEMS)
    summary = ow.inspect(tmp_path / "b").data
    assert (summary.task, summary.assumed[0].flag) == ("classification", "--task detection")


def test_boxes_follow_the_image_when_it_is_resized(save):
    data = ow.load(voc(save, ITEMS), size=(48, 48))
    for found, scene in zip(data.targets.values, ITEMS, strict=True):
        boxes = np.reshape([thing.box for thing in scene.things], (-1, 4))
        np.testing.assert_allclose(found[:, :4], boxes * [1.5, 2, 1.5, 2])


@pytest.mark.parametrize(("corner", "words"), [((3, 9), "no area"), ((50, 9), "outside")])
def test_an_unsound_box_is_named(save, corner, words):
    items = scenes()
    items[1].things.append(Thing(0, [(max(3, corner[0] - 9), 3), corner]))
    summary = ow.inspect(coco(save, items)).data
    assert [("p01" in each.file, words in each.reason) for each in summary.skipped] == [
        (True, True)
    ]
    assert not summary.warnings


@pytest.mark.parametrize(("factor", "words"), [(5, "outside their images"), (1 / 32, "shares")])
def test_boxes_that_do_not_fit_their_images_are_a_warning(save, factor, words):
    folder, content = coco(save, ITEMS), coco_content(ITEMS)
    for entry in content["annotations"]:
        entry["bbox"] = [number * factor for number in entry["bbox"]]
    save("coco/annotations.json", json.dumps(content))
    assert words in ow.inspect(folder).warnings[0]


def test_inspect_draws_the_targets(save, tmp_path):
    result = ow.inspect(voc(save, ITEMS))
    result.save_report(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("data:image/png") == 6
    assert len(result.example_boxes) == 6
    assert len(result.plot().axes[0].child_axes) == 6


@pytest.mark.parametrize(
    ("write", "file"), [(voc, "Annotations/p01.xml"), (cvat, "annotations.xml")]
)
def test_xml_that_expands_is_refused(save, write, file):
    entities = "".join(f"<!ENTITY e{i + 1} '{f'&e{i};' * 9}'>" for i in range(9))
    path = write(save, ITEMS) / file
    body = path.read_text().replace("cat", "&e9;")
    path.write_text(f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]>{body}')
    with pytest.raises(ow.Error, match=r"\.xml cannot be read: it declares XML entities"):
        ow.load(path.parents[file.count("/")])
