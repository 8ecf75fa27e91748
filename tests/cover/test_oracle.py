"""The whole fast path against brute force. Also run with the integer kernel forced wrong."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orbitwise as ow
from orbitwise._core.orbit import Orbit
from orbitwise._cover.orbits import planner, tiles

import oracles
from support import random_images

SPECS = [
    "none",
    "hflip",
    "d4",
    "invert+rot90",
    "crop:1",
    "rotate:40",
    "hflip+cutout:0.2",
    "jitter:1",
]


@st.composite
def cases(draw):
    seed = draw(st.integers(0, 10**6))
    x = random_images(draw(st.integers(2, 7)), side=draw(st.sampled_from([4, 5, 19])), seed=seed)
    if draw(st.booleans()):
        x = np.where(x < 128, 0, 255).astype(np.uint8)
    copies, mirrored = x[: draw(st.integers(0, 2))], x[: draw(st.integers(0, 2)), ..., ::-1]
    x = np.concatenate([x, copies, mirrored])
    x = draw(st.sampled_from([x, x, (x / 256.1).astype(np.float32), x / 256.1]))
    labels = np.random.default_rng(seed).integers(0, 3, len(x))
    return ow.load(x, labels, layout="NCHW"), draw(st.sampled_from(SPECS)), draw(st.integers(1, 9))


def brute_force(data, spec, views):
    orbit = Orbit.plan(ow.transforms.parse(spec), data.form, most=views, drawn=50, seed=0)
    direct = oracles.orbit_distances(oracles.all_views(data, orbit))
    return direct, oracles.shortest_paths(direct)


@contextmanager
def tiled(rows, panel_bytes, prune=False):
    forced = {"LEAST_PRUNED_WORK": 0, "LEAST_PRUNED_DEPTH": 0} if prune else {}
    with (
        mock.patch.multiple(planner, PANEL_BYTES=panel_bytes, **forced),
        mock.patch.object(tiles, "TILE_ROWS", rows),
    ):
        yield


@settings(max_examples=60)
@given(cases(), st.sampled_from([3, 20, 1536]), st.sampled_from([1, 2000, 2**28]))
def test_distances_equal_brute_force_for_any_tiling(case, rows, panel_bytes):
    data, spec, views = case
    direct, closed = brute_force(data, spec, views)
    with tiled(rows, panel_bytes):
        result = ow.distances(data, spec, views=views)
    np.testing.assert_allclose(result.direct, direct, rtol=1e-10, atol=1e-14)
    np.testing.assert_allclose(result.matrix, closed, rtol=1e-10, atol=1e-14)


@settings(max_examples=100)
@given(cases(), st.sampled_from(["exact", "exact", "greedy", "kmedoids"]), st.booleans())
def test_covers_equal_brute_force(case, method, prune):
    data, spec, views = case
    closed, plain = brute_force(data, spec, views)[1], brute_force(data, "none", 1)[1]
    # Radii that equal a distance are the hard ones.
    radii = [1e-12, *np.quantile(closed, [0.6, 0.3, 0.45], method="nearest") + 1e-12]
    with tiled(20, 2**28, prune):
        found = ow.cover(data, transforms=spec, epsilon=radii, views=views, method=method)[spec]

    differ = (data.y[:, None] != data.y).numpy()
    gap, plain_gap = (closed[differ].min(), plain[differ].min()) if differ.any() else (None, None)
    assert found.class_distance == pytest.approx(gap, abs=1e-12)
    for radius, cover in zip(radii, found.covers, strict=True):
        least = oracles.covering_number(closed <= radius)
        assert cover.epsilon == radius
        assert cover.lower_bound <= least <= cover.size == len(cover.centres)
        assert (cover.status == "optimal") == (cover.lower_bound == cover.size)
        reach = closed[np.arange(len(data)), cover.assignments]
        np.testing.assert_allclose(cover.distances, reach, atol=1e-10)
        assert reach.max() <= radius
        assert np.array_equal(cover.assignments[cover.centres], cover.centres)
        assert cover.weights.tolist() == [(cover.assignments == c).sum() for c in cover.centres]
        if method == "exact":
            assert cover.status == "optimal"
            if gap and gap > 1e-12:
                scaled = radius * gap / plain_gap * (1 + 1e-9)
                assert cover.normalised == oracles.covering_number(closed <= scaled)
            elif not gap:
                assert cover.normalised is None
