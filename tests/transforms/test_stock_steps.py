"""The steps that torchvision defines, against torchvision and against plain float64."""

import math

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

import orbitwise as ow
from orbitwise._core.transformation import render
from orbitwise.transforms import parse

NAMES = [
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Brightness", "Color"),
    *("Contrast", "Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize"),
]
HEIGHT, WIDTH = 26, 38


@pytest.fixture(scope="module")
def v2():
    return pytest.importorskip("torchvision.transforms.v2")


def pictures(count, channels=3):
    generator = torch.Generator().manual_seed(0)
    x = torch.rand(count, channels, HEIGHT, WIDTH, generator=generator)
    return (20 + 220 * x**2).to(torch.uint8)


def draws(spec, count, shape=(3, HEIGHT, WIDTH)):
    step, generator = parse(spec), torch.Generator().manual_seed(0)
    uniform = torch.rand(count, step.randoms, dtype=torch.float64, generator=generator)
    return step.draw(uniform, shape)


def rows_of(name):
    rows = draws("trivialaugment", 300)
    return rows[rows[:, 0] == NAMES.index(name)][:6]


def sampled(image, down, across):
    places = np.broadcast_arrays(down, across)
    return np.stack(
        [ndimage.map_coordinates(plane, places, order=1, mode="grid-constant") for plane in image]
    )


