"""Exported code against our own transformations, in each real library."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

import orbitwise as ow
from orbitwise._core.form import Form
from orbitwise._export import ModelInput, plan
from orbitwise._export.api import WRITERS
from orbitwise.transforms import parse
from orbitwise.transforms._registry import FAMILIES

SQUARE, WIDE, TALL_GREY = (3, 12, 12), (3, 10, 15), (1, 16, 9)
TOLERANCE = 1e-4
IMAGE_FAMILIES = [name for name in FAMILIES if name not in ("views", "shift", "reverse", "negate")]


def picture(shape):
    return torch.rand(1, *shape, generator=torch.Generator().manual_seed(1))


def draws(library, spec, x, count, size=None):
    code = ow.export(spec, to=library.name, size=size).code
    return library.run(code, x.repeat(count, 1, 1, 1))


def nearest(results, spec, x, rows):
    """For each result, the row of parameters that best explains it, and the largest error left."""
    views = parse(spec).apply(x.repeat(len(rows), 1, 1, 1), rows)
    assert results.shape[1:] == views.shape[1:]
    best = torch.cdist(results.flatten(1).double(), views.flatten(1).double()).argmin(1)
    return best, (results - views[best]).abs().max()


FIXED = [
    *(
        (f"{spec}{options}", value)
        for spec, value in [("rotate:80", 71.3), ("scale:0.4", -0.37), ("shear:30", 23.7)]
        for options in ("", ":fill=zero", ":interp=nearest")
    ),
    ("rotate:30", -17.0),
    ("scale:0.4", 0.3),
    ("jitter:0.5", 0.4),
    ("jitter:0.5", -0.3),
    ("hue:0.5", 0.13),
    ("hue:0.5", -0.4),
    ("gamma:0.5", 0.4),
    ("gamma:0.5", -0.4),
    ("blur:1", 0.7),
    ("blur:1", 0.001),
    ("blur:4", 3.5),
]


@pytest.mark.parametrize(("spec", "value"), FIXED)
def test_pixels_agree_at_fixed_parameters(library, spec, value):
    ours = parse(spec)
    (planned,) = plan(ours, 32, 32)
    family, step = planned.parsed.name, planned.step
    step.span = (step.centre + value,) * 2
    code = WRITERS[library.name](ModelInput(32), complete=False).module([planned], [])
    for shape in [SQUARE, WIDE] + [TALL_GREY] * (family != "hue"):
        x = picture(shape)
        expected = ours.apply(x, torch.full((1, ours.randoms), value, dtype=torch.float64))
        torch.testing.assert_close(library.run(code, x), expected, atol=TOLERANCE, rtol=0)


@pytest.mark.parametrize(
    ("spec", "row"),
    [
        ("exposure:1", [0.7]),
        ("white-balance:0.3", [0.3, -0.1, 0.05]),
        ("stain:0.2", [0.2, -0.1, 0.05, -0.15, 0.1, 0.02]),
        ("sharpen:2", [1.7]),
        ("motion-blur:7", [7, 25]),
        ("low-resolution:3", [2.3]),
        ("perspective:0.5", [0.4, 0.4]),
        ("perspective:0.5:fill=zero", [-0.3, -0.3]),
    ],
)
def test_a_formula_agrees_at_fixed_parameters(library, spec, row):
    ours = parse(spec)
    (planned,) = plan(ours, 32, 32)
    planned.step.span = row[0], row[0]
    planned.step.ranges = lambda shape: tuple((value, value) for value in row)
    code = WRITERS[library.name](ModelInput(32), complete=False).module([planned], [])
    for shape in [WIDE] + [TALL_GREY] * (not ours.channels):
        x = torch.cat((picture(shape), 1 - picture(shape)))
        expected = ours.apply(x, torch.tensor([row] * 2, dtype=torch.float64))
        torch.testing.assert_close(library.run(code, x), expected, atol=TOLERANCE, rtol=0)


def test_jpeg_loses_as_much_as_ours(library):
    x = (255 * parse("blur:1").apply(picture((3, 32, 32)), torch.ones(1, 1))).round() / 255
    torch.manual_seed(0)
    both = draws(library, "jpeg:20", x, 60), parse("jpeg:20")(x.repeat(60, 1, 1, 1))
    theirs, ours = ((views - x).abs().mean((1, 2, 3)) for views in both)
    assert list(map(float, theirs.aminmax())) == pytest.approx(
        list(map(float, ours.aminmax())), 0.3
    )


@pytest.mark.parametrize("complete", [False, True])
@pytest.mark.parametrize(
    "spec",
    [
        *("rotate:40:way=up", "rotate:40:step=20:way=down", "rotate:40:way=down+scale:1e-6"),
        *("scale:0.4:way=up", "hue:0.2:way=down", "gamma:0.5:way=up", "exposure:1:way=down"),
        "jitter:0.5:only=brightness:way=down",
    ],
)
def test_a_one_sided_step_keeps_to_its_side(library, spec, complete):
    x = parse("blur:2").apply(picture((3, 24, 24)), torch.full((1, 1), 2.0))
    x = (x - x.min()) / (x.max() - x.min())
    options = {"complete": True, "size": 24, "mean": 0, "std": 1} if complete else {"size": 24}
    code = ow.export(spec, to=library.name, **options).code
    code += "transform = train_transform" * complete
    if complete and library.name.startswith("albumentations"):
        code = code.replace("A.ToTensorV2(),", "").replace("A.Normalize(", "A.Normalize(p=0, ")
    results = torch.cat([library.run(code, x, seed) for seed in range(8)])
    one_sided = parse(spec.split("+")[0])
    rows = one_sided.draw(torch.linspace(0, 0.999, 21).double()[:, None], x.shape[1:])
    rows = torch.cat((rows, -rows))
    views = one_sided.apply(x.repeat(len(rows), 1, 1, 1), rows)
    best = torch.cdist(*(each[..., 6:18, 6:18].flatten(1) for each in (results, views))).argmin(1)
    sides = rows[best].sum(1) * (1 if "way=up" in spec else -1)
    assert sides.min() >= -1e-3
    assert sides.max() > 0.4 * one_sided.strength


@pytest.mark.parametrize(
    ("spec", "shape"),
    [
        *((spec, TALL_GREY) for spec in ("hflip", "vflip", "rot180", "invert")),
        *((spec, WIDE) for spec in ("channels", "hflip+rot180", "vflip+hflip", "hflip+hflip")),
        *((spec, SQUARE) for spec in ("rot90", "d4", "vflip+invert+rot90", "rot180+rot90")),
        ("crop:2", WIDE),
        ("crop:1:fill=zero", TALL_GREY),
        ("hflip+crop:1", SQUARE),
        ("rotate:30:step=15", WIDE),
        ("rotate:180:step=60:fill=zero", TALL_GREY),
    ],
)
def test_a_finite_family_draws_each_of_our_views_equally_often(library, spec, shape):
    x, rows = picture(shape), parse(spec).grid(shape)
    best, error = nearest(draws(library, spec, x, 12 * len(rows) + 40), spec, x, rows)
    counts = best.bincount(minlength=len(rows))
    assert error < TOLERANCE
    assert counts.min() > 0
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("spec", ["rotate", "scale", "shear", "hue", "gamma", "blur:3", "jitter"])
def test_drawn_parameters_are_uniform_over_our_range(library, spec):
    ours, x = parse(spec), picture(WIDE) / 2 + 0.1
    # The axis runs past both ends, so that too wide a range would show.
    axis = torch.linspace(-0.2, 1.2, 29 if ours.randoms > 1 else 281, dtype=torch.float64)
    uniform = torch.cartesian_prod(*[axis] * ours.randoms).reshape(-1, ours.randoms)
    best, _ = nearest(draws(library, spec, x, 200), spec, x, ours.draw(uniform, WIDE))
    found = uniform[best]
    if spec.startswith("blur"):  # every σ under 0.2 looks the same
        found = found.clamp(min=0)
    assert found.amin(0).tolist() == pytest.approx([0] * ours.randoms, abs=0.055)
    assert found.amax(0).tolist() == pytest.approx([1] * ours.randoms, abs=0.055)
    assert all(stats.kstest(column, "uniform").statistic < 0.15 for column in found.T)
    assert (found.T.corrcoef() - torch.eye(ours.randoms)).abs().max() < 0.25


@pytest.mark.parametrize(
    ("area", "shape"), [(0.3, (3, 6, 8)), (0.9, TALL_GREY), (1, SQUARE), (0.001, (1, 5, 5))]
)
def test_cutout_reaches_every_place(library, area, shape):
    spec, x = f"cutout:{area}", picture(shape)
    places = [torch.arange(length - parse(spec).side(shape) + 1.0) for length in shape[1:]]
    rows = torch.cartesian_prod(*places)
    best, error = nearest(draws(library, spec, x, 12 * len(rows)), spec, x, rows)
    assert (error, len(best.unique())) == (0, len(rows))


def test_grey_is_ours(library):
    x = picture(WIDE)
    torch.testing.assert_close(draws(library, "grey", x, 1), parse("grey")(x), atol=2e-4, rtol=0)


def our_rows(spec, shape, count):
    ours, generator = parse(spec), torch.Generator().manual_seed(0)
    uniform = torch.rand(count, ours.randoms, dtype=torch.float64, generator=generator)
    return ours.draw(uniform, shape)


def are_alike(ours, theirs):
    return all(
        stats.ks_2samp(one, other, method="asymp").pvalue > 1e-3
        for one, other in zip(ours.T, theirs.T, strict=True)
    )


@pytest.mark.parametrize("shape", [(3, 8, 8), (1, 7, 10)])
def test_a_resized_crop_draws_our_boxes(library, shape):
    spec, x = "resized-crop:0.35", picture(shape)
    ours = our_rows(spec, shape, 20_000)
    rows = ours.unique(dim=0)
    best, error = nearest(draws(library, spec, x, 200), spec, x, rows)
    assert error < TOLERANCE
    assert are_alike(ours, rows[best])


@pytest.mark.parametrize(
    ("spec", "channels"), [("trivialaugment", 3), ("trivialaugment", 1), ("randaugment:9", 3)]
)
def test_a_recipe_draws_our_operations(library, spec, channels):
    levels = (20 + 200 * picture((channels, 18, 22)) ** 2).round()
    x = (levels + (levels % 17 == 0)) / 255  # no level lies on a threshold of solarising
    rows, which = our_rows(spec, x.shape, 20_000).unique(dim=0, return_inverse=True)
    if spec == "trivialaugment":  # float32 may take torchvision's middle translation down to 15
        rows = torch.cat((rows, torch.tensor([[3, 16], [3, -16], [4, 16], [4, -16]])))
    results = draws(library, spec, x, 250)
    best, error = nearest(results, spec, x, rows)
    if spec == "trivialaugment":
        assert error < 1.01 / 255  # torchvision posterises floats in 256ths
    else:  # a second operation may round a pixel the other way
        views = parse(spec).apply(x.expand_as(results), rows[best])
        assert (results - views).abs().mean((1, 2, 3)).max() < 2 / 255
    # Some rows give the same picture, so ours are recovered in the same way.
    ours, _ = nearest(parse(spec).apply(x.repeat(500, 1, 1, 1), rows[which[:500]]), spec, x, rows)
    assert are_alike(rows[ours], rows[best])
    assert len(rows[best, ::2].unique()) >= 12 + (channels == 3)


def test_an_occasional_recipe_leaves_most_images(library):
    x = picture(WIDE)
    changed = (draws(library, "randaugment:p=0.3", x, 200) != x).flatten(1).any(1)
    assert changed.float().mean() == pytest.approx(0.3, abs=0.1)


def test_noise_has_our_deviation_is_independent_and_is_clipped(library):
    noise = draws(library, "noise:0.05", torch.full((1, 3, 40, 50), 0.5), 2) - 0.5
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.05), abs=0.002)
    planes = noise.flatten(0, 1).flatten(1)
    assert (planes.corrcoef() - torch.eye(6)).abs().max() < 0.1
    loud = draws(library, "noise:1", picture(TALL_GREY), 2)
    assert (loud.min(), loud.max()) == (0, 1)


@pytest.mark.parametrize(
    "spec",
    [
        *("crop:5", "rotate:40", "rotate:40:step=1", "scale", "shear:30", "cutout"),
        *("jitter", "hue", "gamma", "blur:9", "noise", "grey", "resized-crop:0.1"),
        *("stain", "perspective"),
    ],
)
def test_an_occasional_step_changes_its_share_of_the_images(library, spec):
    x = picture(WIDE)
    changed = (draws(library, f"{spec}:p=0.3", x, 300) - x).flatten(1).abs().amax(1) > TOLERANCE
    assert changed.float().mean() == pytest.approx(0.3, abs=0.08)


def test_size_rescales_the_shifts_that_are_drawn(library):
    x, rows = picture((1, 16, 16)), parse("crop:2").grid((1, 16, 16))
    best, error = nearest(draws(library, "crop:4", x, 250, size=16), "crop:2", x, rows)
    assert (error, len(best.unique())) == (0, 25)


@pytest.mark.filterwarnings("error::UserWarning", "ignore:The image is already gray")
@pytest.mark.parametrize("shape", [SQUARE, WIDE, TALL_GREY])
def test_every_family_runs_in_one_pipeline(library, shape):
    form = Form(shape)
    spec = "+".join(name for name in IMAGE_FAMILIES if parse(name).obstacle(form) is None)
    x = picture(shape).repeat(3, 1, 1, 1)
    code = ow.export(spec, to=library.name).code
    results = library.run(code, x)
    assert (results.shape, results.dtype) == (x.shape, torch.float32)
    assert -1e-6 <= results.min() < results.max() <= 1 + 1e-6
    assert not torch.equal(results[0], results[1])
    assert torch.equal(x[:1], picture(shape))
    if library.name != "kornia":
        assert library.run(code, (255 * x).byte()).shape == x.shape


@pytest.mark.parametrize("side", [33, 224])
def test_turns_move_pixels_without_blending_them(library, side):
    x = picture((1, side, side))
    _, error = nearest(draws(library, "d4", x, 16), "d4", x, parse("d4").grid(x.shape[1:]))
    assert error == 0


def test_other_forms_of_image_are_taken(library):
    grey = (255 * picture(TALL_GREY)[0, 0]).byte()
    transform = library.load(ow.export("crop:2+rotate+jitter+cutout+blur", to=library.name).code)
    if library.name == "kornia":
        assert transform(picture(TALL_GREY).double()).dtype == torch.float64
    elif library.name == "torchvision":
        for image in (Image.fromarray(grey.numpy()), grey.numpy()[..., None], grey[None]):
            assert transform(image).shape == TALL_GREY
    else:
        assert transform(image=grey.numpy())["image"].shape == grey.shape


@pytest.mark.parametrize(
    "spec",
    ["jitter:1", "gamma:0.99", "rotate:180", "scale:0.85", "shear:80", "crop:9", "blur:1e-5"],
)
def test_extreme_strengths_run(library, spec):
    results = draws(library, spec, picture(WIDE), 4)
    assert results.shape[1:] == WIDE
    assert -1e-6 <= results.min() <= results.max() <= 1 + 1e-6


def test_none_changes_nothing(library):
    assert torch.equal(draws(library, "none", picture(WIDE), 1), picture(WIDE))


@pytest.mark.parametrize("task", ["segmentation", "detection"])
def test_complete_code_for_either_albumentations_takes_targets(library, task):
    if not library.name.startswith("albumentations"):
        pytest.skip("test_complete.py has the other libraries")
    names = {}
    exec(
        ow.export("rotate:90:step=90+hue", to=library.name, complete=True, size=8, task=task).code,
        names,
    )
    targets = (
        {"mask": np.ones((16, 16), np.uint8)}
        if task == "segmentation"
        else {"bboxes": [[4, 4, 12, 12, 1]]}
    )
    found = names["train_transform"](image=np.zeros((16, 16, 3), np.uint8), **targets)
    (key,) = targets
    wanted = np.ones((8, 8)) if key == "mask" else [[2, 2, 6, 6, 1]]
    np.testing.assert_allclose(found[key], wanted, atol=1e-4)
