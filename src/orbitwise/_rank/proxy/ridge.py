"""Held-out predictions of kernel ridge regression, without refitting.

An example may own several rows. With G the inverse of kernel plus ridge, leaving a set S of rows
out gives the residuals G[S, S]⁻¹ (G y)[S]. Rows come in blocks: row ``r·n + i`` is example i's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

_ROWS_AT_ONCE = 4096


def inverse_of(kernel: Tensor, ridge: Tensor) -> Tensor:
    matrix = kernel.clone()
    matrix.diagonal().add_(ridge)
    factor, failed = torch.linalg.cholesky_ex(matrix)
    if failed:
        factor = torch.linalg.cholesky(matrix.double())
    return torch.cholesky_inverse(factor).mT  # which is symmetric, and so lies row by row


def held_out(inverse: Tensor, targets: Tensor, groups: Tensor, at: Tensor | None = None) -> Tensor:
    """For each example, the prediction of a model that saw no row of its group.

    It is for the example's first row; or for another point, whose kernel with the rows is ``at``.
    """
    n, dual = len(groups), inverse @ targets.to(inverse)
    predictions = (targets[:n] if at is None else at.to(dual) @ dual).double().clone()
    for members, rows in _by_group(groups, len(targets)):
        among = inverse[rows[:, :, None], rows[:, None]]
        residuals = torch.linalg.solve(among.double(), dual[rows].double())
        if at is None:
            predictions[members] -= residuals[:, : members.shape[1]]
        else:
            predictions[members] -= (
                at[members].to(inverse) @ inverse[rows].mT
            ).double() @ residuals
    return predictions


def held_out_beside(
    known: Tensor, between: Tensor, kernel: Tensor, ridge: Tensor, targets: Tensor, groups: Tensor
) -> Tensor | None:
    """The same for two blocks of rows, in half the time, given the inverse of the first block.

    None where float32 is too coarse for the Schur complement.
    """
    n, lift = len(groups), known @ between
    complement = torch.addmm(kernel, between.T, lift, alpha=-1)
    complement.diagonal().add_(ridge)
    factor, failed = torch.linalg.cholesky_ex(complement)
    if failed:
        return None
    corner = torch.cholesky_inverse(factor)
    side = lift @ corner
    first, second = targets.to(known).split(n)
    lower = corner @ (second - lift.T @ first)
    dual = torch.cat((known @ first - lift @ lower, lower))
    predictions = targets[:n].double().clone()
    for members, rows in _by_group(groups, 2 * n):
        own = members[:, :, None], members[:, None]
        top = torch.cat((known[own] + side[members] @ lift[members].mT, -side[own]), 2)
        among = torch.cat((top, torch.cat((-side[own].mT, corner[own]), 2)), 1)
        residuals = torch.linalg.solve(among.double(), dual[rows].double())
        predictions[members] -= residuals[:, : members.shape[1]]
    return predictions


@dataclass(frozen=True)
class GroupBatch:
    """Some whole groups of examples."""

    design: Tensor
    """rows×examples×basis: the kernel with the basis functions."""
    own: Tensor
    """examples×rows×rows: that among each example's rows."""
    ridge: Tensor
    """examples×rows."""
    targets: Tensor
    """rows×examples×outputs."""
    groups: Tensor


def held_out_in_span(runs: Callable[[], Iterator[GroupBatch]], basis: Tensor) -> Iterator[Tensor]:
    """The same in feature space, run by run: in time linear in the rows, and in bounded memory.

    Examples relate to each other only through a few basis functions, among which the kernel is
    ``basis``. What those miss of an example's own kernel counts as its noise (PITC;
    Quiñonero-Candela and Rasmussen 2005).
    """
    values, axes = torch.linalg.eigh(basis.double())
    kept = values > 1e-5 * values[-1]  # a view that changes nothing repeats a basis function
    to_features = (axes[:, kept] * values[kept].rsqrt()).to(basis)
    scatter = torch.eye(to_features.shape[1], dtype=torch.float64, device=basis.device)
    moment: Tensor | float = 0.0
    for run in runs():
        features, scaled, _ = _whitened(run, to_features)
        scatter += features.T @ features
        moment = moment + (features.T @ scaled).double()
    root = torch.linalg.inv(torch.linalg.cholesky(scatter)).T
    fitted, root = (root.T @ moment).to(basis), root.to(basis)
    for run in runs():
        features, scaled, noise = _whitened(run, to_features)
        features = features @ root  # after this, features·featuresᵀ is the hat matrix
        misfit, predictions = scaled - features @ fitted, run.targets[0].double().clone()
        for members, rows in _by_group(run.groups, len(features)):
            white = _left_out(features[rows].double(), misfit[rows].double())
            predictions[members] -= white[:, : members.shape[1]] * noise[members][..., None]
        yield predictions


def _whitened(run: GroupBatch, to_features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Features and targets whose noise is white, and the noise's size in each first row."""
    features, scaled = run.design @ to_features, run.targets.to(to_features, copy=True)
    missed = run.own - torch.einsum("rnf,snf->nrs", features, features)
    sizes, axes = torch.linalg.eigh(missed)  # centres can make it slightly negative
    missed = axes * sizes.clamp(min=0)[:, None] @ axes.mT
    noise = torch.linalg.cholesky(missed + run.ridge.diag_embed())
    for table in (features, scaled):
        for row in range(len(table)):  # forward substitution
            for earlier in range(row):
                table[row].addcmul_(table[earlier], noise[:, row, earlier, None], value=-1)
            table[row] /= noise[:, row, row, None]
    return features.flatten(0, 1), scaled.flatten(0, 1), noise[:, 0, 0]


def _left_out(features: Tensor, misfit: Tensor) -> Tensor:
    size, width = features.shape[1:]
    identity = torch.eye(min(size, width)).to(features)
    if size <= width:
        return torch.linalg.solve(identity - features @ features.mT, misfit)
    # Woodbury's identity, for a group with more rows than there are features.
    inner = torch.linalg.solve(identity - features.mT @ features, features.mT @ misfit)
    return misfit + features @ inner


def _by_group(groups: Tensor, rows: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Tables of examples and of their rows, a group to a line. Groups of one size come together."""
    sizes = groups.bincount()[groups]
    in_order = groups.argsort(stable=True)
    for size in sizes.unique().tolist():
        table = in_order[sizes[in_order] == size].view(-1, size)
        for members in table.split(max(1, _ROWS_AT_ONCE // size)):
            yield members, torch.cat([members + at for at in range(0, rows, len(groups))], dim=1)
