"""Keypoints in COCO and YOLO files."""

import json

import numpy as np
import pytest

import orbitwise as ow

from exporters import HEIGHT, WIDTH, coco, coco_content, require_boxes, scenes, yolo, yolo_lines

ITEMS, POINTS = scenes(), ("nose", "tail", "paw")


def points_of(thing):
    """The last is not labelled."""
    return np.array([[*np.add(thing.outline[0], 1), 2], [*thing.outline[4], 1], [0, 0, 0]], float)


def require_points(data, names=POINTS, columns=3):
    assert (data.task, data.classes) == ("keypoints", names)
    for found, scene in zip(data.targets.values, ITEMS, strict=True):
        wanted = np.reshape([points_of(thing) for thing in scene.things], (-1, 3, 3))
        np.testing.assert_allclose(found[..., :columns], wanted[..., :columns], atol=1e-3)
        np.testing.assert_array_equal(found[..., 2] > 0, wanted[..., 2] > 0)


def pose(save, columns):
    folder = yolo(save, ITEMS)
    for scene in ITEMS:
        lines = []
        for thing in scene.things:
            shares = (points_of(thing) / (WIDTH, HEIGHT, 1))[:, :columns].ravel().tolist()
            lines.append(" ".join([yolo_lines(scene._replace(things=[thing])), *map(str, shares)]))
        save(f"yolo/labels/train/{scene.name}.txt", "\n".join(lines))
    return folder


@pytest.mark.parametrize("columns", [2, 3])
def test_yolo_pose(save, columns):
    folder = pose(save, columns)
    more = f"kpt_shape: [3, {columns}]\nkpt_names: {{0: [nose, tail, paw]}}"
    save("yolo/data.yaml", f"train: images/train\nnames: [cat, dog]\n{more}")
    require_points(ow.load(folder), columns=columns)
    require_boxes(ow.load(folder, task="detection"), ITEMS)


def test_yolo_pose_shows_by_its_visibilities_and_must_fit_its_shape(save):
    require_points(ow.load(pose(save, 3)), ("0", "1", "2"))
    with pytest.raises(ow.Error, match="9 numbers after its box, and not 4 keypoints"):
        ow.load(save("yolo/data.yaml", "train: images/train\nnc: 2\nkpt_shape: [4, 3]"))


def test_coco_keypoints_are_read_alone_or_when_asked_for(save):
    folder, content = coco(save, ITEMS), coco_content(ITEMS)
    with pytest.raises(ow.Error, match="no keypoints"):
        ow.load(folder, task="keypoints")
    things = [thing for scene in ITEMS for thing in scene.things]
    for entry, thing in zip(content["annotations"], things, strict=True):
        entry["keypoints"] = points_of(thing).ravel().tolist()
    del content["annotations"][0]["bbox"]
    for category in content["categories"]:
        category["keypoints"] = POINTS
    file = save("coco/person_keypoints.json", json.dumps(content))
    require_boxes(ow.load(folder), ITEMS)
    require_points(ow.load(folder, task="keypoints"))
    require_points(ow.load(file))
