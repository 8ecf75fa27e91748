"""The pseudometric ρ: up to a radius as a sparse graph, or whole as a matrix."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, subset
from orbitwise._core.errors import Error
from orbitwise._core.executor import run_tasks
from orbitwise._core.integer_product import choose_kernel
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import announce, progress
from orbitwise._cover.orbits.panels import make_panel
from orbitwise._cover.orbits.planner import Plan, panel_items, plan_search
from orbitwise._cover.orbits.resources import Resources
from orbitwise._cover.orbits.search import Search, blocks_of, pairs_in
from orbitwise._cover.orbits.tiles import TILE_ROWS, least_squares, to_distances
from orbitwise._cover.radius_graph import RadiusGraph, close, close_matrix

MAX_EDGES = 50_000_000
"""Unless a memory limit says otherwise."""
MAX_DENSE_ITEMS = 12_000
LONG_SECONDS = 10

_QUERIES = 1000


@dataclass(frozen=True)
class Neighbourhoods:
    graph: RadiusGraph
    class_distance: float | None
    """The least ρ between differently labelled items."""
    plan: str


def kernel_name(data: Dataset, orbit: Orbit, device: torch.device) -> str:
    return choose_kernel(device).name if orbit.keeps_bytes(data.x) else "float64"


def measure_neighbourhoods(
    data: Dataset, orbit: Orbit, radius: float, classes_within: float | None, resources: Resources
) -> Neighbourhoods:
    """All pairs with ρ ≤ radius. A path that short has no longer edge, so the rest can go.

    Any path between classes has an edge between classes, so there the least d is the least ρ.
    """
    if classes_within is None:
        classes_within = _some_class_distance(data, replace(orbit, size=1), resources.device)
    plan = plan_search(data, orbit, radius, max(radius, classes_within), resources)
    if plan.seconds >= LONG_SECONDS:
        time = f"{plan.seconds:.0f} s" if plan.seconds < 120 else f"{plan.seconds / 60:.0f} min"
        announce(
            f"{orbit.transformation.spec}: a {plan.search.plan} search of {len(data):,} items; "
            f"roughly {time} on this machine, and {plan.bytes / 2**30:.1f} GiB."
        )
    most_edges = plan.most_edges if math.isfinite(plan.most_edges) else MAX_EDGES

    def check_edges(count: int) -> None:
        if count > most_edges:
            raise Error(
                f"Over {int(most_edges):,} pairs lie within ε = {radius:g}. Lower --epsilon or "
                "--samples, or raise --memory."
            )

    edges, count, between = [], 0, math.inf
    for found in _run_blocks(plan, resources):
        edges.append((plan.order[found["i"]], plan.order[found["j"]], found["distances"]))
        check_edges(count := count + len(found["i"]))
        between = min(between, float(found["between"][0]))
    graph = RadiusGraph.from_pairs(len(data), edges)
    if not orbit.is_isometric_group:
        graph = close(graph, radius, check_edges)
    return Neighbourhoods(graph, between if between < math.inf else None, plan.search.plan)


def _run_blocks(plan: Plan, resources: Resources) -> Iterator[dict[str, np.ndarray]]:
    search, checkpoint, waiting = plan.search, resources.checkpoint, []
    prefix = "" if checkpoint is None else search.fingerprint()
    names = {
        b: "-".join(map(str, (prefix, b[0].start, b[0].stop, b[1].start, b[1].stop)))
        for b in plan.blocks
    }
    total = sum(map(pairs_in, plan.blocks))
    with progress(f"Distances under {search.orbit.transformation.spec}", total) as advance:
        for block in plan.blocks:
            if checkpoint is not None and (saved := checkpoint.load(names[block])):
                yield saved
                advance(pairs_in(block))
            else:
                waiting.append(block)
        if resources.executor is not None:  # long tasks first, so that no worker ends alone
            waiting.sort(key=pairs_in, reverse=True)
        for block, found in run_tasks(resources.executor, Search.run, search, waiting):
            if checkpoint is not None:
                checkpoint.save(names[block], found)
            yield found
            advance(pairs_in(block))


def _some_class_distance(data: Dataset, still: Orbit, device: torch.device) -> float:
    """The least distance between classes among a few items: an upper bound on that among all."""
    if data.y is None or len(data.y.unique()) < 2:
        return 0.0
    labels = data.y.numpy()
    one_of_each = np.unique(labels, return_index=True)[1][:2]
    few = np.union1d(np.arange(min(len(data), _QUERIES, panel_items(data, still))), one_of_each)
    panel = make_panel(subset(data, few), still, range(len(few)), device)
    distances = to_distances(least_squares(panel, panel), panel)
    return float(distances.min(where=labels[few, None] != labels[few], initial=np.inf))


def nearest_neighbour_distances(data: Dataset, still: Orbit, device: torch.device) -> np.ndarray:
    """For up to 1000 items, the least positive distance to any item; infinite if there is none."""
    step = min(panel_items(data, still), TILE_ROWS)
    queries = make_panel(data, still, range(min(len(data), _QUERIES, step)), device)
    nearest = np.full(len(queries), np.inf)
    for start in range(0, len(data), step):
        others = make_panel(data, still, range(start, min(start + step, len(data))), device)
        distances = to_distances(least_squares(queries, others), queries)
        nearest = np.minimum(nearest, distances.min(1, where=distances > 0, initial=np.inf))
    return nearest


def distance_matrices(
    data: Dataset, orbit: Orbit, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """d and ρ for all pairs."""
    n = len(data)
    if n > MAX_DENSE_ITEMS:
        raise Error(
            f"A whole distance matrix is limited to {MAX_DENSE_ITEMS:,} items, and there are "
            f"{n:,}. Lower --samples, or use cover, which needs none."
        )
    search, direct = Search(data, orbit, device, math.inf, math.inf), np.full((n, n), np.inf)
    with progress(f"Distances under {orbit.transformation.spec}", n * (n - 1) / 2) as advance:
        for block in blocks_of(n, panel_items(data, orbit)):
            for tile in search.tiles(block):
                height, width = tile.distances.shape
                direct[tile.row :, tile.column :][:height, :width] = tile.distances
                advance(np.isfinite(tile.distances).sum())
    direct = np.minimum(direct, direct.T)
    np.fill_diagonal(direct, 0)
    return direct, direct if orbit.is_isometric_group else close_matrix(direct)
