"""Users' own groups, of matrices or of permutations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.errors import Error
from orbitwise._core.form import Form
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._families.base import ListedGroup
from orbitwise.transforms._products import MAX_GROUP_ORDER, Probe, first_distinct, too_large

_MAX_TABLE_VALUES = 2**27


def permutation_group(generators: Any, *, name: str = "permutations") -> Transformation:
    """The group that some permutations of an item's values generate.

    Values are numbered channels first. Under the permutation ``p``, value ``i`` of the result
    is value ``p[i]`` of the item.

    >>> len(permutation_group([[1, 2, 0]]).grid((1, 3)))
    3
    """
    table = _stack(generators, 1, name)
    size = table.shape[1]
    if not (table.sort(dim=1).values == torch.arange(size)).all():
        raise Error(f"{name}: each permutation must hold every index from 0 to {size - 1} once.")
    item = Probe((size,))
    elements = _close(
        torch.arange(size),
        table.long(),
        multiply=lambda known, generator: known[:, generator],
        sign=lambda found: item.signatures(item.item[0][found]),
        name=name,
    )
    return _Permutations(elements, name)


def matrix_group(generators: Any, *, name: str = "matrices") -> Transformation:
    """The finite group that some D×D matrices generate, acting on items of D values.

    >>> len(matrix_group([[[0, -1], [1, 0]]]).grid((1, 2)))
    4
    """
    table = _stack(generators, 2, name)
    size = table.shape[1]
    if table.shape[2] != size:
        raise Error(f"{name}: matrices must be square, not {size}×{table.shape[2]}.")
    if not (torch.linalg.slogdet(table).logabsdet.abs() < 1e-2).all():
        raise Error(
            f"{name}: a matrix of a finite group has determinant ±1, and one of these has not. "
            "For other maps, subclass Transformation or use wrap()."
        )
    item = Probe((size,))
    elements = _close(
        torch.eye(size, dtype=torch.float64),
        table,
        multiply=lambda known, generator: generator @ known,
        sign=lambda found: item.signatures(found @ item.item[0]),
        name=name,
    )
    return _Matrices(elements, name)


def _stack(generators: Any, axes: int, name: str) -> Tensor:
    try:
        table = torch.from_numpy(np.array([np.asarray(g) for g in generators], np.float64))
    except (TypeError, ValueError):
        raise Error(f"{name}: the generators must be arrays of numbers, of one size.") from None
    table = table[None] if table.ndim == axes else table
    if table.ndim != axes + 1 or not table.numel() or not table.isfinite().all():
        raise Error(f"{name}: give a list of finite {axes}-D arrays, not {tuple(table.shape)}.")
    return table


def _close(
    identity: Tensor,
    generators: Tensor,
    *,
    multiply: Callable[[Tensor, Tensor], Tensor],
    sign: Callable[[Tensor], Tensor],
    name: str,
) -> Tensor:
    """Every product of the generators, identity first."""
    elements, steps = identity[None], list(generators)
    signatures = sign(elements)
    while True:
        before = len(elements)
        for step in steps:
            products = multiply(elements, step)
            signatures = torch.cat((signatures, sign(products)))
            if not signatures.abs().max() < 1e9:
                raise too_large(name)
            kept = first_distinct(signatures)
            elements, signatures = torch.cat((elements, products))[kept], signatures[kept]
            if len(elements) > MAX_GROUP_ORDER or elements.numel() > _MAX_TABLE_VALUES:
                raise too_large(name)
        if len(elements) == before:
            return elements
        # The newest element is a long word: with it, a cycle of n takes log n rounds, not n.
        steps = [*generators, elements[-1]]


class _TableGroup(ListedGroup):
    def __init__(self, elements: Tensor, name: str) -> None:
        self.elements, self.order, self._spec = elements, len(elements), name

    def obstacle(self, form: Form) -> str | None:
        mine, theirs = self.elements.shape[1], math.prod(form.shape)
        return None if mine == theirs else f"acts on {mine} values, and an item has {theirs}"

    def _transform(self, x: Tensor, seed: int | None, draws: list[Any]) -> Tensor:
        is_item = x.numel() == self.elements.shape[1]
        flat = x.reshape(1, 1, -1) if is_item else x.reshape(len(x), 1, -1)
        return super()._transform(flat, seed, draws).reshape(x.shape)

    def _batch_axes(self, x: Tensor) -> int:
        return max(x.ndim, 3) + (x.ndim == 3 and x[0].numel() != self.elements.shape[1])


class _Permutations(_TableGroup):
    def act(self, x: Tensor, element: int) -> Tensor:
        return x.flatten(1)[:, self.elements[element].to(x.device)].reshape(x.shape)


class _Matrices(_TableGroup):
    keeps_range = _takes_bytes = False

    def __init__(self, elements: Tensor, name: str) -> None:
        super().__init__(elements, name)
        # Orthogonal only to float32 precision is not enough: the one-sided distance would be off.
        self.is_isometry = bool((elements @ elements.mT - elements[0]).abs().max() < 1e-11)

    def act(self, x: Tensor, element: int) -> Tensor:
        return (x.flatten(1) @ self.elements[element].to(x).T).reshape(x.shape)
