"""Which transformations are tried."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from orbitwise._core.dataset import Dataset
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._discrete import Identity
from orbitwise.transforms._grammar import Spec, parse, product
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
    return [baseline, *(t for t in parsed if t is not baseline)]


def default_candidates(data: Dataset) -> list[Transformation]:
    """The baseline, and the usual transformations that can act on this kind of data."""
    suited = (family for family in FAMILIES.values() if family.suits(data))
    return [t for f in suited for t in Step(f.name, None, {}).each(f.candidates, data)]
