"""What every transformation claims about itself must hold."""

import numpy as np
import pytest
import torch

import orbitwise as ow
from orbitwise._core.form import to_bytes
from orbitwise._core.transformation import render
from orbitwise.transforms import matrix_group, parse, permutation_group, product
from orbitwise.transforms._registry import FAMILIES

IMAGE, SIGNAL = (3, 6, 6), (2, 6)
SPECS = [
    *(name for name in FAMILIES if name != "views"),
    *("rotate:30:step=10:interp=nearest:fill=zero", "crop:0.3:fill=zero", "shift:2"),
    *("rotate:30:step=10:way=down", "motion-blur:0.5:unit=side"),
    *("hflip+vflip", "hflip+rot90+invert+channels", "reverse+shift+negate", "hflip+crop:1"),
    *("vflip+rotate:20+jitter:0.5", "crop:2:p=0.5", "shift:p=0.5", "hue:p=0.3+noise:0.1:p=0.6"),
]
CUSTOM = [
    permutation_group([np.roll(np.arange(12), 4), np.arange(12)[::-1]]),
    matrix_group(np.kron(np.eye(6), [[0, -1], [1, 0]]), name="orthogonal"),
    matrix_group(np.kron(np.eye(6), [[0, -1], [1, -1]]), name="oblique"),
]
CUSTOM.append(product(CUSTOM[0], "reverse"))
EVERY = [*map(parse, SPECS), *CUSTOM]


def shape_for(t):
    return SIGNAL if t.kind == "signal" or t in CUSTOM else IMAGE


FINITE = [t for t in EVERY if t.grid(shape_for(t)) is not None]


def only(transformations):
    """Run a law on those that it is about."""
    assert transformations
    return pytest.mark.parametrize("case", transformations, indirect=True, ids=lambda t: t.spec)


@pytest.fixture
def case(request):
    """A transformation, a float64 batch that it applies to, and a parameter row per item."""
    t = request.param
    shape = shape_for(t)
    generator = torch.Generator().manual_seed(0)
    x = torch.rand(9, *shape, dtype=torch.float64, generator=generator)
    uniform = torch.rand(9, t.randoms, dtype=torch.float64, generator=generator)
    return t, x, t.draw(uniform, shape)


def orbit_of(t, item):
    grid = t.grid(item.shape)
    return t.apply(item.expand(len(grid), *item.shape), grid)


@pytest.mark.parametrize(
    ("spec", "maps", "is_group", "keeps_range"),
    [
        ("none", 1, True, True),
        *((spec, 2, True, True) for spec in ("hflip", "vflip", "rot180", "invert")),
        ("rot90", 4, True, True),
        ("d4", 8, True, True),
        ("channels", 6, True, True),
        ("shift", 6, True, True),
        ("negate", 2, True, False),
        ("hflip+vflip", 4, True, True),
        ("hflip+rot90+invert+channels", 8 * 2 * 6, True, True),
        ("reverse+shift+negate", 2 * 6 * 2, True, False),
        ("shift:2", 5, False, True),
        ("hflip+crop:1", 2 * 9, False, True),
        ("rotate:30:step=10:interp=nearest:fill=zero", 7, False, True),
        *((spec, None, False, True) for spec in ("rotate", "jitter", "hue", "gamma", "blur")),
    ],
)
def test_the_claims_that_pick_the_laws_are_the_known_ones(spec, maps, is_group, keeps_range):
    t = parse(spec)
    grid = t.grid(shape_for(t))
    assert (None if grid is None else len(grid)) == maps
    assert (t.is_group, t.keeps_range) == (is_group, keeps_range)


@only(EVERY)
def test_apply_is_pure_and_treats_items_apart(case):
    t, x, params = case
    before = x.clone()
    together = t.apply(x, params)
    apart = torch.cat([t.apply(x[[i]], params[[i]]) for i in range(len(x))])
    assert torch.equal(x, before)
    assert (together.shape, together.dtype) == (x.shape, x.dtype)
    torch.testing.assert_close(together, apart, atol=1e-12, rtol=0)
    torch.testing.assert_close(t.apply(x.float(), params), together.float(), atol=1e-5, rtol=0)


@only(FINITE)
def test_a_grid_starts_with_the_identity_repeats_nothing_and_holds_every_draw(case):
    t, x, params = case
    grid = t.grid(x.shape[1:])
    torch.testing.assert_close(orbit_of(t, x[0])[0], x[0])
    assert len(grid.unique(dim=0)) == len(grid) == t._count(x.shape[1:])
    assert (params[:, None] == grid).all(2).any(1).all()


@only([t for t in EVERY if t not in FINITE])
def test_a_family_without_a_grid_has_no_count_and_is_no_group(case):
    t, x, params = case
    assert (t._count(x.shape[1:]), t.is_group) == (None, False)
    assert not torch.allclose(t.apply(x, params), x)


@only([t for t in EVERY if t.is_group])
def test_a_group_is_closed(case):
    t, x, params = case
    orbit = orbit_of(t, x[0]).flatten(1)
    assert len(orbit.round(decimals=9).unique(dim=0)) == len(orbit)
    for moved in t.apply(x[:1].expand_as(x), params):
        assert torch.cdist(orbit_of(t, moved).flatten(1), orbit).amin(0).max() < 1e-6


@only(EVERY)
def test_isometries_and_only_they_keep_distances(case):
    t, x, params = case
    changes = (t.apply(x, params) - t.apply(x.flip(0), params)).flatten(1).norm(dim=1)
    assert torch.allclose(changes, (x - x.flip(0)).flatten(1).norm(dim=1)) == t.is_isometry


@only([t for t in EVERY if t.keeps_range])
def test_the_range_is_kept_and_bytes_are_the_rounded_result(case):
    t, x, params = case
    stored = to_bytes(x)
    exact = t.apply(stored.double() / 255, params)
    assert -1e-9 <= exact.min() <= exact.max() <= 1 + 1e-9
    assert (render(t, stored, params) - exact * 255).abs().max() <= 0.501


@only(EVERY)
def test_calls_are_seeded_and_an_item_is_a_batch_of_one(case):
    t, x, _ = case
    assert torch.equal(t(x, seed=3), t(x, seed=3))
    torch.testing.assert_close(t(x[4], seed=3), t(x, seed=3)[4])
    assert np.array_equal(t(x.numpy(), seed=3), t(x, seed=3).numpy())


def test_each_item_gets_its_own_draw():
    torch.manual_seed(0)
    copies = torch.rand(1, 3, 8, 8).expand(64, -1, -1, -1)
    assert len(parse("d4")(copies).unique(dim=0)) == 8


def test_an_occasional_step_leaves_the_other_items_as_they_are():
    x = torch.rand(2000, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    changed = (parse("noise:0.1:p=0.2")(x, seed=0) != x).flatten(1).any(1)
    assert changed.float().mean() == pytest.approx(0.2, abs=0.03)
    assert torch.equal(parse("noise:0.1:p=1")(x, seed=0), parse("noise:0.1")(x, seed=0))


@only(EVERY)
def test_one_row_for_all_is_that_row_for_each(case):
    t, x, params = case
    for row in params:
        torch.testing.assert_close(t._apply_row(x, row.tolist()), t.apply(x, row.expand(9, -1)))


def test_photometric_steps_refuse_to_clip_standardised_data():
    torch.manual_seed(0)
    with pytest.raises(ow.Error, match="standardised"):
        parse("hflip+jitter:0.2")(torch.randn(2, 3, 8, 8))
    assert parse("noise:0.01")(torch.randn(2, 3, 8, 8)).min() < -1
