import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import orbitwise as ow
from orbitwise._rank.policy.constraints import Constraints
from orbitwise.transforms import parse
from orbitwise.transforms._families.symmetries import poses
from orbitwise.transforms._products import leaves

from support import Blank, bars, random_images


def glyphs(count, classes=4, pose="d4", side=10, seed=0, signal=0.35):
    """One random pattern a class, under heavy noise and in a random pose."""
    rng, y = np.random.default_rng(seed), np.arange(count) % classes
    patterns = np.kron(rng.random((classes, 1, side // 2, side // 2)), np.ones((2, 2)))
    x = (signal * patterns[y] + (1 - signal) * rng.random((count, 1, side, side))) * 255
    return parse(pose)(x.astype(np.uint8), seed=seed), y


def steps(policy):
    return leaves(parse(policy))


@pytest.fixture(scope="module")
def planted():
    return ow.rank(*glyphs(240), views=8)


def test_a_planted_symmetry_wins_and_enters_the_policy(planted):
    assert (planted.candidates[0].transform, planted.candidates[0].verdict) == ("d4", "helps")
    assert (planted["none"].score, planted["none"].interval) == (0, (0, 0))
    assert [c.score for c in planted.candidates] == sorted(
        (c.score for c in planted.candidates), reverse=True
    )
    assert len(poses(steps(planted.policy))) == 8
    causes = {decision.transform: decision.cause for decision in planted.decisions}
    assert causes.keys() >= {c.transform for c in planted.candidates} - {"none"}
    assert causes["rot90"] == "implied"


def test_a_sweep_stops_short_of_the_angle_that_merges_the_classes():
    # Turns of up to 180 degrees make lying and standing bars one class.
    (sweep,) = ow.rank(*bars(120), transforms="rotate:10", sweep=True, views=8).sweeps
    assert [point.strength for point in sweep.rungs] == [10, 30, 60, 180]
    assert (sweep.rungs[-1].verdict, sweep.rungs[-1].safe) == ("harms", False)
    assert sweep.safe_limit in ("rotate:30", "rotate:60")


def test_each_direction_gets_a_sweep_of_its_own():
    tried = ["rotate:10:way=up", "rotate:10:way=down"]
    sweeps = ow.rank(*bars(120), transforms=tried, sweep=True, views=4).sweeps
    assert [sweep.rungs[0].transform for sweep in sweeps] == tried
    ways = [{point.transform.split("=")[1] for point in sweep.rungs} for sweep in sweeps]
    assert ways == [{"up"}, {"down"}]


def test_usual_steps_join_for_half_of_the_items_unless_banned_or_blanking():
    tried = ["cutout:1", "jitter", "hflip"]
    data = glyphs(120, pose="hflip", signal=0.25)
    result = ow.rank(*data, transforms=tried, sweep=True, forbid="jitter", views=8)
    assert result.policy == "hflip+cutout:0.05:p=0.5"
    assert ow.rank(*data, transforms=tried, forbid="jitter", views=8).policy == "hflip"


def test_a_policy_is_short_and_every_step_in_or_out_has_a_cause(planted):
    kept = [d.transform for d in planted.decisions if d.included]
    assert len(kept) == len(steps(planted.policy)) <= 5
    assert all(d.cause and d.reason for d in planted.decisions)
    assert planted.expected_gain[0] < planted.policy_score < planted.expected_gain[1]
    assert planted.chance_accuracy == pytest.approx(0.25)
    assert {"trivialaugment", "hflip+resized-crop:0.08"} <= {d.transform for d in planted.decisions}


def test_without_evidence_only_the_usual_flip_enters():
    y = np.arange(40) % 2
    x = random_images(40, side=8, top=120) + (100 * y[:, None, None, None]).astype(np.uint8)
    x[..., 4:, :] = x[..., 3::-1, :]
    x[..., 4:] = x[..., 3::-1]  # so that no flip can show a gain
    result = ow.rank(x, y, transforms=["hflip", "vflip"])
    assert "helps" not in {c.verdict for c in result.candidates}
    assert result.policy == "hflip"


def test_the_usual_flip_stays_out_where_the_items_face_one_way():
    result = ow.rank("demo", transforms="hflip")
    assert (result.policy, result.decisions[0].cause) == ("none", "one-sided")


def test_a_stock_recipe_is_recommended_where_nothing_of_ours_beats_it(real_data):
    recipe = "hflip+resized-crop:0.08"
    options = {"samples": 240, "size": 32, "views": 12}
    result = ow.rank(real_data / "photos/trashnet.npz", transforms=["gamma:0.1", recipe], **options)
    assert result.policy == recipe
    assert [d.cause for d in result.decisions if d.included] == ["stock"]


def test_training_on_noise_alone_harms_where_texture_is_the_class():
    rng, y = np.random.default_rng(0), np.arange(120) % 3
    x = 0.5 + rng.normal(size=(120, 1, 12, 12)) * np.array([0.02, 0.05, 0.1])[y, None, None, None]
    result = ow.rank(x.clip(0, 1), y, transforms=["noise:0.1", "noise:0.1:p=0.3"], views=8)
    assert result["noise:0.1"].verdict == "harms"
    assert result["noise:0.1:p=0.3"].score > result["noise:0.1"].score + 0.05


def test_batch_normalisation_makes_constant_noise_harmful():
    torch.manual_seed(0)
    edges = torch.nn.Conv2d(1, 8, 3, bias=False)
    edges.weight.data -= edges.weight.data.mean((2, 3), keepdim=True)
    layers = [edges, torch.nn.BatchNorm2d(8), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(2)]
    x, y = glyphs(120, pose="none", signal=0.9)
    faint = 0.5 + (x / 255 - 0.5) / 10
    result = ow.rank(faint, y, transforms="noise:0.1", features=torch.nn.Sequential(*layers))
    assert result["noise:0.1"].verdict == "harms"


def test_a_rare_class_counts_as_much_as_a_common_one(real_data):
    whole = np.load(real_data / "cifar10.npz")
    rows = np.concatenate([np.flatnonzero(whole["y"] == c)[:n] for c, n in ((0, 270), (1, 30))])
    data, tried = (whole["x"][rows], whole["y"][rows]), ["hflip", "crop:4"]
    result = ow.rank(*data, transforms=tried, views=8)
    assert all(result[spec].score > 0 for spec in tried)
    assert result["crop:4"].score == pytest.approx(np.mean(result["crop:4"].class_scores))
    assert (result.chance_accuracy, "--no-balance" in result.notes[0]) == (pytest.approx(0.5), True)
    by_item = ow.rank(*data, transforms="hflip", balance=False)
    assert by_item.chance_accuracy == pytest.approx(0.9)


def test_noisy_copies_are_found_and_hide_no_gain(real_data):
    once = ow.load(real_data / "cifar10.npz", samples=330)
    x = np.random.default_rng(0).normal(np.repeat(once.x.numpy(), 3, axis=0), 2)
    data = x.round().clip(0, 255).astype(np.uint8), once.y.repeat_interleave(3)
    result = ow.rank(*data, transforms="crop:4")
    assert result["crop:4"].verdict == "helps"
    assert result.stand_in_accuracy < 0.6
    assert result.notes[0].startswith("990 items are near copies")


def test_variety_spares_what_defines_the_classes():
    y = np.arange(150) % 3
    x = random_images(150, side=10, channels=1, top=100) + (60 + 12 * y[:, None, None, None])
    result = ow.rank(x.astype(np.uint8), y, transforms="jitter:0.25", sweep=True, views=8)
    assert (result["jitter:0.25"].verdict, result.policy) == ("harms", "none")


def test_a_symmetry_that_swaps_classes_harms_and_names_them():
    turned = ow.rank(*bars(120), transforms="rot90")["rot90"]
    assert (turned.verdict, turned.confuses) == ("harms", (("0", "1"),))
    assert all(hit.rows[0] % 2 == 0 and hit.rows[1] % 2 == 1 for hit in turned.collisions)
    assert len(turned.collisions) == 3


@pytest.mark.parametrize(
    ("spec", "pairs"),
    [
        ("hflip", {("left", "right")}),
        ("vflip", {("down", "up")}),
        ("rot180", {("left", "right"), ("down", "up")}),
    ],
)
def test_only_the_pairs_that_merge_are_named(spec, pairs):
    sides = {
        "left": np.s_[3:9, :4],
        "right": np.s_[3:9, 8:],
        "up": np.s_[:4, 3:9],
        "down": np.s_[8:, 3:9],
    }
    x, y = random_images(160, side=12, channels=1, top=130), np.resize(list(sides), 160)
    for image, name in zip(x, y, strict=True):
        image[0][sides[name]] += 120
    assert set(ow.rank(x, y, transforms=spec)[spec].confuses) == pairs


def test_helping_most_classes_and_merging_two_is_said():
    x, y = glyphs(128, classes=8, pose="hflip", signal=0.25)
    twins, _ = glyphs(60, classes=1, pose="none", seed=5)
    x = np.concatenate([x, twins[:30], twins[30:, ..., ::-1]])
    names = np.array([*map(str, y), *["left"] * 30, *["right"] * 30])
    flip = ow.rank(x, names, transforms="hflip")["hflip"]
    assert flip.confuses[0] == ("left", "right")
    assert flip.remark.endswith("of 10 classes, but merges left with right")


def test_colour_defined_classes_reject_hue():
    y = np.arange(150) % 3
    x = random_images(150, side=10, top=120)
    x[np.arange(150), y] += 60
    result = ow.rank(x, y, transforms=["hue:0.5", "channels", "hflip"], views=8)
    assert (result["hue:0.5"].verdict, result["channels"].verdict) == ("harms", "harms")
    assert "hue" not in result.policy


def test_blanking_wins_the_cover_and_never_the_ranking():
    result = ow.rank(*glyphs(160), transforms=[Blank(), "cutout:1", "hflip"], views=8)
    assert result.candidates[0].transform == result.policy == "hflip"
    for blank in (result["Blank"], result["cutout:1"]):
        assert blank.covers[0].size == 1
        assert blank.verdict != "helps"


@pytest.mark.parametrize("seed", range(4))
def test_shuffled_labels_and_empty_images_give_unknown(seed):
    x, y = glyphs(120, seed=seed)
    for data in (
        (x, np.random.default_rng(seed).permutation(y)),
        (random_images(120, seed=seed), y),
    ):
        result = ow.rank(*data, transforms=["d4", "hflip", "crop:1", "noise:0.2"], views=8)
        assert {c.verdict for c in result.candidates} == {"unknown"}
        assert (result.policy, result.notes[0][:11]) == ("none", "Cannot tell")


def test_near_copies_flatter_nothing_once_they_are_grouped():
    rng, patient = np.random.default_rng(0), np.arange(160) // 4
    x = random_images(40, side=8, top=250)[patient] + random_images(160, side=8, seed=1, top=5)
    y = rng.integers(0, 2, 40)[patient]
    for options in ({}, {"group": patient}):  # ungrouped, each copy would give its twins away
        assert ow.rank(x, y, transforms="hflip", **options).stand_in_accuracy < 0.7


@pytest.mark.parametrize(
    ("labels", "words"),
    [(None, "cannot judge"), (np.zeros(12, int), "one class"), (np.arange(12), "two unrelated")],
)
def test_labels_that_allow_no_score_leave_the_covers(labels, words):
    result = ow.rank(random_images(12), labels, transforms="hflip")
    assert (result.judged, result.policy, result["hflip"].verdict) == (False, "none", "unknown")
    assert result["hflip"].covers
    assert words in result.notes[0]


def test_constant_images_and_lopsided_classes_give_finite_scores():
    lopsided = np.array([0] * 100 + [1] * 2 + [2])
    for x in (np.zeros((103, 6, 6), np.uint8), random_images(103)):
        result = ow.rank(x, lopsided, transforms=["hflip", "noise:0.1"], views=4)
        assert np.isfinite([c.score for c in result.candidates]).all()


def test_row_order_changes_nothing():
    (x, y), order = glyphs(100), np.random.default_rng(0).permutation(100)
    one, other = (
        ow.rank(a, b, transforms=["crop:1", "d4"], views=8)
        for a, b in ((x, y), (x[order], y[order]))
    )
    assert [(c.score, c.interval) for c in one.candidates] == [
        (c.score, c.interval) for c in other.candidates
    ]


def test_scoring_side_by_side_changes_nothing():
    def scores(threads):
        torch.set_num_threads(threads)
        result = ow.rank(*glyphs(60), transforms=["rotate:20", "hflip+crop:1", "d4"], views=4)
        return {c.transform: c.score for c in result.candidates}

    before = torch.get_num_threads()
    try:
        assert scores(2) == pytest.approx(scores(1), abs=1e-5)
    finally:
        torch.set_num_threads(before)


def test_the_demo_shows_a_gain_a_harm_and_6_against_9():
    result = ow.rank("demo", transforms=["crop:3", "rot180"], views=8)
    assert (result["crop:3"].verdict, result["rot180"].verdict) == ("helps", "harms")
    assert result["rot180"].confuses[0] == ("6", "9")


def test_candidates_suit_the_data():
    def tried(x, **options):
        return {c.transform.partition(":")[0] for c in ow.rank(x, views=2, **options).candidates}

    assert tried(np.random.default_rng(0).normal(size=(6, 20))) == {
        "none",
        "shift",
        "reverse",
        "negate",
        "noise",
    }
    assert {"views", "hue"} <= tried(random_images(6).reshape(3, 2, 3, 6, 6))
    assert not {"hue", "channels", "views"} & tried(random_images(4, channels=1))
    assert not {"rot90", "d4"} & tried(random_images(4, side=8)[:, :, :6])
    assert not {"jitter", "invert", "gamma"} & tried(random_images(4) / 64 - 2)


def test_forbid_and_require_are_final():
    data, options = glyphs(240), {"transforms": ["d4", "rot180", "hflip", "vflip"], "views": 8}
    result = ow.rank(*data, forbid="rot180", require="noise:0.5", **options)
    assert len(poses(steps(result.policy))) == 2  # two flips would make the half turn
    assert result.policy.endswith("+noise:0.5")
    with pytest.raises(ow.Error, match="forbidden"):
        ow.rank(*data, forbid="hflip", require="d4", **options)


@pytest.mark.parametrize(
    ("forbid", "policy", "broken"),
    [
        ("hflip", "vflip+rot180", True),
        ("hflip", "rot90", False),
        ("rot90", "hflip+vflip", False),
        ("rot90", "rotate:90", True),
        ("hflip", "vflip+rotate:180", True),
        ("crop", "crop:1", True),
        ("crop:4", "crop:2", False),
        ("crop:4", "crop:0.25", True),
        ("crop:4", "crop:4:p=0.1", True),
        ("crop:4", "crop:2:p=0.1", False),
        ("rot90", "rotate:90:p=0.5", True),
        ("hue", "jitter", False),
        ("exposure:way=up", "exposure:1:way=down", False),
        ("exposure:way=up", "exposure:1", True),
        ("exposure", "exposure:1:way=down", True),
        ("jitter:only=saturation", "jitter:0.5:only=contrast", False),
        ("jitter:only=saturation", "jitter:0.5:way=up", True),
        ("jitter:0.5:only=contrast:way=up", "jitter:0.25", False),
        ("rotate", "trivialaugment", True),
        ("rot90", "trivialaugment:p=0.5", True),
        ("rot90", "randaugment:30", False),
        ("rotate:15", "randaugment:9", True),
        ("rotate:20", "randaugment:9", False),
        ("crop:0.25", "randaugment:9", True),
        ("jitter:only=contrast", "randaugment", True),
        ("hflip", "trivialaugment", False),
        ("hue", "trivialaugment", False),
    ],
)
def test_what_a_ban_covers(forbid, policy, broken):
    assert bool(Constraints.parse(forbid, None).broken_by([parse(policy)], (3, 32, 32))) == broken


def test_a_policy_file_serves_every_command_at_any_size(cli, tmp_path):
    x, y = glyphs(80, side=16)
    data, policy = tmp_path / "data.npz", tmp_path / "policy.json"
    np.savez(data, x=x, y=y)
    cli("rank", data, "-t", "none", "--require", "crop:2+blur:1+hflip", "--policy", policy)
    stored = json.loads(policy.read_text())
    assert (stored["policy"], stored["size"]) == ("hflip+crop:0.125+blur:0.0625:unit=side", 16)
    assert parse(policy).factors[1].reach((3, 224, 224)) == (28, 28)
    covered = cli("cover", data, "-t", policy, "--views=3", "--json").json
    assert covered["candidates"][1]["transform"] == str(policy)
    cli("train", data, "-t", policy, "--out", tmp_path / "run", "--epochs=1", "--model=cnn:2")
    policy.write_text("[1]")
    assert (
        cli("audit", tmp_path / "run", data, "--json").json["candidates"][1]["transform"]
        == stored["policy"]
    )
    assert cli("cover", data, "-t", policy).is_one_error("not a policy")


def test_a_stored_policy_holds_its_steps_and_not_another_files_name(tmp_path):
    x, first, second = random_images(4, side=16), tmp_path / "a.json", tmp_path / "b.json"
    ow.rank(x, transforms="none", require="rotate:10").save_policy(first)
    ow.rank(x, transforms=first, require=first).save_policy(second)
    first.unlink()
    assert json.loads(second.read_text())["policy"] == "rotate:10"
    assert "a.json" not in second.read_text()


def test_a_policy_keeps_each_steps_chance():
    policy = ow.rank(
        random_images(4, side=16), require="crop:2:p=0.5+blur:1:p=0.25", views=2
    ).policy
    assert policy == "crop:0.125:p=0.5+blur:0.0625:unit=side:p=0.25"


def test_a_stored_policy_of_format_1_opens():
    policy = parse(Path(__file__).parents[1] / "stored" / "policy-1.json")
    assert len(policy.grid((3, 32, 32))) == 2 * 81


def test_few_large_photos_get_a_larger_size_and_hidden_detail_a_warning(tmp_path):
    rng = np.random.default_rng(0)
    stripes = np.tile(np.arange(64) // 2 % 2 * 60, (64, 1))
    for i in range(40):
        (tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        pixels = (stripes.T if i % 2 else stripes) + rng.integers(0, 190, (64, 64))
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "ab"[i % 2] / f"{i}.png")
    result = ow.rank(tmp_path, transforms="hflip")
    assert result.data.shape == (1, 64, 64)
    assert any("--features" in note for note in result.notes)
    assert "Try --size 32" in ow.rank(tmp_path, transforms="hflip", size=16).notes[-1]


def test_any_module_can_supply_the_features():
    module = torch.nn.Sequential(torch.nn.BatchNorm2d(1), torch.nn.Flatten())
    result = ow.rank(*glyphs(200), transforms="d4", features=module)
    assert (result["d4"].verdict, result.features) == ("helps", "Sequential")
    assert module.training
    assert module[0].num_batches_tracked == 0


def test_a_pretrained_backbone(real_data):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("facebook/dinov2-small", "model.safetensors")
    except Exception as error:
        pytest.skip(f"the backbone cannot be downloaded: {type(error).__name__}")
    options = {"transforms": "hflip", "samples": 100, "size": 70}
    result = ow.rank(real_data / "flowers", features="facebook/dinov2-small", **options)
    assert result.stand_in_accuracy > 2 * result.chance_accuracy
    assert result["hflip"].verdict != "harms"
    assert result["hflip"].score != ow.rank(real_data / "flowers", **options)["hflip"].score


def test_a_folder_that_is_no_backbone(tmp_path):
    pytest.importorskip("transformers")
    with pytest.raises(ow.Error, match="Cannot load"):
        ow.rank(*bars(20), transforms="hflip", features=tmp_path)


def test_half_turns_confuse_6_and_9_on_mnist(real_data):
    turned = ow.rank(real_data / "mnist.npz", transforms="rot180")["rot180"]
    assert (turned.verdict, turned.confuses[0]) == ("harms", ("6", "9"))


def test_a_bad_requirement_is_named_by_its_flag():
    with pytest.raises(ow.Error, match=r"^--require: .*hflp"):
        ow.rank(*bars(20), require="hflp")
    with pytest.raises(ow.Error, match=r"^--require hue:0\.1: it "):
        ow.rank(*bars(20), require="hue:0.1")
