"""What did you read?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from typing_extensions import Unpack

from orbitwise._core.result import Result
from orbitwise._io import DataLike, Reading, read
from orbitwise._workflows.summary import DataSummary, summarise


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Inspection(Result):
    """What :func:`orbitwise.inspect` returns."""

    data: DataSummary
    test: DataSummary | None


def inspect(
    data: DataLike,
    labels: Any = None,
    *,
    samples: int | Literal["all"] = "all",
    seed: int = 0,
    size: int | Literal["native"] | None = None,
    test: DataLike = None,
    **reading: Unpack[Reading],
) -> Inspection:
    """Read the data and say what was found. The arguments are those of :func:`load`."""
    options: dict[str, Any] = {"samples": samples, "seed": seed, "size": size, **reading}
    found = read(data, labels, **options, shrink=False, with_test=True, test=test)
    held_out = None if found.test is None else summarise(found.test, seed)
    return Inspection(data=summarise(found, seed), test=held_out)
