"""Which transformations are tried."""

import itertools
from collections.abc import Iterable
from typing import Any, TypeAlias

from orbitwise._core.dataset import Dataset
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._families.symmetries import Identity
from orbitwise.transforms._grammar import Spec, named, parse, product, spec_of
from orbitwise.transforms._registry import FAMILIES
from orbitwise.transforms._steps import Step

Specs: TypeAlias = Spec | Iterable[Spec]


def listed(specs: Any) -> list[Spec]:
    is_single = isinstance(specs, str) or callable(specs) or not isinstance(specs, Iterable)
    return [specs] if is_single else list(specs)


def parse_product(specs: Specs | None) -> Transformation:
    """For the commands that apply repeated ``-t`` in turn."""
    return product(*listed("none" if specs is None else specs))


def parse_candidates(specs: Specs | None) -> list[Transformation] | None:
    """The user's candidates in order, each once, with the baseline first. None stays None."""
    if specs is None:
        return None
    given = listed(specs)
    parsed = [parse(spec) for i, spec in enumerate(given) if spec not in given[:i]]
    baseline = next((t for t in parsed if isinstance(t, Identity)), parse("none"))
    return _told_apart([baseline, *(t for t in parsed if t is not baseline)])


def _told_apart(candidates: list[Transformation]) -> list[Transformation]:
    """Results are looked up by name, and every pipeline is called Compose."""
    taken = {t.spec for t in candidates if spec_of(t) is not None}
    distinct = []
    for candidate in candidates:
        if spec_of(candidate) is None:
            numbered = (f"{candidate.spec}#{number}" for number in itertools.count(2))
            name = next(n for n in itertools.chain([candidate.spec], numbered) if n not in taken)
            taken.add(name)
            distinct.append(candidate if name == candidate.spec else named(candidate, name))
        else:
            distinct.append(candidate)
    return distinct


def default_candidates(data: Dataset) -> list[Transformation]:
    """The baseline, and the usual transformations that can act on this kind of data."""
    suited = (family for family in FAMILIES.values() if family.suits(data))
    return [t for f in suited for t in Step(f.name, None, {}).each(f.candidates, data)]
