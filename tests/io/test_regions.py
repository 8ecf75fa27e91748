"""Masks and boxes, in the formats that people have them in."""

import builtins
import io
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import orbitwise as ow

NAMES, HEIGHT, WIDTH = ("cat", "dog"), 24, 32


def scenes(count=24):
    """Images with their boxes. The first has none."""
    rng = np.random.default_rng(0)
    for number in range(count):
        image, boxes = rng.integers(0, 60, (3, HEIGHT, WIDTH), np.uint8), []
        for label in range(number % 3):
            x, y = int(rng.integers(0, 8)) + 16 * label, int(rng.integers(0, 16))
            image[label, y : y + 8, x : x + 6] = 255
            boxes.append((x, y, x + 6, y + 8, label))
        yield f"p{number:02}", image, boxes


def as_voc(save, items):
    for name, image, boxes in items:
        save(f"voc/JPEGImages/{name}.png", image)
        objects = "".join(
            f"<object><name>{NAMES[c]}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
            f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for x1, y1, x2, y2, c in boxes
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        path = save(f"voc/Annotations/{name}.xml", f"<annotation>{size}{objects}</annotation>")
    return path.parents[1]


def as_yolo(save, items, polygons=False):
    for name, image, boxes in items:
        save(f"yolo/images/train/{name}.png", image)
        rows = []
        for x1, y1, x2, y2, c in reversed(boxes):
            box = [((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1)]
            points = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)] if polygons else box
            rows.append(f"{c} " + " ".join(f"{x / WIDTH:.6f} {y / HEIGHT:.6f}" for x, y in points))
        save(f"yolo/labels/train/{name}.txt", "\r\n".join(rows))
    return save("yolo/data.yaml", "train: images/train\nnames: [cat, dog]\n").parent


def as_coco(save, items):
    content = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 7 + i, "name": n} for i, n in enumerate(NAMES)],
    }
    for number, (name, image, boxes) in enumerate(items):
        save(f"coco/images/{name}.png", image)
        content["images"].append(
            {"id": number, "file_name": f"{name}.png", "width": WIDTH, "height": HEIGHT}
        )
        for x1, y1, x2, y2, c in boxes:
            outline = [[x1, y1, x2, y1, x2, y2, x1, y2]]
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": outline}
            content["annotations"].append({"image_id": number, "category_id": 7 + c, **box})
    return save("coco/annotations.json", json.dumps(content)).parent


def test_one_dataset_in_three_formats_gives_the_same_boxes_and_ranking(save):
    items, rankings = list(scenes()), []
    for write in (as_voc, as_yolo, as_coco):
        folder = write(save, items)
        data = ow.load(folder, size="native", task="detection")
        assert (data.task, data.classes, len(data)) == ("detection", NAMES, len(items))
        for found, (_, _, boxes) in zip(data.targets.values, items, strict=True):
            np.testing.assert_allclose(sorted(found.tolist()), boxes, atol=1e-3)
        ranked = ow.rank(
            folder, transforms=["hflip", "rotate:45", "hue:0.5"], task="detection", views=4
        )
        rankings.append({c.transform: c.score for c in ranked.candidates})
    assert rankings[1] == pytest.approx(rankings[0], abs=1e-4)
    assert rankings[2] == pytest.approx(rankings[0], abs=1e-4)


def test_the_file_that_describes_a_dataset_may_be_given_in_its_place(save):
    items = list(scenes(6))
    for file in (as_yolo(save, items) / "data.yaml", as_coco(save, items) / "annotations.json"):
        assert [len(boxes) for boxes in ow.load(file, task="detection").targets.values] == [
            0,
            1,
            2,
        ] * 2
    assert ow.load(file.parent / "images", file, task="detection").classes == NAMES


def test_polygons_become_masks(save):
    items = list(scenes(6))
    for folder in (as_yolo(save, items, polygons=True), as_coco(save, items)):
        data = ow.load(folder, size="native", task="segmentation")
        for label, name in enumerate(NAMES):
            assert torch.equal(
                data.targets.values == data.classes.index(name), data.x[:, label] == 255
            )


