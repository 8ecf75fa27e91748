import numpy as np
import pytest
from PIL import Image

import orbitwise as ow
from orbitwise._io import inspection
from orbitwise._samples.copies import independent_groups

from support import random_images


def photo(seed, size=(131, 90)):
    coarse = random_images(1, side=6, seed=seed)[0].transpose(1, 2, 0)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


@pytest.fixture
def folder(tmp_path):
    images = {
        "train/cat/al/1.png": photo(1),
        "train/cat/al/copy.png": photo(1),
        "train/cat/bo/2.png": photo(2),
        "train/dog/cy/turned.png": photo(2).transpose(Image.Transpose.ROTATE_90),
        "train/dog/di/3.png": photo(3),
        "train/dog/di/4.png": photo(4, (60, 60)).convert("L"),
        "test/dog/ed/mirrored.png": photo(3).transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        "test/cat/al/5.png": photo(5),
    }
    for name, image in images.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / name)
    return tmp_path


def test_duplicates_and_leaks_up_to_a_flip_or_turn(folder):
    found = ow.inspect(folder, group="folder")
    assert [(c.items, c.exact, c.classes) for c in found.duplicates] == [
        (("cat/al/1.png", "cat/al/copy.png"), True, ("cat",)),
        (("cat/bo/2.png", "dog/cy/turned.png"), False, ("cat", "dog")),
    ]
    (leak,) = found.leaks
    assert (leak.items, leak.test_items) == (("dog/di/3.png",), ("dog/ed/mirrored.png",))
    assert (found.data.groups, found.shared_groups) == (4, 1)


def test_the_terminal_shows_sizes_depths_range_and_copies(folder, cli):
    out = " ".join(cli("inspect", folder).out.split())
    for words in ("90×131 (4)", "8-bit RGB (5), 8-bit grey (1)", "from 0 to 255", "duplicates (2)"):
        assert words in out


def test_an_inspection_saves_and_loads(folder, tmp_path):
    found = ow.inspect(folder)
    found.save(tmp_path / "saved")
    assert ow.Inspection.load(tmp_path / "saved").to_dict() == found.to_dict()


def test_groups_and_copies_are_held_out_together(folder):
    assert independent_groups(ow.load(folder)).tolist() == [0, 0, 1, 1, 2, 3]
    assert independent_groups(ow.load(folder, group="folder")).tolist() == [0, 0, 1, 1, 2, 2]


def test_groups_stop_frames_from_flattering_the_score():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(30), 4)
    # Frames too unlike each other to be found as near copies.
    x = random_images(30, side=12, top=170)[patients] + random_images(120, 12, seed=1, top=85)
    y = rng.permutation(30)[patients] % 2  # nothing to learn but the patient
    options = {"transforms": ["rot90"], "epsilon": 1}
    assert ow.rank(x, y, **options)["none"].verdict == "neutral"
    grouped = ow.rank(x, y, group=patients, **options)
    assert {candidate.verdict for candidate in grouped.candidates} == {"unknown"}


def test_flat_images_and_small_marks_are_not_copies():
    sea = 90 + random_images(20, side=8, top=2)
    marked = np.repeat(random_images(1, side=32), 2, 0)
    marked[1, 0, 5, 5] ^= 64
    assert ow.inspect(sea).duplicates == ow.inspect(marked).duplicates == ()


def test_a_large_set_is_shrunk_and_its_true_size_reported(monkeypatch):
    monkeypatch.setattr(inspection, "_MOST_SURVEYED_PIXELS", 10_000)
    found = ow.inspect(random_images(4, side=64))
    assert (found.data.shape, found.stored.sizes[0].name) == ((3, 32, 32), "64×64")


def test_doubtful_classes_are_pointed_out():
    found = ow.inspect(random_images(21), ["cat"] * 20 + ["Cat"])
    assert [warning.split()[0] for warning in found.warnings] == ["Fewer", "Classes"]
    assert "'Cat' and 'cat' are kept as different classes" in found.data.notes


def test_objects_are_counted_by_class(tmp_path):
    boxes = [
        np.array([[0, 0, 4, 4, k] for k in own]).reshape(-1, 5) for own in ([0, 0, 1], [0], [])
    ]
    found = ow.inspect({"x": random_images(3, side=8), "boxes": boxes, "classes": ["a", "b"]})
    assert (found.to_dict()["data"]["objects"], found.data.counts) == ({"a": 3, "b": 1}, (2, 1))
    assert ["0", "a", "2", "3"] in [line.split() for line in str(found).splitlines()]
    found.save(tmp_path / "saved")
    assert ow.Inspection.load(tmp_path / "saved").data.objects == {"a": 3, "b": 1}
    assert ow.inspect(random_images(3), [0, 1, 0]).data.objects is None


def test_many_stray_files_do_not_hide_a_damaged_one(album, save, tmp_path):
    album.fill("d/{i}.png", 2)
    for i in range(60):
        save(f"d/.{i}", "")
    save("d/z.png", "cut")
    save("t/0.png", np.zeros((3, 8, 8), np.uint8))
    save("t/1.png", "")
    out = str(ow.inspect(tmp_path / "d", test=tmp_path / "t"))
    assert all(words in out for words in ("z.png", "and 50 more", "test: 1.png"))
