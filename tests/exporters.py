"""One set of shapes, and how each labelling tool writes it."""

import base64
import io
import json
from typing import NamedTuple

import numpy as np
from matplotlib.path import Path
from PIL import Image

NAMES, HEIGHT, WIDTH = ("cat", "dog"), 24, 32


class Thing(NamedTuple):
    label: int
    outline: list

    @property
    def name(self):
        return NAMES[self.label]

    @property
    def box(self):
        return [*np.min(self.outline, 0).tolist(), *np.max(self.outline, 0).tolist()]

    @property
    def mask(self):
        centres = np.indices((HEIGHT, WIDTH))[::-1].reshape(2, -1).T + 0.5
        return Path(self.outline).contains_points(centres).reshape(HEIGHT, WIDTH)


class Scene(NamedTuple):
    name: str
    image: np.ndarray
    things: list

    @property
    def mask(self):
        empty = np.zeros((HEIGHT, WIDTH), np.uint8)
        return sum((thing.mask * np.uint8(thing.label + 1) for thing in self.things), empty)


def scenes(count=6):
    """L-shaped things, each bright in its class's channel. Every third image has none."""
    rng, made = np.random.default_rng(0), []
    for number in range(count):
        image, things = rng.integers(0, 60, (3, HEIGHT, WIDTH), np.uint8), []
        for label in range(number % 3):
            corner = int(rng.integers(0, 8)) + 16 * label, int(rng.integers(0, 16))
            outline = np.add([(0, 0), (3, 0), (3, 4), (6, 4), (6, 8), (0, 8)], corner)
            things.append(Thing(label, outline.tolist()))
            image[label][things[-1].mask] = 255
        made.append(Scene(f"p{number:02}", image, things))
    return made


def boxes_of(data):
    return [sorted(each.tolist()) for each in data.targets.values]


def require_boxes(data, items):
    assert (data.task, data.classes, len(data)) == ("detection", NAMES, len(items))
    for found, scene in zip(boxes_of(data), items, strict=True):
        np.testing.assert_allclose(found, [[*t.box, t.label] for t in scene.things], atol=1e-3)


def require_masks(data, items, names=("background", *NAMES)):
    assert (data.task, data.classes) == ("segmentation", names)
    np.testing.assert_array_equal(data.targets.values, [scene.mask for scene in items])


def runs(flags):
    ends = np.flatnonzero(np.diff(np.r_[0, flags.astype(int), 2]))
    return np.diff(np.r_[0, ends]).tolist()


def save_images(save, folder, items):
    for scene in items:
        save(f"{folder}/{scene.name}.png", scene.image)


