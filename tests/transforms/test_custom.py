import math
import random

import numpy as np
import pytest
import torch

import orbitwise as ow
from orbitwise.transforms import matrix_group, parse, permutation_group, product, wrap

from support import random_images, sizes

PIXELS = np.arange(9).reshape(3, 3)


def turn(parts, dtype=np.float64):
    cos, sin = math.cos(2 * math.pi / parts), math.sin(2 * math.pi / parts)
    return np.array([[cos, -sin], [sin, cos]], dtype)


def test_a_mirror_and_a_transpose_generate_eight_maps_not_four():
    transpose = permutation_group(PIXELS.T.ravel())
    assert len(product("hflip", transpose).grid((1, 3, 3))) == 8
    assert len(permutation_group([PIXELS.T.ravel(), PIXELS[:, ::-1].ravel()]).grid((9,))) == 8


def test_generated_groups_have_their_known_orders():
    assert len(permutation_group([[1, 0, 2, 3, 4], [1, 2, 3, 4, 0]]).grid((5,))) == 120
    assert len(permutation_group(np.roll(np.arange(500), 1)).grid((500,))) == 500
    assert len(matrix_group([turn(7, np.float32), np.diag([1, -1])]).grid((2,))) == 14
    assert len(parse("shift+reverse+negate").grid((1, 128))) == 512


def test_a_permutation_group_equals_the_built_in_one():
    x = random_images(12, side=3, channels=1)
    mine = ow.distances(x, permutation_group(np.rot90(PIXELS).ravel()))
    assert np.array_equal(mine.matrix, ow.distances(x, "rot90").matrix)


def test_a_matrix_group_joins_the_points_of_an_orbit():
    points = np.stack([np.linalg.matrix_power(turn(5), k) @ [1.0, 2.0] for k in range(5)])
    result = ow.cover(points, transforms=matrix_group(turn(5), name="c5"), epsilon=1e-9)
    assert (sizes(result, "none"), sizes(result, "c5")) == ([5], [1])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: permutation_group([[0, 0, 1]]), "every index"),
        (lambda: permutation_group([[0, 1], [0]]), "one size"),
        (lambda: matrix_group([[2, 0], [0, 1]]), "determinant"),
        (lambda: matrix_group([[1, 1], [0, 1]]), "endlessly"),
        (lambda: matrix_group([[2, 0], [0, 0.5]]), "endlessly"),
        (lambda: matrix_group(np.ones((2, 3))), "square"),
        (lambda: ow.distances(np.eye(3), matrix_group(turn(4))), "acts on 2 values"),
        (lambda: wrap(lambda x: x[:, 1:])(torch.rand(3, 8, 8)), "keep the shape"),
        (lambda: wrap(lambda x: x.size[0])(torch.rand(3, 8, 8)), "takes="),
        (lambda: ow.distances(random_images(2), lambda x: x / 0), "NaN or infinity"),
    ],
)
def test_bad_custom_transformations(build, message):
    with pytest.raises(ow.Error, match=message):
        build()


def random_flips():
    import albumentations
    import kornia
    from PIL import ImageOps

    yield wrap(lambda x: x.flip(-1) if torch.rand(()) < 0.5 else x)
    yield wrap(lambda x: x[:, ::-1] if np.random.rand() < 0.5 else x, takes="numpy")
    yield wrap(lambda x: ImageOps.mirror(x) if random.random() < 0.5 else x, takes="pil")
    yield kornia.augmentation.RandomHorizontalFlip(p=0.5)
    yield albumentations.HorizontalFlip(p=0.5)
    yield albumentations.Compose([albumentations.HorizontalFlip(p=0.5)])


def test_wrapped_flips_of_any_library_match_ours_and_are_reproducible():
    x = random_images(6)
    for flip in random_flips():
        np.testing.assert_allclose(
            ow.distances(x, flip, views=20).direct, ow.distances(x, "hflip").direct, atol=1e-5
        )
        assert np.array_equal(parse(flip)(x, seed=1), parse(flip)(x, seed=1))


def test_a_wrapper_leaves_the_data_and_the_global_generators_alone():
    x = torch.rand(4, 3, 6, 6)
    before = x.clone(), torch.get_rng_state(), random.getstate()
    wrap(lambda item: item.mul_(random.random()).add_(torch.rand(())))(x, seed=0)
    assert torch.equal(x, before[0])
    assert torch.equal(torch.get_rng_state(), before[1])
    assert random.getstate() == before[2]
