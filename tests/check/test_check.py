import json

import albumentations as A
import numpy as np
import pytest
import torch
import yaml
from pipelines import defined
from torchvision.transforms import v2

import orbitwise as ow
from orbitwise._cli import main

STEPS = [v2.RandomHorizontalFlip(), v2.ColorJitter(0.1), v2.CutMix(num_classes=3)]
QUICK = {"add": False, "views": 6}


@pytest.fixture(scope="module")
def checked(arrows):
    return ow.check(*arrows, pipeline=v2.Compose([*STEPS, v2.Normalize([0.5], [0.2])]), **QUICK)


def test_a_flip_that_merges_classes_is_dropped_and_a_swap_is_offered(checked):
    assert [step.action for step in checked.steps] == [
        "drop",
        "keep",
        "not-judged",
        "preprocessing",
    ]
    flip = checked["RandomHorizontalFlip"]
    assert flip.confuses == flip.relabel == (("left", "right"),)
    assert flip.interval[1] < 0 < checked.gain_interval[0]
    assert checked.policy.startswith("jitter:0.1:only=brightness")
    assert "Flip" not in checked.code
    assert "CutMix" in checked.code
    assert [type(step) for step in checked.pipeline.transforms] == [
        v2.ColorJitter,
        v2.CutMix,
        v2.Normalize,
    ]
    assert [(c.step, c.action, c.text) for c in checked.changes] == [
        ("RandomHorizontalFlip", "drop", "remove RandomHorizontalFlip")
    ]


def test_normalising_changes_nothing(arrows, checked):
    plain = ow.check(*arrows, pipeline=STEPS, **QUICK)
    assert [(s.action, s.score) for s in plain.steps] == [
        (s.action, s.score) for s in checked.steps[:3]
    ]


def test_the_flip_stays_where_labels_may_change(arrows):
    result = ow.check(*arrows, pipeline="hflip", relabel=True, **QUICK)
    assert (result.steps[0].action, result.steps[0].to) == ("weaken", "hflip:relabel=0/1")
    assert result.policy.startswith("hflip:relabel=0/1")


def test_a_step_that_is_too_strong_is_weakened_and_an_unknown_one_is_judged(arrows):
    def mirror(image):
        return image.flip(-1) if torch.rand(()) < 0.5 else image

    turn, own = ow.check(*arrows, pipeline=[v2.RandomRotation(180), mirror], **QUICK).steps
    assert turn.action == "weaken"
    assert turn.to in ("rotate:10", "rotate:30", "rotate:60")
    assert (own.step, own.action, own.confuses) == ("mirror", "drop", (("left", "right"),))


def test_a_symmetry_of_the_data_is_added_in_the_users_library():
    data = ow.load("demo", samples=200)
    turned = ow.transforms.parse("rot90")(data.x, seed=0)
    result = ow.check(
        turned, data.y, pipeline=A.Compose([A.Rotate(5), A.Normalize(0.5, 0.2)]), views=4
    )
    assert {"rot90", "d4"} & set(result.add)
    assert "RandomRotate90" in [type(step).__name__ for step in result.pipeline[1:-1]]
    assert [change.action for change in result.changes] == ["add"] * len(result.add)


def test_a_kept_step_is_judged_and_left_as_it_is(arrows):
    result = ow.check(*arrows, pipeline=STEPS[:1], keep="RandomHorizontalFlip", **QUICK)
    (flip,) = result.steps
    assert (flip.action, flip.cause, result.changes, result.harmful) == ("keep", "merges", (), ())
    assert "kept because you asked" in result.warnings[-1]
    with pytest.raises(ow.Error, match="--keep Flip: the pipeline has no such step"):
        ow.check(*arrows, pipeline=STEPS[:1], keep=["Flip"], **QUICK)


def test_a_flip_that_changes_labels_is_in_the_code_and_left_to_the_user(arrows):
    result = ow.check(*arrows, pipeline=v2.Compose(STEPS[:2]), relabel=True, **QUICK)
    assert [(change.action, change.done) for change in result.changes] == [("weaken", False)]
    assert [type(step) for step in result.pipeline.transforms] == [v2.ColorJitter]
    assert {defined(result.code)(torch.rand(3, 8, 8), 0)[1] for _ in range(30)} == {0, 1}


def test_a_colour_step_after_normalising_fails_the_gate(arrows):
    pipeline = [v2.Normalize([0.5], [0.2]), v2.ColorJitter(0.1)]
    result = ow.check(*arrows, pipeline=pipeline, **QUICK)
    assert [(step.action, step.cause) for step in result.harmful] == [("move", "clips")]
    assert "after Normalize it clips the image" in str(result)


def test_a_step_that_fails_on_one_image_is_not_judged(arrows):
    marked = arrows[0].copy()
    marked[7, 0, 0] = 99

    def fussy(image):
        assert image.getpixel((0, 0)) != (99, 99, 99), "not that one"
        return image.rotate(float(torch.rand(())) * 20)

    own, flip = ow.check(marked, arrows[1], pipeline=[fussy, STEPS[0]], **QUICK).steps
    assert (own.action, flip.action) == ("not-judged", "drop")
    assert "not that one" in own.reason


