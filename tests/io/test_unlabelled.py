import json

import numpy as np
import pandas
import pytest

import orbitwise as ow

from support import random_images

X, Y = random_images(8, side=8), np.arange(8) % 3


@pytest.mark.parametrize(
    "labels",
    [
        [0, -1, 1, 2, -1, 0, 1, 2],
        [0, np.nan, 1, 2, np.nan, 0, 1, 2],
        [0, None, 1, 2, None, 0, 1, 2],
        ["a", np.nan, "b", "c", np.nan, "a", "b", "c"],
        pandas.Series(["a", None, "b", "c", None, "a", "b", "c"], dtype="string"),
    ],
)
def test_items_without_a_label_are_left_out_and_counted(labels):
    data = ow.load(X, labels)
    assert (data.rows.tolist(), data.y.tolist()) == ([0, 2, 3, 5, 6, 7], [0, 1, 2] * 2)
    assert np.array_equal(data.x, X[data.rows])
    assert (data.total, [s.file for s in data.skipped]) == (6, ["row 1", "row 4"])
    assert "2 unlabelled items left out" in data.notes
    assert ow.load(X, labels, samples=3).y.sort().values.tolist() == [0, 1, 2]


@pytest.mark.parametrize("none", [-1, float("nan"), None])
def test_in_metadata_and_in_tables_for_arrays(album, save, tmp_path, none):
    labels = [none if i == 3 else i % 3 for i in range(8)]
    album.fill("d/{i}.png", 8)
    rows = (json.dumps({"file_name": f"{i}.png", "label": n}) for i, n in enumerate(labels))
    table = save("d/metadata.jsonl", "\n".join(rows))
    data = ow.load(tmp_path / "d")
    assert (album.right(data, "012"), [s.file for s in data.skipped]) == (7, ["3.png"])
    assert "1 unlabelled item left out" in data.notes
    assert ow.load(X, table).rows.tolist() == [0, 1, 2, 4, 5, 6, 7]


@pytest.mark.parametrize("values", [(-1, 1), (-1, 0, 1), (-2, -1, 0, 1)])
def test_minus_one_may_be_a_class(values):
    data = ow.load({"x": X, "y": np.resize(values, 8), "x_test": X[:2], "y_test": [-1, -1]})
    assert (len(data), [data.classes[y] for y in data.test.y]) == (8, ["-1", "-1"])


@pytest.mark.parametrize("names", [{}, {"classes": ["a", "b", "c"]}])
def test_hidden_test_labels(names):
    arrays = {"x_train": X, "y_train": Y, "x_test": X[:2], "y_test": [-1, -1], **names}
    test = ow.load(arrays).test
    assert (len(test), test.y) == (2, None)
    assert ow.load({**arrays, "x_val": X[:3], "y_val": Y[:3]}).test.y.tolist() == [0, 1, 2]


def test_whole_numbers_that_measure_something_get_a_note():
    ages = np.random.default_rng(0).integers(18, 80, 120)
    notes = [" ".join(ow.load(np.ones((120, 2)), y).notes) for y in (ages, np.arange(120) % 20)]
    assert ["--task regression" in note for note in notes] == [True, False]
