"""Finding the few shifts that turn the training images into the field's."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orbitwise._core.dataset import Dataset, Rows
from orbitwise._field.gap import Gap
from orbitwise._field.shifts import EITHER, FITTED, KINDS, FieldShift, ShiftKind, shifted
from orbitwise._field.statistics import Statistics
from orbitwise.transforms._grammar import parse

_MOST_SHIFTS, _SHORTLIST, _SCREENED_IMAGES = 3, 5, 48
_BEYOND_CHANCE = 14
"""In units of chance, what a shift must remove: the best of 40 useless ones seldom removes more."""
_OF_WHAT_IS_LEFT, _OF_THE_WHOLE = (0.2, 0.5), 0.02
"""And as shares of the gap. A real camera is never quite one of our steps, and a rare step that
follows another often only patches up that misfit, so it must remove more."""
_NEWTON_STEPS = 3
_RARE_HANDICAP = 0.04  # of the gap
_SURE_SIDE = 0.25  # of what a turn removes: by so much it must beat the opposite turn


class ShiftFinder:
    """Greedy: it adds the shift that removes most, and then reconsiders the earlier ones."""

    def __init__(self, data: Dataset, rows: Rows, statistics: Statistics, gap: Gap) -> None:
        """Shifts are tried on those ``rows``, of which any first few are a fair sample."""
        self.x, self.rows, self.statistics, self.gap = data.x, rows, statistics, gap
        self.kinds = [k for k in KINDS if parse(k.spec(k.amounts[0])).obstacle(data.form) is None]
        self._changes: dict[tuple[frozenset[FieldShift], int], np.ndarray] = {}

    def find(self, usual: float, limit: float) -> list[FieldShift]:
        """The most useful first. ``usual`` and ``limit`` are the gaps of :meth:`Gap.by_chance`."""
        found, shortlists, left = list[FieldShift](), [], self.gap.size
        while left > limit and len(found) < _MOST_SHIFTS:
            shortlists.append(self._screened(found))
            trial = [*found, self._best(shortlists[-1], found)]
            for at in range(len(trial)) if found else ():
                others = trial[:at] + trial[at + 1 :]
                trial[at] = self._best([trial[at], *shortlists[at]], others)
            least = max(
                _BEYOND_CHANCE * self.gap.unit,
                _OF_WHAT_IS_LEFT[bool(found) and trial[-1].kind.is_rare] * (left - usual),
                _OF_THE_WHOLE * (self.gap.size - usual),
            )
            if left - self.left(trial) < least:
                break
            found, left = trial, self.left(trial)
        found = [self._with_a_sure_side(one, [s for s in found if s is not one]) for one in found]
        return sorted(found, key=lambda one: -self.left([s for s in found if s is not one]))

    def left(self, shifts: Sequence[FieldShift]) -> float:
        return self.gap.left(self._change(shifts))

    def _with_a_sure_side(self, shift: FieldShift, others: Sequence[FieldShift]) -> FieldShift:
        """In images with no usual direction, a turn to the left looks like one to the right."""
        kind = shift.kind
        if kind.family != "rotate" or kind.way == EITHER:
            return shift
        siblings = (k for k in KINDS if (k.family, k.options) == (kind.family, kind.options))
        opposite, either = (replace(shift, kind=k) for k in siblings if k is not kind)
        without, mine, theirs = (self.left([*others, *s]) for s in ([], [shift], [opposite]))
        return either if theirs - mine < _SURE_SIDE * (without - mine) else shift

    def _change(self, shifts: Sequence[FieldShift], count: int | None = None) -> np.ndarray:
        rows = self.rows[:count]
        if (key := (frozenset(shifts), len(rows))) not in self._changes:
            changed = self.statistics(shifted(self.x[rows], shifts))
            self._changes[key] = self.gap.change(rows, changed)
        return self._changes[key]

    def _screened(self, others: Sequence[FieldShift]) -> list[FieldShift]:
        """Each kind is tried once, on a few images, as if its effect grew in proportion."""
        base, lefts = self._change(others), {}
        for kind in (kind for kind in self.kinds if _is_free(kind, others)):
            shift = self._aimed(kind, others)
            effect = self._effect(shift, others)
            factors = (0.1, 0.2, 0.4, 0.7, 1, 1.5, 2.2) if kind.amounts[1:] else (1,)
            lefts[shift] = min(self.gap.left(base + factor * effect) for factor in factors)
        return sorted(lefts, key=lefts.__getitem__)[:_SHORTLIST]

    def _effect(self, shift: FieldShift, others: Sequence[FieldShift]) -> np.ndarray:
        with_it = self._change([*others, shift], _SCREENED_IMAGES)
        return (with_it - self._change(others, _SCREENED_IMAGES)).mean(0)

    def _aimed(self, kind: ShiftKind, others: Sequence[FieldShift]) -> FieldShift:
        """At a middling amount. A free direction is fitted by least squares."""
        shift = FieldShift(kind, kind.amounts[len(kind.amounts) // 2])
        if kind.way != FITTED:
            return shift
        point, stride = np.zeros(parse(kind.spec(shift.amount)).randoms), kind.amounts[1]

        def at(point: np.ndarray) -> FieldShift:
            amount = max(float(np.abs(point).max()), 1e-3)
            return FieldShift(kind, amount, tuple(point / amount))

        for _ in range(_NEWTON_STEPS):
            here = self._effect(at(point), others)
            axes = stride * np.eye(len(point))
            slopes = np.array([self._effect(at(point + axis), others) - here for axis in axes])
            residual = self.gap.residual(self._change(others) + here)[1]
            move = np.linalg.lstsq((slopes @ self.gap.whitening).T, residual, rcond=0.1)[0]
            point = (point + stride * move).clip(-kind.amounts[-1], kind.amounts[-1])
        return at(point)

    def _best(self, rivals: Sequence[FieldShift], others: Sequence[FieldShift]) -> FieldShift:
        free = {shift.kind: shift for shift in rivals if _is_free(shift.kind, others)}
        fits = dict(self._measured(shift, others) for shift in free.values())
        handicap = _RARE_HANDICAP * self.left(others) + _BEYOND_CHANCE / 2 * self.gap.unit
        return min(fits, key=lambda shift: fits[shift] + handicap * shift.kind.is_rare)

    def _measured(
        self, shift: FieldShift, others: Sequence[FieldShift]
    ) -> tuple[FieldShift, float]:
        """Its best amount, on straight lines between those tried, and the gap that this leaves."""
        if not shift.kind.amounts[1:]:
            return shift, self.left([*others, shift])
        before, lefts = self._change(others), dict[float, float]()
        for low, high in itertools.pairwise((0, *shift.kind.amounts)):
            after = self._change([*others, replace(shift, amount=high)])
            for share in np.linspace(0, 1, 7)[1:]:
                lefts[low + share * (high - low)] = self.gap.left(before + share * (after - before))
            if high >= shift.amount and min(lefts, key=lefts.__getitem__) < high:  # past the best
                break
            before = after
        visible = (amount for amount in lefts if amount >= shift.kind.amounts[0] / 2)
        best = replace(shift, amount=min(visible, key=lefts.__getitem__))
        return best, self.left([*others, best])


def _is_free(kind: ShiftKind, others: Sequence[FieldShift]) -> bool:
    return all(kind.job != other.kind.job for other in others)
