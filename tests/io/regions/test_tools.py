"""VOC, and what LabelMe, CVAT and Label Studio write."""

import json

import numpy as np
import pytest

import orbitwise as ow

from exporters import (
    HEIGHT,
    WIDTH,
    as_base64,
    boxes_of,
    cvat_file,
    cvat_image,
    cvat_shape,
    label_studio_tasks,
    labelme,
    labelme_content,
    require_boxes,
    require_masks,
    save_images,
    scenes,
    voc,
)

ITEMS = scenes()


def test_voc_counts_pixels_from_one_and_takes_no_part_for_an_object(save):
    folder = voc(save, ITEMS)
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>1</xmax><ymax>24</ymax></bndbox>"
    whole = f"<object><part><name>ear</name>{box}</part><name>cat</name>{box}</object>"
    save("voc/Annotations/p00.xml", f"<annotation><filename>p01.png</filename>{whole}</annotation>")
    assert boxes_of(ow.load(folder))[0] == [[0, 0, 1, 24, 0]]


def test_voc_lists_what_has_no_partner_and_obeys_its_splits(save):
    folder = voc(save, ITEMS)
    (folder / "Annotations/p04.xml").rename(folder / "Annotations/p01_old.xml")
    save("voc/Annotations/p03.xml", "")
    save("voc/ImageSets/Main/trainval.txt", "p00\np01\np02\np05\n")
    save("voc/ImageSets/Main/val.txt", "p05\n")
    data = ow.load(folder)
    require_boxes(data, ITEMS[:3])
    require_boxes(data.test, ITEMS[5:])
    names = ["Annotations/p01_old.xml", "JPEGImages/p03.png", "JPEGImages/p04.png"]
    assert [entry.file for entry in data.skipped] == names


def test_labelme_goes_by_image_path(save, tmp_path):
    save_images(save, "photos", ITEMS)
    for scene, other in zip(ITEMS, reversed(ITEMS), strict=True):
        content = {**labelme_content(scene), "imagePath": f"..\\photos\\{scene.name}.png"}
        save(f"json/{other.name}.json", json.dumps(content))
    require_boxes(ow.load(tmp_path), ITEMS)


def test_labelme_without_its_images(save, tmp_path):
    for scene in ITEMS:
        copy = {"imageData": as_base64(scene.image.transpose(1, 2, 0))}
        save(f"{scene.name}.json", json.dumps(labelme_content(scene, "polygon") | copy))
    data = ow.load(tmp_path)
    require_masks(data, ITEMS)
    np.testing.assert_array_equal(data.x, [scene.image for scene in ITEMS])


def test_labelmes_circles_groups_layers_and_lines(save):
    def shape(label, kind, points, group=None):
        return {"label": label, "shape_type": kind, "points": points, "group_id": group}

    shapes = [
        shape("cat", "rectangle", [[8, 8], [10, 10]], 1),
        shape("dog", "circle", [[9, 9], [12, 13]]),
        shape("cat", "rectangle", [[20, 2], [22, 4]], 1),
        shape("__ignore__", "polygon", [[0, 20], [9, 20], [0, 24]]),
        shape("road", "line", [[0, 0], [9, 9]]),
    ]
    folder = labelme(save, ITEMS[:1])
    save("labelme/p00.json", json.dumps({**labelme_content(ITEMS[0]), "shapes": shapes}))
    boxes = boxes_of(ow.load(folder, task="detection"))
    np.testing.assert_allclose(boxes, [[[4, 4, 14, 14, 1], [8, 2, 22, 10, 0]]], atol=1e-3)
    data = ow.load(folder, task="segmentation")
    assert data.targets.values[0][[9, 3, 21], [9, 21, 1]].tolist() == [2, 1, 255]
    assert any("1 line" in note for note in data.notes)


