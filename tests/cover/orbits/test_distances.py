import numpy as np
import pytest
import torch

import orbitwise as ow
from orbitwise._cover.radius_graph import RadiusGraph, close, close_matrix

from support import Offsets, random_images


def test_both_points_move():
    assert ow.distances(np.array([1.0, -3, -1]), "negate").direct[0].tolist() == [0, 2, 0]


def test_shortest_paths_undercut_the_orbit_distance():
    result = ow.distances(np.array([0.0, 3, 6]), Offsets(-1, 1))
    assert (result.direct[0, 2], result.matrix[0, 2]) == (4, 2)


@pytest.mark.parametrize("tiny", [0, 1e-9])
def test_a_zero_distance_is_an_edge(tiny):
    direct = np.array([[0, tiny, 5], [tiny, 0, 1], [5, 1, 0]])
    answer = [[0, tiny, 1 + tiny], [tiny, 0, 1], [1 + tiny, 1, 0]]
    assert close_matrix(direct).tolist() == answer
    limited = close(RadiusGraph.from_matrix(direct, 2), 2)
    assert limited.lengths.reshape(3, 3).tolist() == answer


def test_equal_floats_far_from_the_origin_are_at_distance_zero():
    x = np.random.default_rng(0).normal(1000, 50, (3, 3072)).astype(np.float32)
    x[1], x[2] = x[0], np.nextafter(x[0], np.inf)
    matrix = ow.distances(np.vstack([x, -x])).matrix
    assert matrix[0, 1] == 0
    assert matrix[0, 2] == pytest.approx(np.linalg.norm(x[2].astype(float) - x[0]), rel=1e-12)


@pytest.mark.parametrize("side", [104, 106, 220])
def test_black_against_white_overflows_nothing(side):
    x = np.zeros((3, 3, side, side), np.uint8)
    x[1] = 255
    matrix = ow.distances(x, "hflip", size="native").matrix
    np.testing.assert_allclose(matrix[0], [0, side * 3**0.5, 0], rtol=1e-15)


def test_pre_rendered_views():
    x = np.array([[0.0, 10], [4, 13], [20, 30]]).reshape(3, 2, 1)
    assert ow.distances(x, "none", layout="NVL").direct[0].tolist() == pytest.approx([0, 4, 20])
    assert ow.distances(x, "views", layout="NVL").direct[0].tolist() == pytest.approx([0, 3, 10])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu():
    x = random_images(37, side=7)
    on_gpu = ow.distances(x, "crop:1", device="cuda")
    assert np.array_equal(on_gpu.matrix, ow.distances(x, "crop:1").matrix)
