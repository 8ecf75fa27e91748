"""Tiny stand-ins for the files and variables that the manual's examples take to be the reader's."""

import json

import numpy as np
import torch
from PIL import Image
from torch import nn

import orbitwise as ow

COUNT, SIDE = 24, 16
CLASSES = ("lying", "standing")
TRAIN_SCRIPT = "from torchvision.transforms import v2\ntrain_transform = v2.RandomRotation(90)\n"


def bars(seed=0):
    """Colour images of one lying or standing bar, with their classes and the bars' boxes."""
    rng = np.random.default_rng(seed)
    images, labels = rng.integers(0, 120, (COUNT, SIDE, SIDE, 3), np.uint8), np.arange(COUNT) % 2
    corners = rng.integers(1, SIDE - 9, (COUNT, 2))
    boxes = np.hstack([corners, corners + np.where(labels[:, None], (3, 9), (9, 3))])
    for image, (left, top, right, bottom) in zip(images, boxes, strict=True):
        image[top:bottom, left:right] = 255
    return images, labels, boxes


def masks():
    images, labels, _ = bars()
    return ((images[..., 0] == 255) * (labels[:, None, None] + 1)).astype(np.uint8)


def network():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)
    return nn.Sequential(*layers)


def variables():
    from torchvision.transforms import v2

    def as_batch(images):
        return torch.from_numpy(images).permute(0, 3, 1, 2) / 255

    (images, labels, boxes), (test_images, test_labels, _) = bars(), bars(seed=1)
    return {
        "x": as_batch(images),
        "y": torch.from_numpy(labels),
        "x_test": as_batch(test_images),
        "y_test": torch.from_numpy(test_labels),
        "mask": torch.from_numpy(masks()).long(),
        "boxes": list(torch.from_numpy(np.c_[boxes, labels]).float()[:, None]),
        "model": network(),
        "train_transform": v2.Compose([v2.RandomHorizontalFlip(), v2.RandomRotation(90)]),
    }


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, "utf-8")
    else:
        Image.fromarray(content).save(path)


def write_images(folder, images=None):
    for i, image in enumerate(bars()[0] if images is None else images):
        write(folder / f"{i}.png", image)


def write_photos(folder):
    for i, (image, label, _) in enumerate(zip(*bars(), strict=True)):
        write(folder / CLASSES[label] / f"{i}.png", image)


def write_table(path):
    rows = (f"{i}.png,{CLASSES[label]},p{i // 4}\n" for i, label in enumerate(bars()[1]))
    write(path, "file,label,patient\n" + "".join(rows))


def write_scans(folder):
    write_images(folder / "images")
    write_images(folder / "masks", masks())


def write_yolo(folder):
    write_images(folder / "images/train")
    for i, (_, label, box) in enumerate(zip(*bars(), strict=True)):
        numbers = np.r_[(box[:2] + box[2:]) / 2, box[2:] - box[:2]] / SIDE
        write(folder / f"labels/train/{i}.txt", " ".join(map(str, (label, *numbers))))
    write(folder / "data.yaml", f"train: images/train\nnames: {json.dumps(CLASSES)}\n")


def write_onnx(path):
    example, batch = (torch.zeros(2, 3, SIDE, SIDE),), {"x": {0: "batch"}}
    torch.onnx.export(network(), example, path, input_names=["x"], dynamic_axes=batch, dynamo=False)


def write_backbone(folder):
    """A local folder comes before the hub's model of the same name."""
    import timm
    from timm.models._hub import save_for_hf

    folder.mkdir(parents=True)
    save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)


def write_policy(path):
    from orbitwise.transforms._grammar import write_policy

    write_policy(path, "hflip+crop:2", ow.inspect(*bars()[:2]).data, [])


FILES = {
    "photos/": write_photos,
    "images/": write_images,
    "labels.csv": write_table,
    "scans/": write_scans,
    "yolo/": write_yolo,
    "data.npz": lambda path: np.savez(path, x=bars()[0], y=bars()[1]),
    "hyp.yaml": lambda path: write(path, "fliplr: 0.5\nflipud: 0.5\ndegrees: 90\nimgsz: 16\n"),
    "train.py": lambda path: write(path, TRAIN_SCRIPT),
    "policy.json": write_policy,
    "model.onnx": write_onnx,
    "timm/resnet18.a1_in1k": write_backbone,
}
