import json
import sys

import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.testing import assert_close

import orbitwise as ow
from orbitwise._models.backbones import load_backbone, rebuild_backbone

MEAN, STD = [0.2, 0.4, 0.6], [0.5, 0.3, 0.4]
SIDE = 64

# name: (arguments, the side that it runs at when given 45, the shapes of its stages at SIDE)
TIMM = {
    "resnet10t": ({"channels": [4, 8, 12, 16]}, 45, [(8, 8, 8), (12, 4, 4), (16, 2, 2)]),
    "vit_tiny_patch16_224": (
        {"embed_dim": 12, "depth": 4, "reg_tokens": 2, "img_size": SIDE},
        48,
        [(12, 4, 4)] * 3,
    ),
    "swin_tiny_patch4_window7_224": (
        {"embed_dim": 6, "depths": [2] * 4, "num_heads": [1] * 4, "window_size": 2, "img_size": 64},
        44,
        [(12, 8, 8), (24, 4, 4), (48, 2, 2)],
    ),
    "vit_relpos_small_patch16_224": (
        {"embed_dim": 12, "depth": 4, "img_size": SIDE},
        SIDE,
        [(12, 4, 4)] * 3,
    ),
}

BLOCKS = {"hidden_size": 8, "num_hidden_layers": 4, "num_attention_heads": 2}
TOWER = {**BLOCKS, "intermediate_size": 8, "image_size": SIDE, "patch_size": 16}
TEXT = {**BLOCKS, "intermediate_size": 8, "vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
BOTH = {"vision_config": TOWER, "text_config": TEXT}
STAGES = {"embedding_size": 4, "hidden_sizes": [4, 8, 12, 16], "depths": [1] * 4}
DECODER = {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1}
TRANSFORMERS = {
    "ResNetForImageClassification": STAGES,
    "ViTForImageClassification": TOWER,
    "Dinov2Model": TOWER,
    "Dinov2WithRegistersModel": TOWER,
    "CLIPModel": BOTH,
    "CLIPVisionModel": TOWER,
    "SiglipModel": BOTH,
    "SiglipVisionModel": TOWER,
    "ViTMAEForPreTraining": {**TOWER, **DECODER},
}


@pytest.fixture
def images():
    generator = torch.Generator().manual_seed(0)
    x = torch.randint(256, (2, 3, SIDE, SIDE), generator=generator, dtype=torch.uint8)
    return x / 255, [Image.fromarray(image.permute(1, 2, 0).numpy()) for image in x]


def save_timm(folder, architecture):
    timm = pytest.importorskip("timm")
    arguments = TIMM[architecture][0]
    model = timm.create_model(architecture, num_classes=5, **arguments).eval()
    own = {"mean": MEAN, "std": STD, "input_size": [3, SIDE, SIDE], "crop_pct": 1.0}
    model.pretrained_cfg |= own
    config = {
        "architecture": architecture,
        "num_classes": 5,
        "model_args": arguments,
        "pretrained_cfg": model.pretrained_cfg,
    }
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return model


def save_transformers(folder, name, settings):
    kind = getattr(pytest.importorskip("transformers"), name)
    model = kind(kind.config_class(**settings)).eval()
    model.save_pretrained(folder)
    return model


def check_other_inputs_and_rebuilding(backbone, x):
    oblong = x[..., :45, :]
    assert backbone(oblong).shape == backbone(x[..., :3, :3]).shape == (2, backbone.width)
    assert [stage.ndim for stage in backbone.stages(oblong)] == [4, 4, 4]
    assert_close(backbone(x[:, :1]), backbone(x[:, :1].expand(-1, 3, -1, -1)))
    backbone.to(memory_format=torch.channels_last)
    rebuilt = rebuild_backbone("it", json.loads(json.dumps(backbone.blueprint)), backbone.weights())
    assert_close(rebuilt(oblong), backbone(oblong))


@pytest.mark.parametrize("architecture", TIMM)
@torch.no_grad()
def test_a_timm_backbone_agrees_with_timm(architecture, images, tmp_path):
    model, (x, pictures) = save_timm(tmp_path, architecture), images
    data = pytest.importorskip("timm.data")
    prepare = data.create_transform(**data.resolve_model_data_config(model))
    pixels = torch.stack([prepare(picture) for picture in pictures])
    backbone = load_backbone(str(tmp_path))

    features = model.forward_features(pixels)
    assert_close(backbone(x), model.forward_head(features, pre_logits=True))
    _, side, shapes = TIMM[architecture]
    assert (backbone.size, backbone.side_for(45)) == (SIDE, side)
    assert backbone.needs_low_rate == architecture.startswith(("vit", "swin"))
    assert [stage.shape[1:] for stage in backbone.stages(x)] == shapes
    expected = model.forward_intermediates(pixels, indices=3, intermediates_only=True)
    assert_close(backbone.stages(x), expected)
    check_other_inputs_and_rebuilding(backbone, x)


@pytest.mark.parametrize("name", TRANSFORMERS)
@torch.no_grad()
def test_a_transformers_backbone_agrees_with_transformers(name, images, tmp_path):
    model, (x, pictures) = save_transformers(tmp_path, name, TRANSFORMERS[name]), images
    processor = sys.modules["transformers"].ViTImageProcessor(
        size={"height": SIDE, "width": SIDE}, image_mean=MEAN, image_std=STD
    )
    processor.save_pretrained(tmp_path)
    pixels = processor(pictures, return_tensors="pt").pixel_values
    backbone = load_backbone(str(tmp_path))

    tower = getattr(model, "vision_model", model.base_model)
    tower.config.mask_ratio = 0.0
    output = tower(pixels, output_hidden_states=True)
    hidden = output.hidden_states[-3:]
    if "MAE" in name:
        pooled, order = output.last_hidden_state[:, 1:].mean(1), output.ids_restore
        hidden = [tokens[:, 1:].take_along_dim(order[..., None], 1) for tokens in hidden]
    elif name.startswith("ViT"):
        pooled = output.last_hidden_state[:, 0]
    else:
        pooled = output.pooler_output.flatten(1)
    is_cnn = "ResNet" in name
    if not is_cnn:
        hidden = [tokens[:, -16:].reshape(2, 4, 4, 8).permute(0, 3, 1, 2) for tokens in hidden]
    assert_close(backbone(x), pooled, atol=1e-4, rtol=1e-4)
    assert_close(backbone.stages(x), list(hidden), atol=1e-4, rtol=1e-4)
    assert (backbone.size, backbone.side_for(45)) == (SIDE, 45 if is_cnn else 48)
    assert backbone.needs_low_rate != is_cnn
    check_other_inputs_and_rebuilding(backbone, x)


@pytest.mark.parametrize(
    ("name", "width", "side", "grids"),
    [("timm/resnet18.a1_in1k", 512, 64, [8, 4, 2]), ("facebook/dinov2-small", 384, 70, [5, 5, 5])],
)
@torch.no_grad()
def test_a_published_backbone(name, width, side, grids, images):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download(name, "model.safetensors")
    except Exception as error:
        pytest.skip(f"cannot download {name}: {type(error).__name__}")
    backbone = load_backbone(name)
    assert (backbone.size, backbone.width, backbone.side_for(SIDE)) == (224, width, side)
    assert backbone.mean.flatten().tolist() == pytest.approx([0.485, 0.456, 0.406])
    assert [stage.shape[-1] for stage in backbone.stages(images[0])] == grids


def test_loading_leaves_the_global_generator_alone(tmp_path):
    save_timm(tmp_path, "resnet10t")
    before = torch.get_rng_state()
    load_backbone(str(tmp_path))
    assert torch.equal(torch.get_rng_state(), before)


def test_pickled_weights_are_refused(tmp_path):
    for folder in (first := tmp_path / "timm", second := tmp_path / "transformers"):
        folder.mkdir()
    models = save_timm(first, "resnet10t"), save_transformers(second, "ViTModel", TOWER)
    for folder, model in zip((first, second), models, strict=True):
        (folder / "model.safetensors").unlink()
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
        with pytest.raises(ow.Error, match=r"no (file named )?model\.safetensors"):
            load_backbone(str(folder))


def test_each_failure_names_its_cause(tmp_path, monkeypatch):
    def fails(cause, name=tmp_path):
        with pytest.raises(ow.Error, match=cause):
            load_backbone(str(name))

    fails("not a folder", tmp_path / "absent")
    fails(r"has no config\.json")
    save_transformers(tmp_path, "BertModel", TEXT)
    fails("not a vision model")
    fails("no Hugging Face model has that name", "not/a/name")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "vit", **TOWER}))
    fails("its weights lack")
    (tmp_path / "config.json").write_text('{"architecture": "hf-hub:timm/resnet18.a1_in1k"}')
    fails("has no architecture")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    fails("needs huggingface_hub.*features extra", "timm/resnet18.a1_in1k")


