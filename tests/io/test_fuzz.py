"""Whatever the bytes, a reader ends in data or in our own error."""

import gzip
import json
import os
import pickle
import shutil
import struct
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

import orbitwise as ow

from support import random_images

X, Y = random_images(4, side=8), np.array([0, 1, 0, 1])
MANY = settings(max_examples=int(os.environ.get("ORBITWISE_FUZZ", "25")))
IMAGES = ["a.png", "a.jpg", "a.gif", "a.bmp", "a.webp", "a.ppm", "a.tif", "deep.tif"]
FILES = [
    *("a.npy", "a.npz", "a.pt", "a.zip", "a.tar", "a.tar.gz", "a.parquet", "a.xlsx", "a.csv"),
    *("a.jsonl", "images-idx3-ubyte", "images-idx3-ubyte.gz", "data_batch_1", "data_batch_1.bin"),
]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A folder with a sound file of every kind."""
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    root = tmp_path_factory.mktemp("whole")
    picture = Image.fromarray(X[0].transpose(1, 2, 0))
    for name in IMAGES:
        picture.save(root / name)
    pytest.importorskip("tifffile").imwrite(root / "deep.tif", X.reshape(12, 8, 8).astype("u2"))
    (root / "images").mkdir()
    for name in ("1.png", "2.png"):
        picture.save(root / "images" / name)
    for packing in ("zip", "tar", "gztar"):
        shutil.make_archive(root / "a", packing, root, "images")
    np.save(root / "a.npy", X)
    np.savez_compressed(root / "a.npz", x=X, y=Y)
    torch.save({"x": torch.tensor(X), "y": torch.tensor(Y)}, root / "a.pt")
    cells = [{"bytes": (root / "a.png").read_bytes()}] * 4
    parquet.write_table(arrow.table({"image": cells, "label": Y}), root / "a.parquet")
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append([1, 0.5, 2.5])
    book.save(root / "a.xlsx")
    idx = struct.pack(">4I", 0x803, 4, 8, 8) + X[:, 0].tobytes()
    for name, content in {
        "a.csv": b'label;a;b\n1;"0,5";2\n2;1,5;3\n',
        "a.jsonl": json.dumps({"label": 1, "a": 0.5, "b": 2}).encode(),
        "images-idx3-ubyte": idx,
        "images-idx3-ubyte.gz": gzip.compress(idx),
        "data_batch_1": pickle.dumps({"labels": [1], "data": bytes(3072)}, 3),
        "data_batch_1.bin": bytes(3073),
    }.items():
        (root / name).write_bytes(content)
    return root


def ends_well(*arguments, **options):
    with suppress(ow.Error):
        data = ow.load(*arguments, max_pixels=1e6, max_memory=0.1, **options)
        assert len(data) > 0
        assert data.x.isfinite().all()
        assert data.y is None or len(data.y) == len(data)


places = st.one_of(st.integers(-200, 200), st.integers(0, 10**6))
edits = st.lists(st.tuples(places, st.binary(max_size=4), st.integers(0, 4)), max_size=4)


@pytest.mark.parametrize("name", IMAGES + FILES)
def test_damaged_files(whole, tmp_path, name):
    path = tmp_path / name
    source = tmp_path if name in IMAGES else path
    sound = (whole / name).read_bytes()
    path.write_bytes(sound)
    assert len(ow.load(source)) > 0

    @MANY
    @given(edits, st.none() | places, st.booleans())
    def check(changes, cut, keep_length):
        content = bytearray(sound)
        for place, new, dropped in changes:
            start = place % len(content)
            content[start : start + (len(new) if keep_length else dropped)] = new
        path.write_bytes(content[:cut])
        ends_well(source)

    check()


WORDS = [
    "1",
    "2",
    "1.png",
    "2.PNG",
    "0,5",
    "1.5",
    "1e999",
    "label",
    "file",
    "split",
    "test",
    "train",
]
cells = st.sampled_from([*WORDS, "", "total", '"', "-", "²", "id"]) | st.text(max_size=3)
tables = st.builds(
    lambda rows, separator: "\n".join(separator.join(row) for row in rows),
    st.lists(st.lists(cells, max_size=4), max_size=5),
    st.sampled_from(",;\t |"),
)


@settings(max_examples=MANY.max_examples * 4)
@given(tables, st.sampled_from(["utf-8", "utf-16", "cp932"]), st.none() | cells, st.booleans())
def test_any_table(whole, text, encoding, column, skip_bad):
    path = whole / "table.csv"
    path.write_bytes(text.encode(encoding, "replace"))
    for arguments in ((path,), (whole / "images", path), (X[:2], path)):
        ends_well(*arguments, skip_bad=skip_bad, label_column=column)
        ends_well(*arguments, group=column)


any_array = arrays.arrays(
    arrays.scalar_dtypes() | arrays.unicode_string_dtypes(max_len=2),
    arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=3),
)


@settings(max_examples=MANY.max_examples * 4)
@given(any_array, st.none() | any_array)
def test_any_array(x, y):
    ends_well(x, y)
    ends_well(X[:3], y, group=x)
    ends_well({"x": X[:3], "y": Y[:3], "classes": y, "x_test": x})
    ends_well([x, y])
    ends_well((x, y))
