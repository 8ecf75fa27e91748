import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import orbitwise as ow

from support import random_images

png = pytest.importorskip("png")
tifffile = pytest.importorskip("tifffile")

PICTURE = random_images(1, side=8)[0]
DEEP = np.random.default_rng(0).integers(0, 65536, (20, 24, 3), np.uint16)


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


def first(folder, **options):
    return ow.load(folder, **options).x[0].numpy()


def test_a_turned_jpeg_is_read_upright_and_counted(save, tmp_path):
    save("a/1.jpg", Image.new("RGB", (4, 2)), exif=exif(6))
    found = ow.inspect(tmp_path)
    assert found.data.shape == (3, 4, 2)  # 2 wide, 4 high
    assert found.stored.turned == 1
    assert "1 image set upright" in str(found)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif", "lzw.tif"])
def test_each_orientation_matches_pillow(save, tmp_path, orientation, suffix):
    packing = {"compression": "tiff_lzw"} if "lzw" in suffix else {}
    save(f"a/1.{suffix}", PICTURE[:, :5], exif=exif(orientation), **packing)
    twin = Image.fromarray(PICTURE[:, :5].transpose(1, 2, 0))
    twin.getexif()[ExifTags.Base.Orientation] = orientation
    assert np.array_equal(first(tmp_path).transpose(1, 2, 0), ImageOps.exif_transpose(twin))


