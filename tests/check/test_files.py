"""Pipelines in files: albumentations' own, editing them in place, and importing Python."""

import json
import sys

import albumentations as A
import pytest
import yaml
from pipelines import Opened, defined, give_same_pixels

import orbitwise as ow
from orbitwise._check.objects import adding

pytestmark = pytest.mark.filterwarnings("ignore")

PIPELINE = A.Compose(
    [
        A.Resize(32, 32),
        A.HorizontalFlip(),
        A.OneOf([A.Rotate(90), A.VerticalFlip()]),
        A.GridDistortion(),
        A.Normalize(),
    ],
    additional_targets={"other": "image"},
)


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_a_file_of_albumentations_is_read_and_mended_as_its_object(tmp_path, suffix):
    A.save(PIPELINE, str(path := tmp_path / f"pipeline.{suffix}"), data_format=suffix)
    path.write_text(path.read_text(), "utf-16")
    edits = {"drop": ["HorizontalFlip", "VerticalFlip"], "weaken": ["Rotate"], "add": ["rot90"]}
    opened, twin = Opened(str(path)), Opened(PIPELINE)
    assert opened.meanings() == twin.meanings()
    assert opened.mend(**edits) is None
    path.write_text(opened.written())
    mended = twin.mend(**edits)
    assert A.to_dict(A.load(str(path), data_format=suffix)) == A.to_dict(mended)
    assert give_same_pixels(defined(opened.code), mended)


COMMENTED = """\
# Tuned in March
transform:
    __class_fullname__: Compose
    transforms:
      - __class_fullname__: HorizontalFlip
        p: 0.5
      # The camera is never level
      - __class_fullname__: Rotate
        limit: [-90, 90]  # too much?
        p: 0.50
      - {__class_fullname__: 'Normalize', p: 1.0}
    bbox_params: ~
    strict: False
"""


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_yaml_keeps_its_comments_order_and_spelling(tmp_path, end):
    (path := tmp_path / "a.yaml").write_bytes(COMMENTED.replace("\n", end).encode())
    opened = Opened(path)
    opened.mend()
    assert opened.written() == COMMENTED.replace("\n", end)
    opened.mend(drop=["HorizontalFlip"], weaken=["Rotate"])
    wanted = COMMENTED.replace("      - __class_fullname__: HorizontalFlip\n        p: 0.5\n", "")
    assert opened.written() == wanted.replace("[-90, 90]", "[-60, 60]").replace("\n", end)


def test_editing_an_entry_leaves_its_alias(tmp_path):
    steps = "[&turn {__class_fullname__: Rotate, limit: 90, p: 1}, *turn]"
    (path := tmp_path / "a.yaml").write_text(f"__class_fullname__: Compose\ntransforms: {steps}\n")
    opened = Opened(path)
    opened.mend(weaken=opened.steps[:1])
    assert [s["limit"] for s in yaml.safe_load(opened.written())["transforms"]] == [[-60, 60], 90]


def old(*steps):
    entries = [
        {"__class_fullname__": name, "always_apply": False, "p": 0.5, **more}
        for name, more in steps
    ]
    return {
        "__version__": "1.3.1",
        "transform": {"__class_fullname__": "Compose", "p": 1.0, "transforms": entries},
    }


def test_a_file_from_albumentations_1_is_read_as_that_meant_it():
    holes = {"max_holes": 2, "max_height": 8, "max_width": 8, "min_holes": None, "fill_value": 128}
    content = old(
        ("Rotate", {"limit": [-10, 10], "always_apply": True, "value": None}),
        ("GaussNoise", {"var_limit": [650.25, 650.25], "mean": 0}),
        ("CoarseDropout", holes),
        ("RandomResizedCrop", {"height": 32, "width": 32, "scale": [0.5, 1], "p": 1}),
        ("RandomBrightness", {"limit": [-0.2, 0.2]}),
        ("ElasticTransform", {"alpha_affine": 50}),
    )
    opened = Opened(content)
    assert opened.meanings() == [
        *("rotate:10", "noise:0.1:p=0.5", "cutout:0.125:p=0.5", "resized-crop:0.5"),
        *("jitter:0.2:only=brightness:p=0.5", "not-judged"),
    ]
    assert "alpha_affine is from albumentations 1" in opened.steps[-1].remark
    assert not opened.pipeline.warnings


def test_a_file_from_albumentations_1_gets_no_arguments_from_2():
    content = old(
        ("Rotate", {"limit": [-90, 90], "always_apply": True}),
        ("GaussNoise", {"var_limit": [900, 9000]}),
    )
    opened = Opened(content)
    turn, noise, flip = opened.mend(weaken=["Rotate", "GaussNoise"], add=["hflip"])["transform"][
        "transforms"
    ]
    assert turn == {**content["transform"]["transforms"][0], "limit": [-60, 60]}
    assert noise == content["transform"]["transforms"][1]
    assert flip == {"__class_fullname__": "HorizontalFlip", "p": 0.5}
    assert [change.done for change in opened.changes] == [True, False, True]


