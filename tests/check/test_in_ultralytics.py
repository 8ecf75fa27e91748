"""Our YAML in real Ultralytics: the transforms that it builds. scripts/test-ultralytics runs it."""

import importlib.util
import os
import random

import albumentations as A
import numpy as np
import pytest
import torch
from PIL import Image
from pipelines import DATA, WITH_BOXES, Opened

import orbitwise as ow
from orbitwise._check.ultralytics.transformations import MosaicTile
from orbitwise._export import ULTRALYTICS_DEFAULTS

SIDE = 64
UNASKED = [("Blur", 0.01), ("MedianBlur", 0.01), ("ToGray", 0.01), ("CLAHE", 0.01)]

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("ultralytics") is None
    and os.environ.get("ORBITWISE_EXPORT_TARGETS") != "ultralytics",
    reason="Ultralytics is not installed here; scripts/test-ultralytics checks it",
)


class Trainer:
    """Builds the training set from a file, as ``model.train(cfg=file)`` does."""

    def __init__(self, folder):
        self.folder = folder
        # Boxes of 8 pixels on an even grid, each with a class of its own.
        cells = [(column, row) for column in range(4) for row in range(4)]
        lines = [
            f"{n} {(c + 0.5) / 4} {(r + 0.5) / 4} 0.125 0.125" for n, (c, r) in enumerate(cells)
        ]
        for name in ("images", "labels", "classes/a"):
            (folder / name).mkdir(parents=True)
        for number in range(4):
            pixels = np.random.default_rng(number).integers(0, 256, (SIDE, SIDE, 3), np.uint8)
            for name in ("images", "classes/a"):
                Image.fromarray(pixels).save(folder / name / f"{number}.png")
            (folder / f"labels/{number}.txt").write_text("\n".join(lines))

    def settings(self, text):
        from ultralytics.cfg import get_cfg
        from ultralytics.utils import YAML

        (path := self.folder / "cfg.yaml").write_text(text)
        return get_cfg(overrides={**YAML.load(path), "imgsz": SIDE})

    def detection_set(self, text):
        from ultralytics.data import build_yolo_dataset

        data = {"names": {n: str(n) for n in range(16)}, "channels": 3}
        return build_yolo_dataset(self.settings(text), str(self.folder / "images"), 4, data)

    def detector(self, text):
        """The strengths that its transforms hold, where they are not 0."""
        before, mixup, cutmix, extra, hsv, *flips, final = self.detection_set(
            text
        ).transforms.transforms
        mosaic, paste, warp = before.transforms
        held = {key: getattr(warp, key) for key in ("degrees", "translate", "scale", "shear")}
        held |= {type(step).__name__: step.p for step in (mosaic, paste, mixup, cutmix)}
        held |= {flip.direction: flip.p for flip in flips}
        held |= {"hue": hsv.hgain, "saturation": hsv.sgain, "value": hsv.vgain}
        held |= {"perspective": warp.perspective, "bgr": final.bgr}
        held["albumentations"] = [(type(t).__name__, t.p) for t in extra.transform if t.p]
        return {key: value for key, value in held.items() if value}

    def classifier(self, text):
        """The torchvision transforms that it builds, by name, where they do anything."""
        from ultralytics.data import ClassificationDataset

        settings = self.settings(text)
        assert settings.task == "classify"
        built = ClassificationDataset(self.folder / "classes", settings, augment=True)
        steps = {type(step).__name__: step for step in built.torch_transforms.transforms}
        jitter = steps.get("ColorJitter")
        parts = ("brightness", "contrast", "saturation", "hue")
        idle = ["ToTensor", "Normalize", *(n for n, s in steps.items() if getattr(s, "p", 1) == 0)]
        idle += ["ColorJitter"] * (not any(getattr(jitter, part, None) for part in parts))
        return {name: step for name, step in steps.items() if name not in idle}


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:  # it reads these on import
        patch.setenv("YOLO_OFFLINE", "true")
        patch.setenv("YOLO_AUTOINSTALL", "false")
        patch.setenv("YOLO_CONFIG_DIR", str(tmp_path_factory.mktemp("settings")))
        from ultralytics.utils import ONLINE

        assert not ONLINE
        yield Trainer(tmp_path_factory.mktemp("data"))


def exported(spec, task):
    return ow.export(spec, to="ultralytics", task=task).code


def test_our_defaults_are_its_own(trainer):
    assert {
        key: trainer.settings("lr0: 0.1").get(key) for key in ULTRALYTICS_DEFAULTS
    } == ULTRALYTICS_DEFAULTS


def test_an_export_for_detection_builds_those_steps_and_no_others(trainer):
    text = exported("vflip+rotate:10+crop:0.125+scale:0.2+shear:5+jitter:0.3+hue:0.1", "detection")
    assert trainer.detector(text) == {
        "vertical": 0.5,
        "degrees": 10,
        "translate": 0.125,
        "scale": 0.2,
        "shear": 5,
        "hue": 0.1,
        "saturation": 0.3,
        "value": 0.3,
        "albumentations": UNASKED,
    }
    assert "CLAHE" in text


def test_an_export_of_nothing_leaves_images_and_boxes_as_they_are(trainer):
    item = trainer.detection_set(exported("none", "detection") + "augmentations: []\n")[0]
    assert (item["img"].permute(1, 2, 0).numpy() == np.array(Image.open(item["im_file"]))).all()
    assert item["bboxes"][:, 2:].tolist() == [[0.125, 0.125]] * 16


