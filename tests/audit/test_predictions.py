"""Audits of tags, numbers and boxes."""

import numpy as np
import pytest
import torch
from torch import nn

import orbitwise as ow
from orbitwise._core.targets import detections

from support import bars, box_of

SIDE = 16
X, Y = bars(12, side=SIDE)
BOXES = [np.array([[*box_of(image), label]]) for image, label in zip(X, Y, strict=True)]


def white_centre(x):
    """Where the white pixels lie, across and down, from the middle of the image."""
    white, places = (x[:, 0] > 0.9).float(), torch.arange(SIDE) + 0.5 - SIDE / 2
    return torch.stack((white.sum(1) @ places, white.sum(2) @ places), 1) / 5


CENTRES = white_centre(torch.tensor(X)[:, None] / 255).numpy()


def test_a_number_is_consistent_once_the_flip_negates_it():
    specs = ["hflip", "hflip:relabel=negate/0"]
    result = ow.audit(white_centre, X, CENTRES, transforms=specs, task="regression")
    assert (result.metric, result.accuracy) == ("R²", pytest.approx(1))
    plain, negated = (result[spec] for spec in specs)
    assert (negated.consistency, negated.worst_case_accuracy) == (1, pytest.approx(1))
    across = CENTRES[:, 0]
    flipped = 1 - (4 * across**2).mean() / across.var() / 2  # the other column stays right
    assert (plain.consistency, plain.worst_case_accuracy) == (0, pytest.approx(flipped))
    assert plain.mean_accuracy == pytest.approx((1 + flipped) / 2, abs=1e-5)
    assert plain.averaged_accuracy == pytest.approx(
        1 - (across**2).mean() / across.var() / 2, abs=1e-5
    )
    assert plain.worst[0].predictions[0] == "0"
    assert "within a tenth" in str(result)


@pytest.mark.parametrize("last", [lambda x: x, torch.sigmoid])
def test_tags_are_matched_by_name_from_logits_or_probabilities(last):
    tags = [["right"] * bool(a > 0) + ["low"] * bool(b > 0) for a, b in CENTRES]
    model, names = lambda x: last(white_centre(x)), ["right", "low"]
    result = ow.audit(model, X, tags, classes=names, transforms=["hflip", "none"])
    assert (result.accuracy, result.warnings) == (pytest.approx(1), ())
    assert (result["hflip"].consistency, result["none"].consistency) == (0, 1)
    assert result["hflip"].worst[0].predictions == ("right",)


def test_the_task_says_how_to_read_a_model_without_labels():
    result = ow.audit(white_centre, X, task="regression", transforms="vflip:relabel=negate/1")
    assert (result.accuracy, result.candidates[-1].consistency) == (None, 1)


def test_a_constant_regressor_fails_the_gate():
    result = ow.audit(lambda x: torch.ones(len(x), 2), X, CENTRES, task="regression")
    assert "same output" in result.doubt


def found_in(x):
    """A perfect detector of bars, as corners, scores and labels with one row for each image."""
    corners = torch.tensor([box_of((image[0] * 255).round().numpy()) for image in x])[:, None]
    labels = (corners[..., 3] - corners[..., 1] > 1).long()
    return corners, torch.full(labels.shape, 0.9), labels


def as_centres(x, rows=20):
    """The object, a weaker double of it, and rows that hold nothing."""
    corners, _, labels = found_in(x)
    boxes = torch.cat((corners[..., :2] + corners[..., 2:], 2 * corners[..., 2:]), 2) / 2
    boxes[..., 2:] -= corners[..., :2]
    strength = torch.tensor([0.9, 0.2, *[0] * (rows - 2)])[:, None]
    return boxes.expand(-1, rows, -1), nn.functional.one_hot(labels, 2) * strength


def like_torchvision(x):
    each = zip(*found_in(x), strict=True)
    return [{"boxes": b, "labels": labels + 1, "scores": s} for b, s, labels in each]


def like_detr(x):
    boxes, p = as_centres(x)
    logits = torch.cat((p, 1 - p.sum(2, keepdim=True)), 2).clamp(min=1e-6).log() + 5
    return {"logits": logits, "pred_boxes": boxes / SIDE}


