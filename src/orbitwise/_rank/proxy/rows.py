"""Training rows. A row is the kernel mean of some of an example's views.

Comparing all views with all costs their number squared. Since the kernel is
exp(−r|a|²) exp(2r a·b) exp(−r|b|²), nearby views can stand together at their weighted mean: that
is right to first order in their differences, and exact where each has a centre of its own.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from orbitwise._rank.proxy.kernel import Codes

_VALUES_AT_ONCE = 2**19
_NO_WEIGHT = -1e3  # the logarithm for a centre that has no view


@dataclass(frozen=True)
class ViewRows:
    """Row 0 is the example itself."""

    centres: list[list[Codes]]
    """For each row, the weighted codes whose kernel values add up to the row's."""
    own: Tensor
    """examples×rows×rows: the exact kernel among the rows of one example."""
    unchanged: Tensor
    """For each example, the share of its other views that equal it."""

    @classmethod
    def of(
        cls, clean: Codes, batches: Iterable[Tensor], rate: float, parts: int, most: int
    ) -> ViewRows:
        """The views, in batches of examples×views×features, are dealt out to ``parts`` rows.

        Each gets ``most`` centres at the most.
        """
        count, done, whole = len(clean.norms), 0, None
        for batch in batches:
            for views in batch.split(max(1, _VALUES_AT_ONCE // batch[0].numel())):
                run = slice(done, done := done + len(views))
                found = _summarise(clean[run], views, rate, parts, most)
                whole = whole or cls(
                    [[clean], *([c.room_for(count) for c in row] for row in found.centres[1:])],
                    found.own.new_empty(count, 1 + parts, 1 + parts),
                    found.unchanged.new_empty(count),
                )
                whole.own[run], whole.unchanged[run] = found.own, found.unchanged
                for room, codes in zip(
                    chain(*whole.centres[1:]), chain(*found.centres[1:]), strict=True
                ):
                    room[run] = codes
        assert whole is not None
        return whole


def _summarise(clean: Codes, views: Tensor, rate: float, parts: int, most: int) -> ViewRows:
    points = torch.cat((clean.values[:, None], views), 1).float()
    gram = points @ points.mT
    norms = gram.diagonal(dim1=1, dim2=2)
    squares = norms[:, :, None] + norms[:, None] - 2 * gram
    means, centres = points.new_zeros(1 + parts, points.shape[1]), [[clean]]
    means[0, 0] = 1
    for part in range(1, 1 + parts):
        mine = slice(part, None, parts)
        count = len(means[part, mine])
        means[part, mine] = 1 / count
        if count <= most:
            share = math.log(count) / rate
            each = zip(views[:, part - 1 :: parts].unbind(1), norms[:, mine].T, strict=True)
            centres.append([Codes(values, lengths + share) for values, lengths in each])
        else:
            clusters = _farthest_first(squares[:, mine, mine], most)
            centres.append(_centres(points[:, mine], norms[:, mine], clusters, rate))
    own = means @ (-rate * squares).exp() @ means.T
    return ViewRows(centres, own, (squares[:, 0, 1:] == 0).float().mean(1))


def _farthest_first(squares: Tensor, count: int) -> Tensor:
    """examples×clusters×views: which views lie nearest to each seed (Gonzalez 1985)."""
    examples = torch.arange(len(squares), device=squares.device)
    nearest = squares[examples, squares.sum(2).argmax(1)]
    cluster = torch.zeros_like(nearest, dtype=torch.long)
    for number in range(1, count):
        distance = squares[examples, nearest.argmax(1)]
        cluster.masked_fill_(distance < nearest, number)
        nearest = nearest.minimum(distance)
    return cluster[:, None] == torch.arange(count, device=squares.device)[:, None]


def _centres(points: Tensor, norms: Tensor, clusters: Tensor, rate: float) -> list[Codes]:
    logs = torch.where(clusters, -rate * norms[:, None] - math.log(points.shape[1]), _NO_WEIGHT)
    values = (logs.softmax(2) @ points).round_().to(torch.int8)
    lengths = logs.logsumexp(2) / -rate
    return [Codes(*centre) for centre in zip(values.unbind(1), lengths.T, strict=True)]
