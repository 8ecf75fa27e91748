import json

import numpy as np
import pytest
from PIL import Image

import orbitwise as ow

from exporters import (
    HEIGHT,
    WIDTH,
    boxes_of,
    coco_content,
    require_boxes,
    require_masks,
    runs,
    save_images,
    scenes,
)

ITEMS = scenes()


@pytest.fixture
def load(save, tmp_path):
    def with_content(content, **options):
        if not (tmp_path / "images").exists():
            save_images(save, "images", ITEMS)
        save("annotations/instances.json", json.dumps(content))
        return ow.load(tmp_path, **options)

    return with_content


@pytest.mark.parametrize("start", ["/home/me/photos/", "C:\\me\\images\\", "../images/", "images/"])
def test_a_file_name_may_be_any_path(load, start):
    content = coco_content(ITEMS)
    for image in content["images"]:
        image["file_name"] = start + image["file_name"]
    require_boxes(load(content), ITEMS)


def test_files_of_keypoints_and_captions_are_passed_over(load, save):
    people = coco_content(ITEMS)
    people["categories"] = [{"id": 7, "name": "cat", "keypoints": ["nose"]}]
    people["annotations"] = people["annotations"][:1]
    save("annotations/person_keypoints_train.json", json.dumps(people))
    save("annotations/a_train.json", json.dumps(people))
    save("annotations/words.json", json.dumps({**people, "annotations": [{"caption": "a cat"}]}))
    data = load(coco_content(ITEMS))
    require_boxes(data, ITEMS)
    assert {entry.reason.partition(":")[0] for entry in data.skipped} == {
        "its image has another annotation"
    }


def test_splits_that_number_their_images_alike_stay_apart(save, tmp_path):
    renamed = [scene._replace(name=f"p{i:02}") for i, scene in enumerate(ITEMS[1:])]
    save_images(save, "train2017", ITEMS)
    save_images(save, "val2017", renamed[:4])
    save("annotations/instances_train2017.json", json.dumps(coco_content(ITEMS)))
    save("annotations/instances_val2017.json", json.dumps(coco_content(renamed)))
    data = ow.load(tmp_path)
    require_boxes(data, ITEMS)
    require_boxes(data.test, renamed[:4])
    assert [entry.reason for entry in data.skipped] == ["its image is missing"]


def test_a_turned_box_is_the_box_round_it(load):
    content = coco_content(ITEMS)
    content["annotations"][0] |= {"bbox": [10, 10, 10, 4], "attributes": {"rotation": 30.0}}
    across, down = 5 * 0.75**0.5 + 1, 2.5 + 2 * 0.75**0.5
    wanted = [15 - across, 12 - down, 15 + across, 12 + down, 0]
    assert boxes_of(load(content))[1] == [pytest.approx(wanted, abs=1e-4)]


def test_packed_run_lengths_are_read_as_pycocotools_writes_them(load):
    tools, content = pytest.importorskip("pycocotools.mask"), coco_content(ITEMS, "mask")
    noise = np.random.default_rng(0).random((HEIGHT, WIDTH)) < np.linspace(0, 1, WIDTH) ** 4
    code = tools.encode(np.asfortranarray(noise))
    content["annotations"][0]["segmentation"]["counts"] = code["counts"].decode()
    np.testing.assert_array_equal(load(content).targets.values[1], noise)


@pytest.mark.parametrize(
    ("region", "stated", "words"),
    [
        ({"size": [100_000, 100_000]}, {}, "a mask is for 100000×100000"),
        ({"size": [75_000, 100_000]}, {"height": 75_000, "width": 100_000}, "a mask is for 75000"),
        ({"size": [48, 64]}, {"height": 0}, "a mask is for 48×64"),
        ({"counts": [5, 10**12]}, {}, "do not fit"),
        ({"counts": [5, "x"]}, {}, "p01"),
        ({"counts": "~~"}, {}, "damaged"),
    ],
)
@pytest.mark.parametrize("task", ["segmentation", "detection"])
def test_run_lengths_that_are_not_their_images_are_refused(load, region, stated, words, task):
    content = coco_content(ITEMS, "mask")
    content["annotations"][0]["segmentation"] |= region
    content["images"][1] |= stated
    with pytest.raises(ow.Error, match=words):
        load(content, task=task)