LAYOUTS = {
    "torchvision": like_torchvision,
    "DETR": like_detr,
    "RT-DETR": lambda x: {**like_detr(x), "logits": as_centres(x)[1].logit(1e-6)},
    "unnamed": found_in,
    "MMDetection": lambda x: (torch.dstack((found_in(x)[0], found_in(x)[1])), found_in(x)[2]),
    "end to end": lambda x: torch.dstack(found_in(x)),
    "YOLOv8": lambda x: torch.cat(as_centres(x), 2).mT,
    "YOLOv5": lambda x: torch.cat(
        (as_centres(x)[0], torch.ones(len(x), 20, 1), as_centres(x)[1]), 2
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_usual_outputs_of_detectors_are_read(layout):
    specs = ["hflip", "rot90"]
    result = ow.audit(LAYOUTS[layout], X, BOXES, transforms=specs)
    assert (result.metric, result.accuracy, result.warnings) == ("AP", pytest.approx(1), ())
    flip, turn = (result[spec] for spec in specs)
    assert (flip.consistency, flip.invariance_loss) == (1, pytest.approx(0, abs=1e-5))
    # A quarter turn makes a lying bar a standing one, which its label does not follow.
    assert (turn.consistency, turn.worst_case_accuracy) == (0, 0)
    assert (turn.mean_accuracy, turn.averaged_accuracy) == (pytest.approx(0.5), None)


def test_a_detector_is_noticed_without_labels(tmp_path):
    result = ow.audit(
        like_torchvision, X, classes=["none", "lying", "standing"], transforms="rot90"
    )
    assert (result.metric, result["rot90"].consistency) == ("AP", 0)
    assert set(result["rot90"].worst[0].predictions) == {"lying", "standing"}
    result.save_report(tmp_path / "audit.html")
    assert "objects that are found again" in (tmp_path / "audit.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x: torch.ones(len(x), 3), "cannot read as boxes"),
        (lambda x: torch.cat(as_centres(x), 2).mT - 1, "as YOLO's detectors give"),
        (lambda x: like_torchvision(x)[1:], "Return one each"),
    ],
)
def test_other_outputs_are_refused_with_the_way_out(model, cause):
    with pytest.raises(ow.Error, match=cause):
        ow.audit(model, X, BOXES, transforms="none")


def test_a_detector_that_finds_nothing_fails_the_gate():
    nothing = {
        "boxes": torch.zeros(0, 4),
        "labels": torch.zeros(0).long(),
        "scores": torch.zeros(0),
    }
    result = ow.audit(lambda x: [nothing] * len(x), X, BOXES, transforms="hflip")
    assert (result.accuracy, "finds nothing" in result.doubt) == (0, True)


class Fixed(nn.Module):
    """It finds the first image's bar in every image, with or without an axis for the batch."""

    def forward(self, x):
        batch = x.shape[:-3]
        boxes = torch.tensor(BOXES[0][:, :4]).float().expand(*batch, 1, 4) + 0 * x.mean()
        return boxes, torch.zeros(*batch, 1).long(), torch.ones(*batch, 1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file", ["single.onnx", "batch.onnx", "batch.pt2"])
def test_a_detector_in_a_file(file, tmp_path):
    example = torch.zeros(*[2] * ("batch" in file), 3, SIDE, SIDE)
    if file.endswith("onnx"):
        torch.onnx.export(Fixed(), (example,), tmp_path / file, dynamo=False)
    else:
        torch.export.save(torch.export.export(Fixed(), (example,)), tmp_path / file)
    result = ow.audit(tmp_path / file, X[:1], BOXES[:1], transforms="vflip")
    assert (result.accuracy, result["vflip"].consistency) == (1, 0)


def test_a_detr_folder_is_read_as_its_processor_reads_it(tmp_path):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    stages = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4], depths=[1], out_indices=[1]
    )
    small = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 1}
    config = transformers.DetrConfig(backbone_config=stages, id2label={0: "0"}, **small)
    model = transformers.DetrForObjectDetection(config).eval()
    processor = transformers.DetrImageProcessor(size={"shortest_edge": 12, "longest_edge": 99})
    model.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    x = X[:2, :12, :, None].repeat(3, 3)
    with torch.no_grad():
        outputs = model(processor(list(x), return_tensors="pt").pixel_values)
    theirs = processor.post_process_object_detection(outputs, 0, [(12, 16)] * 2)
    boxes = [np.c_[each["boxes"], each["labels"]] for each in theirs]
    result = ow.audit(tmp_path, x, boxes, transforms="none")
    assert (result.data.shape, result.accuracy) == ((3, 12, 16), 1)


def test_average_precision_agrees_with_a_plain_loop():
    generator = torch.Generator().manual_seed(0)

    def boxes(count):
        first, size = torch.rand(2, count, 2, generator=generator)
        labels = torch.randint(2, (count, 1), generator=generator)
        return torch.cat(
            (first, first + 1 + size, torch.rand(count, 1, generator=generator), labels), 1
        )

    found, truth = (
        [boxes(6) for _ in range(9)],
        [boxes(n % 4)[:, [0, 1, 2, 3, 5]] for n in range(9)],
    )
    precisions = []
    for label in (0, 1):
        rows = [(i, row) for i, table in enumerate(found) for row in table if row[5] == label]
        taken, hits = set(), []
        for i, row in sorted(rows, key=lambda entry: -entry[1][4]):
            ious = [float(detections.iou(row[None], t[None]) * (t[4] == label)) for t in truth[i]]
            best = (i, int(np.argmax([*ious, 0])))
            hits.append(max(ious, default=0) >= 0.5 and best not in taken)
            taken |= {best} if hits[-1] else set()
        precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
        total = sum(int((each[:, 4] == label).sum()) for each in truth)
        precisions.append(sum(precision[at:].max() for at in np.flatnonzero(hits)) / total)
    scores = detections.precision_by_item(detections.padded(found), truth, detections.iou)
    assert 0.1 < scores.mean() == pytest.approx(np.mean(precisions))
