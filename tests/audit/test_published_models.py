"""timm and transformers classifiers, as folders, as names and as modules."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import orbitwise as ow

from support import random_images

MEAN, STD, NAMES = [0.2, 0.4, 0.6], [0.5, 0.3, 0.4], ["wren", "crow", "tit"]
SMALL_VIT = {"embed_dim": 12, "depth": 1, "img_size": 32}


def flip_loss(model, x):
    """The invariance loss under hflip, which any error in the input would change."""
    with torch.no_grad():
        outputs = [model(view) for view in (x, x.flip(-1))]
    a, b = (getattr(output, "logits", output).double().log_softmax(1) for output in outputs)
    return pytest.approx(float(((a.exp() - b.exp()) * (a - b)).sum(1).mean() / 2), rel=1e-3)


def timm_folder(path, classes=3):
    torch.manual_seed(0)
    timm = pytest.importorskip("timm")
    model = timm.create_model("vit_tiny_patch16_224", num_classes=classes, **SMALL_VIT).eval()
    model.pretrained_cfg |= {"mean": MEAN, "std": STD}
    config = {"architecture": "vit_tiny_patch16_224", "num_classes": classes}
    config |= {"model_args": SMALL_VIT, "pretrained_cfg": model.pretrained_cfg}
    (path / "config.json").write_text(json.dumps({**config, "label_names": NAMES}))
    save_file(model.state_dict(), path / "model.safetensors")
    return model


def transformers_folder(path, kind="ViTForImageClassification", **processor):
    torch.manual_seed(0)
    transformers = pytest.importorskip("transformers")
    blocks = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.ViTConfig(
        **blocks, intermediate_size=8, image_size=32, id2label=dict(enumerate(NAMES))
    )
    getattr(transformers, kind)(config).save_pretrained(path)
    stated = {"size": {"height": 32, "width": 32}, "image_mean": MEAN, "image_std": STD}
    (path / "preprocessor_config.json").write_text(json.dumps(stated | processor))
    return getattr(transformers, kind).from_pretrained(path)


@pytest.mark.parametrize("make", [timm_folder, transformers_folder])
def test_a_folder_and_a_module_get_their_own_size_and_normalisation(make, tmp_path):
    model = make(tmp_path)
    for i, side in enumerate((40, 50, 60, 70)):
        (tmp_path / "data" / NAMES[i % 2]).mkdir(parents=True, exist_ok=True)
        pixels = random_images(1, side, seed=i)[0].transpose(1, 2, 0)
        Image.fromarray(pixels).save(tmp_path / "data" / NAMES[i % 2] / f"{i}.png")
    x = ow.load(tmp_path / "data", size=32).x / 255
    x = (x - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1)
    for given in (model, tmp_path):
        result = ow.audit(given, tmp_path / "data", transforms="hflip")
        assert result["hflip"].invariance_loss == flip_loss(model, x)
        assert "32×32, the model's own size; mean 0.2,0.4,0.6" in str(result)
    assert result.data.classes == tuple(NAMES)


def test_a_name_is_fetched_from_the_hub_and_a_mistyped_path_is_not(cli, tmp_path, monkeypatch):
    timm_folder(tmp_path)
    monkeypatch.chdir(tmp_path)
    asked = []
    fetch = lambda name, file: asked.append(name) or tmp_path / file  # noqa: E731
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)
    np.savez("data.npz", x=random_images(4))
    (tmp_path / "runs").mkdir()
    assert cli("audit", "someone/birds", "data.npz", "-t", "none", "--json").json["mean"] == MEAN
    for mistake in ("runs/first", "exports/model.onnx", "m" * 300):
        assert cli("audit", mistake, "data.npz").is_one_error("no such file")
    assert set(asked) == {"someone/birds"}


@pytest.mark.parametrize(
    ("processor", "mean", "std"),
    [
        ({"do_normalize": False}, 0, 1),
        ({"do_normalize": False, "do_rescale": False}, 0, 1 / 255),
    ],
)
def test_an_image_processors_other_settings(tmp_path, processor, mean, std):
    result = ow.audit(
        transformers_folder(tmp_path, **processor), random_images(2), transforms="none"
    )
    assert (result.mean[0], result.std[0]) == pytest.approx((mean, std))


def test_standardised_data_is_not_standardised_again(tmp_path):
    x = torch.randn(4, 3, 32, 32)
    model = timm_folder(tmp_path)
    assert ow.audit(model, x, transforms="hflip")["hflip"].invariance_loss == flip_loss(model, x)


@pytest.mark.parametrize(
    "make", [lambda path: timm_folder(path, 0), lambda path: transformers_folder(path, "ViTModel")]
)
def test_a_model_without_a_head_is_refused(make, tmp_path):
    for given in (make(tmp_path), tmp_path):
        with pytest.raises(ow.Error, match="no classification head"):
            ow.audit(given, random_images(2), transforms="none")


def test_imagenet_folders_are_matched_to_timms_outputs(tmp_path):
    model = timm_folder(tmp_path, 1000)
    model.head.bias.data[217] = 100  # the English springer
    result = ow.audit(model, random_images(2), ["n02102040", "n01440764"], transforms="none")
    found = {entry.name: entry.mean_accuracy for entry in result["none"].classes}
    assert found == {"n01440764": 0, "n02102040": 1}