def test_a_called_blur_is_judged_at_the_size_that_the_pipeline_trains_at():
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    stripes = np.indices((128, 128))[labels] % 2
    images = (100 + 40 * stripes + rng.integers(0, 30, stripes.shape)).astype(np.uint8)
    pipeline = A.Compose([A.Resize(128, 128), A.MedianBlur((3, 5), p=1)])
    result = ow.check(images, labels, pipeline=pipeline, **QUICK)
    assert (result.train_size, result["MedianBlur"].action) == (128, "drop")


def test_the_command_imports_python_and_writes_only_files(arrows, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x=arrows[0], y=arrows[1])
    (tmp_path / "my_steps.py").write_text(
        "import albumentations as A\nprint(1)\nflip = A.HorizontalFlip()"
    )
    A.save(A.Compose([A.HorizontalFlip(), A.Normalize()]), "steps.json")

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(["check", "data.npz", *words, "--no-add", "--views", "4"])
        return stop.value.code, *capsys.readouterr()

    assert json.loads(run("my_steps.py:flip", "--json")[1])["changes"][0]["action"] == "drop"
    assert "Wrote the mended pipeline" in run("steps.json", "--write", "mended.json")[1]
    assert [type(step) for step in A.load("mended.json")] == [A.Normalize]
    assert "one of the inputs" in run("steps.json", "--write", "steps.json")[2]
    assert "--write is for a pipeline in" in run("my_steps.py:flip", "--write", "a.json")[2]


def test_the_result_is_shown_saved_and_reported(checked, tmp_path):
    checked.save(tmp_path / "check")
    assert ow.Check.load(tmp_path / "check").to_dict() == checked.to_dict()
    assert ow.Check.load(tmp_path / "check").pipeline is None
    checked.save_report(tmp_path / "check.html")
    checked.save_policy(tmp_path / "policy.json")
    for shown in (str(checked), (tmp_path / "check.html").read_text()):
        assert (
            shown.index("left with right")
            < shown.index("- RandomHorizontalFlip()")
            < shown.index("train_transform")
        )
    assert "remove RandomHorizontalFlip\n" in (tmp_path / "check.html").read_text()
    assert ow.export(tmp_path / "policy.json", to="kornia").spec == checked.policy
    assert list(checked.to_frame()["action"]) == [step.action for step in checked.steps]
    assert len(repr(checked)) < 200
    assert checked.plot().axes


def test_items_with_several_views_are_checked(arrows):
    views = np.stack([arrows[0][:30]] * 2, axis=1)
    result = ow.check(views, arrows[1][:30], pipeline=STEPS[:1], layout="NVHWC", **QUICK)
    assert result.steps[0].spec == "hflip"


def test_a_flip_of_keypoints_warns_that_their_pairs_must_swap():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 60, (24, 24, 24, 3), np.uint8)
    points = rng.integers(8, 16, (24, 1, 2)) + np.array([[-5, 0], [5, 0], [0, 5]])
    for image, places in zip(images, points, strict=True):
        for (x, y), colour in zip(places, ((255, 255, 0), (255, 255, 0), (0, 0, 255)), strict=True):
            image[y - 1 : y + 2, x - 1 : x + 2] = colour
    pipeline = A.Compose([A.HorizontalFlip(), A.Blur()], keypoint_params=A.KeypointParams("xy"))
    result = ow.check({"x": images, "keypoints": points + 0.5}, pipeline=pipeline, **QUICK)
    assert [(change.step, change.done) for change in result.changes] == [("HorizontalFlip", True)]
    assert "pass --keep HorizontalFlip" in result.warnings[-1]


def test_without_labels_every_step_is_kept(arrows):
    result = ow.check(arrows[0], pipeline="hflip+crop:2")
    assert (result.judged, result.policy) == (False, "hflip+crop:0.125")
    assert "Cannot tell" in str(result)


@pytest.mark.parametrize("pipeline", [3, v2.RandomHorizontalFlip, [None]])
def test_what_is_no_pipeline_is_refused(arrows, pipeline):
    with pytest.raises(ow.Error, match="pipeline="):
        ow.check(*arrows, pipeline=pipeline)


@pytest.mark.parametrize(("chance", "status"), [(0.5, 1), (0, 0)])
def test_the_gate_on_an_ultralytics_file(arrows, tmp_path, capsys, chance, status):
    np.savez(tmp_path / "data.npz", x=arrows[0], y=arrows[1])
    settings = {"fliplr": chance, "scale": 0, "translate": 0, "hsv_s": 0, "hsv_v": 0, "lr0": 0.02}
    (tmp_path / "hyp.yaml").write_text(yaml.safe_dump(settings | {"augmentations": []}))
    with pytest.raises(SystemExit) as stop:
        main(
            [
                "check",
                str(tmp_path / "data.npz"),
                str(tmp_path / "hyp.yaml"),
                "--no-add",
                "--fail-on-harm",
                "--json",
            ]
        )
    mended = yaml.safe_load(json.loads(capsys.readouterr().out)["code"])
    assert stop.value.code == status
    assert (mended["fliplr"], mended["mosaic"], mended["lr0"]) == (0, 1, 0.02)
