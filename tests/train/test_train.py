import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import orbitwise as ow
from orbitwise._samples.sampling import hold_out
from orbitwise._train.runs import Run
from orbitwise._train.trainer import Trainer

from support import Offsets, bars, random_images

SMALL = {"model": "cnn:4", "epochs": 6}


def corners(count, turned, seed):
    """A bright L or a bright square on noise; upright, or at a random quarter turn."""
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 60, (count, 8, 8), np.uint8), np.arange(count) % 2
    x[y == 0, 1:3, 1:3] = x[y == 1, 0, :4] = x[y == 1, :4, 0] = 255
    return np.stack([np.rot90(i, rng.integers(4) * turned) for i in x]), y


def same_weights(one, other):
    pairs = zip(one.state_dict().values(), other.state_dict().values(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


@pytest.mark.parametrize("method", ["augment", "regularise", "average"])
def test_each_method_carries_upright_training_over_to_turned_tests(method):
    data, test = corners(256, False, 0), corners(100, True, 1)
    result = ow.train(data, transforms="rot90", method=method, test=test, model="cnn:8", epochs=15)
    assert result.test_accuracy > 0.95
    assert result.gap == result.train_accuracy - result.test_accuracy
    assert result.exactly_invariant == (method == "average")
    assert result.consistency == 1 or method != "average"
    assert ow.audit(result.model, test, transforms="rot90").accuracy == result.test_accuracy


@pytest.mark.parametrize("model", ["resnet18:4", "mlp:64", "lyle:8", "cnn:8"])
def test_every_image_model_learns_and_reloads(model, tmp_path):
    data = corners(128, False, 0)
    result = ow.train(data, model=model, epochs=25, schedule="adam", out=tmp_path)
    assert result.test_accuracy > 0.9
    assert same_weights(result.model, ow.Training.load(tmp_path / "training.safetensors").model)
    assert sorted(p.name for p in tmp_path.iterdir()) == [
        "model.safetensors",
        "training.safetensors",
    ]


def test_signals():
    y = np.arange(80) % 2
    phase = np.random.default_rng(0).random((80, 1)) * 7
    x = 100 + np.sin(np.arange(32) * (1 + y[:, None]) * np.pi / 8 + phase)
    assert ow.train(x, y, transforms=["shift", "noise:0.1"], epochs=30).test_accuracy > 0.9


@pytest.mark.parametrize("method", ["augment", "regularise", "average"])
@pytest.mark.parametrize("spec", ["views", "views+hflip", "hflip"])
def test_pre_rendered_views(method, spec, tmp_path):
    x, y = corners(40, False, 0)
    views = np.stack([np.rot90(x, k, (1, 2)) for k in range(3)], axis=1)[:, :, None]
    result = ow.train(views, y, transforms=spec, method=method, out=tmp_path, **SMALL)
    assert result.invariance_views == {"views": 3, "views+hflip": 6, "hflip": 2}[spec]
    audited = ow.audit(tmp_path, views, y, transforms=[spec, "vflip"])
    assert audited[spec].consistency == 1 or method != "average"


def test_the_users_module_is_copied_and_never_changed(tmp_path):
    mine = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(64), nn.Dropout(0.1), nn.Linear(64, 2))
    before, state = {k: v.clone() for k, v in mine.state_dict().items()}, torch.get_rng_state()
    result = ow.train(corners(100, False, 0), model=mine, epochs=10, out=tmp_path)
    assert result.test_accuracy > 0.9
    torch.testing.assert_close(mine.state_dict(), before)
    assert mine.training
    assert torch.equal(torch.get_rng_state(), state)
    assert same_weights(ow.load_model(tmp_path, architecture=mine), result.model)
    with pytest.raises(ow.Error, match="architecture="):
        ow.load_model(tmp_path)


def test_the_test_set_and_row_order_do_not_touch_the_model():
    x, y = bars(100)
    one = ow.train(x, y, transforms="crop:1", test=bars(20, seed=1), **SMALL)
    other = ow.train(x[::-1], y[::-1], transforms="crop:1", test=(x[:9], 1 - y[:9]), **SMALL)
    assert same_weights(one.model, other.model)


def test_an_earlier_epoch_is_kept_only_if_validation_clearly_prefers_it(monkeypatch):
    run_epoch = Trainer.run_epoch

    def ruin_the_end(trainer):
        loss = run_epoch(trainer)
        if trainer.epoch == trainer.recipe.epochs:
            trainer.network.head.weight.data.neg_()
        return loss

    settings = {"model": "cnn:8", "epochs": 12, "validation": 0.3}
    assert ow.train(corners(200, False, 0), **settings).chosen_epoch == 12
    monkeypatch.setattr(Trainer, "run_epoch", ruin_the_end)
    rescued = ow.train(corners(200, False, 0), **settings)
    assert (rescued.chosen_epoch, rescued.test_accuracy) == (11, 1)


def test_held_out_parts_are_stratified_and_keep_groups_and_copies_together():
    x, y = random_images(120), np.arange(120) % 3
    x[60:90] = x[:30, ..., ::-1]
    groups = np.where(np.arange(120) < 90, np.arange(120), np.arange(120) % 6 - 6)
    rest, held = hold_out(ow.load({"x": x, "y": y, "groups": groups}), 0.25, 0)
    assert all(8 <= count <= 14 for count in held.y.bincount())
    assert not set(rest.groups) & set(held.groups)
    assert {r + 60 for r in held.rows if r < 30} == {r for r in held.rows if 60 <= r < 90}


@pytest.mark.parametrize("model", ["cnn:4", "lyle:4", "dropout"])
def test_an_interrupted_run_resumes_to_the_same_result(model, tmp_path, monkeypatch):
    if model == "dropout":
        model = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(144, 2))
    settings = {"transforms": "rotate:20", "model": model, "epochs": 6}
    whole = ow.train(bars(200), **settings)
    save = Run._save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "_save", save_and_stop)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                ow.train(bars(200), out=tmp_path, **settings)
    with pytest.raises(ow.Error, match="other data or settings"):
        ow.train(bars(200, seed=1), out=tmp_path, **settings)
    resumed = ow.train(bars(200), out=tmp_path, **settings)
    assert same_weights(resumed.model, whole.model)
    assert resumed.history == whole.history


