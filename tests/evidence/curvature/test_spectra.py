"""Each kind of curvature against dense float64 matrices from automatic differentiation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd import functional

from orbitwise._core.randomness import seeded
from orbitwise._evidence.curvature.laplace import Laplace
from orbitwise._evidence.curvature.problem import Categorical, Gaussian, Problem, curvature_product


def convolutional(items, *middle):
    with seeded(0):
        layers = nn.Conv2d(1, 3, 3, stride=2, padding=1), *middle, nn.Flatten(), nn.Linear(27, 3)
        x = 2 * torch.randn(items, 1, 6, 6, dtype=torch.float64)
        model, views = nn.Sequential(*layers).double().eval(), torch.stack((x, x.flip(-1)), dim=1)
    return Problem(model, views, torch.arange(items) % 3, Categorical(), over_probabilities=True)


def dense(problem):
    """The Hessian and the Gauss-Newton matrix."""
    weights = problem.weights

    def outputs(flat):
        pieces = flat.split([w.numel() for w in weights.values()])
        named = {n: p.view_as(w) for (n, w), p in zip(weights.items(), pieces, strict=True)}
        return problem.outputs(problem.views, named).flatten()

    def loss(values):
        return problem.likelihood.loss(values.view(len(problem.views), -1), problem.targets)

    at = nn.utils.parameters_to_vector(weights.values()).detach()
    jacobian = functional.jacobian(outputs, at, vectorize=True)
    middle = functional.hessian(loss, outputs(at), vectorize=True)
    hessian = functional.hessian(lambda flat: loss(outputs(flat)), at, vectorize=True)
    return hessian.numpy(), (jacobian.T @ middle @ jacobian).numpy()


def log_determinant(matrix):
    return np.log1p(0.1 * np.linalg.eigvalsh(matrix).clip(0)).sum()


def found(problem, curvature, **options):
    return Laplace(curvature=curvature, **options).spectrum(problem, seed=0)


@pytest.mark.parametrize("items", [10, 60])  # fewer and more outputs than weights
def test_exact_curvature_and_products(items):
    problem = convolutional(items, nn.Tanh())
    vector = np.random.default_rng(0).normal(size=problem.size)
    for hessian, matrix in zip((True, False), dense(problem), strict=True):
        assert np.allclose(curvature_product(problem, vector, hessian=hessian), matrix @ vector)
        spectrum = found(problem, "exact", hessian=hessian)
        assert spectrum.log_determinant(0.1) == pytest.approx(log_determinant(matrix), rel=1e-9)
        assert spectrum.is_indefinite() == hessian


def test_the_blocked_product_of_a_wide_model():
    with seeded(0):
        model, x = nn.Linear(600, 1, bias=False).double(), torch.randn(700, 1, 600).double()
    problem = Problem(model, x, torch.zeros(700, 1), Gaussian(2.0))
    wanted = log_determinant((x[:, 0].T @ x[:, 0]).numpy() / 2)
    assert found(problem, "exact").log_determinant(0.1) == pytest.approx(wanted)


@pytest.mark.parametrize("hessian", [True, False])
def test_lanczos_is_within_three_standard_errors_and_a_tenth(hessian):
    problem = convolutional(60, nn.Tanh())
    matrix = dense(problem)[not hessian]
    spectrum = found(problem, "lanczos", hessian=hessian, leading=10)
    assert np.allclose(np.sort(spectrum.values), np.linalg.eigvalsh(matrix)[-10:], rtol=1e-4)
    omitted, error = spectrum.omitted(0.1)
    miss = abs(spectrum.log_determinant(0.1) - log_determinant(matrix))
    assert miss < min(3 * error, 0.1 * log_determinant(matrix)) < omitted


def test_lanczos_with_fewer_directions_than_it_seeks():
    problem = convolutional(2, nn.Tanh())
    wanted = log_determinant(dense(problem)[1])
    assert found(problem, "lanczos").log_determinant(0.1) == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("middle", [[nn.Tanh()], [nn.BatchNorm2d(3), nn.ReLU(inplace=True)]])
def test_kronecker_is_within_a_quarter_on_a_small_cnn(middle):
    problem = convolutional(60, *middle)
    spectrum = found(problem, "kronecker")
    assert len(spectrum.values) == problem.size
    wanted = log_determinant(dense(problem)[1])
    assert spectrum.log_determinant(0.1) == pytest.approx(wanted, rel=0.25)


@pytest.mark.parametrize(
    "layer", [nn.Conv1d(2, 3, 3, dilation=2), nn.Conv2d(2, 3, 3, padding="same")]
)
def test_kronecker_is_exact_for_one_convolution_under_squared_error(layer):
    with seeded(0):
        x = torch.randn(9, 1, 2, *[5] * len(layer.kernel_size), dtype=torch.float64)
    problem = Problem(layer.double(), x, torch.zeros(9), Gaussian(0.5))
    problem = replace(problem, targets=torch.zeros(9, problem.output_count()))
    wanted = np.linalg.eigvalsh(dense(problem)[1])
    assert np.allclose(np.sort(found(problem, "kronecker").values), wanted)


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x if x.sum() > -1e9 else -x)


def test_a_model_that_branches_on_its_input():
    with seeded(0):
        model, x = Branching(4, 3).double(), torch.randn(8, 1, 4).double()
    problem = Problem(model, x, torch.arange(8) % 3, Categorical())
    wanted = log_determinant(dense(problem)[1])
    assert found(problem, "exact").log_determinant(0.1) == pytest.approx(wanted)
