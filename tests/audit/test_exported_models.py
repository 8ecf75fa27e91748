"""Models as exporters write them. A picture of class "left" is bright on its left half."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import orbitwise as ow

onnx = pytest.importorskip("onnx")

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def halves(count=24, size=(8, 8)):
    """N×H×W×3, and labels: 0 for left and 1 for right."""
    y = np.arange(count) % 2
    x = np.random.default_rng(0).integers(0, 50, (count, *size, 3), np.uint8)
    x[y == 0, :, : size[1] // 2] += 160
    x[y == 1, :, size[1] // 2 :] += 160
    return x, y


def folder(path, names=("left", "right"), sizes=((8, 8),)):
    for size in sizes:
        for i, (image, label) in enumerate(zip(*halves(24 // len(sizes), size), strict=True)):
            (path / "data" / names[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path / "data" / names[label] / f"{size[0]}-{i}.png")
    return path / "data"


def rightness(x):
    """The logit of "right", for N×C×H×W."""
    middle = x.shape[-1] // 2
    return 10 * (x[..., middle:].mean((1, 2, 3)) - x[..., :middle].mean((1, 2, 3)))


def both(x):
    return torch.stack((-rightness(x), rightness(x)), dim=1)


def write_onnx(path, nodes, shape, constants=(), outputs=("y",), **metadata):
    make, kind = onnx.helper, onnx.TensorProto.FLOAT
    graph = make.make_graph(
        nodes,
        "model",
        [make.make_tensor_value_info("x", kind, ["batch", *shape])],
        [make.make_tensor_value_info(name, kind, None) for name in outputs],
        [onnx.numpy_helper.from_array(np.float32(v), name) for name, v in dict(constants).items()],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8)
    make.set_model_props(model, metadata)
    onnx.save(model, path / "model.onnx")
    return path / "model.onnx"


def linear(path, signs=(-1, 1), shape=(3, 8, 8), across=2, end="Identity", bias=0, **metadata):
    """Each output is its sign times the logit of "right". ``across`` is the axis of the width."""
    side = np.sign(np.indices(shape)[across] - (shape[across] - 1) / 2).reshape(-1, 1)
    weights = 20 * side / side.size * np.array(signs)
    node = onnx.helper.make_node
    nodes = [node("Flatten", ["x"], ["f"]), node("Gemm", ["f", "w", "b"], ["s"])]
    constants = {"w": weights, "b": np.broadcast_to(bias, len(signs))}
    return write_onnx(path, [*nodes, node(end, ["s"], ["y"])], shape, constants, **metadata)


def channel_means(path, shape=(3, "height", "width"), **metadata):
    mean = onnx.helper.make_node("ReduceMean", ["x"], ["y"], axes=[2, 3], keepdims=0)
    return write_onnx(path, [mean], shape, **metadata)


def figures(result):
    return result.accuracy, result["hflip"].consistency


@pytest.mark.parametrize(("end", "meaning"), [("Sigmoid", "probability"), ("Identity", "logit")])
def test_one_output_fails_the_gate_when_a_flip_swaps_the_classes(cli, tmp_path, end, meaning):
    model, data = linear(tmp_path, signs=[1], end=end), folder(tmp_path)
    run = cli("audit", model, data, "-t", "hflip", "--fail-under", 0.95, "--json")
    found = json.loads(run.out)
    assert (run.status, found["accuracy"], found["candidates"][1]["consistency"]) == (1, 1, 0)
    assert f"one output, read as the {meaning} of 'right'" in found["setup"]
    assert cli("audit", model, data, "-t", "vflip", "--fail-under", 1).status == 0


def test_a_sigmoid_without_a_class_axis_equals_its_two_logits():
    data = halves()
    one = ow.audit(lambda x: (rightness(x) / 3).sigmoid(), data, transforms="hflip")
    two = ow.audit(lambda x: both(x) / 6, data, transforms="hflip")
    assert figures(one) == (1, 0)
    assert one["hflip"].invariance_loss == pytest.approx(two["hflip"].invariance_loss, rel=1e-4)


def test_logits_that_only_look_like_probabilities_are_found_out_by_a_view():
    x, _ = halves()
    result = ow.audit(lambda b: rightness(b) / 10, x[1::2], transforms="hflip")
    assert result["hflip"].consistency == 0
    assert "logit" in result.setup[-1]


@pytest.mark.parametrize(
    ("signs", "bias", "labelled", "cause"),
    [
        ((0, 0), (1, 0), True, "one class"),
        ((0, 0), (1, 0), False, "one class"),
        ((0,), 0.7, True, "one class"),
        ((0, 0, 0, -1, 1), 0, True, "chance"),  # an embedding, say
    ],
)
@pytest.mark.parametrize("count", [4, 24])
def test_a_constant_or_misread_model_never_passes(
    cli, tmp_path, signs, bias, labelled, cause, count
):
    x, y = halves(count)
    np.savez(tmp_path / "data.npz", x=x, **({"y": y, "classes": ["l", "r"]} if labelled else {}))
    model = linear(tmp_path, signs, bias=bias)
    run = cli("audit", model, tmp_path / "data.npz", "-t", "vflip", "--fail-under", 0.5)
    assert (run.status, run.err.startswith("Failed"), cause in run.err) == (1, True, True)


def test_one_right_class_for_data_of_one_class_is_no_doubt():
    x, y = halves()
    assert ow.audit(both, x[::2], y[::2], transforms="vflip").doubt is None


@pytest.mark.parametrize(("shape", "across"), [((8, 8, 3), 1), ((6, 12, 3), 1), ((3, 6, 12), 2)])
def test_fixed_sizes_with_channels_first_or_last(tmp_path, shape, across):
    model = linear(tmp_path, shape=shape, across=across)
    result = ow.audit(model, folder(tmp_path, sizes=[(16, 16)]), transforms="hflip")
    height, width = shape[across - 1 : across + 1]
    assert (figures(result), result.data.shape) == ((1, 0), (3, height, width))
    assert f"{height}×{width}, the model's own size" in str(result)
    assert ("channels last" in result.setup) == (across == 1)


def test_a_layout_that_describes_the_model_and_not_the_data_is_refused(tmp_path):
    model = linear(tmp_path, shape=(8, 8, 3), across=1)
    with pytest.raises(ow.Error, match="axes of the data and not of the model"):
        ow.audit(model, halves(), transforms="hflip", layout="NCHW")


@pytest.mark.parametrize(("shape", "across"), [((8, 8, 1), 1), ((8, 8), 1)])
def test_keras_shapes_for_grey_images(tmp_path, shape, across):
    x, y = halves()
    model = linear(tmp_path, shape=shape, across=across)
    assert figures(ow.audit(model, x[..., 0], y, transforms="hflip")) == (1, 0)


def test_signals_with_channels_last(tmp_path):
    x, y = halves(size=(2, 16))
    model = linear(tmp_path, shape=(16, 2), across=0)
    result = ow.audit(model, x[..., 0] / 255, y, transforms="reverse", layout="NCL")
    assert (result.accuracy, result["reverse"].consistency) == (1, 0)


def test_a_callable_that_only_takes_channels_last():
    result = ow.audit(lambda x: both((x @ torch.ones(3))[:, None]), halves(), transforms="hflip")
    assert (figures(result), "channels last" in result.setup) == ((1, 0), True)


@pytest.mark.parametrize(
    "metadata",
    [
        {"names": "{0: 'right', 1: 'left'}"},
        {"id2label": '{"1": "Left", "0": "Right"}'},
        {"class_names": '["right, starboard", "left, port"]'},
        {"labels": "right,left"},
    ],
)
def test_class_names_in_the_metadata(tmp_path, metadata):
    result = ow.audit(linear(tmp_path, (1, -1), **metadata), folder(tmp_path), transforms="hflip")
    assert (figures(result), result.warnings) == ((1, 0), ())


def test_metadata_is_not_evaluated(tmp_path):
    model = linear(tmp_path, names=f"open({str(tmp_path / 'sprung')!r}, mode='w').name")
    assert ow.audit(model, folder(tmp_path), transforms="none").accuracy == 1
    assert not (tmp_path / "sprung").exists()


def test_names_that_do_not_cover_the_data(tmp_path):
    data = folder(tmp_path)
    with pytest.raises(ow.Error, match="'right'"):
        ow.audit(linear(tmp_path, names="['up', 'left']"), data, transforms="none")
    others = ow.audit(linear(tmp_path, (-1, 1, 0), names="a,left,c"), data, transforms="hflip")
    assert figures(others) == (None, 0)
    assert "accuracy is not measured" in others.warnings[0]


@pytest.mark.parametrize(
    ("names", "signs"),
    [
        (("4", "2"), (0, 0, 1, 0, -1)),
        (("003", "000"), (1, 0, 0, -1)),
        (("1", "2"), (0, -1, 1)),
        (("1", "2"), (-1, 1, 0)),  # counted from 1
        (("5", "9"), (-1, 1)),
    ],
)
def test_folders_named_by_number(tmp_path, names, signs):
    result = ow.audit(linear(tmp_path, signs), folder(tmp_path, names), transforms="hflip")
    assert figures(result) == (1, 0)
    assert {entry.name for entry in result["hflip"].classes} == set(names)


def test_the_scores_are_picked_among_several_outputs(tmp_path):
    node = onnx.helper.make_node
    nodes = [
        node("Flatten", ["x"], ["features"]),
        node("ReduceMean", ["x"], ["logits"], axes=[2, 3], keepdims=0),
    ]
    model = write_onnx(tmp_path, nodes, (3, 8, 8), outputs=("features", "logits"))
    assert ow.load_model(model)(torch.rand(2, 3, 8, 8)).shape == (2, 3)


@pytest.mark.parametrize(
    ("metadata", "size", "wanted", "origin"),
    [
        ({}, None, (40, 40), "median"),
        ({}, "native", (40, 40), "median"),
        ({}, (10, 20), (10, 20), "as asked"),
        ({"imgsz": "[12, 18]"}, None, (12, 18), "model's own"),
    ],
)
def test_dynamic_sides_on_photos_of_mixed_sizes(tmp_path, metadata, size, wanted, origin):
    data = folder(tmp_path, sizes=[(36, 50), (40, 60), (70, 44)])
    result = ow.audit(channel_means(tmp_path, **metadata), data, transforms="none", size=size)
    assert result.data.shape == (3, *wanted)
    assert origin in result.setup[0]


@pytest.mark.parametrize(
    ("metadata", "mean", "std"),
    [
        ({key: json.dumps(values) for key, values in IMAGENET.items()}, 0.485, 0.229),
        ({"mean": "127.5,127.5,127.5", "std": "127.5"}, 0.5, 0.5),
        ({"Image.NominalPixelRange": "NominalRange_0_255"}, 0, 1 / 255),
        ({}, 0, 1),
    ],
)
def test_normalisation_in_the_metadata(tmp_path, metadata, mean, std):
    model = channel_means(tmp_path, **metadata)
    result = ow.audit(model, halves(), transforms="none")
    assert (result.mean[0], result.std[0]) == pytest.approx((mean, std))
    assert result.setup[1] in " ".join(str(result).split())
    assert ow.audit(model, halves(), transforms="none", mean=0.25).mean == (0.25,)


def test_a_model_that_takes_blue_first(tmp_path):
    x = np.eye(3, dtype=np.uint8)[:, :, None, None] * np.full((8, 8), 200, np.uint8)
    model = channel_means(tmp_path, **{"Image.BitmapPixelFormat": "Bgr8"})
    assert ow.audit(model, x, [2, 1, 0], transforms="none").accuracy == 1


@pytest.mark.parametrize(
    ("threshold", "levels", "flags"),
    [
        (0.3, (125, 140), "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225"),
        (0, (122, 135), "--mean 0.5 --std 0.5"),
        (100, (40, 200), "--mean 0 --std 0.0039216"),
    ],
)
def test_a_usual_normalisation_that_is_more_accurate_is_named(threshold, levels, flags):
    def model(x):
        above = x.mean((1, 2, 3)) - threshold
        return torch.stack((-above, above), dim=1)

    y = np.arange(40) % 2
    x = np.uint8(levels)[y, None, None, None] + np.zeros((3, 8, 8), np.uint8)
    assert flags in ow.audit(model, x, y, transforms="none").warnings[-1]
    mean, std = (list(map(float, text.split(","))) for text in flags.split()[1::2])
    mended = ow.audit(model, x, y, transforms="none", mean=mean, std=std)
    assert (mended.accuracy, mended.warnings) == (1, ())


def test_an_export_with_channels_last_and_one_sigmoid(tmp_path):
    class Ported(nn.Module):
        def forward(self, x):
            return rightness(x.permute(0, 3, 1, 2)).sigmoid()[:, None]

    program = torch.export.export(Ported(), (torch.rand(2, 6, 10, 3),))
    torch.export.save(program, tmp_path / "model.pt2")
    result = ow.audit(tmp_path / "model.pt2", folder(tmp_path), transforms="hflip")
    assert (figures(result), result.data.shape) == ((1, 0), (3, 6, 10))
    (tmp_path / "cut.pt2").write_bytes((tmp_path / "model.pt2").read_bytes()[:400])
    with pytest.raises(ow.Error, match="cut short"):
        ow.load_model(tmp_path / "cut.pt2")