def equalised(plane):
    per_level = (plane < plane.max()).sum() // 255
    darker = np.searchsorted(np.sort(plane, axis=None), plane)
    return np.minimum((darker + per_level // 2) // per_level, 255)


def plainly(name, levels, m):
    x = levels / 255
    down, across = np.mgrid[:HEIGHT, :WIDTH].astype(float)
    middle = complex(WIDTH - 1, HEIGHT - 1) / 2
    turned = middle + (across + 1j * down - middle) * np.exp(1j * math.radians(m))
    grey = np.tensordot([0.299, 0.587, 0.114], x, 1) if len(x) == 3 else x
    smooth = x.copy()
    kernel = np.array([[[1, 1, 1], [1, 5, 1], [1, 1, 1]]]) / 13
    smooth[:, 1:-1, 1:-1] = ndimage.convolve(x, kernel)[:, 1:-1, 1:-1]
    bases = {"Brightness": 0, "Color": grey, "Contrast": grey.mean(), "Sharpness": smooth}
    if name in bases:
        return np.clip((1 + m) * x - m * bases[name], 0, 1)
    low, high = x.min((1, 2), keepdims=True), x.max((1, 2), keepdims=True)
    return {
        "Identity": lambda: x,
        "ShearX": lambda: sampled(x, down, across + m * (down + 0.5)),
        "ShearY": lambda: sampled(x, down + m * (across + 0.5), across),
        "TranslateX": lambda: sampled(x, down, across - m),
        "TranslateY": lambda: sampled(x, down - m, across),
        "Rotate": lambda: sampled(x, turned.imag, turned.real),
        "Posterize": lambda: (levels - levels % 2 ** (8 - m)) / 255,
        "Solarize": lambda: np.where(levels >= np.float32(255 * m), 1 - x, x),
        "AutoContrast": lambda: (x - low) / (high - low),
        "Equalize": lambda: np.stack([equalised(plane) for plane in levels]) / 255,
    }[name]()


def theirs(v2, name, image, magnitude):
    recipe = v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR)
    return recipe._apply_image_or_video_transform(
        image, name, magnitude, recipe.interpolation, recipe._fill
    )


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", NAMES)
def test_an_operation_is_its_definition(name, channels):
    x, rows = pictures(6, channels), rows_of(name)
    found = parse("trivialaugment").apply(x.double() / 255, rows)
    for image, magnitude, ours in zip(x.numpy(), rows[:, 1].tolist(), found, strict=True):
        np.testing.assert_allclose(ours, plainly(name, image.astype(int), magnitude), atol=1e-12)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", NAMES)
def test_an_operation_is_torchvisions(v2, name, channels):
    x, rows = pictures(6, channels), rows_of(name)
    found = render(parse("trivialaugment"), x, rows)
    is_exact = name.startswith(("Identity", "Translate", "Posterize", "Solarize", "Equalize"))
    for image, magnitude, ours in zip(x, rows[:, 1].tolist(), found, strict=True):
        error = (ours.int() - theirs(v2, name, image, magnitude)).abs().max()
        assert error <= (0 if is_exact else 1 + (name == "Color"))  # it rounds down, there twice


def test_every_threshold_falls_as_torchvisions(v2):
    ramp = torch.arange(256, dtype=torch.uint8).view(1, 16, 16)
    rows = draws("trivialaugment", 5000).unique(dim=0)
    rows = rows[rows[:, 0] == NAMES.index("Solarize")]
    found = render(parse("trivialaugment"), ramp.expand(31, -1, -1, -1), rows)
    expected = [theirs(v2, "Solarize", ramp, magnitude) for magnitude in rows[:, 1].tolist()]
    assert torch.equal(found, torch.stack(expected))


@pytest.mark.parametrize("name", ["Sharpness", "AutoContrast", "Equalize"])
def test_flat_and_tiny_images_stay(name):
    for side in (1, 2, 20):
        x = torch.full((6, 3, side, side), 77, dtype=torch.uint8)
        assert torch.equal(render(parse("trivialaugment"), x, rows_of(name)), x)


@pytest.mark.parametrize("magnitude", [None, 1, 9, 30])
def test_a_recipe_draws_what_torchvision_draws(v2, magnitude):
    recipe = v2.RandAugment if magnitude else v2.TrivialAugmentWide
    chances = {}
    for name, (table, is_signed) in recipe._AUGMENTATION_SPACE.items():
        values = table(31, HEIGHT, WIDTH)
        values = [0] * 31 if values is None else values.tolist()
        values = [values[magnitude]] if magnitude else values
        values = [*values, *(-value for value in values)] if is_signed else values
        for value in values:
            key = NAMES.index(name), int(value) if name.startswith("Translate") else value
            chances[key] = chances.get(key, 0) + 1 / (14 * len(values))
    rows = draws(f"randaugment:{magnitude}" if magnitude else "trivialaugment", 20_000)
    assert rows.shape[1] == (4 if magnitude else 2)
    pairs, counts = np.unique(rows.view(-1, 2).numpy() + 0.0, axis=0, return_counts=True)
    assert set(map(tuple, pairs.tolist())) == set(chances)
    expected = [chances[tuple(pair)] * counts.sum() for pair in pairs.tolist()]
    assert stats.chisquare(counts, expected).pvalue > 1e-3


def test_every_operation_survives_torch_export(tmp_path):
    step, rows = parse("trivialaugment"), [rows_of(name)[0].tolist() for name in NAMES]

    class Each(torch.nn.Module):
        def forward(self, x):
            return torch.cat([step._apply_row(x, row) for row in rows], dim=1).flatten(1)

    x, free = pictures(3) / 255, ({0: torch.export.Dim("batch")},)
    program = torch.export.export(Each(), (x[:2],), dynamic_shapes=free)
    torch.export.save(program, tmp_path / "model.pt2")
    expected = torch.cat([step.apply(x, torch.tensor([row] * 3).double()) for row in rows], dim=1)
    torch.testing.assert_close(ow.load_model(tmp_path / "model.pt2")(x), expected.flatten(1))


def test_randaugment_is_two_independent_operations_in_turn():
    rows = draws("randaugment:9", 5000)
    assert abs(np.corrcoef(rows[:, 0], rows[:, 2])[0, 1]) < 0.05
    x, rows, once = pictures(60) / 255, rows[:60], parse("trivialaugment").apply
    found = parse("randaugment:9").apply(x, rows)
    assert torch.equal(found, once(once(x, rows[:, :2]), rows[:, 2:]))


@pytest.mark.parametrize(
    ("least", "size"), [(0.35, (32, 32)), (0.08, (24, 40)), (0.7, (50, 28)), (0.9, (11, 60))]
)
def test_boxes_are_drawn_as_torchvision_draws_them(v2, least, size):
    torch.manual_seed(0)
    crop, image = v2.RandomResizedCrop(size, scale=(least, 1)), torch.zeros(3, *size)
    boxes = [crop.make_params([image]) for _ in range(400)]
    ours = draws(f"resized-crop:{least}", 4000, (3, *size)).numpy()
    expected = np.array([[box[k] for k in ("top", "left", "height", "width")] for box in boxes])
    for measure in (*(lambda b, i=i: b[:, i] for i in range(4)), lambda b: b[:, 2] * b[:, 3]):
        assert stats.ks_2samp(measure(ours), measure(expected), method="asymp").pvalue > 1e-3
    assert (ours >= 0).all()
    assert (ours[:, :2] + ours[:, 2:] <= size).all()


def test_a_box_is_enlarged_as_torchvision_enlarges_it(v2):
    x, rows = pictures(8).double() / 255, draws("resized-crop:0.08", 8)
    found = parse("resized-crop:0.08").apply(x, rows)
    for image, box, ours in zip(x, rows.long().tolist(), found, strict=True):
        torch.testing.assert_close(ours, v2.functional.resized_crop(image, *box, [HEIGHT, WIDTH]))
        top, left, height, width = box
        part = image[:, top : top + height, left : left + width].numpy()
        zoom = (1, HEIGHT / height, WIDTH / width)
        plain = ndimage.zoom(part, zoom, order=1, mode="nearest", grid_mode=True)
        np.testing.assert_allclose(ours, plain, atol=1e-12)


@pytest.mark.parametrize("channels", [1, 3])
def test_grey_is_torchvisions(v2, channels):
    x = pictures(4, channels) / 255
    found = parse("grey")(x)
    torch.testing.assert_close(found, v2.RandomGrayscale(p=1)(x), atol=2e-4, rtol=0)
    assert (found == found[:, :1]).all()


def test_grey_takes_a_chance():
    x = torch.rand(2000, 3, 2, 2, generator=torch.Generator().manual_seed(0))
    changed = (parse("grey:p=0.2")(x, seed=0) != x).flatten(1).any(1)
    assert changed.float().mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("spec", "way_out"),
    [
        ("randaugment:0.5", "a whole magnitude"),
        ("randaugment:31", "at most 30"),
        ("resized-crop:35", "at most 1"),
        ("trivialaugment:9", "Write just"),
        ("RandomResizedCrop", "resized-crop"),
        ("RandomGrayscale", "grey"),
        ("hflip:p=0.2", "Unknown option"),
    ],
)
def test_a_bad_spec_gets_the_way_out(spec, way_out):
    with pytest.raises(ow.Error, match=way_out):
        parse(spec)
