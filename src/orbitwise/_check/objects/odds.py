"""How likely each step is to be applied, and which steps go together or shut each other out."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from orbitwise._check.objects.calling import CalledStep, restoring_generators
from orbitwise._check.objects.known import turns_of
from orbitwise._check.objects.nodes import Node
from orbitwise._core.form import Form, Shape
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._products import Occasional, always
from orbitwise.transforms._steps import step_of

_SIMULATED_DRAWS = 4000


class Gate(NamedTuple):
    """It is open when a uniform number falls in an arc. Gates of one name read the same number."""

    name: object
    start: float
    chance: float


Gates = tuple[Gate, ...]


def gated_steps(
    node: Node, gates: Gates = (), is_forced: bool = False
) -> Iterator[tuple[Node, Gates]]:
    """Each step in order, with the gates that must all be open for an image to get it."""
    # albumentations' choices force what they pick. That overrides any p but 0 and SomeOf's.
    if not is_forced or node.name in ("SomeOf", "RandomOrder") or node.chance == 0:
        gates += (Gate((node.place, "applied"), 0, node.chance),) * (node.chance < 1)
    if node.children is None or turns_of(node):
        yield node, gates
        return
    chances, forces = _picks(node) if node.is_choice else ([1.0] * len(node.children), False)
    # Arcs that follow each other round the circle pick as many children as their chances sum to.
    starts = itertools.accumulate(chances, initial=0.0)
    for child, start, chance in zip(node.children, starts, chances, strict=False):
        picked = (Gate((node.place, "picked"), start % 1, chance),) * (chance < 1)
        yield from gated_steps(child, gates + picked, forces)


def chance_of(gates: Gates) -> float:
    return math.prod(gate.chance for gate in gates)


def _picks(node: Node) -> tuple[Sequence[float], bool]:
    """The chance that it picks each child, and whether that child then ignores its own ``p``."""
    children = node.children or ()
    count, own = len(children), [child.chance for child in children]
    if node.name == "RandomChoice":
        return _shares(node.get("p", default=[1] * count)), False
    if node.name == "OneOf":
        return _shares(own), True
    if node.name == "OneOrOther":
        first = node.get("p", default=0.5)
        return [first * (at == 0) + (1 - first) * (at == count - 1) for at in range(count)], True
    if node.library == "kornia":
        return _kornia_picks(node), False
    picks, is_weighed = node.get("n", default=1), bool(node.get("weighs_by_p"))
    shares = _shares(own if is_weighed else [1] * count)
    if node.get("replace"):
        return [1 - (1 - share) ** picks for share in shares], is_weighed
    return [min(1, picks * share) for share in shares], is_weighed


def _shares(weights: Sequence[float]) -> list[float]:
    return [weight / (sum(weights) or 1) for weight in weights]


def _kornia_picks(node: Node) -> list[float]:
    (least, most), weights = node.get("random_apply"), node.get("random_apply_weights")
    if least == most == 1 or (set(weights) == {1} and most <= len(weights)):
        return [(least + most) / 2 * share for share in _shares(weights)]
    # With weights and several picks there is no short formula, so ask the container itself.
    with restoring_generators():
        draws = (node.source.get_forward_sequence() for _ in range(_SIMULATED_DRAWS))
        counts = Counter(name for draw in draws for name in dict(draw))
    return [counts[name] / _SIMULATED_DRAWS for name in node.source._modules]


def behind(gates: Gates, step: Transformation) -> Transformation:
    """The step, for the images that pass the gates. A group has its own even odds."""
    if not gates or step.is_group:
        return step
    if (parsed := step_of(step)) is not None:  # so that its spec states the chance
        inner = step.chance if isinstance(step, Occasional) else 1
        gates += (Gate(object(), 0, inner),) * (inner < 1)
        step = always(parsed.with_chance(float(f"{chance_of(gates):.3g}")).build())
    return Gated(step, gates)


class Gated(Occasional):
    def __init__(self, step: Transformation, gates: Gates) -> None:
        super().__init__(step, chance_of(gates))
        self.gates, self.shared_draws = gates, tuple(gate.name for gate in gates)
        self.randoms = len(gates) + step.randoms

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        count = len(self.gates)
        starts, chances = uniform.new_tensor([gate[1:] for gate in self.gates]).T
        is_applied = ((uniform[:, :count] - starts) % 1 < chances).all(1, keepdim=True)
        return torch.cat((is_applied.double(), self.step.draw(uniform[:, count:], shape)), dim=1)

    def in_a_window(self, zoom: float) -> Transformation:
        return (
            Gated(self.step.in_a_window(zoom), self.gates)
            if isinstance(self.step, CalledStep)
            else self
        )

    def _sources(self, params: Tensor, shape: Shape) -> Tensor | None:
        sources = torch.arange(shape[1] * shape[2]).view(shape[1:]).repeat(len(params), 1, 1)
        if not len(rows := params[:, 0].nonzero()[:, 0]):
            return sources
        moved = self.step._sources(params[rows, 1:], shape)
        return None if moved is None else sources.index_copy(0, rows, moved)

    def _bind(self, form: Form) -> Transformation:
        bound = self.step._bind(form)
        return self if bound is self.step else Gated(bound, self.gates)
