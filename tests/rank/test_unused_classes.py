import numpy as np
import pytest

import orbitwise as ow


def test_unused_classes_cost_nothing_and_the_others_keep_their_numbers():
    x, y = np.random.default_rng(0).integers(0, 99, (24, 8, 8), np.uint8), np.arange(24) % 3
    x[y == 1, :, :4] += 150
    x[y == 2, :, 4:] += 150
    numbers = np.array([0, 5, 99_999])
    many = {"x": x, "y": numbers[y], "classes": [f"c{n}" for n in range(100_000)]}
    plain, found = (
        next(c for c in ow.rank(data, transforms=["hflip"]).candidates if c.confuses)
        for data in ((x, y), many)
    )
    assert (found.confuses, found.relabel_spec) == ((("c5", "c99999"),), "hflip:relabel=5/99999")
    assert [found.class_scores[n] for n in numbers] == pytest.approx(plain.class_scores)
