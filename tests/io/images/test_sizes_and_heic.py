import base64

import numpy as np
import pytest
from PIL import Image

import orbitwise as ow

from support import random_images

# 16×32 pixels, red on the left and blue on the right, saved with EXIF orientation 6.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAcdtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAADRpbG9jAAAAAERAAAIAAQAAAAAB6wABAAAAAAAAAO0AAgAAAAAC2AABAAAAAAAAACQAAAA4aWluZgAAAAAA"
    "AgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABBmlwcnAAAADl"
    "aXBjbwAAAHVodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAp"
    "QgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbqrprm4CGgwIAAAAyAAAADAIRiAAEABkQBwXPBiQAAABNjb2xybmNseAABAA0A"
    "BoAAAAAUaXNwZQAAAAAAAABAAAAAQAAAAChjbGFwAAAAIAAAAAEAAAAQAAAAAf///+AAAAAC////0AAAAAIAAAAQcGl4"
    "aQAAAAADCAgIAAAACWlyb3QDAAAAGWlwbWEAAAAAAAAAAQABBoECAwWEhgAAABppcmVmAAAAAAAAAA5jZHNjAAIAAQAB"
    "AAABGW1kYXQAAADpKAGvCchz8R9AOSNXf//e19//2lJof1jU4rf/qnu+/pyY//xws/lOv9DJqi7CJ4BvELZQ0eiIsNSL"
    "PGmrUffrZAQTX/yk6jpy7P5/pHkDf+aiQKgSJqM/a+JcuuEQDALutenhJ6FrXDwFTBBZriCTkEtwJAx5b/dC+2Hw5Ckf"
    "Xf8jVNrZL44yrcH3rn/bo8zJmr6z/KFkl1L1ThOPuvF3ekDGoe9He+tcqtiM6SCIqN59+vZJmpjFsqQEOObf7sKhGPe3"
    "G/WTIxfv9iBXnENmi1vGTQ9m1MSCXZiFRluY4WFB977tLLvMISAAAAAGRXhpZgAATU0AKgAAAAgAAQESAAMAAAABAAYA"
    "AAAAAAA="
)


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "1.heif", "renamed.jpg"])
def test_heic_is_read_upright(save, tmp_path, name):
    pytest.importorskip("pi_heif")
    save(f"a/{name}", HEIC)
    (x,) = ow.load(tmp_path).x
    assert (x.shape, int(x[:, 2, 8].argmax()), int(x[:, 29, 8].argmax())) == ((3, 32, 16), 0, 2)
    assert "HEIF" not in Image.OPEN


def test_heic_without_the_extra_names_it(save, tmp_path, without, cli):
    save("a/1.png", random_images(1)[0])
    save("b/IMG_1.HEIC", HEIC)
    without("pi_heif")
    assert cli("inspect", tmp_path).is_one_error("IMG_1.HEIC", "orbitwise[heic]")


@pytest.mark.parametrize("size", [(20, 10), (10, 30), (40, 20)])
def test_an_oblong_size_keeps_the_centre_undistorted(save, tmp_path, size):
    x = np.zeros((1, 3, 40, 60), np.uint8)
    x[..., 16:24, 26:34] = 255
    save("plain/1.png", x[0])
    turned = Image.fromarray(np.rot90(x[0].transpose(1, 2, 0)))
    exif = turned.getexif()
    exif[0x0112] = 6
    save("turned/1.jpg", turned, exif=exif, quality=95)
    side = round(8 * max(size[0] / 40, size[1] / 60))
    for source in (x, tmp_path / "plain", tmp_path / "turned"):
        data = ow.load(source, size=size, test=x)
        assert data.form.shape == data.test.form.shape == (3, *size)
        square = data.x[0, 0] > 127
        assert (int(square.any(0).sum()), int(square.any(1).sum())) == (side, side)


def test_the_size_flag(cli):
    assert "resized to 6×4" in " ".join(
        cli("inspect", "digits", "--samples", 9, "--size", "6x4").out.split()
    )
    assert cli("inspect", "digits", "--size", "6x").is_one_error("224x160")
    assert cli("inspect", "digits", "--size", "9" * 400).is_one_error("--size", "16,384")


@pytest.mark.parametrize("size", [10**400, (8, 10**400), (8, 0), (1, 2, 3), 2.5], ids=range(5))
def test_an_impossible_size_is_refused(size):
    with pytest.raises(ow.Error, match="--size"):
        ow.load(random_images(1), size=size)


def test_a_name_too_long_for_a_file(cli):
    assert cli("inspect", "x" * 300 + ".npz").is_one_error("too long")
    assert cli("inspect", "digits", "--labels", "x" * 300).is_one_error("too long")


@pytest.mark.parametrize(
    ("dtype", "top", "bands"), [("uint16", 65535, 1), ("float32", 255, 3), ("uint16", 65535, 8)]
)
def test_deep_and_many_band_arrays_keep_every_level(dtype, top, bands):
    x = (np.random.default_rng(0).random((2, bands, 16, 16)) * top).astype(dtype)
    np.testing.assert_allclose(ow.load(x).x, x / top, rtol=1e-6)
    assert ow.load(x, size=(8, 4)).form.shape == (bands, 8, 4)