def test_a_file_is_read_and_mended_without_albumentations(monkeypatch):
    content = A.to_dict(PIPELINE)
    monkeypatch.setitem(sys.modules, "albumentations", None)
    adding._defined.cache_clear()
    opened = Opened(content)
    assert opened.meanings() == [
        "preprocessing",
        "hflip",
        "rotate:90:p=0.25",
        "vflip",
        "not-judged",
        "preprocessing",
    ]
    mended = opened.mend(drop=["VerticalFlip"], weaken=["Rotate"], add=["rot90"])
    turn, idle = mended["transform"]["transforms"][2]["transforms"]
    assert (turn["limit"], idle) == ([-60, 60], {"__class_fullname__": "NoOp", "p": 0.5})
    assert [change.done for change in opened.changes] == [True, True, False]


NESTED = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 10)
)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", "names: [cat]", "holds no pipeline"),
        ("a.yaml", "degrees: lots", "degrees is 'lots'"),
        ("a.yaml", "degrees: !!python/object/apply:print [1]", "cannot be read"),
        (
            "a.yaml",
            "transform: &a {__class_fullname__: Compose, transforms: [*a]}",
            "inside itself",
        ),
        pytest.param("a.yaml", NESTED + "degrees: *a9", "aliases expand", id="nested aliases"),
        pytest.param("a.yaml", f"degrees: {[1] * 5000}", "degrees is", id="a long value"),
        ("a.json", "{", "Cannot read"),
        ("a.json", json.dumps({"__class_fullname__": "x(); y"}), "not as albumentations"),
        ("a.json", json.dumps({"__class_fullname__": "Rotate", "limit": "wide"}), "of Rotate"),
        ("a.json", json.dumps({"__class_fullname__": "Rotate", "p": "0.5"}), "p of Rotate"),
        ("a.json", json.dumps({"__class_fullname__": "Resize", "height": "tall"}), "of Resize"),
        ("a.py", "print(1)", "no code is run"),
    ],
)
def test_bad_files_are_named_in_one_line(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ow.Error, match=cause) as refusal:
        Opened(tmp_path / name)
    assert len(str(refusal.value)) < len(str(tmp_path)) + 250


def test_a_size_that_would_fill_the_memory_is_not_tried():
    assert Opened({"__class_fullname__": "Resize", "height": 10**6, "width": 10**6}).meanings() == [
        "not-judged"
    ]


SCRIPT = """
import argparse
from torchvision import transforms
from beside_train import DEGREES

print("loading")
argparse.ArgumentParser().parse_args()
train_transform = transforms.Compose([transforms.RandomRotation(DEGREES)])
data_transforms = {"train": train_transform}

def build(size=32):
    return train_transform

def needs(size):
    return train_transform
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "beside_train.py").write_text("DEGREES = 20")
    (tmp_path / "broken.py").write_text("\n1 / 0")
    (tmp_path / "exits.py").write_text("raise SystemExit(2)")
    (package := tmp_path / "my_package").mkdir()
    (package / "__init__.py").write_text("from train import build")
    (package / "steps.py").write_text("from . import build")
    monkeypatch.chdir(tmp_path)
    yield
    for name in ("train", "beside_train", "broken", "exits", "my_package", "my_package.steps"):
        sys.modules.pop(name, None)


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    "reference",
    [
        *("train.py:train_transform", "train.py:build", "train.py:data_transforms['train']"),
        *("train:data_transforms.train", "my_package.steps:build", "my_package/steps.py:build"),
    ],
)
def test_python_is_imported_where_it_is_named(reference, capsys):
    paths = list(sys.path)
    assert Opened(reference).meanings() == ["rotate:20"]
    assert (capsys.readouterr().out, sys.path) == ("", paths)


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("train.py:transform", "no 'transform'. It has train_transform"),
        ("train.py:needs", "needs size"),
        ("train.py:data_transforms", "several pipelines: train"),
        ("train.py:DEGREES", "DEGREES is 20"),
        ("absent.py:x", "no such file"),
        ("absent:x", "No module named 'absent'"),
        ("broken.py:x", "ZeroDivisionError on line 2"),
        ("exits.py:x", "it exits"),
        ("rotate:wide", "Bad strength"),
    ],
)
def test_what_cannot_be_imported_is_named(reference, cause):
    with pytest.raises(ow.Error, match=cause):
        Opened(reference)