def voc(save, items, kind="box"):
    save_images(save, "voc/JPEGImages", items)
    for scene in items:
        objects = "".join(
            f"<object><name>{t.name}</name><bndbox><xmin>{t.box[0] + 1}</xmin>"
            f"<ymin>{t.box[1] + 1}</ymin><xmax>{t.box[2]}</xmax><ymax>{t.box[3]}</ymax>"
            "</bndbox></object>"
            for t in scene.things
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        path = save(
            f"voc/Annotations/{scene.name}.xml", f"<annotation>{size}{objects}</annotation>"
        )
    return path.parents[1]


def yolo_lines(scene, kind="box"):
    lines = []
    for thing in reversed(scene.things):
        x1, y1, x2, y2 = thing.box
        box = [((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1)]
        shares = np.divide(box if kind == "box" else thing.outline, (WIDTH, HEIGHT))
        lines.append(" ".join([str(thing.label), *(f"{share:.6f}" for share in shares.flat)]))
    return "\r\n".join(lines)


def yolo(save, items, kind="box", split="train"):
    save_images(save, f"yolo/images/{split}", items)
    for scene in items:
        save(f"yolo/labels/{split}/{scene.name}.txt", yolo_lines(scene, kind))
    return save("yolo/data.yaml", "train: images/train\nnames: [cat, dog]\n").parent


def coco_content(items, kind="box"):
    categories = [{"id": 7 + i, "name": name} for i, name in enumerate(NAMES)]
    content = {"images": [], "annotations": [], "categories": categories}
    for number, scene in enumerate(items):
        size = {"width": WIDTH, "height": HEIGHT}
        content["images"].append({"id": number, "file_name": f"{scene.name}.png", **size})
        for thing in scene.things:
            x1, y1, x2, y2 = thing.box
            entry = {"image_id": number, "category_id": 7 + thing.label}
            if kind == "mask":
                entry["segmentation"] = {
                    "size": [HEIGHT, WIDTH],
                    "counts": runs(thing.mask.T.ravel()),
                }
            else:
                outlines = [np.ravel(thing.outline).tolist()] * (kind == "polygon")
                entry |= {"bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": outlines}
            content["annotations"].append(entry)
    return content


def coco(save, items, kind="box"):
    save_images(save, "coco/images", items)
    return save("coco/annotations.json", json.dumps(coco_content(items, kind))).parent


def as_base64(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def labelme_content(scene, kind="box"):
    shapes = []
    for thing in scene.things:
        x1, y1, x2, y2 = thing.box
        shape = {"shape_type": "rectangle", "points": [[x2, y1], [x1, y2]]}
        if kind == "polygon":
            shape = {"shape_type": "polygon", "points": thing.outline}
        elif kind == "mask":
            patch = as_base64(thing.mask[y1:y2, x1:x2].astype(np.uint8))
            shape = {"shape_type": "mask", "points": [[x1, y1], [x2 - 1, y2 - 1]], "mask": patch}
        shapes.append({"label": thing.name, "group_id": None, **shape})
    size = {"imageHeight": HEIGHT, "imageWidth": WIDTH}
    return {"shapes": shapes, "imagePath": f"{scene.name}.png", "imageData": None, **size}


def labelme(save, items, kind="box"):
    save_images(save, "labelme", items)
    for scene in items:
        path = save(f"labelme/{scene.name}.json", json.dumps(labelme_content(scene, kind)))
    return path.parent


def cvat_shape(thing, kind="box", more=""):
    x1, y1, x2, y2 = thing.box
    points = ";".join(f"{x},{y}" for x, y in thing.outline)
    lengths = ", ".join(map(str, runs(thing.mask[y1:y2, x1:x2].ravel())))
    place = {
        "box": f'xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"',
        "polygon": f'points="{points}"',
        "mask": f'rle="{lengths}" left="{x1}" top="{y1}" width="{x2 - x1}" height="{y2 - y1}"',
    }
    return f'<{kind} label="{thing.name}" {place[kind]} {more}/>'


def cvat_file(body, meta=""):
    labels = "".join(f"<label><name>{name}</name></label>" for name in NAMES)
    meta = f"<meta><task><labels>{labels}</labels>{meta}</task></meta>"
    return f"<annotations><version>1.1</version>{meta}{body}</annotations>"


def cvat_image(name, shapes, more=""):
    return f'<image name="{name}.png" width="{WIDTH}" height="{HEIGHT}" {more}>{shapes}</image>'


def cvat(save, items, kind="box"):
    save_images(save, "cvat/images", items)
    images = (cvat_image(s.name, "".join(cvat_shape(t, kind) for t in s.things)) for s in items)
    return save("cvat/annotations.xml", cvat_file("".join(images))).parent


def brush_code(mask):
    """Runs of RGBA values, with the first pixel spelled out as a block of single values."""
    values = np.repeat(mask.ravel(), 4)
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    bits += f"000{3:03b}" + f"{255 * int(values[0]):08b}" * 4
    for place, length in enumerate(runs(values[4:])):
        bits += f"111{length - 1:016b}{255 * (place % 2):08b}" * (length > 0)
    return [int(bits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(bits), 8)]


def label_studio_result(thing, kind="box"):
    x1, y1, x2, y2 = np.divide(thing.box, (WIDTH, HEIGHT) * 2) * 100
    control, value = {
        "box": ("rectanglelabels", {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1}),
        "polygon": (
            "polygonlabels",
            {"points": (np.divide(thing.outline, (WIDTH, HEIGHT)) * 100).tolist()},
        ),
        "mask": ("brushlabels", {"format": "rle", "rle": brush_code(thing.mask)}),
    }[kind]
    size = {"original_width": WIDTH, "original_height": HEIGHT}
    return {**size, "type": control, "value": {**value, control: [thing.name]}}


def label_studio_tasks(items, kind="box"):
    return [
        {
            "id": 50 - number,
            "annotations": [
                {"id": 1, "result": [label_studio_result(t, kind) for t in scene.things]}
            ],
            "data": {"image": f"/data/upload/3/0a1b2c3d-{scene.name}.png"},
        }
        for number, scene in enumerate(items)
    ]


def label_studio(save, items, kind="box"):
    save_images(save, "studio/images", items)
    return save("studio/project.json", json.dumps(label_studio_tasks(items, kind))).parent


def mmsegmentation(save, items, kind="mask"):
    save_images(save, "mmseg/img_dir/train", items)
    for scene in items:
        save(f"mmseg/ann_dir/train/{scene.name}.png", scene.mask)
    return save("mmseg/classes.txt", "background\ncat\ndog\n").parent


def cvat_masks(save, items, kind="mask", colours=((0, 0, 0), (250, 50, 83), (51, 221, 255))):
    save_images(save, "export/JPEGImages", items)
    for scene in items:
        painted = np.array(colours, np.uint8)[scene.mask].transpose(2, 0, 1)
        save(f"export/SegmentationClass/{scene.name}.png", painted)
        save(f"export/SegmentationObject/{scene.name}.png", (painted > 0) * np.uint8(128))
    names = ("background", *NAMES)
    lines = (f"{name}:{r},{g},{b}::\n" for name, (r, g, b) in zip(names, colours, strict=True))
    return save("export/labelmap.txt", "# label:color_rgb:parts:actions\n" + "".join(lines)).parent
