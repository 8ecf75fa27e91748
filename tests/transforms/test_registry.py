"""A family that is only entered in the registry must work everywhere, or be refused by name."""

import pytest
import torch

import orbitwise as ow
from orbitwise._export import WRITERS
from orbitwise._export.steps import Step
from orbitwise.transforms._discrete import ListedGroup
from orbitwise.transforms._family import Family, Stage, Strength
from orbitwise.transforms._photometric import Photometric
from orbitwise.transforms._registry import FAMILIES

from support import bars


class Lift(Photometric):
    def apply(self, x, params):
        return (x + params.to(x).view(-1, 1, 1, 1)).clamp(0, 1)


class Transpose(ListedGroup):
    kind, order = "image", 2

    def act(self, x, element):
        return x.mT if element else x


@pytest.fixture(autouse=True)
def _new_families(monkeypatch):
    strength = Strength("a level", 0.1, 1)
    lift = Family("lift", Lift, Stage.COLOUR, strength, candidates=(0.02,), sweep=(0.01, 0.02))
    for family in (lift, Family("transpose", Transpose, Stage.SYMMETRY)):
        monkeypatch.setitem(FAMILIES, family.name, family)


def test_it_is_parsed_ranked_swept_and_trained():
    moved = ow.transforms.parse("lift:0.2:p=0.5")(torch.full((400, 1, 2, 2), 0.5), seed=0)
    assert (moved - 0.5).abs().max() <= 0.2
    ranking = ow.rank(*bars(60, side=8), views=2, sweep=True)
    assert ranking["transpose"].verdict == "harms"
    assert ranking["lift:0.02"].verdict != "harms"
    (sweep,) = (sweep for sweep in ranking.sweeps if sweep.family == "lift")
    assert sweep.rungs[0].transform == "lift:0.01"
    assert ow.train(*bars(40), transforms="lift", epochs=1, model="cnn:2").transform == "lift"


@pytest.mark.parametrize("target", WRITERS)
@pytest.mark.parametrize("name", ["lift", "transpose"])
def test_export_refuses_it_by_name(name, target):
    with pytest.raises(ow.Error, match=f"Cannot export '{name}'"):
        ow.export(f"hflip+{name}", to=target)
    with pytest.raises(ow.Error, match=f"Cannot export '{name}' to {target}"):
        WRITERS[target]().calls(Step(name, name))
