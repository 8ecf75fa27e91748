import numpy as np
import pytest
import torch
from PIL import Image

import orbitwise as ow

from support import bars, random_images

X, Y = random_images(6, side=8), np.array([0, 1, 2, 0, 1, 2])


def test_medmnist_keys(tmp_path):
    parts = {"train": slice(0, 3), "val": slice(3, 4), "test": slice(4, 6)}
    arrays = {f"{name}_images": X[rows].transpose(0, 2, 3, 1) for name, rows in parts.items()}
    arrays |= {f"{name}_labels": Y[rows, None] for name, rows in parts.items()}
    np.savez(tmp_path / "a.npz", **arrays)
    data = ow.load(tmp_path / "a.npz")
    assert np.array_equal(data.x, X[:3])
    assert np.array_equal(data.test.x, X[4:])
    assert data.test.y.tolist() == [1, 2]
    assert "val_images not used" in data.notes


@pytest.mark.parametrize("shape", [(6, 3, 8, 8), (2, 3, 3, 8, 8)])
def test_a_bare_tensor_of_images_or_views(tmp_path, shape):
    torch.save(torch.tensor(X / 255, dtype=torch.float32).reshape(shape), tmp_path / "a.pt")
    data = ow.load(tmp_path / "a.pt")
    assert (data.y, data.has_views) == (None, len(shape) == 5)
    assert np.array_equal(data.x, X.reshape(shape))


@pytest.mark.parametrize(
    "labels", [Y + 1, Y[:, None], np.eye(3)[Y], Y - 1.0, list("abcabc"), torch.tensor(Y)]
)
def test_labels_in_any_form(labels):
    assert ow.load(X, labels).y.tolist() == ow.load((X, labels)).y.tolist() == Y.tolist()


def test_lists_of_pairs_and_of_dictionaries():
    pairs = list(zip(X, Y, strict=True))
    for source in (pairs, [{"image": x, "label": y} for x, y in pairs]):
        data = ow.load(source)
        assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())


def test_another_array_may_hold_the_labels():
    arrays = {"x": X, "y": Y, "Coarse": Y // 2}
    assert ow.load(arrays, label_column="coarse").y.tolist() == (Y // 2).tolist()
    with pytest.raises(ow.Error, match=r"'fine'.*--label-column"):
        ow.load(arrays, label_column="fine")


def test_the_way_values_are_stored_does_not_change_the_ranking():
    x, y = bars(40)
    ways = (x, x / 255, x.astype(np.float32))
    scores = [[c.score for c in ow.rank(v, y, transforms=["rot90"]).candidates] for v in ways]
    assert scores[0] == scores[1] == scores[2]


@pytest.mark.parametrize(
    ("train", "test", "divisor"),
    [
        (X * 0.999, X / 300, 255),  # a dark test set is not taken for one in [0, 1]
        (X.astype(np.uint16) * 200, X.astype(np.uint16), 65535),
        (X / 64 - 2, X / 64, 1),
        (X, X / 255, 1),
        (X / 255, X.astype(np.float32), 255),
    ],
)
def test_a_test_set_is_on_the_training_sets_scale(train, test, divisor):
    test = test.copy()
    test.flat[0] = max(test.max(), train.max() / 50) if train.dtype != np.uint8 else test.max()
    for data in (
        ow.load(train, test=test),
        ow.load(ow.load(train), test=test),
        ow.load({"x": train, "x_test": test}),
    ):
        np.testing.assert_allclose(torch.stack(list(data.test)), test / divisor, rtol=1e-6)


@pytest.mark.parametrize(
    ("train", "test"), [(X / 64 - 2, X), (X / 256, X * 0.999), (X, X / 64 - 2)]
)
def test_a_test_set_on_another_scale_is_refused(train, test):
    with pytest.raises(ow.Error, match="another scale"):
        ow.load(train, test=test)


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (np.where(X.max() == X, np.inf, X), Y, "infinity"),
        (np.where(X.max() == X, np.nan, X), Y, "NaN"),
        (X[:0], Y[:0], "no items"),
        ([], None, "no items"),
        (X, np.full((6, 3), 2), "--task"),
    ],
)
def test_bad_arrays_name_the_cause(x, y, cause):
    with pytest.raises(ow.Error, match=cause):
        ow.load(x, y)


@pytest.mark.parametrize(
    "y", [[0] * 30, [0] * 15 + [1] * 14 + [2], [0] * 200 + [1] * 2, range(1000)]
)
def test_odd_class_counts_get_an_answer(y):
    y = np.array(y)
    ranking = ow.rank(random_images(len(y)), y, transforms=["hflip"], epsilon=1, samples=100)
    assert sum(ranking.data.counts) == min(len(y), 100)
    assert np.isfinite([candidate.score for candidate in ranking.candidates]).all()
    assert ranking.judged or ranking.notes


def test_equal_points_have_a_cover_of_one():
    assert ow.cover(np.ones((3, 4)), transforms=["none"], epsilon=0)["none"].covers[0].size == 1


class Photos(torch.utils.data.Dataset):
    """Shaped as torchvision's ImageFolder is."""

    classes = ("dog", "cat")

    def __init__(self):
        self.targets = [0, 1] * 5
        self.samples = [(f"{i}.jpg", label) for i, label in enumerate(self.targets)]
        self.opened = []

    def __len__(self):
        return 10

    def __getitem__(self, index):
        self.opened.append(index)
        return Image.new("L", (40 + index, 50), index), self.targets[index]


def test_only_the_sample_of_a_folder_dataset_is_opened():
    data = ow.load(photos := Photos(), samples=4)
    assert data.x[:, 0, 0, 0].tolist() == data.rows.tolist() == photos.opened
    assert (data.classes, data.y.tolist()) == (("dog", "cat"), (data.rows % 2).tolist())


def test_a_stream_of_dictionaries_with_tensors_of_many_sizes():
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            for i in range(3):
                yield {"image": torch.full((3, 20 + i, 30), i / 2), "label": "ab"[i % 2]}

    data = ow.load(Stream())
    assert (data.x.shape, data.y.tolist()) == ((3, 3, 32, 32), [0, 1, 0])
    np.testing.assert_allclose(data.x[:, 0, 0, 0], [0, 0.5, 1], atol=1e-6)


def test_a_folder_of_npy_files_is_read_as_one_npz(tmp_path):
    x, y = random_images(6, side=8), np.arange(6) % 2
    for name, array in {
        "X_train": x[:4],
        "y_train": y[:4],
        "X_test": x[4:],
        "y_test": y[4:],
    }.items():
        np.save(tmp_path / name, array)
    data = ow.load(tmp_path)
    assert np.array_equal(np.concatenate([data.x, data.test.x]), x)
    assert data.y.tolist() + data.test.y.tolist() == y.tolist()
