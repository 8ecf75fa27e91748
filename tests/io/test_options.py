import gzip
import os
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pytest

import orbitwise as ow
from orbitwise._io import options
from orbitwise._io.images import decoding

from support import random_images

X = random_images(4, side=8)


def test_a_giant_image_is_refused_from_its_header(save, tmp_path, cli):
    content = bytearray(save("a/1.png", X[0]).read_bytes())
    content[16:24] = struct.pack(">II", 30_000, 30_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    save("a/giant.png", bytes(content))
    assert cli("rank", tmp_path).is_one_error("giant.png", "900,000,000 pixels", "--max-pixels")
    assert len(ow.load(tmp_path, skip_bad=True)) == 1


def test_the_flag_moves_the_pixel_limit(save, tmp_path, cli):
    save("a/1.png", X[0])
    assert cli("inspect", tmp_path, "--max-pixels", 63).is_one_error("--max-pixels")
    assert cli("inspect", tmp_path, "--max-pixels", 64).status == 0


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.npz", "images-idx3-ubyte.gz"])
def test_the_flag_moves_the_expansion_limit(save, tmp_path, cli, monkeypatch, name):
    monkeypatch.setattr(options, "_HARMLESS_BYTES", 1000)
    blank, path = np.zeros((1, 1000, 1000), np.uint8), tmp_path / name
    image = save("1.bmp", blank[0])
    if name == "a.zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(image, "1.bmp")
    elif name == "a.tar.gz":
        with tarfile.open(path, "w:gz") as archive:
            archive.add(image, "1.bmp")
    elif name == "a.npz":
        np.savez_compressed(path, x=blank)
    else:
        save(name, gzip.compress(struct.pack(">4I", 0x803, *blank.shape) + blank.tobytes()))
    assert cli("inspect", path).is_one_error(name, "--max-expansion")
    assert ow.load(path, max_expansion=2000).x.shape == (1, 1, 1000, 1000)


def test_memory_is_checked_before_it_is_taken(save, tmp_path):
    save("a/1.png", X[0])
    for source in (X, tmp_path):
        with pytest.raises(ow.Error, match=r"--size.*--max-memory"):
            ow.load(source, size=1_000_000)
    with pytest.raises(ow.Error, match="--max-memory"):
        ow.load(X, max_memory=1e-7)


def test_an_interruption_stops_decoding_and_keeps_earlier_output(save, tmp_path, cli, monkeypatch):
    for i in range(400):
        save(f"data/a/{i}.png", b"never read")
    out, opened = save("out", "earlier"), []

    def interrupt(*arguments):
        opened.append(arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(decoding, "decode", interrupt)
    assert cli("inspect", tmp_path / "data", "--save", out).status == 130
    assert (out.read_text(), len(opened) < 100) == ("earlier", True)


def test_a_full_disk_keeps_earlier_output(save, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    out = save("out", "earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ow.Error, match="No space left"):
        ow.inspect(X).save(out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