TINY_MOBILE = {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "num_attention_heads": 1}
TINY_EFFICIENT = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}
TINY_LEVIT = {"hidden_sizes": [16] * 3, "depths": [1] * 3, "key_dim": [4] * 3, "image_size": 224}
TINY_PVT = {"hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4, "image_size": SIDE}
SQUARE = {"height": SIDE, "width": SIDE}


@pytest.mark.parametrize(
    ("name", "settings", "processing"),
    [
        ("MobileViT", TINY_MOBILE, {"size": {"shortest_edge": SIDE}, "crop_size": SQUARE}),
        ("EfficientNet", TINY_EFFICIENT, {"size": SQUARE, "image_mean": MEAN, "image_std": STD}),
        ("EfficientNet", TINY_EFFICIENT, {"size": SQUARE, "rescale_offset": True}),
    ],
)
@torch.no_grad()
def test_a_model_gets_the_pixels_of_its_own_processor(name, settings, processing, images, tmp_path):
    model = save_transformers(tmp_path, f"{name}ForImageClassification", settings)
    processor = getattr(sys.modules["transformers"], f"{name}ImageProcessor")(**processing)
    processor.save_pretrained(tmp_path)
    pixels, seen = processor(images[1], return_tensors="pt").pixel_values, []
    assert_close(load_backbone(str(tmp_path))._pixels(images[0]), pixels, atol=1e-4, rtol=1e-4)
    model.name_or_path = str(tmp_path)
    model.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    ow.audit(model, images[0], transforms="none")
    assert_close(seen[0], pixels, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "grids"),
    [("Levit", TINY_LEVIT, [14, 7, 4]), ("Pvt", TINY_PVT, [8, 4, 2]), ("Beit", TOWER, [4, 4, 4])],
)
@torch.no_grad()
def test_an_embedding_is_what_the_models_own_head_reads(name, settings, grids, tmp_path):
    model = save_transformers(tmp_path, f"{name}ForImageClassification", settings)
    model.classifier, backbone = torch.nn.Identity(), load_backbone(str(tmp_path))
    x = torch.rand(2, 3, backbone.size, backbone.size)
    assert_close(backbone(x), model(backbone._pixels(x)).logits)
    assert [stage.shape[2:] for stage in backbone.stages(x)] == [(side, side) for side in grids]
    check_other_inputs_and_rebuilding(backbone, x)


@torch.no_grad()
def test_a_stored_beit_goes_on_reading_its_class_token(images, tmp_path):
    model = save_transformers(tmp_path, "BeitForImageClassification", TOWER)
    backbone = load_backbone(str(tmp_path))
    blueprint = {key: value for key, value in backbone.blueprint.items() if key != "own_pooling"}
    weights = {key: value for key, value in backbone.weights().items() if "pooler" not in key}
    expected = model.beit(backbone._pixels(images[0])).last_hidden_state[:, 0]
    assert_close(rebuild_backbone("it", blueprint, weights)(images[0]), expected)
