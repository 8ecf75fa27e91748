"""A search for near pairs, cut into blocks that can run anywhere and in any order."""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, keys_of
from orbitwise._core.orbit import Orbit
from orbitwise._cover.orbits import cyclic
from orbitwise._cover.orbits.panels import Panel, make_panel
from orbitwise._cover.orbits.pruned import PrunedBlock
from orbitwise._cover.orbits.sketch import Sketch, Sketcher
from orbitwise._cover.orbits.tiles import Tile, panel_tiles
from orbitwise._cover.radius_graph import Pairs, least_per_pair, with_slack

Block = tuple[range, range]
"""Two runs of items; the first does not come after the second."""


@dataclass(frozen=True, eq=False)
class Search:
    data: Dataset
    orbit: Orbit
    device: torch.device
    radius: float
    """Pairs this near are kept."""
    reach: float
    """Pairs this near are found, so that the nearest pair of classes is among them."""
    sketcher: Sketcher | None = None
    _held: dict[range, tuple[Panel, Any]] = field(default_factory=dict, init=False)

    @property
    def plan(self) -> str:
        return "fft" if cyclic.suits(self.orbit) else "pruned" if self.sketcher else "dense"

    def run(self, block: Block) -> dict[str, np.ndarray]:
        """The block's pairs within the radius, and its least distance between classes."""
        labels = None if self.data.y is None else self.data.y.numpy()
        kept, between = [], np.inf
        for i, j, distances in self._pairs(block):
            if labels is not None:
                between = distances.min(where=labels[i] != labels[j], initial=between)
            near = distances <= with_slack(self.radius)
            kept.append((i[near], j[near], distances[near]))
        i, j, distances = least_per_pair(len(self.data), kept)
        return {"i": i, "j": j, "distances": distances, "between": np.array([between])}

    def tiles(self, block: Block) -> Iterator[Tile]:
        """Every distance in the block."""
        (left, _), (right, _) = self._sides(block)
        if self.plan != "fft":
            return panel_tiles(left, right)
        length = self.orbit.form.shape[-1]
        least = functools.partial(cyclic.least_squares, length=length)
        return panel_tiles(left, right, least, cyclic.tile_side(length))

    def pruned(self, block: Block) -> PrunedBlock:
        assert self.sketcher is not None
        return PrunedBlock(*self._sides(block), with_slack(self.reach), self.sketcher.step)

    def fingerprint(self) -> str:
        """Of all that decides a block's result. A user's own code is known by a few views."""
        orbit, data = self.orbit, self.data
        settings = (orbit.transformation.spec, orbit.size, orbit.seed, self.radius, self.reach)
        text = repr((settings, data.x.shape, data.x.dtype)).encode(errors="replace")
        labels = b"" if data.y is None else data.y.numpy().tobytes()
        few = make_panel(data, self._listed, range(min(len(data), 8)), torch.device("cpu"))
        content = text + keys_of(data).tobytes() + labels + few.views.numpy().tobytes()
        return hashlib.sha256(content).hexdigest()[:32]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": {}}

    @property
    def _listed(self) -> Orbit:
        """The views that panels hold. The FFT needs no shifted ones."""
        return replace(self.orbit, size=1) if self.plan == "fft" else self.orbit

    def _pairs(self, block: Block) -> Iterator[Pairs]:
        if self.plan == "pruned":
            yield from self.pruned(block).pairs()
            return
        for tile in self.tiles(block):
            i, j = np.nonzero(tile.distances <= min(with_slack(self.reach), np.finfo(float).max))
            yield i + tile.row, j + tile.column, tile.distances[i, j]

    def _sides(self, block: Block) -> tuple[tuple[Panel, Sketch], tuple[Panel, Sketch]]:
        """Blocks come row by row, so the left panel is kept from one to the next."""
        held = {run: side for run, side in list(self._held.items()) if run in block}
        self._held.clear()
        for run in block:
            if run not in held:
                panel = make_panel(self.data, self._listed, run, self.device)
                held[run] = panel, self.sketcher(panel) if self.sketcher else None
        self._held[block[0]] = held[block[0]]
        panel, sketch = held[block[1]]
        if self.orbit.is_isometric_group:  # ‖g x − g′ y‖ = ‖g′⁻¹ g x − y‖, so one side may stay
            panel, sketch = panel.first_view(), sketch and sketch.first_view()
        return held[block[0]], (panel, sketch)


def blocks_of(n: int, per_panel: int) -> list[Block]:
    runs = [range(start, min(start + per_panel, n)) for start in range(0, n, per_panel)]
    return [(run, other) for number, run in enumerate(runs) for other in runs[number:]]


def pairs_in(block: Block) -> int:
    left, right = block
    return len(left) * (len(left) + 1) // 2 if left == right else len(left) * len(right)
