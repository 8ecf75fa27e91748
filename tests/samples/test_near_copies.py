import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import orbitwise as ow
from orbitwise._samples import near_copies
from orbitwise._samples.copies import independent_groups
from orbitwise._samples.near_copies import count_near_copies, related_groups


def scenes(count, side=32, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, side, side, 3))
    smooth = ndimage.gaussian_filter(noise, (0, 2, 2, 1))
    return 120 + 40 * smooth / smooth.std()


def stored(x):
    return np.clip(np.round(x), 0, 255).astype(np.uint8)


def saved_again(x, rng):
    files = [io.BytesIO() for _ in x]
    for image, file in zip(stored(x), files, strict=True):
        Image.fromarray(image).save(file, "JPEG", quality=int(rng.integers(50, 90)))
    return np.stack([Image.open(file) for file in files])


def shaken(x, rng):
    moved = [
        ndimage.shift(image, (*rng.integers(-1, 2, 2), 0), order=0, mode="nearest") for image in x
    ]
    return moved + rng.normal(0, 2, x.shape)


CHANGES = {
    "noise of 2": lambda x, rng: x + rng.normal(0, 2, x.shape),
    "noise of 8": lambda x, rng: x + rng.normal(0, 8, x.shape),
    "exposure": lambda x, rng: x * rng.uniform(0.9, 1.1, (len(x), 1, 1, 1)),
    "jpeg": saved_again,
    "burst": shaken,
}


def thrice(change, x):
    rng = np.random.default_rng(1)
    return np.concatenate([CHANGES[change](x, rng) for _ in range(3)])


@pytest.mark.parametrize("change", CHANGES)
def test_copies_are_joined_and_nothing_else(change):
    data = ow.load(stored(thrice(change, scenes(40))))
    assert related_groups(data).tolist() == list(range(40)) * 3


def test_signals_and_the_count_of_what_was_joined():
    walks = np.random.default_rng(0).normal(size=(30, 2, 100)).cumsum(2)
    data = ow.load(np.concatenate([thrice("noise of 2", 20 * walks[:10]), walks[10:]]))
    assert related_groups(data).tolist() == list(range(10)) * 3 + list(range(10, 30))
    assert count_near_copies(data) == 30
    assert independent_groups(data).tolist() == list(range(50))


def test_flat_images_tight_classes_and_digits_stay_apart():
    rng = np.random.default_rng(0)
    sea = rng.uniform(80, 90, (60, 1, 1, 3)) + rng.normal(0, 1, (60, 32, 32, 3))
    y = np.arange(60) % 4
    tight = scenes(4)[y] + rng.normal(0, 8, sea.shape)
    assert count_near_copies(ow.load(stored(sea), y)) == 0
    assert count_near_copies(ow.load(stored(tight), y)) == 0
    assert count_near_copies(ow.load("digits", samples=500)) <= 4


def test_a_search_by_cells_finds_them_in_any_order_of_rows(monkeypatch):
    monkeypatch.setattr(near_copies, "_MOST_SEARCHED_WHOLE", 100)
    monkeypatch.setattr(near_copies, "_MOST_IN_A_CELL", 100)
    x = stored(thrice("noise of 8", scenes(100, side=16)))
    order = np.random.default_rng(0).permutation(len(x))
    straight, mixed = related_groups(ow.load(x)), related_groups(ow.load(x[order]))
    assert straight.tolist() == list(range(100)) * 3
    assert len(set(zip(straight[order], mixed, strict=True))) == len(set(mixed)) == 100


def test_the_users_groups_are_joined_through_near_copies():
    x = scenes(20)
    x[19] = CHANGES["noise of 8"](x[0], np.random.default_rng(0))
    groups = related_groups(ow.load(stored(x), group=np.arange(20) // 2))
    assert groups.tolist() == [*(np.arange(18) // 2), 0, 0]


def test_inspect_reports_them_within_and_between_splits(tmp_path, cli):
    x, y = stored(thrice("noise of 8", scenes(20))), np.arange(60) % 2
    np.savez(tmp_path / "d.npz", x=x[:21], y=y[:21], x_test=x[41:42], y_test=y[41:42])
    found = ow.inspect(tmp_path / "d.npz")
    assert [c.items for c in found.near_duplicates] == [("row 0", "row 20")]
    assert [(c.items, c.test_items) for c in found.near_leaks] == [(("row 1",), ("row 0",))]
    assert found.duplicates == found.leaks == ()
    assert "near copies between the splits (1)" in cli("inspect", tmp_path / "d.npz").out