def test_cvats_turned_shapes_and_layers(save, tmp_path):
    shapes = (
        '<box label="cat" xtl="10" ytl="10" xbr="20" ybr="14" rotation="90" z_order="0"/>'
        '<ellipse label="dog" cx="15" cy="12" rx="8" ry="6" rotation="90" z_order="1"/>'
        '<points label="dog" points="1,2"/>'
    )
    save_images(save, "images", ITEMS[:1])
    save("annotations.xml", cvat_file(cvat_image("p00", shapes)))
    boxes = boxes_of(ow.load(tmp_path))
    np.testing.assert_allclose(boxes, [[[9, 4, 21, 20, 1], [13, 7, 17, 17, 0]]], atol=1e-3)
    assert ow.load(tmp_path, task="segmentation").targets.values.unique().tolist() == [0, 2]


def test_a_cvat_project_has_subsets_with_the_same_names(save, tmp_path):
    body = ""
    for subset, items in (("Train", ITEMS[:3]), ("Validation", ITEMS[3:])):
        for number, scene in enumerate(items):
            save(f"images/{subset}/{number}.png", scene.image)
            body += cvat_image(number, "".join(map(cvat_shape, scene.things)), f'subset="{subset}"')
    data = ow.load(save("annotations.xml", cvat_file(body)))
    require_boxes(data, ITEMS[:3])
    require_boxes(data.test, ITEMS[3:])


def test_cvats_tracks_are_cut_into_frames(save, tmp_path):
    tracks = ""
    for frame, scene in enumerate(ITEMS):
        save(f"images/frame_{frame:06}.PNG", scene.image)
        for thing in scene.things:
            ends = (f'frame="{frame + gone}" outside="{gone}"' for gone in (0, 1))
            shapes = "".join(cvat_shape(thing, more=more) for more in ends)
            tracks += f'<track label="{thing.name}">{shapes}</track>'
    size = f"<original_size><width>{WIDTH}</width><height>{HEIGHT}</height></original_size>"
    save("annotations.xml", cvat_file(tracks, size))
    require_boxes(ow.load(tmp_path), ITEMS)


def test_label_studios_minimal_export(save, tmp_path):
    records = [
        {
            **task["data"],
            "annotation_id": 1,
            "label": [{**r, **r.pop("value")} for r in task["annotations"][0]["result"]],
        }
        for task in label_studio_tasks(ITEMS)
    ]
    save_images(save, "images", ITEMS)
    require_boxes(ow.load(save("min.json", json.dumps(records))), ITEMS)


def test_label_studios_answers_turns_and_labels_apart(save, tmp_path):
    tasks = label_studio_tasks(ITEMS)
    place = {"x": 50, "y": 25, "width": 25, "height": 50, "rotation": 90}
    common = {"id": "r", "original_width": WIDTH, "original_height": HEIGHT}
    results = [{**common, "value": place}, {**common, "value": {**place, "labels": ["dog"]}}]
    tasks[0]["annotations"] += [{"id": 2, "result": results}, {"was_cancelled": True, "result": []}]
    tasks[5]["annotations"] = []
    save_images(save, "images", ITEMS)
    data = ow.load(save("project.json", json.dumps(tasks)))
    assert boxes_of(data)[0] == [pytest.approx([4, 6, 16, 14, 1])]
    assert [s.file for s in data.skipped] == [
        "project.json: task 50, annotation 1",
        "images/p05.png",
    ]


def test_brush_masks_are_paired_through_the_json_or_refused(save, tmp_path):
    items = [scene for scene in ITEMS if scene.things]
    save_images(save, "images", items)
    tasks = label_studio_tasks(items)
    for task, scene in zip(tasks, items, strict=True):
        task["annotations"][0]["result"] = []
        for thing in scene.things:
            name = f"task-{task['id']}-annotation-1-by-1-tag-{thing.name}-0.png"
            save(f"masks/{name}", thing.mask * np.uint8(255))
    for labels in (None, tmp_path / "masks"):
        with pytest.raises(ow.Error, match=r"named by its task.*JSON"):
            ow.load(tmp_path, labels)
    file = save("project.json", json.dumps(tasks))
    require_masks(ow.load(tmp_path), items)
    require_masks(ow.load(tmp_path, file), items)
    require_masks(ow.load(tmp_path / "images", tmp_path), items)
