import numpy as np
import pytest

import orbitwise as ow

from support import Blank, Offsets, random_images, sizes


def test_ten_points_on_a_line():
    result = ow.cover(np.arange(10), transforms="none", epsilon=[0.5, 1, 2, 5])
    assert sizes(result, "none") == [10, 4, 2, 1]


def test_a_tie_is_not_broken_by_rounding():
    assert sizes(ow.cover(np.arange(10) / 10, transforms="none", epsilon=0.1), "none") == [4]


@pytest.mark.parametrize("method", ["exact", "greedy", "kmedoids"])
def test_three_equal_points_need_one_centre(method):
    assert sizes(ow.cover(np.ones((3, 4)), epsilon=0, method=method), "none") == [1]


def test_the_number_never_rises_with_the_radius_or_the_group():
    nested = ["none", "rot180", "rot90", "d4"]
    result = ow.cover(random_images(40, side=4), transforms=nested, epsilon=[2, 2.2, 2.4, 2.6])
    table = np.array([sizes(result, spec) for spec in nested])
    assert (np.diff(table, axis=0) <= 0).all()
    assert (np.diff(table, axis=1) <= 0).all()
    assert table[0, 0] > table[-1, -1]


def test_halving_all_distances_leaves_the_normalised_number():
    halving = Offsets(-0.25, 0.25)  # neighbours come from 1 apart to 0.5, and paths follow
    result = ow.cover(np.arange(10), np.arange(10) % 2, transforms=halving, epsilon=[1, 2])
    assert (sizes(result, "none"), sizes(result, "Offsets")) == ([4, 2], [2, 2])
    assert [cover.normalised for cover in result["Offsets"].covers] == [4, 2]


def test_a_destructive_map_wins_the_count_and_loses_the_class_distance():
    blank = ow.cover(random_images(9), np.arange(9) % 2, transforms=Blank(), epsilon=0)["Blank"]
    assert (blank.covers[0].size, blank.class_distance, blank.covers[0].normalised) == (1, 0, None)


def test_centres_are_rows_of_the_input():
    x = np.arange(100.0)
    result = ow.cover(x, np.arange(100) % 2, transforms="none", epsilon=7, samples=20)
    cover = result["none"].covers[0]
    assert set(cover.centres) <= set(result.data.rows)
    assert np.allclose(np.abs(x[result.data.rows] - x[cover.assignments]), cover.distances)


def test_row_order_changes_nothing():
    x, order = random_images(60, side=4), np.random.default_rng(0).permutation(60)
    one, other = (
        ow.cover(items, transforms="crop:1", views=4, method="greedy", samples=40)["crop:1"]
        for items in (x, x[order])
    )
    for a, b in zip(one.covers, other.covers, strict=True):
        assert set(a.centres) == set(order[b.centres])


def test_radii_come_from_the_data_and_scale_with_it():
    x = np.random.default_rng(0).normal(size=(80, 5))
    small, large = (ow.cover(x * k, transforms="none")["none"].covers for k in (1, 1000))
    assert [1000 * c.epsilon for c in small] == pytest.approx([c.epsilon for c in large])
    assert 80 > small[0].size > small[1].size > small[2].size > 1


def test_a_single_item():
    assert sizes(ow.cover(random_images(1), transforms="crop:1"), "crop:1") == [1]


def test_the_order_of_table_9(real_data):
    rotate, crop = "rotate:30:step=2:interp=nearest:fill=zero", "crop:4:fill=zero"
    specs = ["none", "hflip", rotate, "cutout:0.05", crop, "jitter:0.25"]
    result = ow.cover(real_data / "cifar10.npz", transforms=specs, epsilon=7.6, views=50)
    none, flip, turned, cut, cropped, jittered = (sizes(result, spec)[0] for spec in specs)
    assert none > flip > max(turned, cut) >= min(turned, cut) > cropped > jittered
