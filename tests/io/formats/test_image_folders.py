import io
import json
import pickle
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image

import orbitwise as ow
from orbitwise._io.images import decoding

from support import bars, random_images

X = random_images(8, side=8)


def png_bytes(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels if pixels.ndim == 2 else pixels.transpose(1, 2, 0)).save(file, "PNG")
    return file.getvalue()


def write_parquet(path, x, y, names, **columns):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    cells = [{"bytes": png_bytes(image), "path": None} for image in x]
    features = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
    table = arrow.table({"image": cells, "label": y, **columns})
    path.parent.mkdir(parents=True, exist_ok=True)
    described = table.replace_schema_metadata({"huggingface": json.dumps(features)})
    parquet.write_table(described, path, row_group_size=7)
    return path


@pytest.mark.parametrize("side", [12, 45])
def test_every_source_gives_the_same_answers(save, tmp_path, side):
    x, y = bars(24, side)
    names = ["lying", "standing"]
    shuffled = np.random.default_rng(1).permutation(len(x))
    for i, row in enumerate(shuffled):
        save(f"classes/{names[y[row]]}/{i}.png", x[row])
        save(f"flat/{row:03}.png", x[row])
    table = save("labels.csv", "".join(f"{row:03},{names[y[row]]}\n" for row in shuffled))
    sources = [
        ({"x": x, "y": y, "classes": names}, None),
        (tmp_path / "classes", None),
        (tmp_path / "flat", table),
        (shutil.make_archive(tmp_path / "a", "zip", tmp_path, "classes"), None),
        (shutil.make_archive(tmp_path / "a", "gztar", tmp_path / "classes"), None),
        (shutil.make_archive(tmp_path / "b", "tar", tmp_path, "flat"), table),
        (write_parquet(tmp_path / "a.parquet", x[::-1], y[::-1], names), None),
    ]

    def answers(data, labels):
        ranked = ow.rank(data, labels, transforms=["hflip", "rot90"], samples="all")
        covered = ow.cover(data, labels, transforms=["crop:1"], views=3, samples="all")
        scores = [(c.transform, c.score, c.interval, c.confuses) for c in ranked.candidates]
        return scores, [(v.epsilon, v.size) for c in covered.candidates for v in c.covers]

    wanted = answers(*sources[0])
    assert all(answers(*source) == wanted for source in sources[1:])


@pytest.mark.parametrize("packing", [None, "zip", "xztar"])
def test_clutter_is_skipped_and_counted(save, tmp_path, packing):
    for name in ("a/1.JPG", "a/2.jpeg", "b/3.Png", ".ipynb_checkpoints/1.png", "__MACOSX/a/1.png"):
        save(f"root/{name}", X[0])
    for name in ("a/._1.jpg", "b/Thumbs.db", "LICENSE.txt"):
        save(f"root/{name}", "clutter")
    root = tmp_path / "root"
    data = ow.load(shutil.make_archive(root, packing, root) if packing else root)
    assert (data.classes, data.files) == (("a", "b"), ("a/1.JPG", "a/2.jpeg", "b/3.Png"))
    assert len(data.skipped) == 5


def test_numbered_classes_are_in_numeric_order_and_printed(save, tmp_path):
    for number in range(11):
        save(f"{number}/x.png", X[0])
    found = ow.inspect(tmp_path)
    assert found.data.classes == tuple(map(str, range(11)))
    assert ["10", "10", "1"] in [line.split() for line in str(found).splitlines()]


@pytest.mark.parametrize(("train", "test"), [("train", "val"), ("seg_train", "seg_test")])
def test_splits_are_not_classes_and_match_by_name(save, tmp_path, train, test):
    for i, name in enumerate("abc"):
        save(f"top/{train}/{name}/images/x.png", X[i])
    for i, name in enumerate("ac"):
        save(f"top/{test}/{name}/x.png", X[4 + i])
    data = ow.load(tmp_path)
    assert data.classes == data.test.classes == ("a", "b", "c")
    assert data.test.y.tolist() == [0, 2]
    assert np.array_equal(data.test.x, X[4:6])


def test_train_may_be_a_class(save, tmp_path):
    for name in ("car", "train"):
        save(f"{name}/x.png", X[0])
    assert ow.load(tmp_path).classes == ("car", "train")


def test_hugging_face_metadata_is_found_in_each_split(save, tmp_path):
    for i, split in enumerate(("train", "train", "test")):
        save(f"{split}/{i}.png", X[i])
    save("train/metadata.csv", "file_name,label\n1.png,cat\n0.png,dog\n")
    save("test/metadata.jsonl", '{"file_name": "2.png", "label": "dog"}\n')
    data = ow.load(tmp_path)
    assert (data.y.tolist(), data.test.y.tolist(), data.skipped) == ([1, 0], [1], ())


def test_metadata_about_something_else_is_passed_over(save, tmp_path):
    for name in "ab":
        save(f"{name}/x.png", X[0])
    save("metadata.csv", "site,count\nnorth,3\n")
    data = ow.load(tmp_path)
    assert (data.classes, [s.file for s in data.skipped]) == (("a", "b"), ["metadata.csv"])


def test_only_the_sample_is_decoded(save, tmp_path, monkeypatch):
    for i in range(40):
        save(f"{i % 2}/{i}.png", X[0])
    opened, decode = [], decoding.decode
    monkeypatch.setattr(decoding, "decode", lambda *a: opened.append(a[0]) or decode(*a))
    data = ow.load(tmp_path, samples=6)
    assert (len(opened), data.total, data.y.bincount().tolist()) == (6, 40, [3, 3])