def test_crowds_are_ignored_unless_the_mark_only_means_run_lengths(load):
    content = coco_content(ITEMS, "mask")
    content["annotations"][0]["iscrowd"] = 1
    np.testing.assert_array_equal(load(content).targets.values[1], ITEMS[1].mask * 255)
    assert boxes_of(load(content, task="detection"))[1] == []
    require_masks(load(content, crowds="objects"), ITEMS)
    supervision = [{**each, "supercategory": "common-objects"} for each in content["categories"]]
    require_masks(load({**content, "categories": supervision}), ITEMS)
    for entry in content["annotations"]:
        entry["iscrowd"] = 1
    require_masks(load(content), ITEMS)


@pytest.fixture
def sideways(save):
    """Stores the images as a camera on its side does, with the sizes from their headers."""

    def write(content, orientation=6):
        exif = Image.Exif()
        exif[274] = orientation
        for scene, image in zip(ITEMS, content["images"], strict=True):
            stored = np.rot90(scene.image, {6: 1, 8: -1}[orientation], (1, 2))
            save(f"images/{scene.name}.png", stored, exif=exif)
            image |= {"width": HEIGHT, "height": WIDTH}
        return content

    return write


@pytest.mark.parametrize("orientation", [6, 8])
@pytest.mark.parametrize("kind", ["polygon", "mask"])
def test_shapes_drawn_before_the_exif_turn(load, sideways, orientation, kind):
    content = sideways(coco_content(ITEMS, "polygon"), orientation)
    things = [thing for scene in ITEMS for thing in scene.things]
    for entry, thing in zip(content["annotations"], things, strict=True):
        x, y = np.transpose(thing.outline)
        outline = np.c_[y, WIDTH - x] if orientation == 6 else np.c_[HEIGHT - y, x]
        stored = np.rot90(thing.mask, 1 if orientation == 6 else -1)
        region = {"size": stored.shape, "counts": runs(stored.T.ravel())}
        entry |= {
            "bbox": [],
            "segmentation": region if kind == "mask" else [outline.ravel().tolist()],
        }
    require_masks(load(content), ITEMS)
    require_boxes(load(content, task="detection"), ITEMS)


def test_sizes_from_before_the_exif_turn_with_boxes_from_after_it(load, sideways):
    content = sideways(coco_content(ITEMS))
    content["annotations"] = [each for each in content["annotations"] if each["bbox"][0] < 16]
    cats = [scene._replace(things=scene.things[:1]) for scene in ITEMS]
    with pytest.raises(ow.Error, match=r"EXIF.*--drawn-on upright.*--drawn-on stored"):
        load(content)
    require_boxes(load(content, drawn_on="upright"), cats)
    require_boxes(load({**content, "info": {"contributor": "Label Studio"}}), cats)
    content["annotations"].append({"image_id": 0, "category_id": 7, "bbox": [26, 2, 5, 5]})
    assert boxes_of(load(content))[0] == [[26, 2, 31, 7, 0]]  # it fits only the upright image


def test_label_studio_stretches_its_outlines_to_the_wrong_size(load, sideways):
    content = sideways(coco_content(ITEMS, "polygon"))
    for entry in content["annotations"]:
        outline = np.reshape(entry["segmentation"], (-1, 2)) * [HEIGHT / WIDTH, WIDTH / HEIGHT]
        entry["segmentation"] = [outline.ravel().tolist()]
    require_masks(load({**content, "info": {"contributor": "Label Studio"}}), ITEMS)


def test_a_long_description_may_come_first(load):
    content = {key: value for key, value in coco_content(ITEMS).items() if key != "info"}
    require_boxes(load({"info": {"description": "words " * 20_000}, **content}), ITEMS)
