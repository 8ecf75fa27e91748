import gzip
import struct

import numpy as np
import pytest
import torch
from PIL import Image

import orbitwise as ow

from support import random_images

X, Y = random_images(6, side=8), np.array([0, 1, 2, 0, 1, 2])


def same(data, x=X, y=Y):
    return np.array_equal(data.x, x) and np.array_equal(data.y, y)


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def test_arrays_tensors_and_torch_datasets():
    pairs = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    for source in ((X, Y), {"x": X.transpose(0, 2, 3, 1), "y": list(Y)}, pairs, ow.load(X, Y)):
        assert same(ow.load(source))
    assert same(ow.load(torch.tensor(X / 255).requires_grad_(), torch.tensor(Y)))


def test_array_files(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=X, y=Y)
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    torch.save({"x": torch.tensor(X), "y": torch.tensor(Y)}, tmp_path / "dict.pt")
    torch.save((torch.tensor(X), torch.tensor(Y)), tmp_path / "pair.pt")
    assert all(same(ow.load(tmp_path / name)) for name in ("a.npz", "dict.pt", "pair.pt"))
    assert same(ow.load(tmp_path / "x.npy", tmp_path / "y.npy"))


def test_idx_files_find_their_labels_and_test_set(tmp_path):
    for split, count in (("train", 6), ("t10k", 3)):
        images = gzip.compress(idx_bytes(X[:count, 0].copy()))
        (tmp_path / f"{split}-images-idx3-ubyte.gz").write_bytes(images)
        labels = gzip.compress(idx_bytes(Y[:count].astype(np.uint8)))
        (tmp_path / f"{split}-labels-idx1-ubyte.gz").write_bytes(labels)
    assert same(ow.load(tmp_path / "train-images-idx3-ubyte.gz"), X[:, :1])
    assert same(ow.load(tmp_path).test, X[:3, :1], Y[:3])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickles_are_refused_and_never_run(tmp_path):
    trap = Trap(tmp_path / "sprung")
    torch.save({"x": trap}, tmp_path / "a.pt")
    np.savez(tmp_path / "a.npz", x=X, y=np.array([trap] * 6))
    np.save(tmp_path / "a.npy", np.array([trap]))
    for name in ("a.pt", "a.npz", "a.npy"):
        with pytest.raises(ow.Error, match="unpickling"):
            ow.load(tmp_path / name)
    assert not trap.path.exists()


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.pt", "images-idx3-ubyte", "a.doc"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04", b"\0\0\x08\x01\0\0\0\x09abc"])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ow.Error, match=name):
        ow.load(tmp_path / name)


@pytest.mark.parametrize(
    ("shape", "item", "views"),
    [
        ((8, 28, 28), (1, 28, 28), 0),
        ((8, 5, 60, 90), (5, 60, 90), 0),
        ((8, 16, 16, 13), (13, 16, 16), 0),
        ((8, 5, 9, 9, 3), (3, 9, 9), 5),
        ((8, 128), (1, 128), 0),
        ((8, 200, 3), (3, 200), 0),
    ],
)
def test_layouts_are_inferred(shape, item, views):
    form = ow.load(np.zeros(shape, np.uint8)).form
    assert (form.shape, form.views) == (item, views)


def test_an_ambiguous_layout_names_the_flag():
    with pytest.raises(ow.Error, match="--layout"):
        ow.load(np.zeros((8, 3, 8, 3)))


def test_floats_are_read_as_bytes_only_when_nothing_is_lost():
    assert all(same(ow.load(x, Y)) for x in (X.astype(np.float32), (X / 255).astype(np.float32)))
    np.testing.assert_allclose(ow.load(X * 0.999).x, X * 0.999 / 255)
    np.testing.assert_array_equal(ow.load(X / 64 - 2).x, X / 64 - 2)


def test_class_folders_of_mixed_sizes(tmp_path):
    for name, size, colour in (("10", (50, 70), "red"), ("2", (90, 40), "blue")):
        (tmp_path / name).mkdir()
        Image.new("RGB", size, colour).save(tmp_path / name / "1.PNG")
    (tmp_path / "LICENSE.txt").write_text("")
    data = ow.load(tmp_path)
    assert (data.classes, data.x.shape) == (("2", "10"), (2, 3, 32, 32))
    assert data.x[:, :, 0, 0].tolist() == [[255, 0, 0], [0, 0, 255]]
    assert (data.files, data.y.tolist()) == (("10/1.PNG", "2/1.PNG"), [1, 0])
    assert [skipped.file for skipped in data.skipped] == ["LICENSE.txt"]


def test_the_users_array_is_not_shared():
    x = X.copy()
    ow.load(x).x.zero_()
    assert np.array_equal(x, X)


def test_a_pair_of_flat_arrays_is_items_and_labels():
    pair = np.linspace(0, 1, 6), np.arange(6) % 2
    data = ow.load(pair, test=pair)
    assert (len(data), data.test.y.tolist()) == (6, [0, 1] * 3)