def test_16_bit_grey_keeps_its_values_under_one_scale(save, tmp_path):
    values = np.array([[0, 255, 1000, 4095, 65535]], np.uint16)
    save("a/1.png", values)
    save("a/2.png", values // 300)
    data = ow.load(tmp_path)
    np.testing.assert_allclose(data.x[:, 0] * 65535, [values, values // 300], atol=0.01)
    assert "16-bit values divided by 65535" in data.notes


def test_16_bit_colour_has_full_depth(tmp_path):
    png.from_array(DEEP.reshape(20, -1), "RGB;16").save(tmp_path / "1.png")
    tifffile.imwrite(tmp_path / "2.tif", DEEP)
    for image in ow.load(tmp_path).x:
        np.testing.assert_allclose(image.permute(1, 2, 0) * 65535, DEEP, atol=0.01)


def test_without_tifffile_depth_warns_and_bands_are_refused(tmp_path, without):
    tifffile.imwrite(tmp_path / "1.tif", DEEP)
    without("tifffile")
    with pytest.warns(UserWarning, match=r"only 8 bits.*orbitwise\[tiff\]"):
        assert np.array_equal(first(tmp_path).transpose(1, 2, 0), DEEP >> 8)
    tifffile.imwrite(tmp_path / "1.tif", np.ones((20, 20, 5), "u1"), planarconfig="contig")
    with pytest.raises(ow.Error, match=r"1\.tif.*orbitwise\[tiff\]"):
        ow.load(tmp_path)


def test_cmyk_is_converted(save, tmp_path):
    red = Image.new("RGB", (8, 8), (200, 30, 60))
    save("a/1.jpg", red, quality=100)
    save("a/2.jpg", red.convert("CMYK"), quality=100)
    x = ow.load(tmp_path).x.int()
    assert x.shape[1] == 3
    assert (x[0] - x[1]).abs().max() <= 2


def test_the_order_of_a_palette_does_not_matter(save, tmp_path):
    colours, index = PICTURE[:, 0].T, PICTURE[0] % 8
    for name, pixels, palette in (("1", index, colours), ("2", 7 - index, colours[::-1])):
        image = Image.fromarray(pixels)
        image.putpalette(palette.tobytes())
        save(f"a/{name}.png", image)
    x = ow.load(tmp_path).x
    assert np.array_equal(x[0], x[1])
    assert np.array_equal(x[0].permute(1, 2, 0), colours[index])


@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (255, 0)])
def test_mixed_modes_and_ink_on_a_clear_ground(save, tmp_path, ink, paper):
    drawing = np.full((4, 8, 8), ink, np.uint8)
    drawing[3] = np.eye(8) * 255
    for name, image in (("1", PICTURE[0]), ("2", PICTURE), ("3", drawing)):
        save(f"a/{name}.png", image)
    grey, colour, flat = ow.load(tmp_path).x.numpy()
    assert (grey == PICTURE[0]).all()
    assert (colour == PICTURE).all()
    assert (flat == np.where(np.eye(8), ink, paper)).all()


@pytest.mark.parametrize("bands", [4, 13])
@pytest.mark.parametrize("way", ["default", "bands first", "interleaved"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_band_is_data(tmp_path, bands, way):
    x = random_images(2, side=20, channels=bands)
    for i, item in enumerate(x):
        options = {"photometric": "minisblack", "planarconfig": "contig"} if way[0] == "i" else {}
        pixels = item if way == "bands first" else item.transpose(1, 2, 0)
        tifffile.imwrite(tmp_path / f"{i}.tif", pixels, **options)
    data = ow.load(tmp_path)
    assert np.array_equal(data.x, x)
    assert ow.transforms.parse("hue:0.1").obstacle(data.form)


def test_images_with_different_bands_are_named(save, tmp_path):
    tifffile.imwrite(tmp_path / "many.tif", random_images(1, side=8, channels=5)[0])
    save("few.png", PICTURE)
    with pytest.raises(ow.Error, match=r"many\.tif has 5 bands, and few\.png has 3"):
        ow.load(tmp_path)


def test_float_tiffs_share_one_inferred_scale(tmp_path):
    tifffile.imwrite(tmp_path / "1.tif", np.full((4, 4), 204, np.float32))
    tifffile.imwrite(tmp_path / "2.tif", np.full((4, 4), 0.51, np.float32))
    np.testing.assert_allclose(ow.load(tmp_path).x[:, 0, 0, 0], [0.8, 0.002], rtol=1e-5)


def test_bad_files_are_named_or_skipped(save, tmp_path, cli):
    for i, image in enumerate(random_images(4, side=24)):
        path = save(f"{'ab'[i % 2]}/{i}.jpg", image)
    save("a/cut.jpg", path.read_bytes()[: path.stat().st_size * 3 // 4])
    save("b/empty.jpg", b"")
    reasons = {
        s["file"]: s["reason"] for s in cli("inspect", tmp_path, "--json").json["data"]["skipped"]
    }
    assert "truncated" in reasons["a/cut.jpg"].lower()
    assert "empty" in reasons["b/empty.jpg"]
    assert cli("cover", tmp_path).is_one_error("cut.jpg", "empty.jpg", "--skip-bad")
    data = cli("cover", tmp_path, "-t", "hflip", "--skip-bad", "--json").json["data"]
    assert (data["counts"], len(data["skipped"])) == ([2, 2], 2)


def test_a_bad_files_size_does_not_resize_the_rest(save, tmp_path):
    save("1.png", PICTURE)
    save("2.png", save("2.png", random_images(1, side=40)[0]).read_bytes()[:500])
    assert np.array_equal(first(tmp_path, skip_bad=True), PICTURE)


def test_many_sizes_follow_the_stated_rule(save, tmp_path):
    wide = np.zeros((64, 128), np.uint8)
    wide[:, 32:96] = 200
    save("1.png", wide)
    save("2.png", wide.T.copy())
    data = ow.load(tmp_path)
    assert data.x.shape == (2, 1, 32, 32)
    assert (data.x == 200).all()
    assert "images of many sizes cut to their centre square and resized to 32×32" in data.notes


def test_a_quarter_turn_does_not_apply_to_oblong_images():
    assert ow.transforms.parse("rot90").obstacle(ow.load(np.zeros((3, 10, 20), "u1")).form)


def test_the_callers_images_and_pillows_settings_stay(save):
    path = save("1.jpg", random_images(1, side=200)[0])
    before = Image.MAX_IMAGE_PIXELS
    with Image.open(path) as image:
        assert ow.load([image, Image.new("L", (9, 9))], [0, 1]).x.shape == (2, 3, 32, 32)
        assert image.size == (200, 200)
    assert before == Image.MAX_IMAGE_PIXELS
