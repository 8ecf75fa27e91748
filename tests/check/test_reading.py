"""What each library's steps are read as, and that mended code runs. Nothing here is scored."""

import json

import albumentations as A
import kornia.augmentation as K
import numpy as np
import pytest
import timm.data
import torch
import yaml
from PIL import Image
from torchvision import transforms as T
from torchvision.transforms import v2

import orbitwise as ow
from orbitwise._check.api import _portable
from orbitwise._check.mending import Mender
from orbitwise._check.parts import parts_of
from orbitwise._check.reading import library_of, tree_of

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), np.uint8)
DATA = ow.load(PIXELS, np.arange(8) % 2)
PHOTO = np.random.default_rng(1).integers(0, 256, (70, 90, 3), np.uint8)
NORMAL = (0.5,) * 3


def read(pipeline, side=32):
    parts = parts_of(tree_of(pipeline), DATA, side, "it")
    return [p.action or _portable(p.steps, DATA.form.shape) or "called" for p in parts]


def defined(code, **own):
    exec(code, own)
    return own["train_transform"]


def darken(image):
    return image * torch.rand(())


READINGS = [
    (T.RandomHorizontalFlip(), "hflip"),
    (T.RandomHorizontalFlip(1), "preprocessing"),
    (T.RandomVerticalFlip(0), "keep"),
    (T.RandomCrop(32, padding=4), "crop:0.125"),
    (T.RandomCrop(32), "preprocessing"),
    (T.RandomResizedCrop(224), "resized-crop:0.08"),
    (T.RandomAffine(10, (0.1, 0.2), (0.9, 1.1), 5), "rotate:10+scale:0.1+shear:5+crop:0.2"),
    (T.ColorJitter(0.4, 0.4, 0.4, 0.1), "jitter:0.4+hue:0.1"),
    (T.ColorJitter(0.3), "jitter:0.3:only=brightness"),
    (T.RandomGrayscale(0.2), "grey:p=0.2"),
    (T.RandomApply([T.RandomRotation(20)], 0.3), "rotate:20:p=0.3"),
    (T.RandomChoice([T.RandomRotation((a, a)) for a in (0, 90, 180, 270)]), "rot90"),
    (T.RandAugment(), "randaugment:9"),
    (T.AutoAugment(), "called"),
    (v2.TrivialAugmentWide(), "trivialaugment"),
    (v2.RandomErasing(0.25, (0.1, 0.3)), "cutout:0.2:p=0.25"),
    (v2.GaussianNoise(sigma=0.1), "noise:0.1"),
    (v2.RandomPerspective(), "called"),
    (v2.MixUp(num_classes=2), "not-judged"),
    (v2.Lambda(lambda x: x * 2), "preprocessing"),
    (darken, "called"),
    (K.RandomRotation(10), "rotate:10:p=0.5"),
    (K.RandomGamma((0.7, 1.3)), "gamma:0.3"),
    (K.RandomHue((-0.1, 0.1)), "hue:0.1"),
    (K.RandomBrightness((0.8, 1.2)), "jitter:0.2:only=brightness"),
    (K.ColorJitter(0.1, 0.1, 0.1), "jitter:0.1"),
    (K.RandomCrop((32, 32), 4), "crop:0.125"),
    (A.Rotate(10, p=1), "rotate:10"),
    (A.Affine(scale=(0.8, 1.2), translate_percent=(-0.1, 0.1), p=1), "scale:0.2+crop:0.1"),
    (A.RandomGamma(p=1), "gamma:0.2"),
    (A.D4(), "d4"),
    (A.CoarseDropout((2, 2), (8, 8), (8, 8), p=1), "cutout:0.125"),
    (A.RandomBrightnessContrast(0.2, 0, p=1), "jitter:0.2:only=brightness"),
    (A.GridDistortion(), "called"),
]


@pytest.mark.parametrize(("step", "meaning"), READINGS, ids=lambda x: type(x).__name__)
def test_what_a_step_is_read_as(step, meaning):
    assert read([step]) == [meaning]


