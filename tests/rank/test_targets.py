"""Advice for masks, boxes, numbers and tags, and for symmetries that change the label."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import orbitwise as ow
from orbitwise._rank import SETTINGS, analyse
from orbitwise._rank.proxy import model
from orbitwise._samples.scenes import scenes

from support import bars


def spots(count=120, side=16):
    """A bright spot, and where it is."""
    rng = np.random.default_rng(0)
    x, places = (
        rng.integers(0, 90, (count, side, side, 3), np.uint8),
        rng.integers(0, side - 3, (count, 2)),
    )
    for image, (left, top) in zip(x, places, strict=True):
        image[top : top + 4, left : left + 4] = 255
    return x, (places - (side - 4) / 2) / side


def verdicts(result):
    return {candidate.transform: candidate.verdict for candidate in result.candidates}


def test_a_flip_negates_just_the_number_that_it_should(tmp_path):
    x, places = spots()
    result = ow.rank(x, places[:, 0], transforms=["hflip", "vflip"])
    assert (result.data.task, result.metric) == ("regression", "R²")
    assert (result["hflip"].verdict, result["hflip"].relabel, result["vflip"].relabel) == (
        "harms",
        "negate",
        None,
    )
    assert "relabel" not in result.policy
    both = ow.rank(x, places, transforms=["hflip", "vflip"], relabel=True)
    offers = [both[flip].relabel_spec for flip in ("hflip", "vflip")]
    assert offers == ["hflip:relabel=negate/0", "vflip:relabel=negate/1"]
    assert set(both.policy.split("+")) <= set(offers)
    both.save(tmp_path / "saved")
    assert ow.Ranking.load(tmp_path / "saved").to_dict() == both.to_dict()
    with pytest.raises(ow.Error, match="label"):
        ow.transforms.parse(both.policy)(torch.zeros(2, 3, 16, 16))


def test_exactly_the_mirrored_classes_are_swapped():
    data = ow.load("demo", samples=400)
    mirrored = torch.isin(data.y, torch.tensor([4, 7])) & (torch.arange(len(data)) % 20 < 10)
    x = torch.where(mirrored[:, None, None, None], data.x.flip(-1), data.x)
    names = [
        f"{label}{'m' * flag}"
        for label, flag in zip(data.y.tolist(), mirrored.tolist(), strict=True)
    ]
    kept = np.isin(data.y, [0, 3, 4, 7])
    found = ow.rank(x[kept], np.array(names)[kept], transforms="hflip")["hflip"]
    assert set(found.relabel) == {("4", "4m"), ("7", "7m")}
    assert found.relabel_score > 0 > found.score


def test_where_no_label_changes_none_is_claimed():
    result = ow.rank(bars(), transforms=["hflip", "vflip", "rot180", "invert"])
    assert [candidate.relabel for candidate in result.candidates] == [None] * 5


def test_tags():
    x, places = spots(160)
    result = ow.rank(
        x, np.c_[places > 0, places[:, 0] < 0].astype(int), transforms=["hflip", "vflip"]
    )
    assert (result.data.task, result["vflip"].verdict) == ("multilabel", "harms")
    assert result["hflip"].relabel == (("0", "2"),)


def test_masks_see_the_harm_of_colour_and_none_in_a_flip(tmp_path):
    rng = np.random.default_rng(0)
    mask = rng.integers(0, 3, (24, 4, 4), np.uint8).repeat(4, 1).repeat(4, 2)
    x = (np.eye(3)[mask] * 120 + rng.integers(0, 120, (*mask.shape, 3))).astype(np.uint8)
    np.savez(tmp_path / "data.npz", x=x, mask=mask)
    result = ow.rank(tmp_path / "data.npz", transforms=["hflip", "channels"], views=6)
    assert (result.data.task, result.metric) == ("segmentation", "mean IoU")
    assert verdicts(result)["channels"] == "harms" != verdicts(result)["hflip"]
    result.save_report(tmp_path / "page.html")
    result.save_policy(tmp_path / "policy.json")
    assert "SanitizeBoundingBoxes" not in (tmp_path / "page.html").read_text()
    code = ow.export(tmp_path / "policy.json", to="torchvision", complete=True).code
    assert "Resize((224, 224))" in code
    checked = ow.check(tmp_path / "data.npz", pipeline="hflip+channels", views=4, add=False)
    assert [step.action for step in checked.steps] == ["keep", "drop"]
    for question in (ow.certify, ow.select):
        with pytest.raises(ow.Error, match=r"segmentation|masks"):
            question(tmp_path / "data.npz")


def test_turning_costs_boxes_their_tightness():
    x, places = spots(30)
    boxes = [torch.tensor([[a, b, a + 4, b + 4, 0]]).float() for a, b in places * 16 + 6]
    result = ow.rank(x, boxes, transforms=["rot90", "rotate:45"], views=4)
    assert result.data.task == "detection"
    assert result["rotate:45"].score < result["rot90"].score - 0.02


def test_a_large_zoom_of_boxes_is_not_vouched_for_as_the_proxy_model_ignores_their_size():
    x, places = spots(60)
    boxes = [torch.tensor([[a, b, a + 4, b + 4, 0]]).float() for a, b in places * 16 + 6]
    result = ow.rank(x, boxes, transforms=["scale:0.1", "scale:0.5", "hflip+scale:0.5"], views=4)
    assert result["scale:0.1"].interval[0] > -0.02
    for spec in ("scale:0.5", "hflip+scale:0.5"):
        assert result[spec].verdict in ("unknown", "harms")
    assert "scale:0.5" not in result.policy


def test_a_flip_to_views_unlike_the_data_is_never_neutral():
    x, places = spots()
    under_a_sky = np.concatenate([np.full_like(x, 200), x], 1)
    scorer = analyse(under_a_sky, places[:, 0]).scorer
    for spec, verdict in (("vflip", "unknown"), ("hflip", "neutral")):
        terms = scorer.terms(ow.transforms.parse(spec))
        without_effect = replace(terms, patches=0 * terms.patches)
        assert without_effect.effect(scorer.weights, scorer.groups).verdict == verdict
        slight_gain = replace(terms, patches=0 * terms.patches + 0.02, variety=0)
        found = slight_gain.effect(SETTINGS.from_scratch, scorer.groups)
        assert found.verdict == verdict.replace("neutral", "helps")


def test_smoothing_earns_no_gain():
    x, places = spots()
    result = ow.rank(x, places, transforms=["blur:1", "noise:0.02"])
    assert max(candidate.score for candidate in result.candidates) < 1e-9


def test_footage_is_cut_into_scenes_and_photos_are_not():
    rng = np.random.default_rng(torch.manual_seed(0).initial_seed())
    strip = torch.nn.functional.interpolate(torch.rand(1, 1, 4, 40), (16, 640), mode="bicubic")[0]
    order = rng.permutation(300)
    frames = torch.stack([strip[..., 2 * at : 2 * at + 16] for at in order]).clamp(0, 1)
    cut = scenes(ow.load(frames, order / 7))[np.argsort(order)]
    assert (cut[1:] == cut[:-1]).mean() > 0.7
    assert scenes(ow.load(rng.random((300, 1, 16, 16)), order / 7)) is None


def test_a_large_sample_finds_the_sign_too(monkeypatch):
    monkeypatch.setattr(model, "EXACT_ITEMS", 50)
    monkeypatch.setattr(model, "BASIS_ITEMS", 100)
    x, places = spots(160)
    assert ow.rank(x, places[:, 0], transforms="hflip")["hflip"].relabel == "negate"


def is_warned(*data, **options):
    result = ow.rank(*data, transforms="none", **options)
    return any("shuffled images" in warning for warning in result.warnings)


def test_targets_of_other_images_are_warned_of_though_their_usual_place_predicts_them():
    x, places = spots(40)
    x[:, :3] = 180  # a sky
    boxes = [torch.tensor([[a, b, a + 4, b + 4, 0]]).float() for a, b in places * 16 + 6]
    masks = (x[..., 0] == 255) + 2 * (x[..., 0] == 180)
    assert [is_warned(x, targets) for targets in (boxes, masks)] == [False, False]
    assert [is_warned(x[::-1], targets) for targets in (boxes, masks)] == [True, True]


@pytest.mark.parametrize("name", ["camvid.npz", "bccd"])
def test_real_pairs_pass_and_shuffled_ones_do_not(real_data, name):
    data = ow.load(real_data / "targets" / name, samples=100, size=64)
    order = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))
    assert not is_warned(data)
    assert is_warned(replace(data, targets=data.targets.take(order)))


@pytest.mark.parametrize("seed", range(3))
def test_many_random_columns_give_unknown_and_one_real_one_among_them_does_not(seed):
    rng, (x, places) = np.random.default_rng(seed), spots(200)
    for y in (rng.integers(0, 2, (200, 100)), rng.normal(size=(200, 100))):
        result = ow.rank(x, y, transforms="hflip")
        assert (result.policy, set(verdicts(result).values())) == ("none", {"unknown"})
        y[:, 0] = places[:, 1] > 0
        assert ow.rank(x, y, transforms="none").warnings == ()
