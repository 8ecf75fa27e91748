"""Held-out predictions of kernel ridge regression, without refitting.

An item may own several rows. With G the inverse of kernel plus ridge, leaving a set S of rows out
gives the residuals G[S, S]⁻¹ (G y)[S]. Rows come in blocks: row ``r·n + i`` belongs to item i.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

_ROWS_AT_ONCE = 4096


def held_out(kernel: Tensor, ridge: Tensor, targets: Tensor, groups: Tensor) -> Tensor:
    """For each item's first row, the prediction of a model that saw no row of its group."""
    inverse = torch.cholesky_inverse(_cholesky(kernel + ridge.diag()))
    dual = inverse @ targets.repeat(len(ridge) // len(targets), 1).to(inverse)

    def residuals(rows: Tensor) -> Tensor:
        among = inverse[rows[:, :, None], rows[:, None]]
        return torch.linalg.solve(among.double(), dual[rows].double())

    return _predictions(residuals, len(ridge), targets, groups)


def held_out_in_span(
    design: Tensor, basis: Tensor, own: Tensor, ridge: Tensor, targets: Tensor, groups: Tensor
) -> Tensor:
    """The same in feature space, at a cost linear in the number of rows.

    Items relate to each other only through a few basis functions, and what those miss of an item's
    own kernel counts as its noise (PITC; Quiñonero-Candela and Rasmussen 2005). ``design`` is the
    kernel between rows and basis functions, ``basis`` that among the basis functions, and ``own``
    that among each item's rows.
    """
    n, blocks = own.shape[:2]
    values, axes = torch.linalg.eigh(basis.double())
    kept = values > 1e-5 * values[-1]  # a view that changes nothing repeats a basis function
    features = design @ (axes[:, kept] * values[kept].rsqrt()).to(design)
    scaled = targets.repeat(blocks, 1).to(design)
    missed = own - torch.einsum("rnf,snf->nrs", *[features.view(blocks, n, -1)] * 2)
    noise = torch.linalg.cholesky(missed + ridge.view(blocks, n).T.diag_embed())
    for table in (features.view(blocks, n, -1), scaled.view(blocks, n, -1)):
        for row in range(blocks):  # forward substitution, which makes the noise white
            for earlier in range(row):
                table[row].addcmul_(table[earlier], noise[:, row, earlier, None], value=-1)
            table[row] /= noise[:, row, row, None]
    scatter = torch.eye(features.shape[1], dtype=torch.float64, device=design.device)
    for part in features.split(_ROWS_AT_ONCE):
        scatter += part.T @ part
    root = torch.linalg.inv(torch.linalg.cholesky(scatter)).T.to(design)
    for part in features.split(_ROWS_AT_ONCE):  # after this, features·featuresᵀ is the hat matrix
        part.copy_(part @ root)
    misfit = scaled - features @ (features.T @ scaled)

    def residuals(rows: Tensor) -> Tensor:
        mine, errors = features[rows].double(), misfit[rows].double()
        size, width = mine.shape[1:]
        identity = torch.eye(min(size, width)).to(mine)
        if size <= width:
            white = torch.linalg.solve(identity - mine @ mine.mT, errors)
        else:  # Woodbury's identity, for a group with more rows than there are features
            white = errors + mine @ torch.linalg.solve(identity - mine.mT @ mine, mine.mT @ errors)
        return white * noise[rows % n, 0, 0, None]  # right for first rows, and only those are used

    return _predictions(residuals, len(ridge), targets, groups)


def _cholesky(matrix: Tensor) -> Tensor:
    factor, failed = torch.linalg.cholesky_ex(matrix)
    return torch.linalg.cholesky(matrix.double()) if failed else factor


def _predictions(
    residuals: Callable[[Tensor], Tensor], rows: int, targets: Tensor, groups: Tensor
) -> Tensor:
    predictions = targets.double().clone()
    for members in _equal_sized(groups):
        owned = torch.cat([members + start for start in range(0, rows, len(targets))], dim=1)
        predictions[members] -= residuals(owned)[:, : members.shape[1]]
    return predictions


def _equal_sized(groups: Tensor) -> Iterator[Tensor]:
    """Tables of items, with a group in each row, so that groups of one size are solved at once."""
    sizes = groups.bincount()[groups]
    by_group = groups.argsort(stable=True)
    for size in sizes.unique().tolist():
        table = by_group[sizes[by_group] == size].view(-1, size)
        yield from table.split(max(1, _ROWS_AT_ONCE // size))
