"""The pairs within a radius, with exact distances for only those that no bound rules out.

Three stages: a bounding box rules out whole items for a tile of rows; products of short codes rule
out single views for a group of rows; and what is left is measured exactly. A CPU without VNNI
first measures it to seven bits, which is quicker there.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.executor import on_all_cores
from orbitwise._core.integer_product import INT32_DEPTH, narrow_layer, prefers_narrow
from orbitwise._cover.orbits.panels import Panel
from orbitwise._cover.orbits.sketch import Sketch, kernel_for
from orbitwise._cover.orbits.tiles import least_squares, to_distances
from orbitwise._cover.radius_graph import Pairs, least_per_pair

GROUP_ROWS = 32
TILE_ROWS, TILE_COLUMNS = 768, 1024
"""Small enough for the product to be still in cache when it is reduced."""

_DIGITS = 4
_EXACT_COLUMNS, _COLUMN_STEP = 512, 32


def group_size(views: int) -> int:
    """Items whose views share one verdict."""
    return max(1, GROUP_ROWS // views)


class PrunedBlock:
    def __init__(
        self, left: tuple[Panel, Sketch], right: tuple[Panel, Sketch], radius: float, step: float
    ) -> None:
        (self.left, self.left_sketch), (self.right, self.right_sketch) = left, right
        self.radius = radius
        self.reach = (
            radius * self.left.unit / step + self.left_sketch.error + self.right_sketch.error
        )
        self.group = group_size(self.left.views.shape[1])
        self.low, self.high = self.right_sketch.coarse.aminmax(dim=1)
        self.most = self.right_sketch.most
        self.columns = functional.pad(self.right_sketch.codes, (0, _DIGITS), value=-self.most)
        self.exact_products = 0
        """View pairs measured exactly so far."""

    def pairs(self) -> Iterator[Pairs]:
        """(i, j, d) with i < j and d ≤ the radius."""
        rows_per_group = self.group * self.left.views.shape[1]
        step = self.group * max(1, TILE_ROWS // rows_per_group)
        tiles = [slice(first, first + step) for first in range(0, len(self.left), step)]
        for pairs, products in on_all_cores(self._search_tile, tiles):
            self.exact_products += products
            yield pairs

    def _search_tile(self, tile: slice) -> tuple[Pairs, int]:
        items, products = self._within_box(tile), 0
        pairs: list[Pairs] = []
        for number, views in enumerate(self._survivors(tile, items) if len(items) else ()):
            rows = self.left.part(tile.start + number * self.group, self.group)
            pairs += self._measure(rows, views)
            products += rows.norms.numel() * len(views)
        return least_per_pair(self.right.start + len(self.right), pairs), products

    def _within_box(self, tile: slice) -> Tensor:
        """Later items on the right whose box comes within reach of the tile's."""
        skip = max(0, self.left.start + tile.start + 1 - self.right.start)
        low, high = self.left_sketch.coarse[tile].flatten(0, 1).aminmax(dim=0)
        gaps = torch.maximum(self.low[skip:] - high, low - self.high[skip:]).clamp_(min=0)
        return (gaps.square_().sum(1) <= self.reach**2).nonzero()[:, 0] + skip

    def _survivors(self, tile: slice, items: Tensor) -> list[np.ndarray]:
        """For each group of the tile, the views on the right that may lie within reach of it."""
        rows, offsets = self._rows_with_norms(tile)
        kernel, views = kernel_for(self.most, rows.device), self.columns.shape[1]
        # Runs of one length, since the integer product compiles code for each new shape.
        step = max(1, min(TILE_COLUMNS // views, 2 ** math.ceil(math.log2(len(items)))))
        padded = torch.cat((items, items[:1].expand(-len(items) % step)))
        columns = self.columns.index_select(0, padded).view(-1, step * views, rows.shape[1])
        gram = rows.new_empty(len(rows), step * views, dtype=torch.int32)
        by_group = gram.view(len(offsets), -1, step * views)
        best = gram.new_empty(len(columns), len(offsets), step * views)
        for part, out in zip(columns, best, strict=True):
            kernel(rows, part, out=gram)
            torch.amax(by_group, 1, out=out)
        norms = self.right_sketch.norms.index_select(0, padded).view(len(columns), 1, -1)
        room = (math.floor(min(self.reach**2, 2**30)) - offsets)[:, None]
        alive = (torch.add(norms, best, alpha=-2, out=best) <= room).transpose(0, 1).flatten(1)
        numbers = (items.cpu().numpy()[:, None] * views + np.arange(views)).ravel()
        return [numbers[group[: len(numbers)]] for group in alive.cpu().numpy()]

    def _rows_with_norms(self, tile: slice) -> tuple[Tensor, Tensor]:
        """Codes with extra digits, so that the product itself takes half their norms off.

        With a group's offset, offset − 2·(row · column) + |b|² is then at most |a − b|².
        """
        codes, norms = self.left_sketch.codes[tile], self.left_sketch.norms[tile]
        whole_groups = torch.arange(len(codes) + -len(codes) % self.group).clamp_(
            max=len(codes) - 1
        )
        codes, norms = codes[whole_groups].flatten(0, 1), norms[whole_groups]
        norms = norms.view(len(whole_groups) // self.group, -1)
        least = norms.amin(1)
        excess = ((norms - least[:, None]) // (2 * self.most)).view(-1, 1)
        digits = (excess - 255 * torch.arange(_DIGITS, device=codes.device)).clamp_(0, 255) - 128
        return torch.cat(
            (codes, digits.to(torch.int8)), dim=1
        ), least + 2 * self.most * 128 * _DIGITS

    def _measure(self, rows: Panel, found: np.ndarray) -> Iterator[Pairs]:
        is_narrow = rows.is_bytes and prefers_narrow(rows.views.device)
        if len(found) and is_narrow and rows.views.shape[2] <= INT32_DEPTH:
            found = self._near_halved(rows, found)
        for part, columns in self._gathered(found):
            distances = to_distances(least_squares(rows, columns), rows)[:, : len(part)]
            row, column = np.nonzero(distances <= self.radius)
            i, j = rows.start + row, self.right.start + part[column] // self.right.views.shape[1]
            yield i[i < j], j[i < j], distances[row, column][i < j]

    def _near_halved(self, rows: Panel, found: np.ndarray) -> np.ndarray:
        """Without their last bit, the rows suit the narrow kernel, and hardly move."""
        views = rows.views.flatten(0, 1)
        halves, depth = views >> 1, views.shape[1]
        lengths, layer = 4 * halves.float().square_().sum(1), narrow_layer(halves)
        # The last term is far above what float32 loses of these sums.
        most = (self.radius * rows.unit + math.sqrt(depth)) ** 2 + 1e-5 * depth * 128**2
        near = []
        for part, columns in self._gathered(found):
            squares = torch.add(lengths, layer(columns.views[:, 0]), alpha=-4).amin(1)
            near.append(part[(squares + columns.norms[:, 0]).numpy()[: len(part)] <= most])
        return np.concatenate(near)

    def _gathered(self, found: np.ndarray) -> Iterator[tuple[np.ndarray, Panel]]:
        """Runs of those views, each also as a panel that is padded to one of a few lengths."""
        tables = self.right.views.flatten(0, 1), self.right.norms.flatten()
        for start in range(0, len(found), _EXACT_COLUMNS):
            part = found[start : start + _EXACT_COLUMNS]
            padded = torch.from_numpy(np.resize(part, len(part) + -len(part) % _COLUMN_STEP))
            padded = padded.to(tables[0].device)
            yield part, Panel(0, *(table.index_select(0, padded)[:, None] for table in tables))
