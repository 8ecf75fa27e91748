import numpy as np
import pytest

import orbitwise as ow
from orbitwise._core.orbit import Orbit

from oracles import all_views
from support import random_images


def views_of(x, spec, most=None, seed=0):
    data = ow.load(x)
    orbit = Orbit.plan(ow.transforms.parse(spec), data.form, most=most, drawn=50, seed=seed)
    return all_views(data, orbit)


@pytest.mark.parametrize("spec", ["crop:2", "rotate:30", "d4", "hflip+jitter:0.3+noise:0.1"])
def test_views_depend_on_the_item_and_seed_alone(spec):
    x = random_images(7)
    views = views_of(x, spec, 5)
    assert np.array_equal(views[:, 0], x.reshape(7, -1) / 255)
    assert np.array_equal(views_of(x[::-1], spec, 5)[::-1], views)
    assert np.array_equal(views_of(x[2:3], spec, 5), views[2:3])
    assert np.array_equal(views_of(x, spec, 7)[:, :5], views)
    assert not np.array_equal(views_of(x, spec, 5, seed=1), views)


@pytest.mark.parametrize(
    ("spec", "most", "count"),
    [("d4", None, 8), ("d4", 50, 8), ("crop:2", None, 25), ("crop:2", 20, 20), ("blur", None, 50)],
)
def test_listed_orbits_are_whole_and_drawn_ones_have_fifty(spec, most, count):
    assert views_of(random_images(1), spec, most).shape[1] == count


def test_part_of_a_listed_orbit_repeats_no_view():
    assert len(np.unique(views_of(random_images(1), "crop:2", 24)[0], axis=0)) == 24


def test_a_vast_orbit_is_refused_whole_and_can_be_drawn_from():
    spec = "rotate:50:step=0.0000001"
    with pytest.raises(ow.Error, match=r"1,000,000,00\d views.*--views"):
        views_of(random_images(2), spec)
    assert views_of(random_images(2), spec, 4).shape[1] == 4