def test_a_killed_process_resumes_to_the_same_result(cli, tmp_path):
    x, y = bars(200)
    np.savez(tmp_path / "data.npz", x=x, y=y)
    command = [
        "train",
        tmp_path / "data.npz",
        "-t",
        "hflip",
        "--model=cnn:4",
        "--epochs=60",
        "--json",
    ]
    checkpoint = tmp_path / "killed" / "checkpoint.safetensors"
    with subprocess.Popen(
        [sys.executable, "-m", "orbitwise", *command, "--out", checkpoint.parent]
    ) as run:
        while run.poll() is None and not checkpoint.exists():
            time.sleep(0.002)
        run.kill()
    assert checkpoint.exists()
    resumed, whole = (cli(*command, "--out", tmp_path / name).json for name in ("killed", "whole"))
    assert resumed | {"out": ""} == whole | {"out": ""}
    assert resumed.keys() >= {
        "train_accuracy",
        "test_accuracy",
        "gap",
        "invariance_loss",
        "consistency",
    }


def test_a_stored_checkpoint_of_format_1_resumes(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "checkpoint-1", tmp_path / "run")
    x = (np.arange(20 * 64).reshape(20, 8, 8) ** 2 % 251).astype(np.uint8)
    result = ow.train(x, np.arange(20) % 2, model="cnn:2", epochs=3, out=tmp_path / "run")
    assert len(result.history) == 3


def test_other_code_under_the_same_name_is_another_run(tmp_path):
    for _ in range(2):
        ow.train(bars(40), transforms=Offsets(0.1), out=tmp_path, **SMALL)
    with pytest.raises(ow.Error, match="other data or settings"):
        ow.train(bars(40), transforms=Offsets(0.2), out=tmp_path, **SMALL)


def test_another_run_is_replaced_only_on_request(tmp_path):
    ow.train(bars(40), out=tmp_path, **SMALL)
    first = (tmp_path / "model.safetensors").read_bytes()
    with pytest.raises(ow.Error, match="--overwrite"):
        ow.train(bars(40), transforms="hflip", out=tmp_path, **SMALL)
    assert (tmp_path / "model.safetensors").read_bytes() == first
    ow.train(bars(40), transforms="hflip", out=tmp_path, overwrite=True, **SMALL)
    assert (tmp_path / "model.safetensors").read_bytes() != first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "resnet"}, "Did you mean 'resnet18'"),
        ({"model": "cnn:wide"}, "Bad width"),
        ({"model": "cnn1d"}, "takes signals"),
        ({"model": nn.Linear(3, 2)}, "fails on a batch"),
        ({"epochs": 0}, "--epochs"),
        ({"validation": 0.9}, "--validation"),
        ({"transforms": "shift"}, "needs signals"),
        ({"labels": np.zeros(40, int)}, "one class"),
        ({"model": "mlp:8", "learning_rate": 1e30, "epochs": 5}, "diverged"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ow.Error, match=message):
        ow.train(bars(40), **arguments)
