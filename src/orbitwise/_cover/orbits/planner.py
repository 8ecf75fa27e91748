"""Choosing between dense and pruned search from a sample, and what the run will cost."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, subset
from orbitwise._core.errors import Error
from orbitwise._core.integer_product import operations_per_second
from orbitwise._core.orbit import Orbit
from orbitwise._cover.orbits import cyclic
from orbitwise._cover.orbits.panels import bytes_per_item, make_panel
from orbitwise._cover.orbits.pruned import group_size
from orbitwise._cover.orbits.resources import Resources
from orbitwise._cover.orbits.search import Block, Search, blocks_of
from orbitwise._cover.orbits.sketch import WIDTH, Sketcher, neighbourly_order
from orbitwise._cover.radius_graph import least_per_pair

PANEL_BYTES = 2**28
"""Views held at once, for each side of a block."""
LEAST_PRUNED_WORK = 3e10
"""Below this many operations, fitting a sketch takes longer than measuring everything."""
LEAST_PRUNED_DEPTH = 3 * WIDTH

_BASE_BYTES = 450 * 2**20  # Python, torch and the tiles
_BYTES_PER_EDGE = 200  # at the peak, in the closure and the solver
_MAX_ITEM_BYTES = 2**31
_FITTING_ITEMS, _TRIAL_VIEWS = 512, 2000
_SHARED_RUNS = 4
_GATHERING = 3  # an exact product on gathered views costs this many dense ones


@dataclass(frozen=True)
class Plan:
    search: Search
    order: np.ndarray
    """Which item of the data each of the search's items is."""
    blocks: list[Block]
    seconds: float
    bytes: float
    most_edges: float


def panel_items(data: Dataset, orbit: Orbit, room: float = math.inf) -> int:
    each = bytes_per_item(data, replace(orbit, size=1) if cyclic.suits(orbit) else orbit)
    if each > _MAX_ITEM_BYTES:
        raise Error(
            f"The {orbit.size:,} views of one item under {orbit.transformation.spec} need over "
            "2 GiB. Lower --views or --size."
        )
    return max(1, int(min(PANEL_BYTES, room) // each))


def plan_search(
    data: Dataset, orbit: Orbit, radius: float, reach: float, resources: Resources
) -> Plan:
    n, depth = len(data), math.prod(data.form.shape)
    fixed = _BASE_BYTES + 4 * data.x.nbytes
    per_panel = panel_items(data, orbit, max(0, resources.memory - fixed) / 5)
    search, order = Search(data, orbit, resources.device, radius, reach), np.arange(n)
    view_pairs = n * n / 2 * orbit.size * (1 if orbit.is_isometric_group else orbit.size)
    work, edges = 2 * depth * view_pairs, 0.0
    if search.plan == "fft":
        work = view_pairs * 400 * data.form.shape[0]
    elif work >= LEAST_PRUNED_WORK and depth >= LEAST_PRUNED_DEPTH and n > 1:
        two_views, first = replace(orbit, size=min(2, orbit.size)), range(min(n, _FITTING_ITEMS))
        sketcher = Sketcher(make_panel(data, two_views, first, resources.device))
        exact_share, edge_share = _trial(replace(search, sketcher=sketcher), per_panel)
        edges = edge_share * n * n / 2
        pruned_share = _GATHERING * (WIDTH / depth + exact_share)
        if pruned_share < 1 or not LEAST_PRUNED_WORK:
            order = _order(data, orbit, sketcher, resources.device)
            search = replace(search, data=subset(data, order), sketcher=sketcher)
            work *= pruned_share

    if resources.executor is not None or resources.checkpoint is not None:
        per_panel = min(per_panel, -(-n // _SHARED_RUNS))
    per_panel = -(-n // -(-n // per_panel))  # runs of equal length
    blocks = blocks_of(n, per_panel)
    held = fixed + 2.5 * per_panel * bytes_per_item(data, search._listed)
    needed = held + _BYTES_PER_EDGE * edges
    if needed > resources.memory:
        raise Error(
            f"{orbit.transformation.spec} at ε = {radius:g} needs about {needed / 2**30:.2f} GiB, "
            "which is above --memory. Raise it, or lower --samples, --epsilon or --size."
        )
    making_views = 2000 * len(blocks) * per_panel * search._listed.size * depth
    rate = operations_per_second(resources.device, exact_bytes=orbit.keeps_bytes(data.x))
    most_edges = (resources.memory - held) / _BYTES_PER_EDGE
    return Plan(search, order, blocks, (work + making_views) / rate, needed, most_edges)


def _trial(search: Search, most_items: int) -> tuple[float, float]:
    """On a few items: the shares of view pairs measured exactly, and of item pairs found near."""
    orbit = search.orbit
    count = max(2, min(len(search.data), most_items, max(24, _TRIAL_VIEWS // orbit.size), 1000))
    # The last items, since the sketch was fitted to the first.
    last = subset(search.data, np.arange(len(search.data) - count, len(search.data)))
    half = range(count // 2), range(count // 2, count)
    block = replace(search, data=last).pruned(half)
    distances = least_per_pair(count, list(block.pairs()))[2]
    view_pairs = block.left.norms.numel() * block.right.norms.numel()
    near = np.count_nonzero(distances <= search.radius)
    # Sorted groups share their survivors, which a sample's scattered groups cannot show.
    sharing = math.sqrt(group_size(orbit.size))
    return block.exact_products / view_pairs / sharing, near / (len(half[0]) * len(half[1]))


def _order(data: Dataset, orbit: Orbit, sketcher: Sketcher, device: torch.device) -> np.ndarray:
    still = replace(orbit, size=1)
    blocks = blocks_of(len(data), panel_items(data, still, 2**25))
    panels = (make_panel(data, still, run, device) for run, other in blocks if run == other)
    points = torch.cat([sketcher(panel).coarse[:, 0] for panel in panels])
    return neighbourly_order(points.cpu().numpy(), max(4, group_size(orbit.size)))
