"""Public format files, against decoders that share no code with Pillow where there are any."""

import numpy as np
import pytest
from PIL import Image

import orbitwise as ow
from orbitwise._core.form import to_float
from orbitwise._io.images.pictures import decode

png = pytest.importorskip("png")
tifffile = pytest.importorskip("tifffile")


def ours(path):
    """H×W×C in [0, 1]."""
    picture = decode(path, None, lambda pixels, bands: None)
    top = {"uint8": 255, "uint16": 1}.get(picture.stored.name, 65535)
    return picture.planes.transpose(1, 2, 0) / top


def by_pypng(path):
    reader = png.Reader(bytes=path.read_bytes())
    width, height, rows, info = reader.read()
    values = np.array(list(rows)).reshape(height, width, -1)
    if reader.colormap:
        pixels = np.array(reader.palette(alpha="force"))[values[..., 0]] / 255
    else:
        pixels = values / (2 ** info["bitdepth"] - 1)
        if not info["alpha"]:
            opaque = (values != info.get("transparent", -1)).any(-1, keepdims=True)
            pixels = np.concatenate([pixels, opaque], -1)
    return pixels[..., :-1] * pixels[..., -1:] + 1 - pixels[..., -1:], info["bitdepth"]


def by_tifffile(path):
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            return by_pillow(path)
        values = page.asarray()
        if page.colormap is not None:
            return (page.colormap.T[values.astype(int)] >> 8) / 255
    return np.atleast_3d(values) / (255 if values.dtype == np.uint8 else 65535)


def by_pillow(path):
    with Image.open(path) as image:
        if image.mode == "I":
            return np.atleast_3d(image) / 65535
        return np.atleast_3d(image.convert("L" if image.mode == "L" else "RGB")) / 255


def test_all_format_files_load(real_data):
    data = ow.load(real_data / "formats")
    assert len(data) == 199
    assert not any(s.file.endswith((".png", ".jpg", ".tif")) for s in data.skipped)


def test_pngs_match_pypng(real_data):
    paths = sorted((real_data / "formats").glob("*/*.png"))
    assert len(paths) > 160
    for path in paths:
        wanted, bits = by_pypng(path)
        level = 1 / (65535 if bits == 16 else 255)
        np.testing.assert_allclose(ours(path), wanted, atol=0.51 * level, err_msg=path.name)


def test_the_other_formats_match(real_data):
    paths = [p for p in (real_data / "formats" / "pillow").glob("*.*") if p.suffix != ".png"]
    assert len(paths) > 15
    for path in paths:
        wanted = by_tifffile(path) if "tif" in path.suffix else by_pillow(path)
        np.testing.assert_allclose(ours(path), wanted, atol=1e-6, err_msg=path.name)


def test_the_orientations_agree(real_data):
    data = ow.load(real_data / "formats" / "exif_orientation", size=48)
    assert data.stored.turned == 14
    assert {tally.name for tally in data.stored.sizes} == {"1200×1800", "1800×1200"}
    for scene in to_float(data.x).split(9):
        assert (scene - scene[1]).abs().mean((1, 2, 3)).max() < 0.01
        assert (scene.flip(-1) - scene[1]).abs().mean((1, 2, 3)).min() > 0.03


def test_reduced_decoding_is_close_to_full_decoding(real_data):
    data = ow.load(real_data / "flowers", samples=20)
    whole = []
    for file in data.files:
        with Image.open(real_data / "flowers" / file) as image:
            whole.append(image.convert("RGB"))
    assert (ow.load(whole, size=32).x.float() - data.x).abs().mean() < 3