def test_a_link_to_a_parent_ends(save, tmp_path):
    save("a/1.png", X[0])
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert len(ow.load(tmp_path)) == 1


def test_a_cut_tar_is_refused_even_between_files(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for i in range(3):
            member = tarfile.TarInfo(f"a/{i}.png")
            member.size = len(content := png_bytes(X[i]))
            archive.addfile(member, io.BytesIO(content))
    (tmp_path / "a.tar").write_bytes((tmp_path / "a.tar").read_bytes()[:2048])
    with pytest.raises(ow.Error, match="cut short"):
        ow.load(tmp_path / "a.tar")


def test_a_zip_from_windows_is_read_in_place(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for i, name in enumerate(("set\\café\\1.png", "set\\b\\1.png", "../../outside.png")):
            archive.writestr(name, png_bytes(X[i]))
    assert ow.load(tmp_path / "a.zip").classes == ("b", "café")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_parquet_shards_splits_and_groups(tmp_path):
    names = ["dog", "cat"]
    for file, rows in (("train-0", [0, 1]), ("train-1", [2, 3]), ("test-0", [4])):
        y, who = [row % 2 for row in rows], [f"p{row // 3}" for row in rows]
        write_parquet(tmp_path / "data" / f"{file}.parquet", X[rows], y, names, patient=who)
    data = ow.load(tmp_path, group="patient")
    assert (data.classes, data.y.tolist()) == (("dog", "cat"), [0, 1, 0, 1])
    assert (data.groups.tolist(), data.test.groups.tolist()) == ([0, 0, 0, 1], [1])
    assert np.array_equal(torch.cat([data.x, data.test.x]), X[:5])


@pytest.mark.parametrize("pattern", ["data/{}-00000-of-00001", "{}/0000", "{}"])
def test_further_parquet_splits_are_kept_apart(tmp_path, pattern):
    splits = {"train": [0, 1], "test": [-1], "validation": [1], "extra": [0], "unlabeled": [-1]}
    for row, (split, y) in enumerate({**splits, "train_extra": [0], "hard": [1]}.items()):
        write_parquet(
            tmp_path / f"{pattern.format(split)}.parquet", X[row:][: len(y)], y, ["a", "b"]
        )
    data = ow.load(tmp_path)
    assert np.array_equal(torch.cat([data.x, data.test.x]), X[:3])
    for split in ("test", "extra", "unlabeled", "train_extra", "hard"):
        assert any(f"'{split}'" in note and "not used" in note for note in data.notes)


def test_a_parquet_sample_ignores_the_order_of_rows(tmp_path):
    y = np.arange(8) % 2
    one = write_parquet(tmp_path / "a.parquet", X, y, ["a", "b"])
    other = write_parquet(tmp_path / "b.parquet", X[::-1], y[::-1], ["a", "b"])
    assert torch.equal(ow.load(one, samples=4).x, ow.load(other, samples=4).x.flip(0))


def test_a_datasets_object():
    datasets = pytest.importorskip("datasets")
    features = {"img": datasets.Image(), "label": datasets.ClassLabel(names=["dog", "cat"])}
    columns = {"img": [{"bytes": png_bytes(image)} for image in X], "label": [0, 1] * 4}
    whole = datasets.Dataset.from_dict(columns, datasets.Features(features))
    data = ow.load(datasets.DatasetDict(train=whole.select([5, 2]), test=whole.select([7])))
    assert (data.classes, data.y.tolist()) == (("dog", "cat"), [1, 0])
    assert np.array_equal(torch.cat([data.x, data.test.x]), X[[5, 2, 7]])


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.parquet", "pyarrow.parquet", "parquet"), ("a.xlsx", "openpyxl", "xlsx")],
)
def test_a_missing_extra_is_named(tmp_path, without, cli, name, module, extra):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("sheet", "")
    without(module)
    assert cli("inspect", tmp_path / name).is_one_error(name, f"orbitwise[{extra}]")


CIFAR = random_images(5, side=32)


@pytest.mark.parametrize(
    ("train", "test", "names", "coarse"),
    [
        ("data_batch_1.bin", "test_batch.bin", "batches.meta.txt", b""),
        ("train.bin", "test.bin", "fine_label_names.txt", b"\x07"),
    ],
)
def test_cifars_binary_files(save, tmp_path, train, test, names, coarse):
    records = [coarse + bytes([i % 2]) + image.tobytes() for i, image in enumerate(CIFAR)]
    save(f"root/bin/{train}", b"".join(records[:3]))
    save(f"root/bin/{test}", b"".join(records[3:]))
    save(f"root/bin/{names}", "ship\nfrog\n\n")
    for source in (
        tmp_path / "root",
        shutil.make_archive(tmp_path / "a", "gztar", tmp_path / "root"),
    ):
        data = ow.load(source)
        assert (data.classes, data.y.tolist()) == (("ship", "frog"), [0, 1, 0])
        assert np.array_equal(torch.cat([data.x, data.test.x]), CIFAR)


def test_cifars_python_batches_are_scanned_and_never_run(save, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    x, y = np.resize(CIFAR, (1001, 3072)), [i % 2 for i in range(1001)]
    batch = {b"batch_label": Trap(), b"labels": y, b"data": x, b"filenames": ["a"] * 1001}
    save("py/data_batch_1", pickle.dumps(batch, 3))
    save("py/batches.meta", pickle.dumps({"label_names": ["ship", "frog"], "num_vis": 3072}, 2))
    data = ow.load(tmp_path)
    assert (data.classes, data.y.tolist()) == (("ship", "frog"), y)
    assert np.array_equal(data.x.flatten(1), x)
    assert not (tmp_path / "sprung").exists()
