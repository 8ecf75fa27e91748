"""A family that is defined here, and only entered in the registry, must work everywhere."""

import pytest
import torch

import orbitwise as ow
from orbitwise._export import FIXED, WRITERS
from orbitwise._report.words import in_words
from orbitwise.transforms._code import Call
from orbitwise.transforms._families.base import ListedGroup, Photometric, per_item
from orbitwise.transforms._family import Family, Stage, Strength, per_cent
from orbitwise.transforms._registry import FAMILIES

from support import bars

_TORCHVISION = '''
class RandomLift(torch.nn.Module):
    """Add a level drawn from a range."""

    def forward(self, image):
        return (image + torch.empty(()).uniform_(*self.levels)).clamp(0, 1)
'''


class Lift(Photometric):
    needs_floats = True

    def apply(self, x, params):
        (level,) = per_item(params, x)
        return (x + level).clamp(0, 1)

    def to_torchvision(self, code):
        return [code.helper(_TORCHVISION, levels=self.span)]

    def stand_ins(self, size):
        return [f"jitter:{2 * self.strength}:only=brightness"]


class Transpose(ListedGroup):
    kind, order = "image", 2

    def act(self, x, element):
        return x.mT if element else x

    def to_albumentations(self, code):
        return [Call("A.Transpose", p=0.5)]


LIFT = Family(
    "lift",
    Lift,
    lambda step: f"all levels ±{per_cent(step.strength)}",
    Stage.COLOUR,
    Strength("a level", 0.02, 1),
    sweep=(0.01, 0.02),
)
TRANSPOSE = Family("transpose", Transpose, "rows and columns swapped", Stage.SYMMETRY)


@pytest.fixture(autouse=True)
def _new_families(monkeypatch):
    for family in (LIFT, TRANSPOSE):
        monkeypatch.setitem(FAMILIES, family.name, family)


def test_it_is_parsed_ranked_swept_and_trained():
    moved = ow.transforms.parse("lift:0.2:p=0.5")(torch.full((400, 1, 2, 2), 0.5), seed=0)
    assert (moved - 0.5).abs().max() <= 0.2
    ranking = ow.rank(*bars(60, side=8), views=2, sweep=True)
    assert ranking["transpose"].verdict == "harms"
    assert "rows and columns swapped" in " ".join(str(ranking).lower().split())
    assert ranking["lift:0.02"].verdict != "harms"
    (sweep,) = (sweep for sweep in ranking.sweeps if sweep.family == "lift")
    assert sweep.rungs[0].transform == "lift:0.01"
    assert ow.train(*bars(40), transforms="lift", epochs=1, model="cnn:2").transform == "lift"


def test_it_has_its_words():
    assert in_words("lift:0.2:p=0.5") == "all levels ±20%, on half the images"


def test_its_exported_code_runs():
    module = {}
    exec(ow.export("hflip+lift:0.2:p=0.5", to="torchvision").code, module)
    torch.manual_seed(0)
    levels = module["transform"](torch.full((200, 1, 1, 1), 0.5)) - 0.5
    assert (levels.min(), levels.max()) == pytest.approx((-0.2, 0.2), abs=0.02)
    assert (levels == 0).float().mean() == pytest.approx(0.5, abs=0.12)
    complete = ow.export("lift+hflip", to="torchvision", complete=True).code
    assert complete.index("ToDtype") < complete.index("RandomLift(levels")
    assert "A.Transpose(p=0.5)" in ow.export("transpose", to="albumentations").code


@pytest.mark.parametrize("target", sorted({*WRITERS, *FIXED} - {"torchvision"}))
def test_a_library_that_it_does_not_know_refuses_it_by_name(target):
    offer = r".*'hflip\+jitter:0.04:only=brightness'" * (target in FIXED)
    with pytest.raises(ow.Error, match=f"Cannot export 'lift' to {target}{offer}"):
        ow.export("hflip+lift", to=target)


def test_two_groups_are_not_exported_as_less_than_they_generate():
    with pytest.raises(ow.Error, match="'transpose' beside another group"):
        ow.export("hflip+transpose", to="albumentations")
