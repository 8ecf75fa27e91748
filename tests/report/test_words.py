from pathlib import Path

import pytest

import orbitwise as ow
from orbitwise._core.targets import Relabelling
from orbitwise._report.parts import listed
from orbitwise._report.words import in_words, relabelling_in_words
from orbitwise.transforms._registry import FAMILIES

STORED = Path(__file__).parents[1] / "stored"


def test_every_family_has_words_of_its_own():
    assert len({in_words(name) for name in FAMILIES}) == len(FAMILIES)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("rotate:15:p=0.5", "turns of up to 15°, on half the images"),
        (" ROTATE ", "turns of up to 30°"),
        ("rotate:180:step=45", "turns by any angle in steps of 45°"),
        ("crop:1", "shifts of up to 1 pixel"),
        ("crop:0.125", "shifts of up to 12.5% of the side"),
        ("blur:0.02:unit=side", "blur of up to 2% of the side"),
        ("grey:p=0.2", "greyscale, on 20% of the images"),
        ("hue:0.1", "hue shifts of up to 36°"),
        ("none", "no augmentation"),
        ("hflip+none+rot90", "left-right flips + quarter turns"),
    ],
)
def test_a_step_is_worded_with_its_strength_and_chance(spec, words):
    assert in_words(spec) == in_words(ow.transforms.parse(spec)) == words


def test_signals_are_not_called_images():
    assert in_words("noise:2:p=0.5", kind="signal").endswith("on half the signals")


def test_the_users_own_step_keeps_its_name():
    own = ow.transforms.wrap(lambda x: x, name="my warp")
    assert in_words(ow.transforms.product("vflip", own)) == "up-down flips + my warp"
    assert in_words("my warp") == "my warp"


def test_a_policy_file_is_not_opened(tmp_path):
    ow.Ranking.load(STORED / "Ranking-1.safetensors").save_policy(tmp_path / "p.json")
    assert in_words(str(tmp_path / "p.json")) == str(tmp_path / "p.json")


def test_a_relabelling_names_what_it_changes():
    names = ("left", "right", "angle")
    assert relabelling_in_words(Relabelling(((0, 1),)), names) == "with left ↔ right swapped"
    assert relabelling_in_words(Relabelling((), (2,)), names) == "with the sign of angle changed"
    assert relabelling_in_words(Relabelling((), None)) == "with the target's sign changed"


def test_a_long_list_is_cut_but_never_by_one():
    assert [listed(list("abcde"[:n]), most=3) for n in (0, 1, 2, 4, 5)] == [
        *("", "a", "a and b"),
        *("a, b, c and d", "a, b, c and 2 more"),
    ]