def test_boxes_follow_the_image_when_it_is_resized(save):
    data = ow.load(as_voc(save, scenes(6)), size=(48, 48))
    for image, boxes in zip(data.x, data.targets.values, strict=True):
        for *corners, label in boxes.tolist():
            rows, columns = (image[int(label)] > 150).numpy().nonzero()
            assert corners == pytest.approx(
                [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1.1
            )


@pytest.mark.parametrize(
    ("box", "words"), [((3, 3, 3, 9, 0), "no area"), ((40, 3, 50, 9, 0), "outside")]
)
def test_an_unsound_box_is_named(save, cli, box, words):
    items = list(scenes(6))
    items[1][2].append(box)
    said = " ".join(cli("inspect", as_voc(save, items)).out.split())
    assert "p01" in said
    assert words in said


def test_a_missing_annotation_is_named(save, cli):
    folder = as_voc(save, scenes(6))
    (folder / "Annotations/p04.xml").unlink()
    assert "p04" in cli("inspect", folder).out


def paletted(mask):
    image = Image.fromarray(mask)
    image.putpalette([0, 0, 0, 200, 0, 0, 0, 0, 200])
    return image


COLOURS = np.array([[0, 0, 0], [0, 0, 128], [128, 0, 0]], np.uint8)


@pytest.mark.parametrize(
    ("encode", "classes"),
    [
        (lambda mask: mask, 3),
        (paletted, 3),
        (lambda mask: mask.astype(np.uint16), 3),
        (lambda mask: np.stack([mask] * 3), 3),
        (lambda mask: COLOURS[mask].transpose(2, 0, 1), 3),
        (lambda mask: (mask > 0).astype(np.uint8) * 255, 2),
        (lambda mask: mask > 0, 2),
    ],
)
def test_masks_however_they_are_stored(save, tmp_path, encode, classes):
    masks = []
    for name, image, _ in scenes(6):
        masks.append(((image[0] == 255) + 2 * (image[1] == 255)).astype(np.uint8))
        save(f"images/{name}.png", image)
        save(f"masks/{name}_mask.png", encode(masks[-1]))
    data = ow.load(tmp_path, size="native")
    assert (data.task, len(data.classes)) == ("segmentation", classes)
    np.testing.assert_array_equal(data.targets.values, np.minimum(masks, classes - 1))


def test_a_mask_of_another_size_is_named(save, tmp_path):
    for name, image, _ in scenes(6):
        save(f"images/{name}.png", image)
        save(
            f"masks/{name}.png",
            (image[0, :, : 20 if name == "p02" else None] == 255).astype(np.uint8),
        )
    with pytest.raises(ow.Error, match=r"p02.*24×20"):
        ow.load(tmp_path)


def test_inspect_draws_the_targets(save, tmp_path):
    result = ow.inspect(as_voc(save, scenes(6)))
    result.save_report(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("data:image/png") == 6
    assert len(result.example_boxes) == 6
    assert len(result.plot().axes[0].child_axes) == 6


def test_old_line_ends_and_an_empty_annotation(save, cli):
    folder = as_yolo(save, scenes(6))
    save("yolo/data.yaml", b"train: images/train\rnames: [cat, dog]\r")
    assert ow.load(folder).classes == NAMES
    folder = as_voc(save, scenes(6))
    save("voc/Annotations/p04.xml", "")
    assert [entry.file for entry in ow.load(folder).skipped] == ["JPEGImages/p04.png"]


def test_rank_reads_each_label_file_once_and_detects_no_encoding(save, monkeypatch):
    import charset_normalizer

    folder, reads, detected = as_yolo(save, scenes()), Counter(), []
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
    assert [reads[f"{name}.txt"] for name, _, _ in scenes()] == [1] * 24
    assert all(b"names" in text for text in detected)