def test_an_export_for_classification_builds_those_steps_and_no_others(trainer):
    built = trainer.classifier(exported("hflip+resized-crop:0.7+jitter:0.3", "classification"))
    assert list(built) == ["RandomResizedCrop", "RandomHorizontalFlip", "ColorJitter"]
    jitter = built["ColorJitter"]
    assert built["RandomResizedCrop"].scale == pytest.approx((0.7, 1))
    assert jitter.brightness == jitter.contrast == jitter.saturation == pytest.approx((0.7, 1.3))
    assert jitter.hue is None
    built = trainer.classifier(exported("randaugment:9", "classification"))
    assert list(built) == ["RandomResizedCrop", "RandAugment"]
    assert built["RandomResizedCrop"].scale == (1, 1)
    assert (built["RandAugment"].num_ops, built["RandAugment"].magnitude) == (2, 9)


def mended(settings, folder, data=WITH_BOXES, **edits):
    """The user's file as --write leaves it, and the whole file that check shows."""
    (path := folder / "hyp.yaml").write_text(settings)
    opened = Opened(path, data)
    opened.mend(**edits)
    assert all(change.done for change in opened.changes)
    return opened.written(), opened.code


def test_a_mended_detector_builds_the_changes_and_keeps_the_rest(trainer, tmp_path):
    given = "degrees: 40\nscale: [0.5, 2]\nflipud: 0.5\nmixup: 0.1\n"
    edits = {"weaken": ["degrees", "scale", "mosaic"], "drop": ["flipud", "ToGray"]}
    expected = trainer.detector(given) | {"degrees": 20, "scale": [0.71, 1.41], "Mosaic": 0.5}
    expected |= {"shear": 10, "albumentations": [s for s in UNASKED if s[0] != "ToGray"]}
    del expected["vertical"]
    for text in mended(given, tmp_path, **edits, add=["shear:10"]):
        assert trainer.detector(text) == expected


def test_a_mended_classifier_builds_what_was_judged(trainer, tmp_path):
    edits = {"drop": ["auto_augment", "fliplr"], "weaken": ["erasing", "scale"]}
    for text in mended("task: classify\nerasing: 0.8\n", tmp_path, DATA, **edits):
        built = trainer.classifier(text)
        assert list(built) == ["RandomResizedCrop", "RandomErasing"]
        assert (built["RandomResizedCrop"].scale, built["RandomErasing"].p) == ((0.75, 1), 0.4)


def test_the_advice_on_real_data_is_what_trains(trainer, tmp_path, arrows):
    (path := tmp_path / "hyp.yaml").write_text("task: classify\nauto_augment: null\nerasing: 0\n")
    result = ow.check(*arrows, pipeline=path, add=False, views=4, write=tmp_path / "mended.yaml")
    assert ("fliplr", "drop") in [(change.step, change.action) for change in result.changes]
    assert "RandomHorizontalFlip" in trainer.classifier(path.read_text())
    assert "RandomHorizontalFlip" not in trainer.classifier((tmp_path / "mended.yaml").read_text())


def test_the_arguments_of_a_run_are_read_and_mended(trainer, tmp_path):
    from ultralytics.utils import YAML

    steps = [A.RandomGamma((40, 160), p=0.3), A.ToGray(p=0.2), A.VerticalFlip(p=0.5)]
    settings = vars(trainer.settings("rect: true")) | {"augmentations": list(map(A.to_dict, steps))}
    YAML.save(path := tmp_path / "args.yaml", settings)
    trained = [step.name for step in Opened(path, WITH_BOXES).steps if step.chance]
    assert trained == [
        *("scale", "translate", "RandomGamma", "ToGray", "VerticalFlip"),
        *("hsv_h", "hsv_s", "hsv_v", "fliplr"),
    ]
    assert "Mosaic" not in trainer.detector(path.read_text())
    for text in mended(path.read_text(), tmp_path, weaken=["RandomGamma"], drop=["ToGray"]):
        gamma, flip = trainer.detection_set(text).transforms.transforms[3].transform
        assert (gamma.p, type(flip), flip.p) == (0.3, A.VerticalFlip, 0.5)
        assert 40 < gamma.gamma_limit[0] < 100 < gamma.gamma_limit[1] < 160


def test_our_mosaic_cuts_objects_as_its_own_does(trainer):
    """Neither changes the scale. Ours favours large tiles, and so cuts a few boxes less."""
    random.seed(0)
    dataset = trainer.detection_set(exported("none", "detection").replace("mosaic: 0", "mosaic: 1"))
    theirs = torch.cat([dataset[n % 4]["bboxes"][:, 2:] * SIDE for n in range(400)])
    centres = torch.cartesian_prod(*[torch.arange(8.0, SIDE, 16)] * 2)
    boxes = torch.cat((centres - 4, centres + 4, torch.zeros(16, 1)), 1)
    torch.manual_seed(0)
    moved = torch.cat(MosaicTile()(torch.zeros(800, 1, SIDE, SIDE), boxes=[boxes] * 800)[1])
    ours = moved[:, 2:4] - moved[:, :2]
    ours = ours[ours.amin(1) > 2]  # it drops thinner boxes
    assert float(theirs.max()) == pytest.approx(float(ours.max())) == 8
    cut = [float((sides.amin(1) < 7.5).float().mean()) for sides in (theirs, ours)]
    assert cut == pytest.approx([0.27, 0.2], abs=0.03)
