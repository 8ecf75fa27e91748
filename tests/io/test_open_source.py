import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import orbitwise as ow
from orbitwise._io import open_source
from orbitwise._io import source as module
from orbitwise._io.images import decoding
from orbitwise._io.trees import walk
from orbitwise._samples.summary import Guess
from orbitwise._samples.windows import Region, cut

from support import random_images


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of a module's function."""

    def count(owner, name):
        seen, real = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: seen.append(a) or real(*a, **k))
        return seen

    return count


def test_one_listing_serves_every_sample_and_size(album, tmp_path, calls):
    album.fill("train/{name}/{i}.png", 12)
    album.fill("test/{name}/{i}.png", 6)
    asked = [(6, 0, 4), (9, 1, 8), ("all", 0, (4, 6))]
    wanted = [ow.load(tmp_path, samples=n, seed=seed, size=size) for n, seed, size in asked]
    listed, decoded = calls(module, "list_source"), calls(decoding, "decode")
    source = open_source(tmp_path)
    assert (source.count, source.test.count, source.task) == (12, 6, "classification")
    assert (source.names[0], source.targets.classes) == ("ash/0.png", album.NAMES)
    assert not decoded
    for arguments, loaded in zip(asked, wanted, strict=True):
        found = source.with_test(source.read(*arguments))
        assert found.files == loaded.files
        assert torch.equal(found.x, loaded.x)
        assert torch.equal(found.test.x, loaded.test.x)
    assert len(listed) == 1


def test_seeds_share_one_decoding_of_the_test_set(album, tmp_path, calls):
    album.fill("train/{name}/{i}.png", 12)
    album.fill("test/{name}/{i}.png", 6)
    source, decoded = open_source(tmp_path), calls(decoding, "decode")
    for seed in range(3):
        assert album.right(source.with_test(source.read(3, seed)).test) == 6
    assert len(decoded) == 3 * 3 + 6


def test_each_seed_numbers_its_classes_as_its_test_set_does():
    masks = np.zeros((6, 8, 8), np.uint8)
    masks[:, 0, 0] = [60, 60, 120, 120, 180, 180]
    x = random_images(6, side=8)
    source = open_source({"x": x, "masks": masks, "x_test": x, "masks_test": masks})
    for seed in range(4):
        train = source.with_test(source.read(2, seed))
        assert train.classes == train.test.classes
        for data in (train, train.test):
            names = [data.classes[number] for number in data.targets.values[:, 0, 0]]
            assert names == list(map(str, masks[data.rows, 0, 0]))


def test_sizes_are_upright_and_free_once_decoded(save, tmp_path, calls):
    turned = Image.Exif()
    turned[0x0112] = 6
    save("a/0.jpg", np.zeros((40, 60), np.uint8), exif=turned)
    save("a/1.png", np.zeros((50, 70), np.uint8))
    save("b/2.png", np.zeros((90, 80), np.uint8))
    source = open_source(tmp_path)
    assert source.sizes(np.array([0, 1])) == [(60, 40), (50, 70)]
    data, decoded = source.read("all", 0, 8), calls(decoding, "decode")
    assert source.side(data) == 50
    assert not decoded


def test_a_loaded_sample_keeps_its_rows_and_its_own_size():
    loaded = ow.load(random_images(20, side=16), np.arange(20) % 2, samples=8, size=12)
    source = open_source(loaded)
    rows = source.sample(4, 3)
    data = source.decode(rows, 6)
    assert np.array_equal(data.rows, loaded.rows[rows])
    assert np.array_equal(source.rows_of(data), rows)
    assert source.side(data) == 12


def test_a_window_has_the_stored_pixels_and_its_part_of_the_mask():
    x, masks = random_images(5, side=64), np.random.default_rng(0).integers(0, 3, (5, 64, 64))
    source = open_source(x, masks)
    sample = source.read(2, 0, 16)
    for at, item in source.one_by_one(sample):
        window = cut(item, Region(10, 0, 20, 26))
        assert np.array_equal(window.x[0], x[sample.rows[at], :, 10:30, :26])
        assert np.array_equal(window.targets.values[0], masks[sample.rows[at], 10:30, :26])


def test_a_window_shifts_cuts_drops_and_zooms_boxes():
    boxes = [np.array([[12, 22, 18, 28, 0], [30, 24, 50, 30, 1], [0, 0, 8, 8, 1]])] * 3
    source = open_source(random_images(3, side=64), boxes)
    item = next(source.one_by_one(source.read("all", 0, 16)))[1]
    found = (cut(item, Region(20, 10, 16, 30), size).targets.values[0] for size in (None, (8, 60)))
    assert next(found).tolist() == [[2, 2, 8, 8, 0], [20, 4, 30, 10, 1]]
    assert next(found).tolist() == [[4, 1, 16, 4, 0], [40, 2, 60, 5, 1]]


def test_images_come_again_at_their_own_size_with_the_samples_channels(save, tmp_path):
    grey = np.asarray(random_images(1, side=48)[0, 0])
    save("a/0.png", grey)
    save("b/1.png", np.zeros((3, 40, 40), np.uint8))
    source = open_source(tmp_path)
    items = dict(source.one_by_one(source.read("all", 0)))
    assert np.array_equal(items[0].x[0], [grey] * 3)
    assert (items[1].x.shape, items[1].y.tolist()) == ((1, 3, 40, 40), [1])


def test_a_tree_reads_small_files_and_names_one_that_is_gone(save, tmp_path):
    save("labels/a.txt", "0 1")
    gone, tree = save("labels/b.txt", ""), walk(tmp_path).under("labels")
    assert dict(tree.read(tree.others)) == {"a.txt": b"0 1", "b.txt": b""}
    gone.unlink()
    with pytest.raises(ow.Error, match=r"b\.txt cannot be read"):
        list(tree.read(tree.others))


def test_a_guess_names_its_flag_once_and_keeps_it_when_copied():
    guess = pickle.loads(pickle.dumps(Guess("read as masks", "--task")))
    assert (guess.line, guess.flag) == ("read as masks (--task overrides this)", "--task")
    assert Guess("--task changes it", "--task").line == "--task changes it"
