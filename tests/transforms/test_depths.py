"""Direct calls on 16 bits, floats to 255 and many bands."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional

import orbitwise as ow
from orbitwise.transforms import parse
from orbitwise.transforms._families.warps import _within_border

from support import random_images

DEEP = np.random.default_rng(0).integers(0, 65536, (12, 12)).astype(np.uint16)


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "<i4"])
def test_a_16_bit_picture_keeps_its_mode_and_every_bit(dtype):
    picture = Image.fromarray(DEEP.astype(dtype))
    views = [parse("hflip")(picture, seed=seed) for seed in range(8)]
    assert {view.mode for view in views} == {picture.mode}
    found = {np.asarray(view).astype(np.uint16).tobytes() for view in views}
    assert found == {DEEP.tobytes(), DEEP[:, ::-1].tobytes()}


@pytest.mark.parametrize("spec", ["invert", "jitter", "rotate", "cutout", "noise", "crop:2+gamma"])
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_16_bits_are_transformed_as_their_share_of_white(spec, convert):
    x = np.stack([DEEP[None]] * 4)
    torch.manual_seed(0)
    found = np.asarray(parse(spec)(convert(x)))
    torch.manual_seed(0)
    assert found.dtype == np.uint16
    np.testing.assert_allclose(found, parse(spec)(x / 65535) * 65535, atol=0.6)


@pytest.mark.parametrize("spec", ["jitter", "noise", "cutout", "invert", "hue", "hflip+gamma"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_floats_to_255_are_transformed_as_bytes_are(spec, dtype):
    x = random_images(6, side=8)
    found = parse(spec)(x.astype(dtype), seed=0)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, parse(spec)(x, seed=0), atol=0.6)


def test_floats_to_255_that_only_move_stay_exact_and_signals_are_not_rescaled():
    x = 255 * torch.rand(3, 8, 8)
    assert torch.equal(parse("d4")(x).flatten().sort().values, x.flatten().sort().values)
    assert (parse("noise:0.1")(x) - x).std() > 10
    for signals in (100 * torch.rand(8, 2, 64), 100 * torch.rand(2, 64)):
        assert (parse("noise:0.1")(signals) - signals).std() < 0.2


@pytest.mark.parametrize("shape", [(12, 12, 8), (20, 24, 13), (2, 9, 9, 40)])
def test_many_bands_last_are_not_taken_for_columns(shape):
    x = torch.rand(shape)
    torch.manual_seed(0)
    found = parse("hflip+crop:2")(x)
    torch.manual_seed(0)
    assert torch.equal(found, parse("hflip+crop:2")(x.movedim(-1, -3)).movedim(-3, -1))


@pytest.mark.parametrize("bands", [2, 4, 8])
def test_jitter_is_brightness_and_contrast_for_many_bands(bands):
    x = torch.rand(1, bands, 6, 6, dtype=torch.float64) / 2
    found = parse("jitter:1").apply(x, torch.tensor([[0.5, -0.5, 0.9]], dtype=torch.float64))
    torch.testing.assert_close(found, 0.75 * (x + x.mean()))


def test_rank_judges_jitter_on_many_bands():
    y = np.arange(40) % 2
    x = np.random.default_rng(0).random((40, 8, 6, 6)) / 50 + 0.4 + y[:, None, None, None] / 20
    result = ow.rank(x, y, transforms="jitter:0.5", layout="NCHW", views=4)
    assert result["jitter:0.5"].verdict != "not-applicable"
    assert result["jitter:0.5"].score < 0  # the classes differ in brightness alone


@pytest.mark.parametrize("x", [np.zeros((3, 8, 8), np.int16), np.full((8, 8), "a")])
def test_other_types_are_refused(x):
    with pytest.raises(ow.Error, match="uint8, uint16 or float"):
        parse("hflip")(x)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_the_stand_in_for_border_padding_on_mps_equals_it(mode):
    torch.manual_seed(0)
    x, places = torch.rand(2, 3, 5, 9), 4 * torch.rand(2, 7, 7, 2) - 2
    torch.testing.assert_close(
        functional.grid_sample(x, _within_border(places, x.shape), mode, "zeros", False),
        functional.grid_sample(x, places, mode, "border", False),
    )


@pytest.mark.parametrize("spec", ["+".join(["hflip"] * 101), "rotate:" + "0" * 10_000 + "1"])
def test_a_spec_has_a_limit(spec):
    with pytest.raises(ow.Error, match="too long") as caught:
        parse(spec)
    assert len(str(caught.value)) < 200
