import copy
import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import orbitwise as ow

from support import bars, random_images


@pytest.fixture(scope="module")
def foreign():
    """A model that orbitwise did not train, left in training mode, and items that it labels."""
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, momentum=1), nn.ReLU(), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(64, 3))
    x = torch.from_numpy(random_images(90)) / 255
    y = model((x - 0.5) / 0.25).argmax(1)
    return model, x, y


def test_audit_equals_a_direct_computation(foreign, cli, tmp_path):
    model, x, y = foreign
    frozen = copy.deepcopy(model).eval()
    with torch.no_grad():
        logits = torch.stack([frozen((x.rot90(k, (2, 3)) - 0.5) / 0.25) for k in range(4)])
    p, predicted = logits.double().softmax(2), logits.argmax(2)
    kl = sum((a * (a / b).log()).sum(1) for a, b in itertools.permutations(p, 2)) / 12
    per_item = {
        "consistency": (predicted == predicted[0]).all(0),
        "invariance_loss": kl,
        "mean_accuracy": (predicted == y).double().mean(0),
        "worst_case_accuracy": (predicted == y).all(0),
        "averaged_accuracy": p.mean(0).argmax(1) == y,
    }
    np.savez(tmp_path / "data.npz", x=x, y=y)
    torch.export.save(torch.export.export(frozen, (x[:4],)), tmp_path / "model.pt2")
    flags = ["-t", "rot90", "--mean", "0.5,0.5,0.5", "--std", "0.25", "--json"]
    for found in (
        ow.audit(model, x, y, transforms="rot90", mean=0.5, std=[0.25] * 3).to_dict(),
        ow.audit(
            lambda b: frozen((b - 0.5) * 4).softmax(1).numpy(), x, y, transforms="rot90"
        ).to_dict(),
        cli("audit", tmp_path / "model.pt2", tmp_path / "data.npz", *flags).json,
    ):
        turned = found["candidates"][1]
        assert found["accuracy"] == pytest.approx((predicted[0] == y).double().mean().item())
        assert (turned["views"], turned["whole_orbit"]) == (4, True)
        for key, values in per_item.items():
            assert turned[key] == pytest.approx(values.double().mean().item(), abs=1e-6)
            assert turned["classes"][1][key] == pytest.approx(
                values[y == 1].double().mean().item(), abs=1e-6
            )
        assert turned["worst"][0]["row"] == (kl * ~per_item["consistency"]).argmax()
    assert model.training
    torch.testing.assert_close(model.state_dict(), frozen.state_dict())


def test_a_constant_classifier_is_consistent_and_is_called_out():
    result = ow.audit(lambda x: torch.tensor([2.0, 0]).expand(len(x), 2), bars(40), transforms="d4")
    assert (result["d4"].consistency, result["d4"].invariance_loss) == (1, pytest.approx(0))
    assert "one class" in result.warnings[0]
    assert "--mean" in result.warnings[1]


def test_the_gate_and_its_exit_status(cli, tmp_path):
    x, y = bars(200)
    np.savez(tmp_path / "data.npz", x=x, y=y)
    ow.train(x, y, transforms="hflip", method="average", model="cnn:8", epochs=8, out=tmp_path)
    audit = ["audit", tmp_path, tmp_path / "data.npz", "--fail-under"]
    assert cli(*audit, 1).status == 0
    failed = cli(*audit, 0.9, "-t", "hflip", "-t", "rot90")
    assert failed.status == 1
    assert "under rot90" in failed.err
    assert cli(*audit, 95).is_one_error("--fail-under", "0 to 1")


def test_classes_are_matched_by_name_and_worst_files_are_named(tmp_path):
    for name, level in (("bright", 200), ("dark", 20)):
        (tmp_path / name).mkdir()
        Image.new("L", (8, 8), level).save(tmp_path / name / "a.png")

    def model(x):
        level = x.mean((1, 2, 3))
        return torch.stack((0.5 - level, level - 0.5), dim=1)

    assert ow.audit(model, tmp_path, transforms="none").accuracy == 0
    result = ow.audit(model, tmp_path, transforms="invert", classes=["dark", "bright"])
    assert result.accuracy == 1
    assert [item.file for item in result["invert"].worst] == ["dark/a.png", "bright/a.png"]
    with pytest.raises(ow.Error, match="'bright'"):
        ow.audit(model, tmp_path, classes=["dark", "light"])


def test_numbered_labels_name_outputs_even_if_some_are_absent():
    x = torch.eye(4)[[0, 3, 3]]
    assert ow.audit(lambda b: b[:, 0] * 5, x, [0, 3, 3], transforms="none").accuracy == 1


def test_the_test_set_is_audited_when_there_is_one(foreign):
    model, x, y = foreign
    data = {"x": x, "y": y, "x_test": x[:7], "y_test": y[:7]}
    assert ow.audit(model, data, transforms="none").data.items == 7
    assert ow.audit(model, data, transforms="none", split="train").data.items == 90


def test_without_labels_only_invariance_is_measured(foreign):
    result = ow.audit(foreign[0], foreign[1], transforms="rotate:20", views=5)
    turned = result["rotate:20"]
    assert (result.accuracy, turned.worst_case_accuracy, turned.views) == (None, None, 5)
    assert "Drawn views" in str(result)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("missing.pt2", {}, "no such file"),
        (nn.Linear(5, 2), {}, "fails on a float32 batch"),
        (lambda x: x, {}, "a row of logits"),
        (lambda x: x.flatten(1) * torch.nan, {}, "NaN"),
        (nn.Flatten(), {"std": 0}, "--std"),
        (nn.Flatten(), {"mean": [1, 2]}, "--mean"),
    ],
)
def test_bad_models(model, arguments, message):
    with pytest.raises(ow.Error, match=message):
        ow.audit(model, bars(10), transforms="hflip", **arguments)
