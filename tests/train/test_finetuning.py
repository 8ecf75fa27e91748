import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import save_file

import orbitwise as ow
from orbitwise._compare import api as comparison
from orbitwise._train.runs import Run
from orbitwise._train.schedules import SCHEDULES
from orbitwise._train.trainer import Trainer

from support import bars

timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")

SIDE = 40
TIMM = {
    "cnn": ("resnet10t", {"channels": [4, 4, 8, 8], "drop_rate": 0.1}),
    "vit": (
        "vit_tiny_patch16_224",
        {"embed_dim": 6, "depth": 2, "patch_size": 8, "img_size": SIDE, "drop_path_rate": 0.3},
    ),
}


def save_backbone(kind, folder):
    folder.mkdir()
    if kind == "dinov2":
        config = transformers.Dinov2Config(
            hidden_size=6,
            num_hidden_layers=1,
            num_attention_heads=1,
            image_size=SIDE,
            patch_size=8,
            hidden_dropout_prob=0.1,
        )
        transformers.Dinov2Model(config).save_pretrained(folder)
        return str(folder)
    name, arguments = TIMM[kind]
    model = timm.create_model(name, num_classes=0, **arguments)
    own = {**model.pretrained_cfg, "input_size": [3, SIDE, SIDE], "num_classes": 0}
    config = {"architecture": name, "model_args": arguments, "pretrained_cfg": own}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return str(folder)


def header(file):
    with safe_open(file, "numpy") as opened:
        return json.loads(opened.metadata()["orbitwise"])


@pytest.mark.parametrize(
    ("kind", "method"), [("cnn", "augment"), ("vit", "regularise"), ("dinov2", "average")]
)
def test_a_run_resumes_and_opens_without_its_backbone(kind, method, tmp_path, monkeypatch):
    name, data, out = save_backbone(kind, tmp_path / kind), bars(40), tmp_path / "run"
    settings = {"transforms": "hflip", "model": name, "method": method, "epochs": 3}
    state = torch.get_rng_state()
    whole = ow.train(data, **settings)
    assert torch.equal(torch.get_rng_state(), state)
    assert (whole.architecture, whole.schedule) == (name, "finetune")
    save = Run._save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "_save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            ow.train(data, out=out, **settings)
    resumed = ow.train(data, out=out, **settings)
    assert resumed.history == whole.history
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)

    shutil.rmtree(name)
    x = torch.from_numpy(data[0][:, None] / np.float32(255))
    torch.testing.assert_close(ow.load_model(out)(x), whole.model(x))
    right = whole.model(x).argmax(1).numpy() == data[1]
    assert ow.audit(out, data).accuracy == right.mean()


def test_only_a_backbone_needs_the_newer_model_format(tmp_path):
    for version, model in enumerate(["cnn:2", save_backbone("vit", tmp_path / "vit")], 1):
        ow.train(bars(20), model=model, epochs=1, out=tmp_path / "run", overwrite=True)
        assert header(tmp_path / "run" / "model.safetensors")["version"] == version


def test_other_weights_in_the_same_folder_are_another_run(tmp_path):
    settings = {"model": save_backbone("vit", tmp_path / "vit"), "epochs": 1, "out": tmp_path}
    ow.train(bars(20), **settings)
    shutil.rmtree(settings["model"])
    save_backbone("vit", tmp_path / "vit")
    with pytest.raises(ow.Error, match="other data or settings"):
        ow.train(bars(20), **settings)


@pytest.mark.parametrize(
    ("stored", "size", "expected"), [(12, None, 12), (36, None, 36), (50, None, SIDE), (50, 24, 24)]
)
def test_the_size_is_the_backbones_unless_the_images_are_smaller(stored, size, expected, tmp_path):
    for number, (image, label) in enumerate(zip(*bars(12, stored), strict=True)):
        (folder := tmp_path / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.pad(image, ((0, 0), (0, number)))).save(folder / f"{number}.png")
    name = save_backbone("vit", tmp_path / "vit")
    ow.train(tmp_path / "photos", model=name, epochs=1, size=size, out=tmp_path / "run")
    shape = header(tmp_path / "run" / "model.safetensors")["body"]["shape"]
    assert shape[1:] == [expected, expected]


@pytest.mark.parametrize(
    ("kind", "asked", "rate"), [("cnn", None, 1.5e-3), ("vit", None, 5e-5), ("vit", 0.01, 0.01)]
)
def test_transformers_get_a_lower_rate(kind, asked, rate, tmp_path, monkeypatch):
    seen, run_epoch = [], Trainer.run_epoch
    monkeypatch.setattr(Trainer, "run_epoch", lambda t: seen.append(t) or run_epoch(t))
    ow.train(bars(20), model=save_backbone(kind, tmp_path / kind), epochs=1, learning_rate=asked)
    assert isinstance(seen[0].optimiser, torch.optim.AdamW)
    seen[0].recipe.schedule.set_rates(seen[0].optimiser, 0.15)
    rates = {p: group["lr"] for group in seen[0].optimiser.param_groups for p in group["params"]}
    for name, parameter in seen[0].network.named_parameters():
        assert rates[parameter] == pytest.approx(1.5e-3 if name.startswith("head.") else rate)


def test_the_schedule_gives_small_data_120_steps():
    schedule = SCHEDULES["finetune"]
    assert schedule.epochs_for(240) * schedule.steps_per_epoch(240) == 120


def test_compare_predicts_with_the_backbone_that_it_trains(tmp_path, monkeypatch):
    name, seen, analyse = save_backbone("dinov2", tmp_path / "net"), [], comparison.analyse

    def spy(data, *arguments, **options):
        seen.append((data.form.shape, options["features"]))
        return analyse(data, *arguments, **options)

    monkeypatch.setattr(comparison, "analyse", spy)
    data, settings = bars(24, 50), {"transforms": "hflip", "model": name, "epochs": 1}
    settings["test"] = bars(10, 50, seed=1)
    result = ow.compare(data, seeds=1, **settings)
    assert seen == [((1, SIDE, SIDE), name)]
    assert result["hflip"].test_accuracy == ow.train(data, validation=0, **settings).test_accuracy


@pytest.mark.parametrize("size", [None, 12])
def test_a_backbone_needs_pictures(size, tmp_path):
    name, (x, y) = save_backbone("vit", tmp_path / "vit"), bars(20)
    with pytest.raises(ow.Error, match="grey or colour images"):
        ow.train(np.stack([x] * 5, axis=1).transpose(0, 2, 3, 1), y, model=name, size=size)


def test_a_bare_backbone_name_gets_a_hint():
    with pytest.raises(ow.Error, match=r"like timm/resnet18\.a1_in1k"):
        ow.train(bars(20), model="resnet50")


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_a_stored_model_of_format_2_gives_its_stored_outputs(library):
    folder = Path(__file__).parents[1] / "stored" / "models-2" / library
    case = json.loads((folder / "outputs.json").read_text())
    x = torch.linspace(0, 1, torch.Size(case["shape"]).numel()).reshape(case["shape"]) ** 3
    outputs = torch.tensor(case["outputs"])
    torch.testing.assert_close(ow.load_model(folder)(x), outputs, atol=1e-4, rtol=1e-4)
