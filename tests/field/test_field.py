import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from scipy import optimize

import orbitwise as ow
from orbitwise._field.gap import Gap
from orbitwise._field.shifts import FITTED, KINDS, FieldShift
from orbitwise._rank import Cause
from orbitwise.transforms import parse
from orbitwise.transforms._steps import step_of

SIDE = 24


def scenes(count, seed, labels=None):
    """Patches of colour with sharp edges. One class is brighter, and has a bar lying in it."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 2 if labels is None else labels
    x = rng.uniform(40, 150, (count, 8, 8, 1)) + rng.normal(0, 30, (count, 8, 8, 3))
    x = x.repeat(4, 1).repeat(4, 2)
    x = np.stack(
        [
            i[a : a + SIDE, b : b + SIDE]
            for i, (a, b) in zip(x, rng.integers(0, 8, (count, 2)), strict=True)
        ]
    )
    x[y == 1] += 40
    x[y == 1, 10:13] += 50
    return x.clip(0, 255).astype(np.uint8), y


def each(images, change):
    return np.stack([change(Image.fromarray(image)) for image in images])


def compressed(image):
    image.save(file := io.BytesIO(), "JPEG", quality=25)
    return Image.open(file)


TRAINING, OTHERS = scenes(100, 0), scenes(60, 1)[0]
QUICK = {"transforms": "hflip", "views": 4}


@pytest.fixture(scope="module")
def darker_and_softer():
    field = each(OTHERS // 2, lambda image: image.filter(ImageFilter.GaussianBlur(1)))
    return ow.rank(*TRAINING, field=field, **QUICK)


def test_two_shifts_are_named_reached_and_held_by_the_policy(darker_and_softer):
    field = darker_and_softer.field
    found = {step_of(parse(spec)).name: step_of(parse(spec)) for spec in field.steps}
    assert found.keys() == {"exposure", "blur"}
    assert found["exposure"].options["way"] == "down"
    assert 1 <= found["exposure"].strength < 2
    assert 1 <= found["blur"].strength * SIDE < 2
    assert set(field.steps) < set(darker_and_softer.policy.split("+"))
    assert {d.transform for d in darker_and_softer.decisions if d.cause == "field"} == {
        *field.steps
    }
    assert field.differs
    assert field.covered < 0.2 < 0.6 < field.covered_with
    assert field.unexplained < 0.1


def test_the_field_is_shown_and_saved(darker_and_softer, tmp_path):
    sentence = darker_and_softer.field.summary
    assert sentence in (
        "Field images are darker and softer.",
        "Field images are softer and darker.",
    )
    darker_and_softer.save(tmp_path / "saved")
    loaded = ow.Ranking.load(tmp_path / "saved")
    assert loaded.to_dict() == darker_and_softer.to_dict()
    loaded.save_report(tmp_path / "page.html")
    assert sentence in str(loaded)
    assert "The field beside the training set" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("jpeg", compressed),
        (
            "white-balance",
            lambda image: (np.asarray(image) * (1.15, 1, 0.85)).clip(0, 255).astype(np.uint8),
        ),
    ],
)
def test_one_shift_gives_one_step(family, change):
    (step,) = ow.rank(*TRAINING, field=each(OTHERS, change), **QUICK).field.steps
    assert step.startswith(family)


@pytest.mark.parametrize("share", [0.5, 0.05, 1])
def test_another_mix_of_classes_is_no_shift(share):
    labels = (np.arange(60) < 60 * share).astype(int)
    result = ow.rank(*TRAINING, field=scenes(60, 2, labels)[0], **QUICK)
    assert (result.field.differs, result.field.steps, result.field.unexplained) == (False, (), 0)


def test_a_gap_that_no_step_closes_is_said_to_be_left():
    field = OTHERS.copy()
    field[:, 8:16, 8:16] = 255 - field[:, 8:16, 8:16]
    result = ow.rank(*TRAINING, field=field, **QUICK)
    assert result.field.differs
    assert result.field.unexplained > 0.5
    assert "Label some field images" in " ".join(str(result).split())


def test_a_forbidden_step_stays_out_and_its_gap_is_left():
    banned = ow.rank(*TRAINING, field=OTHERS // 2, forbid="exposure", **QUICK)
    assert [d.cause for d in banned.decisions if "exposure" in d.transform] == [Cause.FORBIDDEN.key]
    assert (banned.field.steps, banned.field.unexplained) == ((), 1)


def test_labels_in_the_field_change_nothing(cli, tmp_path):
    np.savez(tmp_path / "data.npz", x=TRAINING[0], y=TRAINING[1])
    np.savez(tmp_path / "field.npz", x=OTHERS // 2, y=np.arange(60) * 0.5)
    for number, image in enumerate(OTHERS // 2):
        (folder := tmp_path / "field" / "ab"[number < 3]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    asked = ["rank", tmp_path / "data.npz", "-t", "none", "--views=2", "--json", "--field"]
    one, other = (cli(*asked, tmp_path / name).json["field"] for name in ("field.npz", "field"))
    assert {**one, "source": ""} == {**other, "source": ""}
    assert cli(*asked[:-1]).json["field"] is None


def test_masks_have_a_field_too():
    masks = (TRAINING[0][:40].mean(3) > 120).astype(np.uint8)
    result = ow.rank(TRAINING[0][:40], masks, field=OTHERS // 2, transforms="none", views=2)
    assert result.field.summary == "Field images are darker."


def test_a_turn_whose_side_cannot_be_told_goes_both_ways():
    smooth = each(np.r_[TRAINING[0], OTHERS], lambda i: i.filter(ImageFilter.GaussianBlur(3)))
    field = each(smooth[100:], lambda image: image.rotate(45, Image.Resampling.BILINEAR))
    steps = ow.rank(smooth[:100], TRAINING[1], field=field, **QUICK).field.steps
    assert ["way" in step for step in steps if step.startswith("rotate")] == [False]


def test_too_few_images_are_refused():
    with pytest.raises(ow.Error, match=r"--field.*29 images.*at least 30"):
        ow.rank(*TRAINING, field=OTHERS[:29])


@pytest.mark.parametrize("seed", range(3))
def test_the_gap_is_the_least_over_all_mixes(seed):
    rng, labels = np.random.default_rng(seed), np.arange(90) % 3
    gap = Gap(rng.normal(size=(90, 5)) + np.eye(5)[labels], labels, rng.normal(0.4, 1, (40, 5)))

    def size(logits):
        mix = np.exp(logits - logits.max()) / np.exp(logits - logits.max()).sum()
        return np.sum(((gap.field.mean(0) - mix @ gap.means) @ gap.whitening) ** 2)

    assert gap.size == pytest.approx(optimize.minimize(size, np.zeros(3), tol=1e-10).fun, rel=1e-4)


def test_audit_names_the_steps_that_a_model_is_sensitive_to():
    def by_level(x):
        return 50 * (x.mean((1, 2, 3))[:, None] - 0.46) * torch.tensor([-1, 1])

    field = each(OTHERS // 2, lambda image: image.filter(ImageFilter.GaussianBlur(1)))
    result = ow.audit(by_level, *TRAINING, field=field)
    assert len(result.field.steps) == 2
    assert [spec.partition(":")[0] for spec in result.sensitive_to] == ["exposure"]
    assert "The model is sensitive to" in " ".join(str(result).split())


def test_compare_tests_in_the_field_where_it_has_labels(tmp_path):
    options = {
        "transforms": "none",
        "seeds": 1,
        "model": "cnn:4",
        "epochs": 5,
        "test": scenes(40, 3),
    }
    field = OTHERS // 2, scenes(60, 1)[1]
    result = ow.compare(*TRAINING, field=field, **options)
    there = ow.compare(*TRAINING, **{**options, "test": field})
    assert result["none"].field_accuracy == there["none"].test_accuracy
    assert "accuracy in the field" in str(result)
    result.save_report(tmp_path / "page.html")
    assert ow.compare(*TRAINING, field=field[0], **options)["none"].field_accuracy is None


@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if kind.amounts[1:]], ids=lambda k: k.words
)
def test_a_shift_is_at_the_far_end_of_its_step(kind):
    x = torch.from_numpy(OTHERS[:4]).permute(0, 3, 1, 2)
    direction = (1, 0, -1) * (parse(kind.spec(1)).randoms // 3) if kind.way == FITTED else ()
    shifts = (FieldShift(kind, amount, direction) for amount in (kind.amounts[0], kind.amounts[-1]))
    mild, severe = ((shift(x).float() - x).abs().mean() for shift in shifts)
    assert severe > 1.5 * mild > 0
