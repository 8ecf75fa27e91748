"""How far apart are the items, once a transformation is ignored?"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from typing_extensions import Unpack

from orbitwise._core.device import resolve_device
from orbitwise._core.errors import check_views
from orbitwise._core.orbit import Orbit
from orbitwise._core.result import Plotted
from orbitwise._cover.api import DRAWN_VIEWS
from orbitwise._cover.orbits.graph import distance_matrices
from orbitwise._io import DataLike, Reading, open_source
from orbitwise._samples.summary import DataSummary, summarise
from orbitwise.transforms._grammar import Spec, parse


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Distances(Plotted):
    """What :func:`orbitwise.distances` returns. Both matrices follow ``data.rows``."""

    data: DataSummary
    transform: str
    views: int
    whole_orbit: bool
    direct: np.ndarray
    """The least distance between a view of one item and a view of the other."""
    matrix: np.ndarray
    """The shortest paths in steps of ``direct``. ``np.asarray(result)`` gives it too."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.matrix, dtype) if copy else np.asarray(self.matrix, dtype)


def distances(
    data: DataLike,
    transform: Spec = "none",
    *,
    views: int | None = None,
    samples: int | Literal["all"] = "all",
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    device: str | torch.device = "cpu",
    **reading: Unpack[Reading],
) -> Distances:
    """Orbit distances between all items. The other arguments are those of :func:`cover`.

    >>> distances(np.array([1.0, -3.0]), "negate").matrix
    array([[0., 2.],
           [2., 0.]])
    """
    transformation, most, place = parse(transform), check_views(views), resolve_device(device)
    sample = open_source(data, **reading).read(samples, seed, size)
    orbit = Orbit.plan(transformation, sample.form, most=most, drawn=DRAWN_VIEWS, seed=seed)
    direct, closed = distance_matrices(sample, orbit, place)
    return Distances(
        data=summarise(sample, seed),
        transform=transformation.spec,
        views=orbit.size,
        whole_orbit=orbit.whole,
        direct=direct,
        matrix=closed,
    )
