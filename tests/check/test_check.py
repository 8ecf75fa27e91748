import json

import numpy as np
import pytest
import torch
import yaml
from torchvision.transforms import v2

import orbitwise as ow
from orbitwise._cli import main

STEPS = [v2.RandomHorizontalFlip(), v2.ColorJitter(0.1), v2.CutMix(num_classes=3)]


@pytest.fixture(scope="module")
def checked(arrows):
    return ow.check(*arrows, pipeline=v2.Compose([*STEPS, v2.Normalize([0.5], [0.2])]))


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


def test_normalising_changes_nothing(arrows, checked):
    plain = ow.check(*arrows, pipeline=STEPS)
    assert [(s.action, s.score) for s in plain.steps] == [
        (s.action, s.score) for s in checked.steps[:3]
    ]
    assert plain.add == checked.add


def test_the_flip_stays_where_labels_may_change(arrows):
    result = ow.check(*arrows, pipeline="hflip", relabel=True)
    assert (result.steps[0].action, result.steps[0].to) == ("weaken", "hflip:relabel=0/1")
    assert result.policy.startswith("hflip:relabel=0/1")


def test_a_step_that_is_too_strong_is_weakened_and_an_unknown_one_is_judged(arrows):
    def mirror(image):
        return image.flip(-1) if torch.rand(()) < 0.5 else image

    turn, own = ow.check(*arrows, pipeline=[v2.RandomRotation(180), mirror]).steps
    assert turn.action == "weaken"
    assert turn.to in ("rotate:10", "rotate:30", "rotate:60")
    assert (own.step, own.action, own.confuses) == ("mirror", "drop", (("left", "right"),))


def test_a_symmetry_of_the_data_is_added():
    data = ow.load("demo", samples=300)
    turned = ow.transforms.parse("rot90")(data.x, seed=0)
    assert "rot90" in ow.check(turned, data.y, pipeline="crop:2").add


def test_the_result_is_shown_saved_and_reported(checked, tmp_path):
    checked.save(tmp_path / "check")
    assert ow.Check.load(tmp_path / "check").to_dict() == checked.to_dict()
    checked.save_report(tmp_path / "check.html")
    checked.save_policy(tmp_path / "policy.json")
    for shown in (str(checked), (tmp_path / "check.html").read_text()):
        assert shown.index("left with right") < shown.index("train_transform")
    assert ow.export(tmp_path / "policy.json", to="kornia").spec == checked.policy
    assert list(checked.to_frame()["action"]) == [step.action for step in checked.steps]
    assert len(repr(checked)) < 200
    assert checked.plot().axes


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
                "--fail-on-harm",
                "--json",
            ]
        )
    mended = yaml.safe_load(json.loads(capsys.readouterr().out)["code"])
    assert stop.value.code == status
    assert (mended["fliplr"], mended["mosaic"], mended["lr0"]) == (0, 1, 0.02)