def test_chances_multiply_through_containers():
    choice = A.OneOf([A.Rotate(10, p=0.75), A.ToGray(p=0.25)], p=0.8)
    assert read(A.Compose([A.Sequential([choice], p=0.5)])) == ["rotate:10:p=0.3", "grey:p=0.1"]
    assert (
        read(v2.RandomChoice([v2.RandomRotation(10), v2.Identity()], [1, 3]))[0]
        == "rotate:10:p=0.25"
    )


def test_pixels_count_at_the_size_that_the_step_meets():
    assert read([T.Resize(256), T.RandomCrop(224)], 500)[1] == "crop:0.07143"


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_a_file_of_albumentations_reads_as_its_object(tmp_path, suffix):
    steps = [
        A.Resize(64, 64),
        A.OneOf([A.Rotate(10), A.GaussNoise()]),
        A.GridDistortion(),
        A.Normalize(),
    ]
    pipeline, path = A.Compose(steps), tmp_path / f"pipeline.{suffix}"
    A.save(pipeline, str(path), data_format=suffix)
    assert read(path) == read(pipeline)
    path.write_text(path.read_text(), "utf-16")
    assert read(str(path)) == read(pipeline)


def test_keys_that_ultralytics_is_not_given_take_its_defaults(tmp_path):
    (path := tmp_path / "hyp.yaml").write_text("degrees: 1e1 # turns\nfliplr: 0\nlr0: 0.01\n")
    names = [node.name for node in tree_of(path).children]
    assert names == ["mosaic", "degrees", "translate", "scale", "hsv_h", "hsv_s", "hsv_v"]
    assert read(path)[:4] == ["not-judged", "rotate:10", "crop:0.1", "scale:0.5"]
    path.write_text("task: classify\nscale: 0.25\ndegrees: 90\n")
    assert read(path) == ["resized-crop:0.75", "hflip", "randaugment:9", "cutout:0.175:p=0.4"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", "names: [cat]", "holds no pipeline"),
        ("a.yaml", "degrees: lots", "degrees is 'lots'"),
        ("a.yaml", "degrees: !!python/object/apply:print [1]", "Cannot read"),
        ("a.yaml", "transform: &a {__class_fullname__: Compose, transforms: [*a]}", "not as albu"),
        ("a.json", "{", "Cannot read"),
        ("a.json", json.dumps({"__class_fullname__": "x(); y"}), "not as albumentations"),
        ("a.json", json.dumps({"__class_fullname__": "Rotate", "limit": "wide"}), "of Rotate"),
        ("a.json", json.dumps({"__class_fullname__": "Rotate", "p": "0.5"}), "p of Rotate"),
        ("a.py", "print(1)", "no code is run"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ow.Error, match=cause):
        read(tmp_path / name)


EXPORTED = [
    "resized-crop:0.35+hflip+rotate:15:p=0.5+jitter:0.25:p=0.5",
    "vflip+rotate:10+scale:0.2+crop:0.125+jitter:0.4+hue:0.1+grey:p=0.2+noise:0.05",
    "hflip+rot90+shear:10:p=0.5+gamma:0.3+cutout:0.25:p=0.5",
    "rot180+invert",
]


@pytest.mark.parametrize("target", ["torchvision", "albumentations", "kornia"])
@pytest.mark.parametrize("spec", EXPORTED)
def test_a_complete_export_is_read_as_what_was_exported(spec, target):
    pipeline = defined(ow.export(spec, to=target, complete=True, size=64).code)
    found = "+".join(step for step in read(pipeline, 100) if step != "preprocessing")
    assert found.replace("rot90+rot180", "rot90") == spec


@pytest.mark.parametrize(
    "spec", ["resized-crop:0.35+hflip+jitter:0.25:p=0.5", "vflip+randaugment:9"]
)
def test_timm_code_is_read_as_what_was_exported(spec):
    found = read(defined(ow.export(spec, to="timm").code))
    assert "+".join(step for step in found if step != "preprocessing") == spec


def test_ultralytics_settings_are_read_as_what_was_exported():
    spec = "rotate:10+crop:0.125+scale:0.2+hue:0.1+vflip"
    assert "+".join(read(yaml.safe_load(ow.export(spec, to="ultralytics").code))) == spec


def on_a_photo(pipeline):
    if isinstance(pipeline, A.Compose):
        return pipeline(
            image=PHOTO, **({"bboxes": [[1, 1, 80, 60, 0]]} if pipeline.processors else {})
        )["image"]
    if isinstance(pipeline, torch.nn.Sequential):
        return pipeline(torch.tensor(PHOTO).permute(2, 0, 1)[None] / 255)[0]
    return pipeline(Image.fromarray(PHOTO))


BICUBIC = T.InterpolationMode.BICUBIC
PIPELINES = {
    "v1": T.Compose(
        [
            T.RandomResizedCrop(48, (0.3, 1), interpolation=BICUBIC),
            T.RandomHorizontalFlip(),
            T.RandomApply([T.RandomRotation(90), T.ColorJitter(0.3)], 0.4),
            T.ToTensor(),
            darken,
            T.Normalize(NORMAL, NORMAL),
        ]
    ),
    "v2": v2.Compose(
        [
            v2.ToImage(),
            v2.Compose([v2.Resize((48, 48)), v2.RandomHorizontalFlip()]),
            v2.RandomChoice([v2.RandomRotation(90), v2.RandomErasing()], [1, 3]),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(NORMAL, NORMAL),
        ]
    ),
    "timm": timm.data.create_transform(
        48,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        re_prob=0.25,
        interpolation="random",
    ),
    "kornia": K.AugmentationSequential(
        K.Resize((48, 48)),
        K.RandomHorizontalFlip(),
        K.RandomRotation(90),
        K.ColorJitter(0.1),
        K.Normalize(NORMAL, NORMAL),
        data_keys=["input"],
    ),
    "albumentations": A.Compose(
        [
            A.Resize(48, 48),
            A.HorizontalFlip(),
            A.OneOf([A.Rotate(90), A.GaussNoise()]),
            A.Normalize(),
            A.ToTensorV2(),
        ],
        bbox_params=A.BboxParams("pascal_voc"),
    ),
}
PIPELINES["a file"] = A.to_dict(PIPELINES["albumentations"])


@pytest.mark.parametrize("name", PIPELINES)
def test_mended_code_runs_and_differs_by_just_the_changes(name):
    root, before = tree_of(PIPELINES[name]), read(PIPELINES[name])
    parts = parts_of(root, DATA, 32, "it")
    mender = Mender(library_of(root), parts, "classification", 32)
    assert read(defined(mender.code(root, {}, []), darken=darken)) == before

    changes, wanted = {}, []
    for part, meaning in zip(parts, before, strict=True):
        if meaning == "hflip" or meaning.startswith("rotate:90"):
            changes[part] = (
                [] if meaning == "hflip" else [ow.transforms.parse(meaning.replace("90", "10"))]
            )
        wanted += [meaning.replace("rotate:90", "rotate:10")] * (meaning != "hflip")
    added = [ow.transforms.parse(spec) for spec in ("vflip", "crop:4", "noise:0.1")]
    mended = defined(mender.code(root, changes, added), darken=darken)
    assert set(read(mended)) == {*wanted, "vflip", "crop:0.125", "noise:0.1"}
    assert all(on_a_photo(mended).shape == (3, 48, 48) for _ in range(8))


@pytest.mark.parametrize("weaker", [[], ["crop:1"]])
@pytest.mark.parametrize(
    "pipeline",
    [
        [T.RandomCrop((40, 60), padding=9), T.ToTensor()],
        [T.RandomResizedCrop((40, 60)), T.ToTensor()],
        A.Compose([A.RandomCrop(40, 60), A.ToTensorV2()]),
        A.Compose([A.RandomResizedCrop((40, 60)), A.ToTensorV2()]),
        torch.nn.Sequential(K.RandomCrop((40, 60))),
        torch.nn.Sequential(K.RandomResizedCrop((40, 60))),
    ],
)
def test_a_mended_crop_still_sets_the_size(pipeline, weaker):
    root = tree_of(pipeline)
    parts = parts_of(root, DATA, 70, "it")
    weaker = ["resized-crop:0.7"] if weaker and "Resized" in parts[0].node.name else weaker
    added = [ow.transforms.parse(spec) for spec in ("crop:2", "resized-crop:0.5")]
    changes = {parts[0]: list(map(ow.transforms.parse, weaker))}
    code = Mender(library_of(root), parts, "classification", 32).code(root, changes, added)
    assert on_a_photo(defined(code)).shape == (3, 40, 60)
