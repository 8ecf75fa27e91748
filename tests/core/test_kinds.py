"""A kind of target is one abstraction: the rest of the code does not ask which one it has."""

import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import orbitwise as ow
from orbitwise._core.targets import KINDS
from orbitwise._core.targets.base import TensorTargets
from orbitwise._core.targets.classes import ClassProxy
from orbitwise._core.targets.objectives import Places

from support import bars

SOURCE = Path(ow.__file__).parent


class Sides(TensorTargets):
    """A new kind: where a line stands in each image. The proxy model tells its two sides apart."""

    task, nouns, metric, has_places = "sides", ("side", "sides"), "accuracy", True

    def presence(self, classes):
        return torch.ones(len(self.values), classes, dtype=torch.bool)

    def moved(self, motion):
        specks = [torch.tensor([[x - 0.5, 4, x + 0.5, 5]]) for x in self.values.tolist()]
        return Sides(torch.stack([speck[:, ::2].mean() for speck in motion.boxes(specks)]))

    def for_proxy(self, sampler):
        count = len(self.values)
        offsets = sampler.rng.uniform(1, 3, (count, 2)) * [-1, 1]
        across = (self.values.numpy()[:, None] + offsets).ravel() / sampler.sides[0]
        places = Places.of(np.arange(count).repeat(2), np.c_[across, np.full(2 * count, 0.5)])
        return ClassProxy(np.tile([0, 1], count), 2, sampler.balance, places)


def test_a_new_kind_goes_through_rank(monkeypatch):
    monkeypatch.setitem(KINDS, Sides.task, Sides)
    rng = np.random.default_rng(0)
    x, columns = rng.integers(0, 160, (60, 32, 32), np.uint8), rng.integers(8, 24, 60)
    for image, column in zip(x, columns, strict=True):
        image[:, column - 1 : column + 1] = 255
    data = replace(ow.load(x), targets=Sides(torch.tensor(columns)), classes=("left", "right"))
    result = ow.rank(data, transforms=["hflip", "vflip"], size=16)
    assert result.data.task == "sides"
    assert result["hflip"].verdict == "harms"
    assert result["vflip"].verdict != "harms"
    assert "hflip" in str(result)


def names_a_kind(node):
    kinds = {kind.__name__ for kind in KINDS.values()}
    return any(
        getattr(part, "id", None) in kinds
        or (isinstance(part, ast.Constant) and part.value in KINDS)
        for part in ast.walk(node)
    )


def compares_a_kind(node):
    if isinstance(node, ast.Attribute):
        return node.attr == "is_default"  # which is only another name for classification
    if isinstance(node, ast.Dict):
        return any(key is not None and names_a_kind(key) for key in node.keys)
    is_check = isinstance(node, ast.Call) and getattr(node.func, "id", "") in (
        "isinstance",
        "issubclass",
    )
    return (is_check or isinstance(node, ast.Compare | ast.pattern)) and names_a_kind(node)


def test_few_lines_compare_a_kind():
    found = set()
    for path in SOURCE.rglob("*"):
        name = path.relative_to(SOURCE).as_posix()
        if path.suffix == ".py" and not name.startswith(("_core/targets/", "_io/")):
            nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            found |= {f"{name}:{node.lineno}" for node in nodes if compares_a_kind(node)}
        elif path.suffix == ".html":
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                if "is_default" in line or any(f'"{task}"' in line for task in KINDS):
                    found.add(f"{name}:{number}")
    assert len(found) <= 10, " ".join(sorted(found))


@pytest.mark.parametrize("spec", ["d4+crop:0.2", "hflip:relabel=0/1+rotate:20"])
def test_several_kinds_move_by_one_draw(spec):
    x, y = bars(8)
    x, mask = x[:, None], (x == 255).astype(np.uint8)
    boxes = [np.array([[2.0, 3, 8, 9, label]]) for label in y]
    augment = ow.transforms.parse(spec)
    torch.manual_seed(0)
    together = augment(x, boxes=boxes, mask=mask, y=y)
    for place, (keyword, given) in enumerate({"y": y, "mask": mask, "boxes": boxes}.items(), 1):
        torch.manual_seed(0)
        np.testing.assert_equal((together[0], together[place]), augment(x, **{keyword: given}))
    assert len(together) == 4
    assert (together[2] != mask).any()
